import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { listedAsEnded } from '../many/helpers';
import { address, AGENT, byTask, call, defer, delegate, echo, rig, temporal } from '../support/rig';
import { until } from '../support/wait';
import { collect, HANG } from '../views/helpers';

/** In a process of its own, since bundling does not work inside jest. */
function serveOwnWorkflows() {
  const options = { taskQueue: randomUUID(), workflowsPath: join(__dirname, 'own-workflows.fixture.js') };
  const program = `
    const { NativeConnection, Worker } = require('@temporalio/worker');
    NativeConnection.connect({ address: '${address}' })
      .then((connection) => Worker.create({ connection, ...${JSON.stringify(options)} }))
      .then((worker) => worker.run());`;
  const worker = spawn(process.execPath, ['-e', program], { cwd: __dirname, stdio: 'ignore' });
  defer(() => worker.kill('SIGKILL'));
  return options.taskQueue;
}

test('runAgent gives a result with usage for every ending, and list has those runs', async () => {
  const stopped = ['cancelled', 'given up', 'parent cancelled', 'terminated'];
  const script = byTask({
    completed: [delegate('child'), echo],
    child: ['Found.'],
    failed: [call('list_dir'), { status: 400 }],
    ...Object.fromEntries(stopped.map((task) => [task, [delegate('hangs', ['list_dir'])]])),
    hangs: [call('list_dir'), HANG],
  });
  const { taskQueue, dir, asked, client } = await rig(script);
  const ownQueue = serveOwnWorkflows();
  const idOf = (task) => `${taskQueue}-${task}`;
  const start = (task, input) =>
    temporal.workflow.start('callsAgent', {
      taskQueue: ownQueue,
      workflowId: randomUUID(),
      args: [AGENT, { task, workspace: { dir }, ...input }, { taskQueue, id: idOf(task) }],
    });
  const parents = await Promise.all(['completed', 'failed', ...stopped].map((task) => start(task)));
  await until(() => asked('hangs').length === 2 * stopped.length);
  await client.attach(idOf('cancelled')).cancel();
  await parents[3].signal('giveUp');
  await parents[4].cancel();
  await temporal.workflow.getHandle(idOf('terminated')).terminate();

  const results = await Promise.all(parents.map((parent) => parent.result()));
  expect(results.map(({ status, usage }) => `${status} ${usage.inputTokens}`)).toEqual([
    ...['completed 300', 'failed 100'],
    ...['cancelled 200', 'cancelled 200', 'cancelled 200', 'terminated 200'],
  ]);
  expect(results).toEqual(await Promise.all(results.map(({ id }) => client.attach(id).result())));
  await listedAsEnded(taskQueue, 11);
  const listed = await client.list();
  expect(listed).toHaveLength(6);
  for (const { id, status, usage } of results)
    expect(listed).toContainEqual(expect.objectContaining({ id, status, usage }));

  const refused = (await start('x', { labels: { team: 1 } })).result();
  await expect(refused).rejects.toMatchObject({ cause: { message: 'The label "team" must be a string.' } });
});

test('runAgent converts and applies a zod schema, and refuses one that it cannot convert', async () => {
  const { taskQueue } = await rig(({ turn }) => call('submit_result', { count: turn === 1 ? 'many' : 3 }));
  const ownQueue = serveOwnWorkflows();
  const run = (kind) =>
    temporal.workflow.execute('wantsTypedResult', {
      taskQueue: ownQueue,
      workflowId: randomUUID(),
      args: [kind, AGENT, { taskQueue }],
    });

  expect(await run('zod')).toMatchObject({ status: 'completed', output: { count: 6 } });
  await expect(run('mini')).rejects.toMatchObject({ cause: { message: expect.stringContaining('z.toJSONSchema()') } });
  await expect(run('date')).rejects.toMatchObject({ cause: { message: expect.stringMatching(/^outputSchema: Date/) } });
});

test('each run of a cron workflow, and each attempt of a retried one, is a run of its own', async () => {
  const counts = { cron: 0, retried: 0 };
  const script = ({ task }) => (++counts[task] === { cron: 3, retried: 1 }[task] ? HANG : `Answer ${counts[task]}.`);
  const { taskQueue, dir, client } = await rig(script);
  const start = (task, options) =>
    temporal.workflow.start(AGENT, {
      taskQueue,
      workflowId: `${taskQueue}-${task}`,
      args: [{ task, workspace: { dir } }],
      ...options,
    });
  const cron = await start('cron', { cronSchedule: '@every 1s' });
  const retried = await start('retried', { workflowRunTimeout: '8 seconds', retry: { maximumAttempts: 2 } });
  await until(() => counts.cron === 3);
  await cron.terminate();
  await retried.result();
  await listedAsEnded(taskQueue, 5);

  expect(await client.attach(cron.workflowId).report()).toMatchObject({ text: '', usage: { inputTokens: 0 } });
  const last = client.attach(retried.workflowId);
  expect(await last.transcript()).toMatchObject([{ content: 'retried' }, { content: 'Answer 2.' }]);
  expect((await collect(last.events())).at(-1)).toMatchObject({ result: { status: 'completed', unmeteredCalls: 0 } });
  expect((await client.costs()).total).toMatchObject({ runs: 5, unmeteredCalls: 2, usage: { inputTokens: 300 } });
});
