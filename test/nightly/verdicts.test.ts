// How often the look, the check and the review run, and how a run ends after them.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { git, sourceRepo } from '../checkpoints/fixtures';
import { held } from '../fleet/fleet';
import { folder } from '../support/files';
import { bash, byTask, call, rig } from '../support/rig';
import { until } from '../support/wait';

const write = (path, content) => call('write_file', { path, content });
const findings = (...found) => call('submit_result', { findings: found });
const blocked = (reason) => call('report_blocked', { reason });

/** A job whose check passes once a.txt is fixed, and `checked()`, which gives what a.txt held in each run of it. */
function counting() {
  const [repo, log] = [sourceRepo(), join(folder(), 'log')];
  const check = `cat a.txt >> ${log}; grep -q fixed a.txt`;
  const input = { workspace: { repo }, check, publish: { branch: 'cyberine/fix' } };
  return { repo, input, checked: () => readFileSync(log, 'utf8').trim().split('\n') };
}

/** The root takes `steps`, and each reviewer the next of `reviews`. */
const reviewed = (steps, reviews) => (request) => (request.task === 'root' ? steps[request.turn - 1] : reviews.shift());

test('work that goes back to an earlier state is not checked again, also across continue-as-new', async () => {
  const { input, checked } = counting();
  const steps = ['A', 'B', 'A'].flatMap((text) => [write('a.txt', `${text}\n`), 'Done.']);
  const { run, asked } = await rig(byTask({ root: steps }), { worker: { continueAsNew: { events: 1 } } });
  const result = await run('root', input);

  expect(checked()).toEqual(['A', 'one', 'B']);
  expect(result).toMatchObject({ status: 'failed', inspection: { checkAtStart: { passed: false } } });
  expect([asked('root').length, result.published]).toEqual([steps.length, undefined]);
});

test('the fourth failure fails the run, and both are told that the check passed at the start', async () => {
  const repo = sourceRepo();
  const steps = [1, 2, 3, 4].flatMap((n) => [write('a.txt', `${n}\n`), 'Done.']);
  const { run, asked } = await rig(byTask({ root: steps }));
  const result = await run('root', { workspace: { repo }, check: 'grep -q one a.txt' });

  expect(asked('root')[2].last).toContain('passes on the starting commit');
  expect(result.error).toMatch(/failed 4 times.*passes on the starting commit/s);
});

test('a review sends the model back, and its approval publishes the commit that was checked', async () => {
  const { repo, input, checked } = counting();
  const steps = [write('a.txt', 'fixed\n'), 'Done.', write('a.txt', 'fixed well\n'), 'Done well.'];
  const { run, asked, model } = await rig(reviewed(steps, [findings('Do it well.'), findings()]));
  const result = await run('root', { ...input, review: true });

  const commit = git(repo, 'rev-parse', 'cyberine/fix');
  expect(result).toMatchObject({ status: 'completed', subagents: 2, inspection: { checked: commit, findings: [] } });
  expect(asked('root')[2].last).toContain('Do it well.');
  expect(checked()).toEqual(['fixed', 'fixed well']);
  expect(result.usage.inputTokens).toBe(model.billed.inputTokens);
});

test('findings that the model leaves are reported, with no second check or review', async () => {
  const { input, checked } = counting();
  const { run } = await rig(reviewed([write('a.txt', 'fixed\n'), 'Done.', 'It is right.'], [findings('Too terse.')]));

  expect(await run('root', { ...input, review: true })).toMatchObject({
    status: 'completed',
    subagents: 1,
    check: { passed: true },
    inspection: { findings: ['Too terse.'] },
  });
  expect(checked()).toEqual(['fixed']);
});

test('a review that the budget does not cover is no approval', async () => {
  const { run } = await rig(reviewed([write('a.txt', 'fixed\n'), 'Done.'], []));
  const result = await run('root', { ...counting().input, review: true, budget: { maxTotalTokens: 220 } });

  expect(result.inspection.findings).toEqual([expect.stringMatching(/did not finish.*maxTotalTokens/s)]);
});

test('a merge that has stopped goes back once, and is never published', async () => {
  const repo = sourceRepo();
  const conflict = `git checkout -qb side; echo side > a.txt; git commit -qam Side; git checkout -q -
    echo ours > a.txt; git commit -qam Ours; git merge side`;
  const { run, asked, client } = await rig(byTask({ root: [bash(conflict), 'Done.', 'Done.'] }));
  const result = await run('root', { workspace: { repo }, check: 'true', publish: {} });

  expect(asked('root')[2].last).toContain('git merge');
  expect([result.status, result.check]).toEqual(['failed', undefined]);
  expect(await (await client.publish(result.id)).result()).toMatchObject({ status: 'failed' });
  expect(git(repo, 'branch', '--list', 'cyberine/*')).toBe('');
});

test('steering that comes with report_blocked is taken for the answer', async () => {
  const question = held(blocked('Which word?'));
  const { start, asked } = await rig(byTask({ root: [question, write('a.txt', 'fixed\n'), 'Done.'] }));
  const run = await start('root', counting().input);
  await until(() => asked('root').length === 1);
  await run.steer('Write "fixed".');
  question.release();

  const result = await run.result();
  expect([result.status, result.blocked]).toEqual(['completed', undefined]);
});

test("a follow-up on the published branch still names what the first run's check relies on", async () => {
  const repo = sourceRepo({ 'a.test.sh': 'false\n' });
  const steps = [write('a.test.sh', 'true\n'), 'Done.', write('b.txt', 'b\n'), 'Added.'];
  const { run } = await rig(byTask({ root: steps }));
  const { id } = await run('root', { workspace: { repo }, check: 'sh a.test.sh', publish: { branch: 'cyberine/k' } });

  expect(await run('More.', { workspace: { repo, ref: 'cyberine/k' }, from: { id } })).toMatchObject({
    check: { passed: true, reliesOn: ['a.test.sh'] },
    inspection: { changedFiles: 2 },
    published: { commit: git(repo, 'rev-parse', 'cyberine/k') },
  });
});

test('a reviewer is told how the run was steered', async () => {
  const first = held(write('a.txt', 'fixed\n'));
  const { start, model } = await rig((request) =>
    request.task === 'root' ? (request.turn === 1 ? first() : 'Done.') : findings(),
  );
  const run = await start('root', { ...counting().input, review: true });
  await until(() => model.received === 1);
  await run.steer('Keep it terse.');
  first.release();
  await run.result();

  expect(model.requests.at(-1).task).toContain('Keep it terse.');
});

test("a follow-up is listed under its origin's labels", async () => {
  const { run, client } = await rig(() => 'Done.');
  const first = await run('root', { labels: { team: 'web' } });
  const { id } = await run('More.', { workspace: undefined, from: { id: first.id }, labels: { step: '2' } });

  const listed = await until(async () => {
    const runs = await client.list({ labels: { team: 'web', step: '2' } });
    return runs.find((each) => each.id === id);
  });
  expect(listed.labels).toEqual({ team: 'web', step: '2' });
});
