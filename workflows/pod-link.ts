import {
  ApplicationFailure,
  CancellationScope,
  rootCause,
  sleep,
  TimeoutFailure,
  workflowInfo,
} from '@temporalio/workflow';
import { causeOf, onAgentQueue, onPodWithAgent } from './any-pod';
import { CommandSize } from './command-size';
import type { Activities, ActivityInput, ActivityResult, Scope } from './contract/activities';
import { type FailedAttempt, falseStartOf } from './contract/failures';
import type { AgentStart, Placement } from './contract/tree';
import { movesQueue } from './contract/names';
import { callStateAfter, neverTaken } from './contract/rejoin';
import { PodWait, waitsFor } from './pod-wait';
import { backoffMs, bestEffort, ON_A_FREE_POD, onOwnPod, schedule } from './schedule';

type PodActivity = Exclude<
  keyof Activities,
  'openRun' | 'moveRun' | 'announceRequest' | 'rejoin' | 'abortCalls' | 'closeRun'
>;
type Input<Name extends PodActivity> = Omit<ActivityInput<Name>, 'scope'>;
type Attempt<Name extends PodActivity> = { ok: true; value: ActivityResult<Name> } | ({ ok: false } & FailedAttempt);

interface CallOptions {
  summary: string;
  /** The activity enforces this itself. */
  timeoutMs?: number;
}

/** Added to a call's own time limit: restoring and checkpointing, hooks, or a wait at a rate limit. */
const ALLOWANCE_MS = 2 * 3_600_000;
const MAX_FALSE_STARTS = 15;
const MAX_REPEATS = 3;
/** A move costs the ignored files, so a pod gets some seconds to mend. */
const FAULTS_BEFORE_MOVE = 3;

/** An agent's line to the pod that holds its workspace. It moves the run when that pod is lost or stays at fault. */
export class PodLink {
  placement: Placement;
  readonly commandSize = new CommandSize();
  private activities = 0;
  private moving?: Promise<void>;
  private aborting?: Promise<void>;

  constructor(
    private readonly start: AgentStart,
    private readonly run: { noteMove(): void; show(state: string): void },
  ) {
    this.placement = { ...start.placement };
    CancellationScope.current().cancelRequested.catch(() => {
      if (this.activities > 0) this.aborting = this.tidy('abortCalls', 'stop running calls');
    });
  }

  /** One attempt, by the table in `contract/rejoin.ts`. Only a cancellation, or a failure to move, throws. */
  async attempt<Name extends PodActivity>(
    name: Name,
    input: Input<Name>,
    { summary, timeoutMs = 0 }: CallOptions,
  ): Promise<Attempt<Name>> {
    const room = this.commandSize.roomFor([input, this.scope]);
    if (room) await room;
    const { scope, placement, isMovable } = this;
    const { queue } = placement;
    const options = {
      ...onOwnPod(queue, this.start.terms.podTimeoutMs, isMovable),
      startToCloseTimeout: timeoutMs + ALLOWANCE_MS,
    };
    const activityId = `c${++this.activities}`;

    const whole = { ...input, scope } as ActivityInput<Name>;
    let pending: Promise<unknown> = schedule(name, whole, { ...options, activityId, summary });
    for (let rejoined = false; ; rejoined = true) {
      try {
        return { ok: true, value: (await pending) as ActivityResult<Name> };
      } catch (error) {
        const cause = this.failureIn(error);
        const { call, podIsSilent } = callStateAfter(cause, rejoined);
        if (podIsSilent && isMovable) await this.moveFrom(queue, () => this.findLivePod(queue));
        if (call !== 'running' || placement.queue !== queue)
          return { ok: false, cause, unstarted: call === 'unstarted' };
        pending = schedule('rejoin', { scope, activityId }, { ...options, summary: `rejoin ${summary}` });
      }
    }
  }

  /** Tries until there is a result, or until it is for the caller to judge: `unstarted` then covers all attempts. */
  async call<Name extends PodActivity>(
    name: Name,
    input: Input<Name>,
    options: CallOptions & { repeatable: boolean },
  ): Promise<Attempt<Name>> {
    const wait = this.beginWait();
    for (let falseStarts = 0, repeats = 0; ;) {
      const attempt = await this.attempt(name, input, options);
      if (attempt.ok) return attempt;
      const { cause, unstarted } = attempt;
      if (cause instanceof ApplicationFailure && cause.nonRetryable) throw cause;
      if (falseStartOf(cause)?.label) return { ...attempt, unstarted: repeats === 0 };
      if (!unstarted) {
        if (!options.repeatable || ++repeats > MAX_REPEATS) return attempt;
      } else if (waitsFor(cause)) {
        await this.waitOut(cause, wait);
      } else if (!neverTaken(cause)) {
        if (++falseStarts > MAX_FALSE_STARTS) throw cause;
        await sleep(backoffMs(falseStarts), { summary: 'wait to send the call again' });
      }
    }
  }

  /** For work that is safe to repeat and that the run cannot do without. */
  async callOrFail<Name extends PodActivity>(
    name: Name,
    input: Input<Name>,
    summary: string,
    timeoutMs?: number,
  ): Promise<ActivityResult<Name>> {
    const attempt = await this.call(name, input, { summary, timeoutMs, repeatable: true });
    if (attempt.ok) return attempt.value;
    throw ApplicationFailure.nonRetryable(`"${summary}" failed ${MAX_REPEATS + 1} times: ${whyItEnded(attempt.cause)}`);
  }

  /** A pod that has room takes an isolated child. If none does, its parent's must, or a full fleet would wait for ever. */
  async openCheckout(): Promise<void> {
    const summary = 'open a checkout of its own';
    const input = { scope: this.scope, remote: this.start.terms.checkpointSource?.remote };
    const opened = await schedule('openCheckout', input, { ...ON_A_FREE_POD, summary }).catch((error: unknown) => {
      this.failureIn(error);
      return this.callOrFail('openCheckout', {}, `${summary}, beside its parent`);
    });
    this.placement.queue = opened.queue;
  }

  beginWait(): PodWait {
    return new PodWait((state) => this.run.show(state), this.start.terms.maxWaitMs);
  }

  /** Gives a pod that is at fault time to mend, and then asks whether another is better off. */
  async waitOut(cause: unknown, wait: PodWait): Promise<void> {
    const { queue } = this.placement;
    wait.queues.add(queue);
    await wait.after(cause);
    if (wait.faults < FAULTS_BEFORE_MOVE || !this.isMovable) return;
    const options = { ...onAgentQueue(), retry: { maximumAttempts: 1 }, summary: 'look for a pod that can go on' };
    await this.moveFrom(queue, () =>
      schedule('moveRun', { scope: this.scope, lostQueue: queue, atFault: [...wait.queues] }, options).catch(
        (error: unknown) => {
          this.failureIn(error);
          return { queue };
        },
      ),
    );
  }

  /** A root or an isolated child. Any other agent works in its parent's files. */
  get ownsWorkspace(): boolean {
    const { grant, terms } = this.start;
    return !grant || terms.isolation?.ownerId === workflowInfo().workflowId;
  }

  /** At the end of a run, the owner gives back its checkout and processes. All else can wait for the pod's sweep. */
  async leave(hasProcesses: boolean): Promise<void> {
    await this.aborting;
    if (this.ownsWorkspace && (this.start.terms.workspace.kind === 'checkout' || hasProcesses))
      await this.tidy('closeRun', 'close the workspace');
  }

  /** Nothing waits for it, since the pod may well be dead. */
  abandonProcesses(queue: string): void {
    const options = { ...bestEffort(queue), summary: 'stop background processes on the earlier pod' };
    schedule('stopProcesses', { scope: this.scope }, options).catch(() => undefined);
  }

  private get isMovable(): boolean {
    const { workspace } = this.start.terms;
    return workspace.kind !== 'dir' || workspace.shared === true;
  }

  private get scope(): Scope {
    const { terms, grant, budget } = this.start;
    const { rootId, key, isolation, workspace, keysByRun } = terms;
    const { checkpoint, setup } = this.placement;
    const costLimited = budget.maxCostUsd !== undefined || undefined;
    return { rootId, key, isolation, workspace, keysByRun, checkpoint, setup, grant, costLimited };
  }

  private failureIn(error: unknown): unknown {
    if (CancellationScope.current().consideredCancelled) throw error;
    return causeOf(error);
  }

  /** Calls that lose their pod together move once. The run stays if `find` gives the same queue back. */
  private async moveFrom(from: string, find: () => Promise<{ queue: string }>): Promise<void> {
    if (this.placement.queue !== from) return;
    this.moving ??= find().then(({ queue }) => {
      this.moving = undefined;
      this.placement.queue = queue;
      if (queue !== from) this.run.noteMove();
    });
    await this.moving;
  }

  private async findLivePod(lostQueue: string): Promise<{ queue: string }> {
    const options = { taskQueue: movesQueue(workflowInfo().taskQueue), summary: 'move to a live pod' };
    for (const wait = this.beginWait(); ;) {
      try {
        return await onPodWithAgent('moveRun', { scope: this.scope, lostQueue }, options);
      } catch (error) {
        const cause = this.failureIn(error);
        if (!waitsFor(cause)) throw error;
        await wait.after(cause);
      }
    }
  }

  private async tidy(name: 'abortCalls' | 'closeRun', summary: string): Promise<void> {
    const { key, rootId } = this.start.terms;
    const options = { ...bestEffort(this.placement.queue), summary };
    await CancellationScope.nonCancellable(() => schedule(name, { key, rootId }, options)).catch(() => undefined);
  }
}

/** Only silence means that the worker was lost. Any other failure has words of its own. */
export function whyItEnded(cause: unknown): string {
  const isSilence = cause instanceof TimeoutFailure && cause.timeoutType !== 'START_TO_CLOSE';
  return isSilence ? 'its worker was lost while it ran.' : `its worker reported "${rootCause(cause) ?? 'no reason'}".`;
}
