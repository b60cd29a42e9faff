import fc from 'fast-check';
import * as client from '../../client';
import { addUsage, calculateCostUsd, emptyUsage } from '../../workers';
import { exhausted, shares, tightest } from '../../workflows/contract/budget';
import { addBill, addChild, emptyTally, totalTokens } from '../../workflows/contract/usage';
import { clip } from '../../workflows/support/text';

fc.configureGlobal({ seed: 20_261_225, numRuns: 500 });

const count = fc.nat(1_000_000);
// Multiples of 1/1024 add up exactly, so the order of a sum cannot matter.
const dollars = fc.nat(100_000).map((n) => n / 1024);
const counts = { inputTokens: count, outputTokens: count, cacheReadTokens: count, cacheWriteTokens: count };
const usage = fc.record({ ...counts, costUsd: dollars }, { requiredKeys: Object.keys(counts) });
const bill = fc.oneof(usage, fc.constantFrom('unmetered', 'unsent'));
const budget = fc.record(
  { maxCostUsd: dollars, maxTotalTokens: fc.nat(9_000_000), maxSubagents: fc.nat(60) },
  { requiredKeys: [] },
);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

test('cache rates fall back to the input rate, and no price gives no cost', () => {
  const used = { inputTokens: 1e6, outputTokens: 2e6, cacheReadTokens: 3e6, cacheWriteTokens: 4e6 };
  expect(calculateCostUsd({ cost: { input: 1, output: 10 } }, used)).toBe(28);
  expect(calculateCostUsd({ cost: { input: 1, output: 10, cacheRead: 0, cacheWrite: 2 } }, used)).toBe(29);
  expect(calculateCostUsd({}, used)).toBeUndefined();
});

test('usage adds up in any order, and nothing is added by an empty one', () => {
  fc.assert(
    fc.property(usage, usage, usage, (a, b, c) => {
      expect(addUsage(addUsage(a, b), c)).toEqual(addUsage(c, addUsage(b, a)));
      expect(addUsage(a, emptyUsage())).toEqual(a);
      expect(totalTokens(addUsage(a, b))).toBe(totalTokens(a) + totalTokens(b));
    }),
  );
});

test("a tree's tally holds every bill of every agent once", () => {
  const { tree } = fc.letrec((self) => ({
    tree: fc.record({
      bills: fc.array(bill),
      children: fc.oneof({ maxDepth: 3 }, fc.constant([]), fc.array(self('tree'), { maxLength: 3 })),
    }),
  }));
  const tally = ({ bills, children }) =>
    children.map(tally).reduce(
      addChild,
      bills.reduce((sum, bill) => addBill(sum, bill), emptyTally()),
    );
  const agents = (node) => [node, ...node.children.flatMap(agents)];
  fc.assert(
    fc.property(tree, (root) => {
      const bills = agents(root).flatMap((agent) => agent.bills);
      const metered = bills.filter((one) => typeof one === 'object');
      expect(tally(root)).toEqual({
        usage: metered.reduce(addUsage, emptyUsage()),
        ownUsage: root.bills.filter((one) => typeof one === 'object').reduce(addUsage, emptyUsage()),
        unmeteredCalls: bills.filter((one) => one === 'unmetered').length,
        unpricedCalls: metered.filter((one) => one.costUsd === undefined).length,
        subagents: agents(root).length - 1,
      });
    }),
  );
});

test('shares never add up to more than is left, and admit every child that the count allows', () => {
  fc.assert(
    fc.property(budget, usage, fc.nat(60), fc.integer({ min: 1, max: 64 }), (limits, used, subagents, wanted) => {
      const spent = { ...emptyTally(), usage: used, subagents };
      const given = shares(limits, spent, wanted);
      const room = Math.max(0, (limits.maxSubagents ?? Infinity) - subagents);
      expect(given).toHaveLength(exhausted(limits, spent) ? 0 : Math.min(wanted, room));
      fc.pre(given.length > 0);

      const total = (key) => sum(given.map((share) => share[key] ?? Infinity));
      expect(total('maxCostUsd')).toBeLessThanOrEqual((limits.maxCostUsd ?? Infinity) - (used.costUsd ?? 0));
      expect(total('maxTotalTokens')).toBeLessThanOrEqual((limits.maxTotalTokens ?? Infinity) - totalTokens(used));
      expect(total('maxSubagents') + given.length).toBe(room);
      expect(Math.min(...given.flatMap(Object.values))).toBeGreaterThanOrEqual(0);
    }),
  );
});

test('one budget can only tighten another', () => {
  fc.assert(
    fc.property(budget, budget, fc.constantFrom('maxCostUsd', 'maxTotalTokens', 'maxSubagents'), (a, b, key) => {
      expect(tightest(a, b)[key] ?? Infinity).toBe(Math.min(a[key] ?? Infinity, b[key] ?? Infinity));
    }),
  );
});

test('a cut text is within its limit and parts no character', () => {
  const text = fc.string({ unit: fc.constantFrom('a', '🙂', '字'), maxLength: 400, size: 'max' });
  fc.assert(
    fc.property(text, fc.integer({ min: 40, max: 300 }), (whole, limit) => {
      const cut = clip(whole, limit);
      expect(cut.length).toBeLessThanOrEqual(limit);
      expect(cut.isWellFormed()).toBe(true);
      expect(cut === whole).toBe(whole.length <= limit);
    }),
  );
});

test('the client has the functions for sums too, so that they need no worker code', () => {
  expect(client).toMatchObject({ addUsage, calculateCostUsd, emptyUsage });
});
