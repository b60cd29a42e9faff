import { AgentClient } from '../../client';
import { held } from '../fleet/fleet';
import { listedAsEnded } from '../many/helpers';
import { AGENT, agentOn, call, delegate, rig, statusOf, temporal } from '../support/rig';
import { until } from '../support/wait';
import { LoopAgentAdapter } from '../../workers';

const CALL_USD = 0.00012;
const look = call('list_dir');
const named = (dir, ...names) => names.map((task) => ({ task, workspace: { dir } }));

test('runs keep to the concurrency, fail alone, and are ordinary roots that can be run again', async () => {
  const slow = held('slow done');
  const { client, model, dir, taskQueue, stop } = await rig(({ task }) => {
    if (task === 'bad') return { status: 400, error: { message: 'No.' } };
    return task === 'slow' ? slow() : `${task} done`;
  });
  const tasks = named(dir, 'slow', 'bad', 'c', 'd');
  const batch = await client.startBatch(AGENT, tasks, { concurrency: 2 });
  await until(async () => (await batch.progress()).counts.completed === 2);

  expect(model.requests.flatMap(({ task }) => (task === 'slow' ? [] : task))).toEqual(['bad', 'c', 'd']);
  expect(await batch.progress()).toMatchObject({ started: 4, running: [{ task: 'slow' }], counts: { failed: 1 } });
  slow.release();
  await batch.result();
  await stop();

  const { id, usage, runs } = await client.attachBatch(batch.id).result();
  expect(runs.map(({ id, status, text }) => [id, status, text])).toEqual([
    [`${id}.task-1`, 'completed', 'slow done'],
    [`${id}.task-2`, 'failed', ''],
    [`${id}.task-3`, 'completed', 'c done'],
    [`${id}.task-4`, 'completed', 'd done'],
  ]);
  expect(usage.inputTokens).toBe(model.billed.inputTokens);
  expect(await batch.unfinishedTasks()).toEqual([tasks[1]]);
  await listedAsEnded(taskQueue, 5);
  expect((await client.list()).map(({ id }) => id).sort()).toEqual(runs.map(({ id }) => id));
  expect((await client.costs({ by: 'batch' })).groups).toMatchObject([
    { key: id, runs: 4, usage: { inputTokens: 300 } },
  ]);
  await expect(client.attach(id).report()).rejects.toThrow(`is a batch. Name one of its runs, such as "${id}.task-1"`);
  await expect(client.startBatch(AGENT, tasks, { id })).rejects.toThrow('exists already');
});

test('one budget: a costly run and its subagent get what cheap runs leave, and the rest are not started', async () => {
  const { client, model, dir } = await rig(({ task, turn }) => {
    if (task === 'parent') return turn === 1 ? delegate('child', ['list_dir']) : 'Done.';
    if (task === 'child') return turn < 4 ? look : 'Done.';
    return task === 'endless' ? call('list_dir', { path: './'.repeat(turn) }) : 'Done.';
  });
  const options = { concurrency: 2, maxCostUsd: 10 * CALL_USD };
  const shared = await (await client.startBatch(AGENT, named(dir, 'parent', 'a', 'b'), options)).result();

  expect(shared.runs.map(({ status, usage }) => [status, usage.inputTokens])).toEqual([
    ['completed', 600],
    ['completed', 100],
    ['completed', 100],
  ]);

  const tasks = named(dir, 'endless', 'endless', 'a');
  const spent = await (await client.startBatch(AGENT, tasks, { ...options, maxCostUsd: 5 * CALL_USD })).result();
  const calls = model.billed.calls - 8;

  expect(calls).toBe(5);
  expect(spent.usage.costUsd).toBeCloseTo(calls * CALL_USD, 9);
  expect(spent.runs).toMatchObject([
    { status: 'budget_exceeded', error: expect.stringContaining('$0.0006') },
    { status: 'budget_exceeded' },
    { status: 'budget_exceeded', notStarted: true, error: "Not started. The batch's budget of $0.0006 is spent." },
  ]);
});

test('tasks that each start many subagents keep to the budget, and the first is finished before others begin', async () => {
  const { client, model, dir } = await rig(({ task, turn }) => {
    if (task === 'child') return look;
    return turn === 1 ? { calls: Array(10).fill(delegate('child', ['list_dir']).calls[0]) } : 'Done.';
  });
  const batch = await client.startBatch(AGENT, named(dir, 'a', 'b', 'c'), { concurrency: 4, maxCostUsd: 6 * CALL_USD });
  const { runs } = await batch.result();

  expect(model.billed.calls).toBe(6);
  expect(runs.map(({ status }) => status).sort()).toEqual(['budget_exceeded', 'budget_exceeded', 'completed']);
});

test('a run that waits for an approval keeps no money from the others', async () => {
  const agent = { permissions: [{ tool: 'list_dir', action: 'ask' }] };
  const { client, dir, model } = await rig(({ turn }) => (turn === 1 ? look : 'Done.'), { agent });
  const batch = await client.startBatch(AGENT, named(dir, 'a', 'b'), { concurrency: 4, maxCostUsd: 4 * CALL_USD });
  await until(() => model.requests.length === 2);
  for (const task of [1, 2])
    await until(() =>
      client
        .attach(`${batch.id}.task-${task}`)
        .approve()
        .catch(() => false),
    );

  expect((await batch.result()).runs).toMatchObject([{ status: 'completed' }, { status: 'completed' }]);
});

test('a cancel reaches subagents, books what was spent and frees the stored tasks; a terminated run spoils nothing', async () => {
  const never = held('');
  const { client, dir, asked } = await rig(({ task }) =>
    task === 'parent' ? delegate('child', ['list_dir']) : never(),
  );
  const tasks = named(dir, 'parent', 'victim', 'next', ...Array(3).fill('x'.repeat(190_000)));
  const batch = await client.startBatch(AGENT, tasks, { concurrency: 2 });
  await until(() => asked('child').length && asked('victim').length);
  await temporal.workflow.getHandle(`${batch.id}.task-2`).terminate();
  await until(() => asked('next').length);
  await batch.cancel();
  const { usage, runs } = await batch.result();

  expect(runs.map(({ status, notStarted = false }) => [status, notStarted])).toEqual([
    ['cancelled', false],
    ['terminated', false],
    ['cancelled', false],
    ...Array(3).fill(['cancelled', true]),
  ]);
  expect(usage.inputTokens).toBe(100);
  expect([await statusOf(batch.id), await statusOf(`${batch.id}.task-1/1.1`)]).toEqual(['CANCELLED', 'CANCELLED']);
  expect(await batch.unfinishedTasks()).toEqual(tasks);
  const open = "WorkflowType = 'cyberineTasks' AND ExecutionStatus = 'Running'";
  await until(async () => (await temporal.workflow.count(open)).count === 0);
});

test("a task whose id is taken fails, and is not given the other run's result", async () => {
  const { client, dir, taskQueue } = await rig(() => 'Done.');
  const [task] = named(dir, 'a');
  await (await client.start(AGENT, task, { id: `${taskQueue}.task-1` })).result();
  const { runs, usage } = await (await client.startBatch(AGENT, [task, task], { id: taskQueue })).result();

  expect(runs).toMatchObject([{ status: 'failed', notStarted: true, text: '' }, { status: 'completed' }]);
  expect(usage.inputTokens).toBe(100);
});

test.each([
  [[], {}, 'There are no tasks.'],
  [Array(10_001).fill({ task: 'a' }), {}, 'more than 10000 tasks'],
  [Array(600).fill({ task: 'a'.repeat(190_000) }), {}, 'more than 100000000 bytes'],
  [[{ task: 'a' }, { task: ' ' }], {}, 'Task 2: The task is empty.'],
  [[{ task: 'a' }], { concurrency: 0 }, 'from 1 to 1000'],
  [[{ task: 'a' }], { maxCostUsd: NaN }, 'maxCostUsd must be a number'],
  [[{ task: 'a' }], { id: '字'.repeat(34) }, 'at most 100 bytes'],
])('a batch that is out of bounds is refused (%#)', async (tasks, options, message) => {
  await expect(new AgentClient(temporal).startBatch(AGENT, tasks, options)).rejects.toThrow(message);
});

test("no agent may take the batch's workflow type", () => {
  expect(() => new LoopAgentAdapter(agentOn({ baseURL: 'http://localhost/v1' }, { id: 'cyberineBatch' }))).toThrow(
    'reserved',
  );
});

test('tasks that share a folder take turns, unless the concurrency is given', async () => {
  const { client, dir } = await rig(() => 'Done.', { files: { 'a/b/file': '', 'a-b/file': '' } });
  async function concurrency(...names) {
    const batch = await client.startBatch(
      AGENT,
      names.flatMap((name) => named(`${dir}/${name}`, 'task')),
    );
    await batch.result();
    return (await batch.progress()).concurrency;
  }
  const found = await Promise.all([concurrency('a', './a/'), concurrency('a/b', 'a-b', 'a'), concurrency('a', 'a-b')]);
  expect(found).toEqual([1, 1, 4]);
});
