import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { ApplicationFailure, CancelledFailure } from '@temporalio/common';
import { isNotFound, outlastOutage } from '../../client/support/service-errors';
import type { Heartbeat } from '../../workflows/contract/activities';
import { LIMITS } from '../../workflows/contract/limits';
import { positionOf } from '../../workflows/contract/names';
import { clip } from '../../workflows/support/text';
import type { ActivityContext } from '../support/activity-context';
import { scrubFailure, unstarted } from '../support/failures';
import { scrub } from '../support/secrets';

interface Call {
  activity: ActivityContext;
  result: Promise<unknown>;
  abort: AbortController;
  /** How many activities wait for it: its own, or a later `rejoin`. */
  waiters: number;
  settled: boolean;
  /** Its workflow is being cancelled, though the server may not have said so yet. */
  beingCancelled: boolean;
  /** Only a heartbeat's answer tells an activity that it is cancelled, so such a call sends one at every tick. */
  awaitsCancel: boolean;
}

interface Tree {
  /** By Temporal run id. */
  registers: Map<string, CallRegister>;
  /** The Temporal runs that have sent `abortCalls`, which can overtake a call of theirs. */
  cancelled: Set<string>;
}

/** Half of the worker's heartbeat throttle, so that a heartbeat is always ready when the throttle lets it go. */
const TICK_MS = 500;
/** A heartbeat is sent at least this long before its activity would time out. */
const SLACK_MS = 3000;
const LEADS_TO_REJOIN: unknown[] = ['rejoin', 'moveRun'];

/**
 * Runs calls apart from their activities. When heartbeats stop reaching the server, as in its restart, the activity
 * times out but the call goes on, and the workflow rejoins it. So neither a command nor a paid reply is lost.
 * `workflows/contract/rejoin.ts` has the protocol.
 */
export class Calls {
  /** By run key. An entry stays until `OpenRuns` releases its run. */
  private readonly trees = new Map<string, Tree>();

  constructor(
    private readonly client: Client,
    /** Whether each piece of a reply is worth a heartbeat, and not only the first. */
    private readonly streamsText: boolean,
  ) {}

  /**
   * For an activity that Temporal itself may retry, and that is therefore never rejoined. `abort` cannot reach it.
   * `awaitsCancel` is false if the workflow does not wait for it to stop, which spares heartbeats.
   */
  runOnce<Value>(body: (activity: ActivityContext) => Promise<Value>, awaitsCancel = true): Promise<Value> {
    const call = this.begin(body, awaitsCancel);
    Context.current().cancellationSignal.addEventListener('abort', () => call.abort.abort());
    return this.waitFor(call) as Promise<Value>;
  }

  /** For an activity on the pod's private queue. */
  run<Value>(runKey: string, body: (activity: ActivityContext) => Promise<Value>): Promise<Value> {
    const { activityId, activityType } = Context.current().info;
    const tree: Tree = this.trees.get(runKey) ?? { registers: new Map(), cancelled: new Set() };
    const register = tree.registers.get(currentRunId()) ?? new CallRegister(activityId);
    tree.registers.set(currentRunId(), register);
    this.trees.set(runKey, tree);
    if (register.isLate(activityId)) throw unstarted('The call was given up before it reached the pod.');
    // A workflow asks the model only once it has every earlier outcome.
    if (activityType === 'callModel') register.forgetBefore(activityId);
    const call = this.begin(body, tree.cancelled.has(currentRunId()));
    register.add(activityId, call);
    return this.waitFor(call) as Promise<Value>;
  }

  rejoin(runKey: string, activityId: string): Promise<unknown> {
    // It sends a heartbeat at once, because a rejoin that times out without a heartbeat means that the pod is lost.
    Context.current().heartbeat('');
    const known = this.trees.get(runKey)?.registers.get(currentRunId())?.lookUp(activityId) ?? 'unknown';
    if (known === 'never came') throw unstarted('The call never reached the pod.');
    if (known === 'unknown') throw ApplicationFailure.retryable('The worker restarted during the call.');
    return this.waitFor(known);
  }

  /** Stops the calls of the current activity's agent and its descendants. Gives that agent's position. */
  abort(runKey: string, rootId = ''): string {
    const subtree = (workflowId = '') => `${positionOf(workflowId, rootId)}/`;
    const stopped = subtree(Context.current().info.workflowExecution?.workflowId);
    this.trees.get(runKey)?.cancelled.add(currentRunId());
    for (const call of this.callsOf(runKey)) {
      if (!subtree(call.activity.workflowId).startsWith(stopped)) continue;
      call.beingCancelled = call.awaitsCancel = true;
      call.abort.abort();
    }
    return stopped.slice(0, -1);
  }

  isBusy(runKey: string): boolean {
    return this.callsOf(runKey).some(({ settled }) => !settled);
  }

  forget(runKey: string): void {
    for (const call of this.callsOf(runKey)) call.abort.abort();
    this.trees.delete(runKey);
  }

  private callsOf(runKey: string): Call[] {
    return [...(this.trees.get(runKey)?.registers.values() ?? [])].flatMap((register) => register.all);
  }

  private begin(body: (activity: ActivityContext) => Promise<unknown>, awaitsCancel: boolean): Call {
    const { workflowType = '', workflowExecution, activityId, taskToken } = Context.current().info;
    const abort = new AbortController();
    const { signal } = abort;
    const activity: ActivityContext = {
      agentId: workflowType,
      workflowId: workflowExecution?.workflowId ?? '',
      runId: currentRunId(),
      activityId,
      signal,
      confirm: async () => {
        await outlastOutage(() => this.client.activity.heartbeat(taskToken), signal);
        signal.throwIfAborted();
      },
    };
    const result = body(activity).finally(() => (call.settled = true));
    const call: Call = { activity, result, abort, waiters: 0, settled: false, beingCancelled: false, awaitsCancel };
    return call;
  }

  /** Makes the current activity end as the call does. */
  private async waitFor(call: Call): Promise<unknown> {
    const context = Context.current();
    const stopHeartbeats = sendHeartbeats(context, call, this.streamsText);
    call.waiters++;
    const cutOff = context.cancelled.catch((error: unknown) => {
      const { notFound, timedOut } = context.cancellationDetails ?? {};
      if (notFound || timedOut) throw error;
      call.abort.abort();
      return call.result;
    });
    try {
      return await Promise.race([call.result, cutOff]);
    } catch (error) {
      scrubFailure(error);
      // Until the server has asked for the cancel, it would record this as a failure.
      if (call.beingCancelled) await context.cancelled.catch(() => undefined);
      if (!context.cancellationDetails?.cancelRequested) throw error;
      throw new CancelledFailure('Cancelled.', error instanceof ApplicationFailure ? (error.details ?? []) : []);
    } finally {
      stopHeartbeats();
      call.waiters--;
      void this.abortUnlessRejoined(call);
    }
  }

  /** Stops a call that no activity waits for, as soon as its workflow has no rejoin or move under way. */
  private async abortUnlessRejoined(call: Call): Promise<void> {
    const { signal } = call.activity;
    const isOrphan = () => !call.settled && call.waiters === 0 && !signal.aborted;
    while (isOrphan()) {
      if (!(await this.mayBeRejoined(call.activity)) && isOrphan()) return call.abort.abort();
      await sleep(2 * TICK_MS);
    }
  }

  private async mayBeRejoined({ workflowId, runId, activityId }: ActivityContext): Promise<boolean> {
    try {
      const { status, raw } = await this.client.workflow.getHandle(workflowId, runId).describe();
      const awaited = raw.pendingActivities?.some(
        (pending) => pending.activityId === activityId || LEADS_TO_REJOIN.includes(pending.activityType?.name),
      );
      return status.name === 'RUNNING' && Boolean(awaited || raw.pendingWorkflowTask);
    } catch (error) {
      return !isNotFound(error);
    }
  }
}

const currentRunId = () => Context.current().info.workflowExecution?.runId ?? '';

const numberOf = (activityId: string) => Number(activityId.replace(/^\D+/, ''));

/** The calls of one Temporal run that have reached this process. Their activity ids count up. */
class CallRegister {
  private readonly first: number;
  /** The workflow is done with every activity below this number. */
  private floor = 0;
  private readonly calls = new Map<number, Call>();
  private readonly givenUp = new Set<number>();

  constructor(firstActivityId: string) {
    this.first = numberOf(firstActivityId);
  }

  get all(): Call[] {
    return [...this.calls.values()];
  }

  /** Whether the workflow has gone on without this activity. */
  isLate(activityId: string): boolean {
    const number = numberOf(activityId);
    return number < this.floor || this.calls.has(number) || this.givenUp.has(number);
  }

  add(activityId: string, call: Call): void {
    this.calls.set(numberOf(activityId), call);
  }

  forgetBefore(activityId: string): void {
    this.floor = numberOf(activityId);
    for (const held of [this.calls, this.givenUp]) {
      for (const number of held.keys()) if (number < this.floor) held.delete(number);
    }
  }

  /** The first column of the pod's table in `contract/rejoin.ts`. An activity that `never came` is late from then on. */
  lookUp(activityId: string): Call | 'never came' | 'unknown' {
    const number = numberOf(activityId);
    const call = this.calls.get(number);
    if (call) return call;
    if (number < this.first) return 'unknown';
    this.givenUp.add(number);
    return 'never came';
  }
}

/** Temporal Cloud bills each heartbeat, so one goes out only to prove life or to bring news. The result stops them. */
export function sendHeartbeats(context: Context, call: Call, streamsText: boolean): () => void {
  const { heartbeatTimeoutMs = 0 } = context.info;
  const longestSilence = Math.max(1000, Math.min(0.7 * heartbeatTimeoutMs, heartbeatTimeoutMs - SLACK_MS));
  let last: Pick<ActivityContext, 'liveText' | 'waitingFor'> & { at: number } = { at: performance.now() };

  const timer = setInterval(() => {
    const { liveText, waitingFor } = call.activity;
    const at = performance.now();
    const isDue = at - last.at > longestSilence - TICK_MS / 2;
    const hasText = liveText !== last.liveText && (streamsText || !last.liveText);
    if (!isDue && !hasText && waitingFor === last.waitingFor && !call.awaitsCancel) return;
    last = { at, liveText, waitingFor };
    const details: Heartbeat = waitingFor
      ? { waitingFor: clip(scrub(waitingFor), LIMITS.errorText) }
      : (liveText ?? '');
    context.heartbeat(details);
  }, TICK_MS);
  return () => clearInterval(timer);
}
