import { atDepthTwo, bash, call, rig, statusOf, temporal } from '../support/rig';
import { endless } from '../support/processes';
import { until } from '../support/wait';

const treeOf = ({ id }) => [id, `${id}/1.1`, `${id}/1.1/1.1`];

/** A tree whose grandchild runs a command that ignores SIGTERM and has a background child. */
async function busyTree() {
  const [front, back] = [endless(), endless()];
  const parts = await rig(atDepthTwo(['run_bash'], [bash(`trap '' TERM; ${back.command} & ${front.command}; true`)]));
  const run = await parts.start('root');
  await until(() => front.isRunning() && back.isRunning());
  return { ...parts, run, isRunning: () => front.isRunning() || back.isRunning() };
}

test("cancelling a root kills a grandchild's command, shows Canceled at every depth, and keeps the usage", async () => {
  const { run, isRunning, model } = await busyTree();
  await run.cancel();
  const result = await run.result();

  expect(isRunning()).toBe(false);
  expect(await Promise.all(treeOf(run).map(statusOf))).toEqual(['CANCELLED', 'CANCELLED', 'CANCELLED']);
  expect(result).toMatchObject({ status: 'cancelled', usage: { inputTokens: 300 }, ownUsage: { inputTokens: 100 } });
  expect(result).toMatchObject({ unmeteredCalls: 0, subagents: 2, rounds: 1 });
  expect(model.received).toBe(3);
});

test('cancelling aborts the HTTP stream, and the call counts as unmetered', async () => {
  const { start, model } = await rig(atDepthTwo([], [{ text: 'Thinking', fault: 'hang' }]));
  const run = await start('root');
  await until(() => model.requests.length === 3);
  await run.cancel();

  expect(await run.result()).toMatchObject({ status: 'cancelled', usage: { inputTokens: 200 }, unmeteredCalls: 1 });
  await until(() => model.aborted === 1);
});

test('a run that waits to retry, or for a worker, can be cancelled', async () => {
  const { start, model, stop, restart } = await rig(() => ({ status: 503, headers: { 'retry-after': '3000' } }));
  const retrying = await start();
  await until(async () => (await retrying.report()).unmeteredCalls);
  await stop();
  const waiting = await start();
  await Promise.all([retrying.cancel(), waiting.cancel()]);
  await restart();

  expect((await retrying.result()).status).toBe('cancelled');
  expect((await waiting.result()).status).toBe('cancelled');
  expect(model.received).toBe(1);
});

test('terminating a root leaves nothing running, and its usage can still be read', async () => {
  const { run, isRunning } = await busyTree();
  await temporal.workflow.getHandle(run.id).terminate('Enough.');

  expect(await run.result()).toMatchObject({ status: 'terminated', error: 'Enough.', usage: { inputTokens: 300 } });
  await until(async () => (await statusOf(treeOf(run)[1])) === 'CANCELLED');
  expect(await statusOf(treeOf(run)[2])).toBe('CANCELLED');
  expect(isRunning()).toBe(false);
});

test("terminating a root stops the root's own command", async () => {
  const { command, isRunning } = endless();
  const run = await (await rig([bash(command)])).start();
  await until(isRunning);
  await temporal.workflow.getHandle(run.id).terminate();

  await until(() => !isRunning());
  expect((await run.result()).status).toBe('terminated');
});

test.each([
  ['cancel', 'cancelled'],
  ['terminate', 'terminated'],
])('after a %s of a child, its parent is told, goes on, and counts what the subtree spent', async (how, status) => {
  const { run, isRunning } = await busyTree();
  await temporal.workflow.getHandle(treeOf(run)[1])[how]();
  const result = await run.result();

  expect(result).toMatchObject({ status: 'completed', usage: { inputTokens: 400 }, subagents: 2 });
  expect(result.text).toContain(`did not finish (${status})`);
  await until(() => !isRunning());
});

test("a terminated child's last call is over before its parent writes", async () => {
  const { command, isRunning } = endless();
  const overlaps = [];
  const hooks = { beforeToolCall: ({ toolName }) => void (toolName === 'write_file' && overlaps.push(isRunning())) };
  const steps = [call('delegate_subtask', { task: 'child', tools: ['run_bash'] }), bash(command)];
  const { start } = await rig([...steps, call('write_file', { path: 'a', content: '' }), 'Done.'], {
    agent: { hooks },
  });
  const run = await start();
  await until(isRunning);
  await temporal.workflow.getHandle(`${run.id}/1.1`).terminate();
  await run.result();

  expect(overlaps).toEqual([false]);
});
