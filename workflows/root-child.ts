// An agent's root as the child of another workflow: a ticket, or one of the user's.
import {
  CancellationScope,
  ChildWorkflowFailure,
  type ChildWorkflowOptions,
  startChild,
  workflowInfo,
} from '@temporalio/workflow';
import { resultInFailure } from './contract/failures';
import { movesQueue } from './contract/names';
import type { RunInput } from './contract/run';
import type { ChildResult } from './contract/tree';
import { ON_ANY_POD, schedule } from './schedule';

/** Every ending resolves. It throws only if no run was started. */
export async function runRoot(agentId: string, input: RunInput, options: ChildWorkflowOptions): Promise<ChildResult> {
  const child = await startChild<(input: RunInput) => Promise<ChildResult>>(agentId, {
    parentClosePolicy: 'REQUEST_CANCEL',
    ...options,
    args: [input],
    cancellationType: 'WAIT_CANCELLATION_COMPLETED',
  });
  return child.result().catch((error: unknown) => {
    if (!(error instanceof ChildWorkflowFailure)) throw error;
    const taskQueue = options.taskQueue ?? workflowInfo().taskQueue;
    return resultInFailure(error.cause) ?? readResult(child.workflowId, child.firstExecutionRunId, taskQueue);
  });
}

/** A run that was cancelled or terminated leaves no result, so one of the agents' workers reads it from history. */
function readResult(id: string, runId: string, taskQueue: string): Promise<ChildResult> {
  const options = { ...ON_ANY_POD, taskQueue: movesQueue(taskQueue), summary: "read the agent's history" };
  return CancellationScope.nonCancellable(() => schedule('rebuildResult', { id, runId }, options));
}
