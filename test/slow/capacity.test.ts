import { temporal as proto } from '@temporalio/proto';
import { folder } from '../support/files';
import { bash, byTask, delegate, echo, temporal } from '../support/rig';
import { until } from '../support/wait';
import { fleet, held } from '../fleet/fleet';

/** What an autoscaler sees. */
async function backlog(name) {
  const { stats } = await temporal.workflowService.describeTaskQueue({
    namespace: 'default',
    taskQueue: { name },
    taskQueueType: proto.api.enums.v1.TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    reportStats: true,
  });
  return Number(stats.approximateBacklogCount);
}

test('runs beyond maxRuns wait on the shared queue, where they show and a new pod finds them', async () => {
  const answer = held('Done.');
  const { serve, start, model, taskQueue } = await fleet(answer, { maxRuns: 2 });
  await serve();
  const dir = folder();
  const runs = await Promise.all([1, 2, 3, 4, 5].map((number) => start(`Task ${number}`, { dir })));
  await until(async () => model.inFlight === 2 && (await backlog(taskQueue)) === 3);
  await serve();
  // The server's count is approximate: it stays high for a while when tasks are taken out of order.
  await until(async () => model.inFlight === 4 && (await backlog(taskQueue)) > 0);

  answer.release();
  for (const run of runs) expect(await run.result()).toMatchObject({ status: 'completed' });
});

test('a full pod still serves children and approvals, and then takes the next run', async () => {
  const script = byTask({
    root: [delegate('child', ['delegate_subtask', 'run_bash']), echo],
    child: [delegate('grandchild', ['run_bash']), echo],
    grandchild: [bash('echo approved'), echo],
    next: ['Done.'],
  });
  const agent = { permissions: [{ tool: 'run_bash', action: 'ask' }] };
  const { serve, start, asked, model, taskQueue } = await fleet(script, { agent, maxRuns: 1 });
  await serve();
  const first = await start('root');
  await until(async () => (await first.approvals()).length > 0);
  const next = await start('next');
  await until(async () => asked('next').length > 0 || (await backlog(taskQueue)) === 1);
  await first.approve();

  expect(await first.result()).toMatchObject({ status: 'completed', text: 'approved\n' });
  expect(await next.result()).toMatchObject({ status: 'completed' });
  expect(model.requests.map(({ task }) => task).slice(-2)).toEqual(['root', 'next']);
});
