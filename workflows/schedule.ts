// How activities are scheduled, apart from those for the run's own pod.
import { ActivityFailure, type ActivityOptions, scheduleActivity, sleep, workflowInfo } from '@temporalio/workflow';
import { knows } from './capabilities';
import type { Activities, ActivityInput, ActivityResult } from './contract/activities';
import { BACKLOG_MEMO } from './contract/batch';
import { FAILURE, isFailure } from './contract/failures';
import { DEFAULT_MAX_WAIT_MS } from './contract/limits';
import { agentQueue } from './contract/names';
import { neverTaken } from './contract/rejoin';

/** Long enough for a pod of a deploy to start polling, and short enough that a mistyped id fails soon. */
const AGENT_PATIENCE_MS = 15_000;
const ROOM_RECHECK_MS = 3000;

/** Temporal terminates a workflow when the commands of one workflow task pass gRPC's 4 MB. */
const MAX_TASK_BYTES = 3_000_000;
const MAX_BYTES_PER_CHARACTER = 3;

/** For work that any pod may take and that is safe to repeat. It waits for as long as no pod has room. */
export const ON_ANY_POD: ActivityOptions = {
  startToCloseTimeout: '2 hours',
  heartbeatTimeout: '10 seconds',
  cancellationType: 'WAIT_CANCELLATION_COMPLETED',
  retry: { maximumAttempts: 10, maximumInterval: '1 minute' },
};

export function schedule<Name extends keyof Activities>(
  name: Name,
  input: ActivityInput<Name>,
  options: ActivityOptions,
): Promise<ActivityResult<Name>> {
  return scheduleActivity(name, [input], options);
}

/** Doubles from `firstDelayMs` up to a minute, plus up to a quarter, so that runs which failed together part ways. */
export function backoffMs(failures: number, firstDelayMs = 1000): number {
  return Math.ceil(Math.min(firstDelayMs * 2 ** (failures - 1), 60_000) * (1 + Math.random() / 4));
}

/** Not a Temporal failure, so the workflow task fails and the run waits for a worker that knows the outcome. */
export function unknownOutcome({ kind }: { kind: string }): Error {
  return new Error(`An activity ended as "${kind}", which this release does not know. A newer one must go on.`);
}

/** For clean-up that the pod would also do by itself, only later. */
export function bestEffort(taskQueue: string): ActivityOptions {
  return {
    taskQueue,
    scheduleToStartTimeout: '2 seconds',
    startToCloseTimeout: '15 seconds',
    retry: { maximumAttempts: 1 },
  };
}

/** The failure behind an activity's. Anything else is a bug or a cancel, and is thrown again. */
export function causeOf(error: unknown): unknown {
  if (error instanceof ActivityFailure) return error.cause;
  throw error;
}

export function onAgentQueue(): ActivityOptions {
  const { taskQueue, workflowType } = workflowInfo();
  return { ...ON_ANY_POD, taskQueue: agentQueue(taskQueue, workflowType), scheduleToStartTimeout: AGENT_PATIENCE_MS };
}

/**
 * A backlog's run waits for its place at Temporal's lowest priority, unless its starter has chosen one. The rest of the
 * run is not lowered: a call that starved on a busy pod's queue would time out, and the pod would seem lost.
 */
function openingPriority(): ActivityOptions['priority'] {
  const { memo, priority } = workflowInfo();
  return memo?.[BACKLOG_MEMO] && !priority?.priorityKey ? { priorityKey: 5 } : undefined;
}

/** Gives work to any pod, or if that one lacks the agent, to one that has it. If none does, the first refusal stands. */
export async function onPodWithAgent<Name extends 'openRun' | 'moveRun'>(
  name: Name,
  input: ActivityInput<Name>,
  { taskQueue, summary }: { taskQueue?: string; summary: string },
): Promise<ActivityResult<Name>> {
  let refusal: unknown;
  try {
    const priority = name === 'openRun' ? openingPriority() : undefined;
    return await schedule(name, input, { ...ON_ANY_POD, taskQueue, summary, priority });
  } catch (error) {
    if (!isFailure(causeOf(error), FAILURE.agentMissing) || !knows('admission')) throw error;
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

/** Spreads large inputs of activities and children over several workflow tasks. */
export class CommandSize {
  /** The workflow task that `bytes` is about, known by the length of history. */
  private task = 0;
  private bytes = 0;
  private nextTask?: Promise<void>;

  /** Undefined if `input` may go at once. The caller must not await then, since that would change the order of commands. */
  roomFor(input: unknown): Promise<void> | undefined {
    const bytes = JSON.stringify(input).length * MAX_BYTES_PER_CHARACTER;
    return this.take(bytes) ? undefined : this.waitToTake(bytes);
  }

  private async waitToTake(bytes: number): Promise<void> {
    do {
      this.nextTask ??= sleep(1, { summary: 'spread large inputs' }).finally(() => (this.nextTask = undefined));
      await this.nextTask;
    } while (!this.take(bytes));
  }

  private take(bytes: number): boolean {
    const task = workflowInfo().historyLength;
    const taken = task === this.task ? this.bytes : 0;
    if (taken > 0 && taken + bytes > MAX_TASK_BYTES && knows('spread-large-inputs')) return false;
    [this.task, this.bytes] = [task, taken + bytes];
    return true;
  }
}
