import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AgentClient } from '../../client';
import { contents, git, sourceRepo } from '../checkpoints/fixtures';
import { fleet } from '../fleet/fleet';
import { folder } from '../support/files';
import { cyberine } from '../support/processes';
import { buildMains, RELEASES } from '../support/release';
import { AGENT, bash, byTask, delegate, echo, temporal } from '../support/rig';
import { until } from '../support/wait';

const LATER = RELEASES.slice(1);
let mains;
beforeAll(async () => {
  mains = await buildMains();
}, 900_000);

const agent = { permissions: [{ tool: 'run_bash', specifier: 'echo approved*', action: 'ask' }] };
const parked = (run) => until(async () => (await run.approvals()).length);

test.each([
  ['with the same home', true],
  ['on another pod', false],
])("a tree that waits for an approval on the first release's worker ends on today's, %s", async (_, sameHome) => {
  const log = join(folder(), 'log');
  const append = (word) => bash(`echo ${word} >> a.txt; echo ${word} >> ${log}`);
  const script = byTask({
    root: [append('root'), delegate('child', ['run_bash']), append('end'), bash(`cat ${log}`), echo],
    child: [append('child'), append('approved'), 'Edited.'],
  });
  const { spawn, start, asked, model, env } = await fleet(script, { agent, podTimeoutSeconds: 5 });
  const repo = sourceRepo({ 'a.txt': 'one\n' });
  const released = await spawn({ main: mains[RELEASES[0]] });
  const run = await start('root', { repo });
  await parked(run);
  expect(await released.end('SIGTERM')).toMatchObject({ code: 0 });

  await spawn({ home: sameHome ? released.home : undefined });
  await run.approve();
  const result = await run.result();

  expect(result).toMatchObject({ status: 'completed', text: 'root\nchild\napproved\nend\n', subagents: 1 });
  expect(result.usage.inputTokens).toBe(model.billed.inputTokens);
  for (const task of ['root', 'child']) {
    const setups = asked(task).map(({ system, body }) => JSON.stringify([system, body.tools]));
    expect(new Set(setups).size).toBe(1);
  }
  const patch = join(folder(), 'patch');
  writeFileSync(patch, (await cyberine(['diff', run.id], { env })).stdout);
  git(repo, 'apply', patch);
  expect(contents(repo)).toEqual({ 'a.txt': 'one\nroot\nchild\napproved\nend\n' });
});

test.each(LATER)("a job that waits for an approval on %s is checked and published by today's", async (release) => {
  const steps = [bash('echo two >> a.txt; git commit -qam Two'), 'Done.', bash('echo approved >> a.txt'), 'Done.'];
  const { spawn, model, taskQueue } = await fleet(steps, { agent, podTimeoutSeconds: 5 });
  const repo = sourceRepo();
  const released = await spawn({ main: mains[release] });
  const run = await new AgentClient(temporal, { taskQueue }).start(AGENT, {
    task: 'Append.',
    workspace: { repo },
    setup: 'mkdir build; touch build/ready',
    check: 'test -e build/ready && grep approved a.txt',
    publish: { branch: 'cyberine/job' },
  });
  await parked(run);
  expect(await released.end('SIGTERM')).toMatchObject({ code: 0 });

  await spawn();
  await run.approve();
  const result = await run.result();

  expect(result).toMatchObject({ status: 'completed', check: { passed: true }, published: { branch: 'cyberine/job' } });
  expect([model.requests.length, result.usage.inputTokens]).toEqual([steps.length, model.billed.inputTokens]);
  expect(git(repo, 'show', 'cyberine/job:a.txt')).toBe('one\ntwo\napproved');
  expect(git(repo, 'log', '--format=%s', 'cyberine/job').split('\n')).toContain('Two');
});

test.each(LATER)("a batch that waits on %s ends on today's worker, within its budget", async (release) => {
  const script = byTask({
    parked: [delegate('child', ['run_bash']), bash('true'), 'Done.'],
    child: [bash('echo approved'), 'Done.'],
    later: [delegate('brief'), 'Done.'],
    brief: ['Done.'],
    endless: Array(50)
      .fill(null)
      .map((_, turn) => bash(`echo ${turn}`)),
  });
  const { spawn, model, taskQueue } = await fleet(script, { agent, podTimeoutSeconds: 5 });
  const client = new AgentClient(temporal, { taskQueue });
  const released = await spawn({ main: mains[release] });
  const tasks = ['parked', 'later', 'endless', 'brief'].map((task) => ({ task, workspace: { dir: folder() } }));
  const CALL_USD = 0.00012;
  const batch = await client.startBatch(AGENT, tasks, { concurrency: 1, maxCostUsd: 19.5 * CALL_USD });
  await until(() => model.requests.length === 2);
  const run = client.attach(`${batch.id}.task-1`);
  await parked(run);
  expect(await released.end('SIGTERM')).toMatchObject({ code: 0 });

  await spawn({ home: released.home });
  await run.approve();
  const { runs, usage } = await batch.result();

  expect(runs).toMatchObject([
    { status: 'completed', subagents: 1 },
    { status: 'completed', subagents: 1 },
    { status: 'budget_exceeded' },
    { notStarted: true },
  ]);
  expect([model.requests.length, usage.inputTokens]).toEqual([20, model.billed.inputTokens]);
});
