import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { ApplicationFailure, CancelledFailure } from '@temporalio/common';
import { isNotFound, outlastOutage } from '../../client/support/service-errors';
import { positionOf } from '../../workflows/contract/names';
import { scrubFailure, unstarted } from '../support/failures';
import type { ActivityContext } from '../support/activity-context';
import { CallRegister } from './call-register';
import { sendHeartbeats, TICK_MS } from './heartbeats';

interface Call {
  activity: ActivityContext;
  result: Promise<unknown>;
  abort: AbortController;
  /** How many activities wait for it: its own, or a later `rejoin`. */
  waiters: number;
  settled: boolean;
  /** Its workflow is being cancelled, though the server may not have said so yet. */
  beingCancelled: boolean;
}

interface Tree {
  /** By Temporal run id. */
  registers: Map<string, CallRegister<Call>>;
  /** The Temporal runs that have sent `abortCalls`, which can overtake a call of theirs. */
  cancelled: Set<string>;
}

const LEADS_TO_REJOIN: unknown[] = ['rejoin', 'moveRun'];

/**
 * Runs calls apart from their activities. When heartbeats stop reaching the server, as in its restart, the activity
 * times out but the call goes on, and the workflow rejoins it. So neither a command nor a paid reply is lost.
 * `workflows/contract/rejoin.ts` has the protocol.
 */
export class Calls {
  /** By the tree's key. */
  private readonly trees = new Map<string, Tree>();

  constructor(
    private readonly client: Client,
    private readonly streamsText: boolean,
  ) {}

  /** For work that Temporal itself may retry, and that is therefore never rejoined. `abort` cannot reach it. */
  runOnce<Value>(body: (activity: ActivityContext) => Promise<Value>): Promise<Value> {
    const call = this.begin(body);
    Context.current().cancellationSignal.addEventListener('abort', () => call.abort.abort());
    return this.waitFor(call, () => true) as Promise<Value>;
  }

  run<Value>(key: string, body: (activity: ActivityContext) => Promise<Value>): Promise<Value> {
    const { activityId, activityType } = Context.current().info;
    const { registers } = this.treeOf(key);
    const register = registers.get(currentRunId()) ?? new CallRegister<Call>(activityId);
    registers.set(currentRunId(), register);
    if (register.isLate(activityId)) throw unstarted('The call was given up before it reached the pod.');
    // A workflow asks the model only once it has every earlier outcome.
    if (activityType === 'callModel') register.forgetBefore(activityId);
    const call = this.begin(body);
    register.add(activityId, call);
    return this.waitFor(call, this.cancelWatch(key, call)) as Promise<Value>;
  }

  rejoin(key: string, activityId: string): Promise<unknown> {
    // At once, because a rejoin that times out without a heartbeat means that the pod is lost.
    Context.current().heartbeat('');
    const known = this.trees.get(key)?.registers.get(currentRunId())?.lookUp(activityId) ?? 'unknown';
    if (known === 'never came') throw unstarted('The call never reached the pod.');
    if (known === 'unknown') throw ApplicationFailure.retryable('The worker restarted during the call.');
    return this.waitFor(known, this.cancelWatch(key, known));
  }

  /** Stops the calls of the current activity's agent and its descendants. Gives that agent's position. */
  abort(key: string, rootId = ''): string {
    const subtree = (workflowId = '') => `${positionOf(workflowId, rootId)}/`;
    const stopped = subtree(Context.current().info.workflowExecution?.workflowId);
    this.trees.get(key)?.cancelled.add(currentRunId());
    for (const call of this.callsOf(key)) {
      if (!subtree(call.activity.workflowId).startsWith(stopped)) continue;
      call.beingCancelled = true;
      call.abort.abort();
    }
    return stopped.slice(0, -1);
  }

  isBusy(key: string): boolean {
    return this.callsOf(key).some(({ settled }) => !settled);
  }

  forget(key: string): void {
    for (const call of this.callsOf(key)) call.abort.abort();
    this.trees.delete(key);
  }

  private treeOf(key: string): Tree {
    const tree = this.trees.get(key) ?? { registers: new Map(), cancelled: new Set() };
    this.trees.set(key, tree);
    return tree;
  }

  private cancelWatch(key: string, call: Call): () => boolean {
    const { cancelled } = this.treeOf(key);
    return () => call.beingCancelled || cancelled.has(call.activity.runId);
  }

  private callsOf(key: string): Call[] {
    return [...(this.trees.get(key)?.registers.values() ?? [])].flatMap((register) => register.all);
  }

  private begin(body: (activity: ActivityContext) => Promise<unknown>): Call {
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
    const call: Call = { activity, result, abort, waiters: 0, settled: false, beingCancelled: false };
    return call;
  }

  /** Makes the current activity end as the call does. */
  private async waitFor(call: Call, awaitsCancel: () => boolean): Promise<unknown> {
    const context = Context.current();
    const stopHeartbeats = sendHeartbeats(context, call.activity, { awaitsCancel, streamsText: this.streamsText });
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

function currentRunId(): string {
  return Context.current().info.workflowExecution?.runId ?? '';
}
