const assert = require('node:assert');
const { test } = require('node:test');
const { total } = require('./cart');

test('takes the discount off', () => {
  assert.equal(total([{ cents: 1000, quantity: 1 }], 10), 900);
});

test('charges for every unit', () => {
  assert.equal(total([{ cents: 250, quantity: 4 }]), 1000);
});
