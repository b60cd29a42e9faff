/** The price of a cart in cents, after a discount in percent. */
function total(items, discount = 0) {
  const sum = items.reduce((cents, item) => cents + item.cents, 0);
  return Math.round(sum * (1 - discount / 100));
}

module.exports = { total };
