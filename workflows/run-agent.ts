// The entry point `cyberine-loop/workflow`, which is bundled with a user's own workflows.
import {
  ApplicationFailure,
  CancellationScope,
  ChildWorkflowFailure,
  type ChildWorkflowOptions,
  startChild,
  uuid4,
  workflowInfo,
} from '@temporalio/workflow';
import { resultInFailure } from './contract/failures';
import { type ChildResult, publicPart } from './contract/tree';
import { DEFAULT_TASK_QUEUE, movesQueue } from './contract/names';
import type { RunInput, RunResult } from './contract/run';
import { runSummary } from './contract/listing';
import { startProblem } from './contract/limits';
import { ON_ANY_POD, schedule } from './schedule';

export type { Budget, RunInput, RunResult, RunStatus } from './contract/run';
export type { Usage } from './contract/usage';

/** Temporal's options for a child, less those that would make it more than one run or leave it without a result. */
export interface RunAgentOptions extends Omit<ChildWorkflowOptions, 'retry' | 'cronSchedule' | 'cancellationType'> {
  /** The run's id, as in `AgentClient.start`. Default: `workflowId`, or else a new one. */
  id?: string;
}

/**
 * Runs an agent as a child of the current workflow. Every ending resolves, with what was spent: look at `status`.
 * It throws only if no run was started. The default task queue is `cyberine`, not the caller's.
 */
export async function runAgent(agentId: string, input: RunInput, options: RunAgentOptions = {}): Promise<RunResult> {
  const problem = startProblem(input);
  if (problem) throw ApplicationFailure.nonRetryable(problem);
  const { workflowId, id = workflowId ?? `run-${uuid4()}`, taskQueue = DEFAULT_TASK_QUEUE, ...more } = options;
  if (taskQueue === workflowInfo().taskQueue) {
    throw ApplicationFailure.nonRetryable(`Your workflows need another task queue than the agents' "${taskQueue}".`);
  }
  const child = await startChild<(input: RunInput) => Promise<ChildResult>>(agentId, {
    staticSummary: runSummary(input),
    parentClosePolicy: 'REQUEST_CANCEL',
    ...more,
    workflowId: id,
    taskQueue,
    args: [input],
    cancellationType: 'WAIT_CANCELLATION_COMPLETED',
  });
  try {
    return publicPart(await child.result());
  } catch (error) {
    if (!(error instanceof ChildWorkflowFailure)) throw error;
    return publicPart(resultInFailure(error.cause) ?? (await readResult(id, child.firstExecutionRunId, taskQueue)));
  }
}

/** A run that was cancelled or terminated leaves no result, so one of the agents' workers reads it from history. */
function readResult(id: string, runId: string, taskQueue: string): Promise<ChildResult> {
  const options = { ...ON_ANY_POD, taskQueue: movesQueue(taskQueue), summary: "read the agent's history" };
  return CancellationScope.nonCancellable(() => schedule('rebuildResult', { id, runId }, options));
}
