import { randomUUID } from 'node:crypto';
import { Client } from '@temporalio/client';
import { temporal as proto } from '@temporalio/proto';
import { NativeConnection } from '@temporalio/worker';
import { batchActivities } from '../../activities/batches/activities';
import { runIdOf } from '../../workflows/contract/batch';
import { address, AGENT, defer, temporal } from '../support/rig';
import { until } from '../support/wait';

/** Runs that no worker takes, and a wait for them on a pod's kind of connection. It counts the polls of the first. */
async function awaited(tasks) {
  const connection = await NativeConnection.connect({ address });
  defer(() => connection.close());
  const batchId = randomUUID();
  const options = { taskQueue: batchId, args: [{ task: 'Wait.' }] };
  const start = (task) => temporal.workflow.start(AGENT, { ...options, workflowId: runIdOf(batchId, task) });
  const runs = await Promise.all(tasks.map(start));
  const service = connection.workflowService;
  const send = service.getWorkflowExecutionHistory.bind(service);
  const polls = { sent: 0, open: 0, mostOpen: 0 };
  service.getWorkflowExecutionHistory = (request) => {
    if (request.execution.workflowId !== runs[0].workflowId) return send(request);
    polls.sent++;
    polls.mostOpen = Math.max(polls.mostOpen, ++polls.open);
    return send(request).finally(() => polls.open--);
  };
  const calls = { runOnce: (body) => body({ signal: new AbortController().signal }) };
  const { awaitEndings } = batchActivities(new Client({ connection }), calls);
  return { queue: batchId, runs, polls, endings: (tasks) => awaitEndings({ batchId, tasks }) };
}

test('waits for runs that end one by one keep one poll open for each run', async () => {
  const tasks = [1, 2, 3, 4];
  const { runs, polls, endings } = await awaited(tasks);

  for (const task of tasks.toReversed()) {
    const ended = endings(tasks.slice(0, task));
    await runs[task - 1].terminate();
    expect(await ended).toMatchObject([{ task, status: 'terminated' }]);
  }
  expect(polls).toMatchObject({ open: 0, mostOpen: 1 });
});

test('a run that continues as new has not ended, and one with no history has', async () => {
  const { queue, runs, polls, endings } = await awaited([1, 2]);
  const ended = endings([1, 2]);
  const [namespace, taskQueue] = ['default', { name: queue }];
  const commandType = proto.api.enums.v1.CommandType.COMMAND_TYPE_CONTINUE_AS_NEW_WORKFLOW_EXECUTION;
  const input = { payloads: [temporal.options.loadedDataConverter.payloadConverter.toPayload({ task: 'Wait.' })] };
  const poll = () => temporal.workflowService.pollWorkflowTaskQueue({ namespace, taskQueue });
  const { taskToken } = await until(async () => {
    const task = await temporal.withDeadline(Date.now() + 60_000, poll);
    return task.workflowExecution?.workflowId === runs[0].workflowId && task;
  });
  const commands = [{ commandType, continueAsNewWorkflowExecutionCommandAttributes: { input } }];
  await temporal.workflowService.respondWorkflowTaskCompleted({ namespace, taskToken, commands });
  await until(() => polls.sent > 1);

  await runs[1].terminate();
  expect(await ended).toMatchObject([{ task: 2, status: 'terminated' }]);
  expect(await endings([1, 3])).toMatchObject([{ task: 3, status: 'terminated' }]);
  await runs[0].terminate();
  expect(await endings([1])).toMatchObject([{ task: 1, status: 'terminated' }]);
});
