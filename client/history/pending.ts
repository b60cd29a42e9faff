import type { Client } from '@temporalio/client';
import { rootCause } from '@temporalio/common';
import { optionalTsToDate } from '@temporalio/common/time';
import { temporal } from '@temporalio/proto';
import type { Heartbeat } from '../../workflows/contract/activities';
import { payloadsOf } from './payloads';

type PendingActivity = temporal.api.workflow.v1.IPendingActivityInfo;

/** A task that has been in its queue for longer than this is reported as waiting. */
const PATIENCE_MS = 3000;

/** A busy worker polls again whenever it has finished a task, so no poll for this long means that there is none. */
const BUSY_SECONDS = 8;

const isOverdue = (since: PendingActivity['scheduledTime']) =>
  Date.now() - (optionalTsToDate(since)?.getTime() ?? Infinity) > PATIENCE_MS;

/** Why an agent makes no progress, by what the server has pending for it. History does not hold that. */
export async function explainPending(client: Client, id: string): Promise<string | undefined> {
  const { taskQueue, raw } = await client.workflow.getHandle(id).describe();
  const task = raw.pendingWorkflowTask;
  if (task && !task.startedTime && (task.attempt ?? 1) <= 1 && isOverdue(task.scheduledTime)) {
    return (await isPolled(client, taskQueue, 'workflow', BUSY_SECONDS))
      ? `The workers on the task queue "${taskQueue}" are busy, or have just stopped.`
      : `It has no worker: no worker is polling the task queue "${taskQueue}". Start one with "cyberine worker", or check --task-queue and the current deployment version.`;
  }
  for (const activity of raw.pendingActivities ?? []) {
    const reason = (await reasonFromActivity(client, id, activity)) ?? reasonFromQueue(activity, taskQueue);
    if (reason) return reason;
  }
  return undefined;
}

async function reasonFromActivity(client: Client, id: string, activity: PendingActivity): Promise<string | undefined> {
  const payloads = payloadsOf(client, id, activity.activityId ?? '');
  const [heartbeat] = (await payloads.values(activity.heartbeatDetails)) as [Heartbeat?];
  if (typeof heartbeat === 'object') return heartbeat.waitingFor;
  const failure = await payloads.failure(activity.lastFailure);
  return failure && `The last attempt failed, and another follows. ${rootCause(failure) ?? ''}`;
}

function reasonFromQueue(
  { lastStartedTime, scheduledTime, activityType }: PendingActivity,
  taskQueue: string,
): string | undefined {
  if (lastStartedTime || !isOverdue(scheduledTime)) return undefined;
  if (activityType?.name === 'openRun') return `All workers on the task queue "${taskQueue}" are full.`;
  if (activityType?.name === 'moveRun') return 'Its pod is lost, and no other has taken the run over yet.';
  return 'Its pod does not answer. A checkout moves to another pod, and a run in a folder waits for this one.';
}

const { TaskQueueType } = temporal.api.enums.v1;

/** A poll lasts a minute, and the server lists a poller for some minutes after its last one. */
const LONGEST_POLL_SECONDS = 75;

/** Whether a worker has asked the queue for a task within the last `seconds`. */
export async function isPolled(
  client: Client,
  name: string,
  kind: 'workflow' | 'activity',
  seconds = LONGEST_POLL_SECONDS,
): Promise<boolean> {
  const { pollers } = await client.workflowService.describeTaskQueue({
    namespace: client.options.namespace,
    taskQueue: { name },
    taskQueueType:
      kind === 'workflow' ? TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW : TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
  });
  return pollers.some(({ lastAccessTime }) => Date.now() / 1000 - Number(lastAccessTime?.seconds) < seconds);
}
