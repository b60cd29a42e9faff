import {
  type ActivityOptions,
  ApplicationFailure,
  CancellationScope,
  rootCause,
  sleep,
  TimeoutFailure,
  workflowInfo,
} from '@temporalio/workflow';
import { knownOffers, knows } from './capabilities';
import type { Activities, ActivityInput, ActivityResult, Scope } from './contract/activities';
import { type FailedAttempt, falseStartOf, isPodFault } from './contract/failures';
import { DEFAULT_MAX_WAIT_MS } from './contract/limits';
import { uiSummary } from './contract/listing';
import { movesQueue } from './contract/names';
import { callStateAfter, neverTaken } from './contract/rejoin';
import type { AgentStart, Placement } from './contract/tree';
import {
  backoffMs,
  bestEffort,
  causeOf,
  CommandSize,
  ON_ANY_POD,
  onAgentQueue,
  onPodWithAgent,
  schedule,
} from './schedule';

type PodActivity = Exclude<
  keyof Activities,
  'openRun' | 'moveRun' | 'announceRequest' | 'rejoin' | 'abortCalls' | 'closeRun'
>;
type Input<Name extends PodActivity> = Omit<ActivityInput<Name>, 'scope'>;
export type Attempt<Name extends PodActivity> =
  { ok: true; value: ActivityResult<Name> } | ({ ok: false } & FailedAttempt);

interface CallOptions {
  summary: string;
  /** The activity enforces this itself. */
  timeoutMs?: number;
}

/** Added to a call's own time limit: restoring and checkpointing, hooks, or a wait at a rate limit. */
const EXTRA_TIME_MS = 2 * 3_600_000;
/** Of the pod timeout. A live pod always has a poll open, so one that is silent and takes no rejoin is dead. */
const REJOIN_PATIENCE = 0.15;
const MAX_FALSE_STARTS = 15;
const MAX_REPEATS = 3;
/** A move loses the files that git ignores, so a pod at fault first gets some seconds to mend. */
const FAULTS_BEFORE_MOVE = 3;
const LONGEST_PAUSE_MS = 20_000;

/** One visible and bounded wait, over as many faults of pods as one piece of work meets. */
export interface PodWait {
  faults: number;
  /** The queues of the pods that were at fault. */
  queues: Set<string>;
  since?: number;
}

export const newPodWait = (): PodWait => ({ faults: 0, queues: new Set() });

export const waitsFor = (cause: unknown) => isPodFault(cause) && knows('wait-for-pod');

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
    const { podTimeoutMs } = this.start.terms;
    const options: ActivityOptions = {
      taskQueue: queue,
      heartbeatTimeout: podTimeoutMs,
      scheduleToStartTimeout: isMovable ? podTimeoutMs : undefined,
      startToCloseTimeout: timeoutMs + EXTRA_TIME_MS,
      cancellationType: 'WAIT_CANCELLATION_COMPLETED',
      // Temporal's own retries would leave no trace in history of the earlier attempts, and of what they cost.
      retry: { maximumAttempts: 1 },
    };
    const activityId = `c${++this.activities}`;

    // `knows` is added after the size check. Counting it could move a command to another task than old histories have it in.
    const mayBlock = (!scope.grant && this.start.terms.job?.mayBlock && knows('verdicts')) || undefined;
    const whole = { ...input, scope: { ...scope, mayBlock, knows: knownOffers() } } as ActivityInput<Name>;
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
        // No checkpoint keeps a shared folder from the command of a pod that was only cut off, so that gets more time.
        const patience = this.start.terms.workspace.kind === 'dir' ? 1 : REJOIN_PATIENCE;
        const scheduleToStartTimeout = isMovable ? Math.max(1000, Math.round(podTimeoutMs * patience)) : undefined;
        const again = { ...options, scheduleToStartTimeout, summary: `rejoin ${summary}` };
        pending = schedule('rejoin', { scope, activityId }, again);
      }
    }
  }

  /** Tries until there is a result or another try is not safe. In a failure, `unstarted` covers all the attempts. */
  async call<Name extends PodActivity>(
    name: Name,
    input: Input<Name>,
    options: CallOptions & { repeatable: boolean },
  ): Promise<Attempt<Name>> {
    const wait = newPodWait();
    for (let falseStarts = 0, repeats = 0; ;) {
      const attempt = await this.attempt(name, input, options);
      if (attempt.ok) return attempt;
      const { cause, unstarted } = attempt;
      if (cause instanceof ApplicationFailure && cause.nonRetryable) throw cause;
      if (falseStartOf(cause)?.label && knows('new-traits')) return { ...attempt, unstarted: repeats === 0 };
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
    const once = { ...ON_ANY_POD, scheduleToStartTimeout: 3000, retry: { maximumAttempts: 1 }, summary };
    const opened = await schedule('openCheckout', input, once).catch((error: unknown) => {
      this.failureIn(error);
      return this.callOrFail('openCheckout', {}, `${summary}, beside its parent`);
    });
    this.placement.queue = opened.queue;
  }

  /** Gives a pod that is at fault time to mend, and then asks whether another is better off. */
  async waitOut(cause: unknown, wait: PodWait): Promise<void> {
    const { queue } = this.placement;
    wait.queues.add(queue);
    await this.pause(cause, wait);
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

  /** Resolves when it is time to try again, and fails the run once it has waited long enough. */
  private async pause(cause: unknown, wait: PodWait): Promise<void> {
    const { maxWaitMs = DEFAULT_MAX_WAIT_MS } = this.start.terms;
    const reason = rootCause(cause) ?? 'The worker gave no reason.';
    const leftMs = (wait.since ??= Date.now()) + maxWaitMs - Date.now();
    if (leftMs <= 0) {
      const waited = `No worker could go on with this run for ${maxWaitMs / 1000} seconds (maxWaitSeconds).`;
      throw ApplicationFailure.nonRetryable(`${waited} ${reason}`);
    }
    this.run.show(`waiting for a worker: ${reason}`);
    await sleep(Math.min(backoffMs(++wait.faults), LONGEST_PAUSE_MS, leftMs), {
      summary: uiSummary(`wait: ${reason}`),
    });
  }

  /** Whether this is a root or an isolated child. Any other agent works in its parent's files. */
  get ownsWorkspace(): boolean {
    const { grant, terms } = this.start;
    return !grant || (terms.isolation?.ownerId === workflowInfo().workflowId && knows('isolation'));
  }

  /** At the end of a run, the owner gives back its checkout and processes. All else can wait for the pod's sweep. */
  async leave(hasProcesses: boolean): Promise<void> {
    await this.aborting;
    const holdsAnything = this.start.terms.workspace.kind === 'checkout' || (hasProcesses && knows('processes'));
    if (this.ownsWorkspace && holdsAnything) await this.tidy('closeRun', 'close the workspace');
  }

  /** Tells a pod that the run has left to stop its processes. Nothing waits for that, since the pod may well be dead. */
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

  /** The failure behind an activity's error. A cancel is thrown again. */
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
    for (const wait = newPodWait(); ;) {
      try {
        return await onPodWithAgent('moveRun', { scope: this.scope, lostQueue }, options);
      } catch (error) {
        const cause = this.failureIn(error);
        if (!waitsFor(cause)) throw error;
        await this.pause(cause, wait);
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
