import { ApplicationFailure } from '@temporalio/common';
import { FAILURE, type FalseStart } from '../../workflows/contract/failures';
import { LIMITS } from '../../workflows/contract/limits';
import { clip, errorMessage } from '../../workflows/support/text';
import { scrub } from './secrets';

/** The run's own fault: it asks for what no pod will give. It fails at once. Any other error is taken as the pod's. */
export class RunFault extends Error {}

/** For the `catch` of a step that the run can do without. A fault of the pod is thrown again. */
export function unlessRunFault(error: unknown): undefined {
  if (!(error instanceof RunFault)) throw error;
}

/** This pod lacks the agent, or the agent's key. Another may have it. */
export class AgentMissing extends Error {}

/** Runs a step that comes before any effect, so that the workflow knows it may dispatch the call again. */
export async function beforeAnyEffect<Value>(step: () => Promise<Value>): Promise<Value> {
  try {
    return await step();
  } catch (error) {
    if (error instanceof ApplicationFailure) throw error;
    throw unstarted(error, error instanceof RunFault ? undefined : { podFault: true });
  }
}

/** The same for work that any pod may take. Temporal's retries would not find the pod that has the agent. */
export function onAnyPod<Value>(step: () => Promise<Value>): Promise<Value> {
  return beforeAnyEffect(() =>
    step().catch((error: unknown) => {
      if (!(error instanceof AgentMissing)) throw error;
      throw ApplicationFailure.nonRetryable(clip(error.message, LIMITS.errorText), FAILURE.agentMissing);
    }),
  );
}

export function unstarted(error: unknown, detail?: FalseStart): ApplicationFailure {
  return ApplicationFailure.create({
    type: FAILURE.unstarted,
    message: clip(scrub(errorMessage(error)), LIMITS.errorText),
    nonRetryable: error instanceof RunFault,
    details: detail && [detail],
  });
}

/** History keeps the message and the stack of an activity's failure, and those of its causes. */
export function scrubFailure(error: unknown): void {
  if (!(error instanceof Error)) return;
  for (const at of ['stack', 'message'] as const) Reflect.defineProperty(error, at, { value: scrub(error[at] ?? '') });
  scrubFailure(error.cause);
}
