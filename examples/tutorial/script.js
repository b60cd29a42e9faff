// The scripted model's part in docs/tutorial.md. Its choices are fixed; what the tools return is real.
const call = (name, input) => ({ calls: [[name, input]] });
const edit = (from, to) => call('edit_file', { path: 'cart.js', old_text: from, new_text: to });

const NEW_TEST = "test('an empty cart is free', () => assert.equal(total([]), 0));";

const COUNT = 'const count = (items) => items.length;';

const REPLIES = {
  // The first edit is wrong, so that the check has something to catch.
  'Fix the failing test.': [
    edit('item.cents,', 'item.cents + item.quantity,'),
    'Fixed.',
    edit('item.cents + item.quantity,', 'item.cents * item.quantity,'),
    'total() now multiplies each price by its quantity.',
  ],
  'Add a test for an empty cart, and commit it.': [
    call('run_bash', { command: `echo "${NEW_TEST}" >> cart.test.js` }),
    call('run_bash', { command: 'git commit -am "Test an empty cart"' }),
    'An empty cart has a test now.',
  ],
  'Count the items in a cart': [
    edit('module.exports = { total };', `${COUNT}\n\nmodule.exports = { total, count };`),
    'count() gives the number of items.',
  ],
  'Fix the failing check lint': [
    edit('const count', '/** How many items a cart holds. */\nconst count'),
    'count() has a comment.',
  ],
  'Address the review': [
    edit('items.length', 'items.reduce((units, item) => units + item.quantity, 0)'),
    'Thread 1: It adds up the quantities.',
  ],
};

const headline = (text) => String(text).split('\n')[0];

/** A follow-up carries the earlier conversation, so the turns count from the latest task. */
module.exports = ({ messages }) => {
  const at = messages.findLastIndex(
    ({ role, content }) => role === 'user' && Object.hasOwn(REPLIES, headline(content)),
  );
  const turns = messages.slice(at).filter(({ role }) => role === 'assistant').length;
  return (
    REPLIES[headline(messages[at]?.content)]?.[turns] ?? "This model is scripted, and knows only the tutorial's tasks."
  );
};
