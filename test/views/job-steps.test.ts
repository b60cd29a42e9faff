import { JobSteps } from '../../client/history/job-steps';
import { Ledger } from '../../client/history/ledger';

const step = (name, input, outcome?) => [
  { kind: 'stepStarted', step: { name, input: { scope: {}, ...input } } },
  ...(outcome ? [{ kind: 'stepEnded', step: { name, input, outcome } }] : []),
];
const look = (commit, more = {}) =>
  step(
    'lookAtWork',
    { scope: { workspace: {} }, repo: 'r', work: { base: 'base' } },
    { commit, concerns: [], ...more },
  );
const lookWithTests = (commit) => look(commit, { checkFiles: ['a.test.js'], withOldCheckFiles: `old ${commit}` });
const check = (commit, passed?) =>
  step('checkCommit', { command: 'npm test', commit }, passed !== undefined && { passed, output: commit });
const planReview = step('planReview', { agent: 'reader' }, {});
const review = (findings) => [
  ...planReview,
  { kind: 'childResult', result: { status: 'completed', output: { findings } } },
];
const turn = { kind: 'modelStarted', input: {} };

function read(...entries) {
  const steps = new JobSteps();
  const events = entries.flat().flatMap((entry) => steps.apply(entry));
  const ends = events.filter(({ type }) => type === 'stepEnd').map(({ step, passed }) => `${step} ${passed}`);
  return { check: steps.check, inspection: steps.inspection, blocked: steps.blocked, ends };
}

test('the check of the starting commit is never taken for that of the work', () => {
  expect(read(look('a'), check('a', false), check('base', true))).toMatchObject({
    check: { passed: false, output: 'a' },
    inspection: { checked: 'a', checkAtStart: { passed: true, output: 'base' } },
    ends: ['look true', 'check false', 'checkAtStart true'],
  });
  expect(read(look('base'), check('base', false))).toMatchObject({
    inspection: { checkAtStart: { passed: false } },
    ends: ['look true', 'check false'],
  });
});

test('a pass with changed check files counts only once it is known whether it relies on them', () => {
  const passed = [...lookWithTests('a'), ...check('a', true)];
  expect(read(passed, check('old a')).check).toBeUndefined();
  expect(read(passed, check('old a', true)).check).toEqual({ passed: true, output: 'a' });
  expect(read(passed, check('old a', false))).toMatchObject({
    check: { passed: true, output: 'a', reliesOn: ['a.test.js'] },
    ends: ['look true', 'check true', 'checkWithOldFiles false'],
  });

  const onlyTests = look('a', { checkFiles: ['a.test.js'], withOldCheckFiles: 'base' });
  const { inspection, ends } = read(onlyTests, check('a', true), check('base', false));
  expect([inspection.checkAtStart, ends.at(-1)]).toEqual([undefined, 'checkWithOldFiles false']);
});

test('a commit that is looked at again has the outcomes that the workflow remembers', () => {
  const first = [...lookWithTests('a'), ...check('a', true), ...check('old a', false), ...review(['Why?']), turn];
  expect(read(first).check).toBeUndefined();
  expect(read(first, look('b'), check('b', false), check('base', false), turn, lookWithTests('a'))).toMatchObject({
    check: { passed: true, reliesOn: ['a.test.js'] },
    inspection: { commit: 'a', checked: 'a', findings: ['Why?'], checkAtStart: { passed: false } },
  });
});

test('only a review that has finished approves, and only until the agent goes on', () => {
  expect(read(look('a'), review([]))).toMatchObject({
    inspection: { findings: [] },
    ends: ['look true', 'review true'],
  });
  expect(read(look('a'), review([]), turn).inspection.findings).toBeUndefined();
  expect(read(look('a'), planReview, step('pushBranch', { plan: {} }))).toMatchObject({
    inspection: { findings: ['It did not finish.'] },
    ends: ['look true', 'review false'],
  });
});

test("a push does not repeat an earlier run's notice", () => {
  const steps = new JobSteps();
  const plan = { branch: 'b', previous: { pullRequestUrl: 'url', notice: 'No draft.' } };
  for (const entry of step('pushBranch', { plan, work: {} }, { kind: 'pushed', commit: 'a' })) steps.apply(entry);
  expect(steps.published).toStrictEqual({ branch: 'b', commit: 'a', pullRequestUrl: 'url' });
});

test('an agent is blocked until it goes on', () => {
  const blocked = { kind: 'toolEnded', outcome: { blocked: 'Which one?' } };
  expect([read(blocked).blocked, read(blocked, turn).blocked]).toEqual(['Which one?', undefined]);
});

test("the checkpoint is that of the stopped processes, and never a reviewer's", () => {
  const ledger = new Ledger();
  ledger.apply({ kind: 'opened', opening: { terms: {}, placement: { checkpoint: 'first' } } });
  ledger.apply({ kind: 'processesStopped', outcome: { checkpoint: 'saved' } });
  for (const id of ['r/1.65', 'r/2.1']) ledger.apply({ kind: 'childStarted', child: { id } });
  expect(ledger.placement.checkpoint).toBe('saved');
  expect([...ledger.children.values()].map(({ reported }) => reported)).toEqual([true, false]);
});
