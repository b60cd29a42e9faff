import type { Client } from '@temporalio/client';
import {
  BATCH_TYPE,
  type BatchMemo,
  type BatchPlan,
  type BatchProgress,
  runIdOf,
} from '../../workflows/contract/batch';
import { emptyTally } from '../../workflows/contract/usage';
import { inBatches } from '../listing';
import { isNotFound, RunNotFoundError, unlessGone } from '../service-errors';

/** Of the batch itself. It is `completed` when it has nothing more to do, however its runs have ended. */
export type BatchStatus = 'running' | 'completed' | 'failed' | 'cancelled' | 'terminated';

/** What a batch says of itself. It takes one request, whatever its size, unless it was terminated. */
export interface Standing extends BatchPlan, BatchProgress {
  status: BatchStatus;
  statuses: string;
}

const STATUSES: Record<string, BatchStatus> = {
  COMPLETED: 'completed',
  FAILED: 'failed',
  CANCELLED: 'cancelled',
  TERMINATED: 'terminated',
  TIMED_OUT: 'terminated',
};

/** Undefined if the id is not a batch's. */
export async function standingOf(client: Client, id: string): Promise<Standing | undefined> {
  const { type, status, memo } = await client.workflow
    .getHandle(id)
    .describe()
    .catch((error: unknown) => {
      throw isNotFound(error) ? new RunNotFoundError(id) : error;
    });
  const { cyberinePlan: plan, cyberineProgress: progress, cyberineStatuses: statuses = '' } = (memo ?? {}) as BatchMemo;
  if (type !== BATCH_TYPE || !plan) return undefined;
  const standing: Standing = {
    ...plan,
    ...(progress ?? { started: 0, running: [], displaced: [], counts: {}, tally: emptyTally() }),
    status: STATUSES[status.name] ?? 'running',
    statuses,
  };
  // A batch notes its runs a moment after it starts them, and may have been terminated in between.
  while (standing.status === 'terminated' && (await isRunOf(client, id, standing.started + 1))) {
    standing.running.push(++standing.started);
  }
  return standing;
}

/** Whether the batch has started this task's run. */
export async function isRunOf(client: Client, batchId: string, task: number): Promise<boolean> {
  const run = await client.workflow.getHandle(runIdOf(batchId, task)).describe().catch(unlessGone);
  return run?.parentExecution?.workflowId === batchId;
}

/** For a terminated batch. A run's result gives the reason as its `error`. */
export async function stopRuns(client: Client, batchId: string, runIds: Iterable<string>): Promise<void> {
  const stops = inBatches(runIds, async (id) => {
    const handle = client.workflow.getHandle(id);
    const run = await handle.describe().catch(unlessGone);
    if (run?.parentExecution?.workflowId !== batchId || run.closeTime) return;
    await handle.terminate(`Its batch "${batchId}" was terminated.`).catch(unlessGone);
  });
  // Since it yields nothing, one step runs them all.
  await stops.next();
}
