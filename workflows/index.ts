import {
  allHandlersFinished,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  condition,
  makeContinueAsNewFunc,
  rootCause,
  TemporalFailure,
  workflowInfo,
} from '@temporalio/workflow';
import { agentLoop } from './agent-loop';
import type { Opening } from './contract/activities';
import { FAILURE } from './contract/failures';
import type { AgentStart, ChildResult } from './contract/tree';
import { LIMITS } from './contract/limits';
import type { Ending, RunInput } from './contract/run';
import { clip } from './support/text';
import { forParent } from './child-result';
import { withOwnCheckout } from './isolation';
import { setUp } from './job';
import { Listing } from './listing';
import { beginTranscript, checked, openRoot } from './opening';
import { publish } from './publish';
import { endProcesses } from './processes';
import { Run } from './run';
import { RunState } from './run-state';

export { cyberineBatch } from './batch';

/** Serves every other workflow type; the type is the agent's id. Turns each way a run can end into what Temporal shows. */
export default async function agent(input: RunInput, handover?: AgentStart): Promise<ChildResult> {
  const listing = new Listing(input, handover);
  const state = new RunState(listing, handover?.progress);
  const scope = CancellationScope.current();
  let run: Run | undefined;
  let ending: Ending | 'continue';
  try {
    await listing.begin();
    const opening = handover ? withOwnCheckout(checked(handover)) : await openRoot(input);
    run = new Run(input.task, opening, state);
    ending = await doJob(run, opening);
    await condition(allHandlersFinished);
  } catch (error) {
    // Anything else is a bug of ours, or a history from a newer release. The task fails, and a deploy can rescue the run.
    if (!(error instanceof TemporalFailure)) throw error;
    ending = { status: 'failed', error: clip(rootCause(error) ?? 'Unknown error', LIMITS.errorText) };
  }

  // An activity can complete in spite of a cancel, and continuing as new would then swallow it.
  if (scope.consideredCancelled) ending = { status: 'cancelled' };
  if (ending === 'continue') return makeContinueAsNewFunc(listing.handOver())({ task: input.task }, run?.handover());

  state.inbox.close();
  run?.show(ending.status);
  await run?.pod.leave(state.progress.processes !== undefined);
  await listing.end(scope.consideredCancelled ? 'cancelled' : ending.status, state.progress.tally);
  if (scope.consideredCancelled) throw new CancelledFailure('The run was cancelled.');

  const whole = { id: workflowInfo().workflowId, ...ending, ...state.result(), ...run?.workLocation() };
  const result = handover?.grant ? forParent(whole) : whole;
  if (ending.status !== 'failed') return result;
  throw ApplicationFailure.nonRetryable(ending.error, FAILURE.run, result);
}

async function doJob(run: Run, opening: Opening): Promise<Ending | 'continue'> {
  if (run.job.earlierWork) return publish(run);
  if (opening.isolated) await run.pod.openCheckout();
  await beginTranscript(run, opening);
  const ending = (await setUp(run)) ?? (await agentLoop(run));
  if (ending === 'continue') return ending;
  await endProcesses(run);
  return ending.status === 'completed' ? publish(run) : ending;
}
