import fc from 'fast-check';
import { emptyTally } from '../../workflows/contract/usage';
import { SharedBudget } from '../../workflows/shared-budget';

const DEAREST = 40;
const calls = fc.array(fc.integer({ min: 1, max: DEAREST }), { minLength: 1, maxLength: 6 });
const withChildren = (child) => fc.record({ calls, children: fc.array(child, { maxLength: 4 }) });
const tree = withChildren(withChildren(fc.record({ calls })));
const choices = fc.array(fc.nat(100), { minLength: 1, maxLength: 50 });
const both = (count) => ({ usd: count, tokens: count });

/**
 * Plays runs against a purse in any order. An agent makes its calls, each of as many tokens as dollars, and after the
 * first waits for its children. It foresees each call's cost, but for those that `isOld` picks, which claim as in 4854d15.
 */
function play(trees, { maxCostUsd, concurrency, budget = {}, isOld = () => false }, choices) {
  const books = { started: 0, running: [], accounts: {}, waiting: [], tally: emptyTally() };
  const purse = new SharedBudget(
    (task) => `b.task-${task}`,
    { concurrency, maxCostUsd, taskCount: trees.length },
    books,
  );
  const outcome = { spent: 0, refused: 0, mostInFlight: 0, byTask: [], books };
  let agents = [];
  const enter = (task, agentId, { calls, children = [] }, parent) =>
    agents.push({ task, agentId, calls: [...calls], children: [...children], spent: 0, waitsFor: 0, parent });

  function claim(self, request) {
    const { task, agentId, spent, last, parent } = self;
    const call = {
      ...{ kind: String(agentId.split('/').length), last, likely: both(self.calls[0] ?? 0), worst: both(DEAREST) },
      ceilings: parent && [{ position: '', budget }],
    };
    self.upTo = undefined;
    purse.receive({ task, agentId, spent, request, ...(!isOld(task) && { tokens: spent, call }) });
  }
  const covers = ({ task, spent, calls, upTo }) => (isOld(task) ? spent < upTo : spent + calls[0] <= upTo);

  function step(self) {
    if (self.inFlight) {
      const cost = self.calls.shift();
      Object.assign(self, { inFlight: false, last: both(cost), spent: self.spent + cost });
      outcome.spent += cost;
      if (!isOld(self.task) && !covers(self)) claim(self);
    } else if (self.spent > 0 && self.children.length > 0) {
      claim(self);
      for (const child of self.children.splice(0))
        enter(self.task, `${self.agentId}/1.${++self.waitsFor}`, child, self);
    } else if (self.calls.length === 0 || (!self.parent && self.spent >= budget.maxTotalTokens)) {
      agents = agents.filter((other) => other !== self);
      if (self.parent) {
        claim(self);
        self.parent.spent += self.spent;
        self.parent.waitsFor--;
        return;
      }
      books.running = books.running.filter((task) => task !== self.task);
      books.tally.usage.costUsd = (books.tally.usage.costUsd ?? 0) + self.spent;
      outcome.byTask.push(self.spent);
      purse.close(self.task);
    } else if (covers(self)) {
      self.inFlight = true;
    } else {
      self.asks = true;
      claim(self, 'request');
    }
  }

  for (let turn = 0; ; turn++) {
    for (let next; (next = purse.answer());) {
      const self = agents.find(({ agentId }) => agentId === next.agentId);
      const { refusal, reserved, tokens } = next.answer;
      self.asks = false;
      if (refusal) Object.assign(self, { calls: [], children: [] });
      else Object.assign(self, { inFlight: true, upTo: self.spent + Math.min(reserved, tokens) });
      outcome.refused += Number(Boolean(refusal));
    }
    while (books.started < trees.length && books.running.length < concurrency && purse.affordsAnotherRun) {
      books.running.push(++books.started);
      enter(books.started, `b.task-${books.started}`, trees[books.started - 1]);
    }
    outcome.mostInFlight = Math.max(outcome.mostInFlight, agents.filter(({ inFlight }) => inFlight).length);
    const ready = agents.filter(({ asks, waitsFor }) => !asks && waitsFor === 0);
    if (ready.length === 0) return outcome;
    step(ready[choices[turn % choices.length] % ready.length]);
  }
}

function forAnyBatch(check) {
  const trees = fc.array(tree, { minLength: 1, maxLength: 8 });
  fc.assert(fc.property(trees, fc.nat(3000), fc.integer({ min: 1, max: 6 }), choices, check), { numRuns: 150 });
}

function expectNothingStuck({ books, spent }) {
  expect([books.running, books.accounts, books.tally.usage.costUsd ?? 0]).toEqual([[], {}, spent]);
}

test('in any order, nothing is stuck, and a batch that is cut short ends within one call of its budget', () => {
  forAnyBatch((trees, maxCostUsd, concurrency, choices) => {
    const outcome = play(trees, { maxCostUsd, concurrency }, choices);
    const isCutShort = outcome.refused > 0 || outcome.books.started < trees.length;

    expectNothingStuck(outcome);
    expect(outcome.spent).toBeLessThan(maxCostUsd + DEAREST);
    expect(outcome.spent).toBeGreaterThanOrEqual(isCutShort ? maxCostUsd - DEAREST : 0);
  });
});

test("a task's own limit holds for all its agents together", () => {
  forAnyBatch((trees, limit, concurrency, choices) => {
    const budget = { maxTotalTokens: Math.ceil(limit / 10) };
    const outcome = play(trees, { maxCostUsd: 2000, concurrency, budget }, choices);

    expectNothingStuck(outcome);
    expect(Math.max(...outcome.byTask)).toBeLessThan(budget.maxTotalTokens + DEAREST);
  });
});

test('runs of both releases can share a purse', () => {
  forAnyBatch((trees, maxCostUsd, concurrency, choices) => {
    const outcome = play(trees, { maxCostUsd, concurrency, isOld: (task) => task % 2 === 0 }, choices);

    expectNothingStuck(outcome);
    expect(outcome.spent).toBeGreaterThanOrEqual(outcome.refused > 0 ? maxCostUsd - DEAREST : 0);
  });
});

const ORDER = [0, 7, 3, 9, 4, 1, 8];
const alike = Array(100).fill({ calls: Array(5).fill(4) });

test.each([
  [40, 10],
  [4, 20],
])('a budget for %i runs finishes that many, though %i may start together', (runs, concurrency) => {
  const { byTask } = play(alike, { maxCostUsd: runs * 20, concurrency }, ORDER);

  expect(byTask.filter(Boolean)).toEqual(Array(runs).fill(20));
});

test('runs whose calls grow dearer are finished one after another, and not all cut short', () => {
  const growing = Array(8).fill({ calls: [1, 2, 3, 4, 5, 6, 7, 8] });
  const { byTask } = play(growing, { maxCostUsd: 100, concurrency: 8 }, ORDER);

  expect(byTask.filter((spent) => spent === 36)).toHaveLength(2);
});

test('with plenty left, every place has a call in flight', () => {
  const inTurn = Array.from({ length: 10 }, (_, index) => index);

  expect(play(alike, { maxCostUsd: 1e6, concurrency: 10 }, inTurn)).toMatchObject({ refused: 0, mostInFlight: 10 });
});
