import { randomUUID } from 'node:crypto';
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { replayHistories } from '../../workers/replay';
import { historyEvents } from '../../client/history/fetch';
import { commitFiles, git, sourceRepo } from '../checkpoints/fixtures';
import { held } from '../fleet/fleet';
import { folder } from '../support/files';
import { spawnCli } from '../support/processes';
import { AGENT, agentOn, call, defer, delegate, rig, scripted, temporal } from '../support/rig';
import { until } from '../support/wait';
import { cli as clientCli } from '../views/helpers';
import { holdEmbeddedServer } from '../slow/helpers';

const write = (content) => call('write_file', { path: 'a.txt', content });

describe('on the embedded server', () => {
  const env = { CYBERINE_HOME: holdEmbeddedServer().home };

  async function project(script, files = {}) {
    const model = await scripted(script);
    const config = JSON.stringify({ agents: [agentOn(model)], podTimeoutSeconds: 3 });
    const cwd = folder({ 'cyberine.config.json': config, ...files });
    const spawn = (args, options) => {
      const started = spawnCli(args, { cwd, env, ...options });
      defer(() => started.kill());
      return started;
    };
    const asked = (task) => model.requests.filter((request) => request.task === task).length;
    return { model, cwd, spawn, asked, cli: (...args) => spawn(args).exited };
  }

  test('a batch outlives its client, publishes each branch, and only what failed is run again', async () => {
    const repos = [sourceRepo(), sourceRepo(), sourceRepo()];
    const rows = ['one', 'two', 'three'].map((task, index) => `${task};${repos[index]}`);
    const slow = held('Done.');
    let isBroken = true;
    const { cli, spawn, asked } = await project(
      ({ task, turn }) => {
        if (task === 'three' && isBroken) return { status: 400, error: { message: 'No \x1b[2J.' } };
        return turn === 1 ? write(task) : task === 'two' ? slow() : 'Done.';
      },
      { 'tasks.csv': `Task;Repo\r\n${rows.join('\r\n')}` },
    );
    const flags = ['--id', 'job', '--concurrency', '1', '--max-cost', '1', '--branch', 'cyberine/x'];
    const first = spawn(['batch', 'tasks.csv', ...flags, '--check', 'test -s a.txt']);
    await until(() => asked('two') === 2);
    first.kill();

    const shown = await cli('show', 'job');
    expect(shown.stdout).toMatch(/task-1 +completed +\$0\.0002 +cyberine\/x.*task-2 +running.*1 waiting/s);
    expect((await cli('batch', '--retry', 'job')).stderr).toContain('is still running');
    expect((await cli('resume', 'job.task-2')).stderr).toContain('cyberine resume job');
    slow.release();
    const resumed = await spawn(['resume', 'job', '--json'], { cwd: folder() }).exited;
    const result = JSON.parse(resumed.stdout);

    expect([resumed.code, Object.keys(result)]).toEqual([1, ['id', 'usage', 'runs']]);
    expect(result.runs.map(({ status }) => status)).toEqual(['completed', 'completed', 'failed']);
    expect(resumed.stderr).toMatch(/\[#{20}] 3\/3 +\$0\.0005 of \$1 +2 completed, 1 failed/);
    expect(resumed.stderr).not.toContain('\x1b');
    expect((await cli('diff', 'job.task-2')).stdout).toContain('+two');
    expect((await cli('watch', 'job')).stdout).toContain('cyberine batch --retry job');

    isBroken = false;
    const retried = await cli('batch', '--retry', 'job', '--csv');
    expect([retried.code, asked('one')]).toEqual([0, 2]);
    expect(parse(retried.stdout, { columns: true })).toMatchObject([
      { id: 'job.retry-1.task-1', status: 'completed', branch: 'cyberine/x', costUsd: '0.000240', task: 'three' },
    ]);
    expect(repos.map((repo) => git(repo, 'show', 'cyberine/x:a.txt'))).toEqual(['one', 'two', 'three']);
    expect(await cli('batch', '--retry', 'job')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('job.retry-1'),
    });
  });

  test('Ctrl-C cancels a batch, and so does cancel when its client has died', async () => {
    const { cli, spawn, asked } = await project(held(''), { 'tasks.jsonl': '{"task":"a"}\n{"task":"b"}' });
    const stopped = [{ status: 'cancelled' }, { status: 'cancelled', notStarted: true }];
    const interrupted = spawn(['batch', 'tasks.jsonl', '--concurrency', '1', '--json']);
    await until(() => asked('a') === 1);
    interrupted.kill('SIGINT');
    const { code, stdout } = await interrupted.exited;
    expect([code, JSON.parse(stdout).runs]).toMatchObject([130, stopped]);

    const killed = spawn(['batch', 'tasks.jsonl', '--concurrency', '1', '--id', 'orphan']);
    await until(() => asked('a') === 2);
    killed.kill();
    expect(JSON.parse((await cli('cancel', 'orphan', '--json')).stdout).runs).toMatchObject(stopped);
    expect(asked('b')).toBe(0);
  });

  test('made-up SWE-bench instances become a batch, and the batch becomes predictions that apply', async () => {
    const repos = folder({ 'acme/.keep': '' });
    const repo = join(repos, 'acme/app');
    renameSync(sourceRepo(), repo);
    const base = git(repo, 'rev-parse', 'HEAD');
    commitFiles(repo, { 'a.txt': 'a later change\n' });
    const instances = ['It says one.', 'Hopeless.'].map((problem_statement, index) => ({
      ...{ instance_id: `acme__app-${index + 1}`, repo: 'acme/app', base_commit: base, problem_statement },
      ...{ patch: 'SPOILER', test_patch: 'SPOILER', hints_text: 'SPOILER' },
    }));
    const { cli, cwd, spawn, model } = await project(
      ({ task, turn }) => (task.endsWith('one.') ? [write('two\n'), 'Done.'][turn - 1] : { status: 400, error: {} }),
      { 'instances.json': JSON.stringify(instances), 'bad.jsonl': `${JSON.stringify(instances[0])}\n{"repo":"a/b"}` },
    );
    const example = (name, ...args) => spawn(args, { main: join(__dirname, '../../examples/swe-bench', name) }).exited;

    expect(await example('to-batch.mjs', 'bad.jsonl')).toMatchObject({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining('line 2'),
    });
    writeFileSync(join(cwd, 'tasks.jsonl'), (await example('to-batch.mjs', 'instances.json', '--repos', repos)).stdout);
    await cli('batch', 'tasks.jsonl', '--id', 'eval');
    const { stdout } = await example('to-predictions.mjs', 'eval');
    const predictions = stdout
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));

    expect(predictions).toMatchObject([
      { instance_id: 'acme__app-1', model_name_or_path: AGENT, cost_usd: 0.00024, status: 'completed' },
      { instance_id: 'acme__app-2', model_patch: '', cost_usd: 0, status: 'failed' },
    ]);
    expect(JSON.stringify(model.requests.map(({ body }) => body))).not.toContain('SPOILER');
    writeFileSync(join(cwd, 'model.patch'), predictions[0].model_patch);
    git(repo, 'checkout', '--detach', base);
    git(repo, 'apply', join(cwd, 'model.patch'));
    expect(readFileSync(join(repo, 'a.txt'), 'utf8')).toBe('two\n');
  });
});

/** Fills a batch's history with signals that it ignores, until it continues as new. Gives the full run's id. */
async function makeContinue({ id }) {
  const batch = temporal.workflow.getHandle(id);
  const { runId } = await batch.describe();
  await until(async () => {
    await batch.signal('ballast', 'x'.repeat(400_000));
    return (await temporal.workflow.getHandle(id, runId).describe()).status.name === 'CONTINUED_AS_NEW';
  });
  return runId;
}

test('a batch continues as new around runs that are at work, keeps its budget and its cancel, and replays', async () => {
  // Two of these fit a page of stored tasks. The batch continues in the middle of the second page, with a third to come.
  const long = Array.from({ length: 5 }, (_, index) => `${index} `.padEnd(190_000, 'x'));
  const [slow, never, midway] = [held(call('list_dir')), held(''), held('Done.')];
  const { client, dir, model, asked, restart } = await rig(({ task, turn }) => {
    if (task === 'never') return never();
    if (task === long[2]) return midway();
    return task === 'slow' && turn === 1 ? slow() : 'Done.';
  });
  const tasks = ['slow', 'never', ...long].map((task) => ({ task, workspace: { dir } }));
  const batch = await client.startBatch(AGENT, tasks, { concurrency: 3, maxCostUsd: 1 });
  await until(() => asked(long[2]).length);
  const runId = await makeContinue(batch);

  midway.release();
  slow.release();
  await until(async () => (await batch.progress()).counts.completed === long.length + 1);
  await restart();
  await batch.cancel();
  const { runs, usage } = await batch.result();

  expect(runs.map(({ status }) => status)).toEqual(['completed', 'cancelled', ...long.map(() => 'completed')]);
  expect(long.map((task) => asked(task).length)).toEqual(long.map(() => 1));
  expect(usage.inputTokens).toBe(model.billed.inputTokens);
  const histories = [];
  for (const link of [{ id: batch.id, runId }, { id: batch.id }, { id: runs[0].id }]) {
    const events = [];
    for await (const event of historyEvents(temporal, link, { pageSize: 16 })) events.push(event);
    histories.push({ workflowId: link.id, history: JSON.parse(historyToJSON({ events })) });
  }
  expect((await replayHistories({ version: 1, histories })).map(({ error }) => error)).toEqual(
    Array(3).fill(undefined),
  );

  await temporal.workflowService.deleteWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: runs[2].id },
  });
  await until(async () => (await batch.result()).runs[2].historyMissing);
  expect(await batch.unfinishedTasks()).toEqual([tasks[1]]);
  expect((await batch.result()).usage).toEqual(usage);
});

describe('the runs of a terminated batch stop and say why', () => {
  const agent = { permissions: [{ tool: 'write_file', action: 'ask' }] };
  const parked = (client, id) =>
    until(
      async () =>
        (
          await client
            .attach(id)
            .approvals()
            .catch(() => [])
        ).length,
    );
  const stopped = ({ id }) => ({ status: 'terminated', error: `Its batch "${id}" was terminated.` });

  test('after it has continued as new, in a subagent and at an approval', async () => {
    const never = held('');
    const script = ({ task }) =>
      task === 'child' ? never() : ({ parent: delegate('child'), asks: write('x') }[task] ?? 'Done.');
    const { client, dir, model, asked } = await rig(script, { agent, worker: { podTimeoutSeconds: 3 } });
    const tasks = ['parent', 'asks', 'brief'].map((task) => ({ task, workspace: { dir } }));
    const batch = await client.startBatch(AGENT, tasks, { concurrency: 3 });
    await until(async () => (await batch.progress()).counts.completed === 1 && asked('child').length);
    await parked(client, `${batch.id}.task-2`);
    await makeContinue(batch);
    await temporal.workflow.getHandle(batch.id).terminate();
    const { runs, usage } = await batch.result();

    expect(runs).toMatchObject([stopped(batch), stopped(batch), { status: 'completed' }]);
    expect(usage.inputTokens).toBe(model.billed.inputTokens);
    await until(() => model.inFlight === 0);
    for (const id of [batch.id, runs[0].id])
      expect((await clientCli(['show', id])).stdout).toContain(stopped(batch).error);
  });

  test('when no pod holds them', async () => {
    const { client, dir, stop, restart } = await rig([write('x')], { agent });
    const batch = await client.startBatch(AGENT, [{ task: 'a', workspace: { dir } }]);
    await parked(client, `${batch.id}.task-1`);
    await stop();
    await temporal.workflow.getHandle(batch.id).terminate();
    await restart();

    expect((await batch.result()).runs).toMatchObject([stopped(batch)]);
  });

  test('when one waits for money, and another claims some afterwards', async () => {
    const slow = held(call('list_dir'));
    const { client, dir, model } = await rig(slow);
    const tasks = Array(3).fill({ task: 'a', workspace: { dir } });
    const batch = await client.startBatch(AGENT, tasks, { concurrency: 2, maxCostUsd: 0.001 });
    await until(() => model.requests.length);
    await temporal.workflow.getHandle(batch.id).terminate();
    slow.release();

    expect((await batch.result()).runs).toMatchObject([stopped(batch), stopped(batch), { notStarted: true }]);
    expect(model.requests).toHaveLength(1);
  });

  test('with no worker, by a cancel', async () => {
    const { client, dir, model, stop } = await rig(held(''));
    const task = { task: 'a', workspace: { dir } };
    const batch = await client.startBatch(AGENT, [task, task], { concurrency: 1 });
    await until(() => model.requests.length);
    await stop();
    await temporal.workflow.getHandle(batch.id).terminate();
    await batch.cancel();

    expect((await batch.result()).runs).toMatchObject([stopped(batch), { status: 'terminated', notStarted: true }]);
  });
});

test('a batch that is reset takes its runs back, and repeats none', async () => {
  const { client, dir, model } = await rig(() => 'Done.');
  const batch = await client.startBatch(AGENT, Array(2).fill({ task: 'a', workspace: { dir } }), { maxCostUsd: 1 });
  const before = await batch.result();
  await temporal.workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: batch.id },
    workflowTaskFinishEventId: 4,
    requestId: randomUUID(),
  });

  expect(await batch.result()).toEqual(before);
  expect(model.requests).toHaveLength(2);
});
