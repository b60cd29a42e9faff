import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { AgentClient } from '../../client';
import { chainOf, latestLink } from '../../client/history/fetch';
import { flatten } from '../../client/history/report';
import { listedAsEnded } from '../many/helpers';
import { meteredClient } from '../support/metered-client';
import { address, defer, rig, temporal } from '../support/rig';
import { until } from '../support/wait';
import { collect, gate, HANG, innermost } from '../views/helpers';

const MB = 2 ** 20;
const times = (count, item) => Array.from({ length: count }, (_, index) => item(index));
const write = (name, size) => ['write_file', { path: `${name}.txt`, content: 'word '.repeat(size / 5) }];
const huge = (turn) => ({ calls: times(5, (file) => write(`${turn}-${file}`, 240_000)) });
const small = (turn) => ({ calls: times(25, (file) => write(`small-${turn}-${file}`, 5)) });
const delegating = (count, tools = []) => ({
  calls: times(count, (n) => ['delegate_subtask', { task: `child ${n}`, tools }]),
});
const agent = { contextWindow: 4_000_000, budget: { maxSubagents: 100 } };

function metered(taskQueue) {
  const { client, close, ...meters } = meteredClient(address);
  defer(close);
  return { runs: new AgentClient(client, { taskQueue }), ...meters };
}

async function sizeOf(run) {
  const size = { bytes: 0, events: 0, links: 0 };
  for (const { id } of flatten(await run.report())) {
    for (const { runId } of await chainOf(temporal, await latestLink(temporal, id))) {
      const { historySize, historyLength } = await temporal.workflow.getHandle(id, runId).describe();
      size.bytes += historySize;
      size.events += historyLength;
      size.links++;
    }
  }
  return size;
}

test.each([
  ['huge events, then small ones', [...times(3, huge), ...times(6, small), delegating(10)], 20_000_000],
  ['a chain of huge histories', times(4, huge), 4 * MB],
])('every view of %s costs a default connection a few times its size', async (_shape, steps, bytes) => {
  const script = ({ task, turn }) => (task === 'root' ? (steps[turn - 1] ?? HANG) : 'Done.');
  const { start, asked, taskQueue } = await rig(script, { agent, worker: { continueAsNew: { bytes } } });
  const started = await start('root');
  await until(() => asked('root').length > steps.length, 240_000);
  await started.cancel();
  await listedAsEnded(taskQueue, (await started.result()).subagents + 1);
  const size = await sizeOf(started);
  const { runs, measure } = metered(taskQueue);
  const run = runs.attach(started.id);

  expect((await measure(() => run.report())).refused).toBeGreaterThan(0);
  for (const [passes, view, expected] of [
    [1, () => run.report(), { rounds: steps.length }],
    [1, () => run.result(), { status: 'cancelled', rounds: steps.length }],
    [1, async () => (await run.transcript()).filter(({ role }) => role === 'assistant').length, steps.length],
    [1, () => run.exportCassette(), expect.stringContaining('"type":"end"')],
    [1, () => runs.costs(), { total: { runs: 1 } }],
    [2, async () => (await collect(run.events())).at(-1), { type: 'runEnd', result: { rounds: steps.length } }],
    [2, async () => (await run.exportHistories()).histories.length, size.links],
  ]) {
    const { value, calls, bytes } = await measure(view);
    expect({ value }).toMatchObject({ value: expected });
    expect(bytes).toBeLessThan(passes * 4 * size.bytes);
    expect(calls).toBeLessThan(passes * (size.bytes / MB + size.events / 100 + 4 * size.links + 8));
  }
});

test('a terminated tree that cannot wind down is read twice, and a stalled reader loses none of it', async () => {
  const script = ({ task, turn }) =>
    task === 'root'
      ? delegating(12, ['list_dir'])
      : turn < 3
        ? { calls: [['list_dir', { path: './'.repeat(turn) }]] }
        : HANG;
  const { start, model, stop, taskQueue } = await rig(script);
  const run = await start('root');
  await until(() => model.requests.length === 1 + 12 * 3);
  await stop();
  await temporal.workflow.getHandle(run.id).terminate();
  const { runs, measure } = metered(taskQueue);

  const stalled = run.events()[Symbol.asyncIterator]();
  const taken = [];
  while (taken.filter(({ type }) => type === 'subagentStart').length < 12) taken.push((await stalled.next()).value);
  // Each of these waits for longer than a stream does for its orphans.
  const [all, { value, calls }] = await Promise.all([
    collect(run.events()),
    measure(() => runs.attach(run.id).result()),
  ]);
  taken.push(...(await collect({ [Symbol.asyncIterator]: () => stalled })));

  expect(value).toMatchObject({ status: 'terminated', subagents: 12 });
  expect(calls).toBeLessThan(3 * 13);
  expect(all.filter((event) => innermost(event).type === 'toolEnd')).toHaveLength(12 * 2);
  expect(byAgent(taken)).toEqual(byAgent(all));
});

/** Each agent's events in their order. Those of children that run together interleave in no fixed one. */
function byAgent(events) {
  const lists = {};
  for (const event of events.map(innermost)) (lists[event.runId] ??= []).push(event);
  return lists;
}

test('a stalled reader of many children holds a few pages, stalls nobody, and then gets every event', async () => {
  const CHILDREN = 60;
  const go = gate({ text: 'word '.repeat(39_000), calls: [['list_dir', {}]] });
  const script = ({ task, turn }) =>
    [task === 'root' ? delegating(CHILDREN, ['list_dir']) : go.step(), 'Done.'][turn - 1];
  const { start } = await rig(script, { agent, provider: { keepRequests: false } });
  const run = await start('root');
  const reader = fork(join(__dirname, 'stalled-reader.fixture.js'), [address, run.id, `${CHILDREN + 1}`], {
    execArgv: ['--expose-gc'],
  });
  defer(() => reader.kill());
  await once(reader, 'message');
  const abandoned = run.events({ liveText: true })[Symbol.asyncIterator]();
  await abandoned.next();
  defer(() => abandoned.return());

  go.open();
  const [all, result] = await Promise.all([collect(run.events()), run.result()]);
  expect(result).toMatchObject({ status: 'completed', subagents: CHILDREN });
  reader.send('go on');
  const [{ held, events }] = await once(reader, 'message');

  // The children have said 11 MB meanwhile.
  expect(held).toBeLessThan(5 * MB);
  expect(byAgent(events)).toEqual(byAgent(JSON.parse(JSON.stringify(all))));
});
