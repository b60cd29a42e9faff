import { ActivityFailure, type ActivityOptions, sleep, workflowInfo } from '@temporalio/workflow';
import type { ActivityInput, ActivityResult } from './contract/activities';
import { FAILURE, isFailure } from './contract/failures';
import { DEFAULT_MAX_WAIT_MS } from './contract/limits';
import { agentQueue } from './contract/names';
import { neverTaken } from './contract/rejoin';
import { ON_ANY_POD, schedule } from './schedule';

/** Long enough for a pod of a deploy to start polling, and short enough that a mistyped id fails soon. */
const AGENT_PATIENCE_MS = 15_000;
const ROOM_RECHECK_MS = 3000;

/** The failure behind an activity's. Anything else is a bug or a cancel, and is thrown again. */
export function causeOf(error: unknown): unknown {
  if (error instanceof ActivityFailure) return error.cause;
  throw error;
}

export function onAgentQueue(): ActivityOptions {
  const { taskQueue, workflowType } = workflowInfo();
  return { ...ON_ANY_POD, taskQueue: agentQueue(taskQueue, workflowType), scheduleToStartTimeout: AGENT_PATIENCE_MS };
}

/** Gives work to any pod, or if that one lacks the agent, to one that has it. If none does, the first refusal stands. */
export async function onPodWithAgent<Name extends 'openRun' | 'moveRun'>(
  name: Name,
  input: ActivityInput<Name>,
  { taskQueue, summary }: { taskQueue?: string; summary: string },
): Promise<ActivityResult<Name>> {
  let refusal: unknown;
  try {
    return await schedule(name, input, { ...ON_ANY_POD, taskQueue, summary });
  } catch (error) {
    if (!isFailure(causeOf(error), FAILURE.agentMissing)) throw error;
    refusal = error;
  }
  for (let waits = 1, misses = 0; ;) {
    try {
      return await schedule(name, input, { ...onAgentQueue(), summary: `${summary}, on a worker that has the agent` });
    } catch (error) {
      if (neverTaken(causeOf(error))) {
        // Once a full pod has answered, the id is not mistyped, and that pod may only be restarting.
        if (waits === 1 || ++misses * AGENT_PATIENCE_MS > DEFAULT_MAX_WAIT_MS) throw refusal;
        continue;
      }
      if (!isFailure(causeOf(error), FAILURE.full)) throw error;
      // The pauses grow, so that a wait of days stays within the limits of a history.
      await sleep(Math.min(waits++ * ROOM_RECHECK_MS, 300_000), { summary: 'wait for a worker that has room' });
    }
  }
}
