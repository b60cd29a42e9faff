// Who gets a pod's places: a person's run before a backlog, and no run that has long waited for an approval.
import { temporal as proto } from '@temporalio/proto';
import { OpenRuns } from '../../activities/pod/open-runs';
import { flatten } from '../../client/history/report';
import { AgentClient } from '../../client';
import { BATCH_TYPE } from '../../workflows/contract/batch';
import { sourceRepo } from '../checkpoints/fixtures';
import { fleet, held } from '../fleet/fleet';
import { checkoutsIn } from '../fleet/pods';
import { AGENT, bash, byTask, call, defer, delegate, echo, rig, temporal } from '../support/rig';
import { until } from '../support/wait';

const ACTIVITY = proto.api.enums.v1.TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY;

const pendingOf = async (id) =>
  (
    await temporal.workflow
      .getHandle(id)
      .describe()
      .catch(() => undefined)
  )?.raw.pendingActivities[0];

test("a run from any client takes the next free place before a batch's backlog", async () => {
  const atWork = [];
  const script = () => new Promise((resolve) => atWork.push(() => resolve('Done.')));
  const { serve, model, taskQueue } = await fleet(script, { maxRuns: 1 });
  await Promise.all([serve(), serve()]);
  const tasks = Array.from({ length: 10 }, () => ({ task: 'backlog' }));
  const batch = await new AgentClient(temporal, { taskQueue }).startBatch(AGENT, tasks, { concurrency: 10 });
  defer(() => batch.cancel());
  for (const [index] of tasks.entries()) await until(() => pendingOf(`${batch.id}.task-${index + 1}`));
  await until(() => atWork.length === 2);
  await temporal.workflow.start(AGENT, { workflowId: taskQueue, taskQueue, args: [{ task: 'person' }] });
  await until(async () => {
    const request = {
      namespace: 'default',
      taskQueue: { name: taskQueue },
      taskQueueType: ACTIVITY,
      reportStats: true,
    };
    const { statsByPriorityKey } = await temporal.workflowService.describeTaskQueue(request);
    return Number(statsByPriorityKey[3]?.approximateBacklogCount) > 0;
  });

  atWork[0]();
  await until(() => atWork.length === 3);
  expect(model.requests.map(({ task }) => task)).toEqual(['backlog', 'backlog', 'person']);
});

test.each([
  [undefined, 5],
  [{ priorityKey: 2 }, 0],
])('of the runs of a batch with the priority %j, only the opening has another: %d', async (priority, opening) => {
  const { taskQueue } = await rig(['Done.']);
  const args = [{ plan: { agent: AGENT, concurrency: 1, taskCount: 1 }, tasks: [{ task: 'a' }] }];
  await temporal.workflow.execute(BATCH_TYPE, { workflowId: taskQueue, taskQueue, args, priority });

  const { events } = await temporal.workflow.getHandle(`${taskQueue}.task-1`).fetchHistory();
  const keyOf = (attributes) => attributes.priority?.priorityKey ?? 0;
  const activities = events.flatMap((event) => event.activityTaskScheduledEventAttributes ?? []);
  expect(keyOf(events[0].workflowExecutionStartedEventAttributes)).toBe(priority?.priorityKey ?? 0);
  expect(activities.map(keyOf)).toEqual([opening, 0, 0]);
});

/** A pod with one place, whose commands that begin with `ls` need an approval. */
async function smallPod(lists) {
  const calls = jest.spyOn(OpenRuns.prototype, 'awaitPlace');
  defer(() => calls.mockRestore());
  const agent = { permissions: [{ tool: 'run_bash', specifier: 'ls*', action: 'ask' }] };
  const pod = await rig(byTask(lists), { agent, worker: { maxRuns: 1 } });
  const places = () => calls.mock.contexts.at(-1).size;
  /** The pod counts idle time in sweeps, so these pass for minutes. */
  async function passMinutes(minutes) {
    for (let sweeps = 0; sweeps < 30 * minutes; sweeps++) await calls.mock.contexts.at(-1).sweep();
  }
  async function asking(task, input) {
    const run = await pod.start(task, { workspace: { repo: sourceRepo() }, ...input });
    await until(async () => (await run.approvals()).length > 0);
    return run;
  }
  async function parked(task, input) {
    const run = await asking(task, input);
    await until(async () => (await passMinutes(1), places() === 0));
    return run;
  }
  return {
    ...pod,
    calls,
    places,
    passMinutes,
    asking,
    parked,
    order: () => pod.model.requests.map(({ task }) => task),
  };
}

const waitsFor = (run, reason) =>
  until(async () => flatten(await run.report()).some(({ waiting }) => reason.test(waiting ?? '')));
const inLine = (run) => waitsFor(run, /next free place/);
const ASKS = [bash('mkdir build; touch build/ignored'), bash('ls build'), echo];

test('runs that wait for approvals make room, keep their files, and go on one by one before a new run', async () => {
  const busy = held('Done.');
  const pod = await smallPod({ a: ASKS, b: ASKS, cancelled: ASKS, busy: [busy], new: ['Done.'] });
  const [a, b, cancelled] = [await pod.parked('a'), await pod.parked('b'), await pod.parked('cancelled')];
  await pod.start('busy');
  await until(() => pod.asked('busy').length === 1);
  const last = await pod.start('new');
  for (const run of [cancelled, b, a]) await run.approve().then(() => inLine(run));
  await cancelled.cancel();
  expect(await cancelled.result()).toMatchObject({ status: 'cancelled' });
  await pod.passMinutes(4);
  expect([pod.places(), pod.order().at(-1)]).toEqual([1, 'busy']);

  busy.release();
  for (const run of [a, b]) expect(await run.result()).toMatchObject({ status: 'completed', text: 'ignored\n' });
  await last.result();
  expect(pod.order().slice(-4)).toEqual(['busy', 'b', 'a', 'new']);
  await until(() => checkoutsIn(pod.home).length === 0);
});

test('an approval that comes soon finds its run in place', async () => {
  const pod = await smallPod({ a: ASKS });
  await pod.asking('a');
  await pod.passMinutes(1);
  expect(pod.places()).toBe(1);
});

test('a poll that was open when a run came back brings no second run onto its place', async () => {
  const answer = held('Done.');
  const pod = await smallPod({ a: [bash('ls'), answer], new: ['Done.'] });
  const a = await pod.parked('a');
  await a.approve();
  await until(() => pod.asked('a').length === 2);
  const next = await pod.start('new');
  await waitsFor(next, /filled up|are full/);
  expect([pod.places(), pod.asked('new')]).toEqual([1, []]);

  answer.release();
  expect(await next.result()).toMatchObject({ status: 'completed' });
});

test('a call that has stood in line for an hour is sent again, with its whole time limit', async () => {
  const busy = held('Done.');
  const pod = await smallPod({ a: ASKS, busy: [busy] });
  const a = await pod.parked('a');
  await pod.start('busy');
  await until(() => pod.asked('busy').length === 1);
  await a.approve();
  await inLine(a);
  const before = pod.calls.mock.calls.length;
  const now = performance.now.bind(performance);
  const clock = jest.spyOn(performance, 'now').mockImplementation(() => now() + 3_600_000);
  defer(() => clock.mockRestore());
  await until(() => pod.calls.mock.calls.length > before);

  busy.release();
  expect(await a.result()).toMatchObject({ status: 'completed', text: 'ignored\n' });
});

const DELEGATES = [delegate('child', ['run_bash'], { isolated: true }), echo];

test('a parent and its isolated child both make room, and both go on with one place', async () => {
  const pod = await smallPod({ root: DELEGATES, child: ASKS });
  const root = await pod.parked('root');
  await root.approve();
  expect(await root.result()).toMatchObject({ status: 'completed', text: expect.stringContaining('ignored') });
});

test('a parent that still has the only place makes way for its child', async () => {
  const pod = await smallPod({ root: DELEGATES, child: ASKS });
  const root = await pod.asking('root');
  const [[runs], [[scope]]] = [pod.calls.mock.contexts, pod.calls.mock.calls];
  // The parent's files are in use until the child has given up its place.
  await until(async () => (await runs.enter(scope), await pod.passMinutes(1), pod.places() === 1));
  await root.approve();
  await inLine(root);
  await pod.passMinutes(3);
  expect(await root.result()).toMatchObject({ status: 'completed' });
});

test('a wait for the approval of publishing makes room too', async () => {
  const pod = await smallPod({
    a: [call('write_file', { path: '.github/workflows/ci.yml', content: 'on: push' }), 'Done.'],
  });
  const run = await pod.parked('a', { publish: { branch: 'cyberine/ci' } });
  await run.approve();
  expect(await run.result()).toMatchObject({ status: 'completed', published: { branch: 'cyberine/ci' } });
});

test('after a restart the runs of a pod go on at once, though it is full and one of them stood in line', async () => {
  const [first, second] = [held('Done.'), held('Done.')];
  const pod = await smallPod({ a: [bash('ls'), first], b: [bash('ls'), second] });
  const [a, b] = [await pod.parked('a'), await pod.parked('b')];
  await a.approve();
  await until(() => pod.asked('a').length === 2);
  await b.approve();
  await inLine(b);
  await pod.restart();
  await until(() => pod.asked('a').length === 3 && pod.asked('b').length === 2);
  expect(pod.places()).toBe(2);

  for (const step of [first, second]) step.release();
  for (const run of [a, b]) expect(await run.result()).toMatchObject({ status: 'completed' });
  expect(pod.asked('b').at(-1).results).toEqual(['a.txt\n']);
});
