import { CancellationScope, isCancellation } from '@temporalio/workflow';
import { LIMITS } from '../contract/limits';
import type { TendInput, TicketMemo } from '../contract/ticket';
import type { Glance, Known, Sight, Work } from '../contract/ticket-activities';
import { addChild } from '../contract/usage';
import { monitor } from '../monitor';
import { clip } from '../support/text';
import { answer } from './answer';
import { decide } from './decide';
import { planRun, PUBLISH, TicketRun } from './run';
import { firstState, type TicketState } from './state';
import { Tending } from './tending';

const HOUR_MS = 3_600_000;
/** By default it waits for a quarter of the time in which nothing has changed, within these bounds. */
const PAUSE_MS = { least: 30_000, most: 20 * 60_000 };
/** A ticket is idle after an hour with no change, or longer while CI runs. It then only glances between whole looks. */
const IDLE_MS = { after: HOUR_MS, whileCiRuns: 6 * HOUR_MS, wholeLookEvery: 6 * HOUR_MS };
const POSTS_AT_ONCE = 20;
const LAST_WORD_ATTEMPTS = 50;

type Ending = NonNullable<Glance['ending']>;

/** Owns one issue or pull request until it is merged or closed. */
export async function cyberineTicket(input: TendInput<TicketState>): Promise<TicketMemo> {
  return new Ticket(input).tend();
}

class Ticket {
  private readonly tending: Tending;
  private readonly state: TicketState;
  private ending?: Ending;

  constructor(private readonly input: TendInput<TicketState>) {
    const { labelledAt, state = firstState(labelledAt !== undefined) } = { ...input };
    this.state = state;
    this.tending = new Tending(input, (word, hasChanged) => {
      state.isReleased ||= hasChanged;
      if (!word.trim()) return;
      state.words.push(clip(word, LIMITS.steeringMessage));
      state.hasWord = true;
    });
  }

  async tend(): Promise<TicketMemo> {
    const { tending, state } = this;
    try {
      if (!this.input.state) await this.takeOver();
      while (!this.ending) {
        if (tending.historyIsLong && !CancellationScope.current().consideredCancelled)
          return await tending.continue(state);
        const sight = await this.look();
        const work = sight && decide(state, sight, tending.subject);
        const looksAgain = work && (await this.runAndAnswer(work));
        if (!looksAgain) await this.tellAndWait();
      }
    } catch (error) {
      if (!isCancellation(error)) throw error;
      this.ending = { status: 'cancelled', says: 'An operator has cancelled the ticket.' };
    }
    return this.end(this.ending);
  }

  private get known(): Known {
    return { ...this.state.known, ...this.tending.subject };
  }

  /** One budget serves the whole life of an issue or a request, also if its ticket is stopped and started again. */
  private async takeOver(): Promise<void> {
    const { state } = this;
    const { id, tally } = this.input.from ?? {};
    const earlier = await this.tending.ask('readEarlierTicket', {}, 'look for an earlier ticket');
    if (earlier) Object.assign(state, { runs: earlier.runs, tally: earlier.tally, leftover: earlier.leftover });
    if (id && tally) {
      state.runs.push({ id, reason: 'Open the request', status: 'completed', costUsd: tally.usage.costUsd });
      state.tally = addChild(state.tally, tally);
    }
    state.lastRun = state.runs.findLast(({ reason }) => reason !== PUBLISH)?.id ?? id;
  }

  /** Undefined unless there is something to decide on. While `run` is at work, it looks only for the ticket's end. */
  private async look(run?: TicketRun): Promise<Sight | undefined> {
    const { state, tending } = this;
    const { seen, done, excused } = state;
    // A poke makes a whole look due, and it stays due if the forge is away.
    if (seen && tending.isPoked) seen.at = 0;
    const idleAfter = seen?.isCiRunning ? IDLE_MS.whileCiRuns : IDLE_MS.after;
    const isIdle = seen && Date.now() - seen.changedAt > idleAfter && Date.now() - seen.at < IDLE_MS.wholeLookEvery;
    const stamp = isIdle && state.now.status !== 'working' ? seen.stamp : undefined;
    tending.isPoked = false;
    const request = { ...this.known, done, excused, stamp, run: run?.entry.id };
    const view = await tending.ask('lookAtTicket', request, 'look at the forge');
    // Once the place has been seen, any refusal may be one pod's, or a token's that has expired.
    if (tending.away?.isFinal && !seen) this.ending = { status: 'failed', says: tending.away.reason };
    Object.assign(state.known, view?.known);
    if (view?.kind === 'sight') return this.remember(view);
    this.ending ??= view?.ending;
    if (run && view) state.now = view.waits ? { status: 'blocked', ...view.waits } : atWork(run);
    return undefined;
  }

  private remember(sight: Sight): Sight {
    const { state } = this;
    const { text, stamp, remarks, checks } = sight;
    state.isReleased ||= text && 'task' in text && state.task !== undefined;
    Object.assign(state, text);
    state.done.push(...sight.done);
    state.excused = [...checks.excused, ...state.excused.filter((name) => checks.failed.includes(name))];
    const digest = JSON.stringify([stamp, remarks, checks]);
    const changedAt = digest === state.seen?.sight ? state.seen.changedAt : Date.now();
    state.seen = { sight: digest, stamp, at: Date.now(), changedAt, isCiRunning: checks.running.length > 0 };
    return sight;
  }

  /** False if the ticket is to pause before it looks again. */
  private async runAndAnswer(work: Work): Promise<boolean> {
    const { state, tending, input } = this;
    state.now = { status: 'working', says: 'About to start a run.' };
    const planned = await planRun(state, tending, work);
    if (!planned) return false;
    const run = new TicketRun(state, input.plan.agent, planned);
    const began = Date.now();
    const isOver = () => run.isOver;
    state.now = atWork(run);
    try {
      while (!isOver() && !this.ending) {
        await this.tell();
        // The history cannot be left until the run ends, so the pauses grow, and a flood of pokes goes unheard.
        const pauseMs = Math.max(tending.pollMs ?? PAUSE_MS.least, (Date.now() - began) / 100);
        await tending.wait(pauseMs, state.now.says, () => isOver() || (tending.isPoked && !tending.historyIsLong));
        if (!isOver()) await this.look(run);
      }
    } finally {
      if (!isOver()) run.scope.cancel();
      await run.result.catch(() => undefined);
    }
    if (this.ending && run.entry.status !== 'completed') return true;
    if (state.seen) state.seen.changedAt = Date.now();
    state.now = { status: 'working', says: 'A run has ended.' };
    return answer(state, planned, await run.result, input.plan.maxCostUsd);
  }

  private async tellAndWait(): Promise<void> {
    const { state, tending } = this;
    if (this.ending) return;
    await this.tell();
    await tending.wait(this.pauseMs, state.now.says);
  }

  private get pauseMs(): number {
    const quietMs = Date.now() - (this.state.seen?.changedAt ?? Date.parse(this.state.startedAt));
    return this.tending.pollMs ?? Math.min(Math.max(quietMs / 4, PAUSE_MS.least), PAUSE_MS.most);
  }

  /** Posts what is owed, and edits the status comment if it has changed. False if the forge is away, and both wait. */
  private async tell(): Promise<boolean> {
    const { state, tending } = this;
    const { outbox, runs, tally, now } = state;
    const isRunning = runs.some(({ status }) => !status);
    const cost = `$${(tally.usage.costUsd ?? 0).toFixed(4)} of $${this.input.plan.maxCostUsd}`;
    const spent = isRunning ? `${cost}, before this run` : cost;
    const status = { says: now.says, command: now.command, spent, hasEnded: this.ending !== undefined };
    const told = JSON.stringify([status, state.known.request]);
    while (state.seen && !tending.away && (told !== state.told || outbox.length > 0)) {
      const posts = outbox.slice(0, POSTS_AT_ONCE);
      if (!(await tending.ask('tellForge', { ...this.known, posts, status }, `say: ${(posts[0] ?? now).says}`))) break;
      state.told = told;
      outbox.splice(0, posts.length);
    }
    tending.show(this.memo);
    return !tending.away;
  }

  private get memo() {
    const { startedAt, runs, tally, leftover, now, known } = this.state;
    const { title, request, labelledAt = this.input.labelledAt } = known;
    const says = [now.says, now.command].filter(Boolean).join(' ');
    return { startedAt, status: now.status, says, title, requestUrl: request?.url, labelledAt, runs, tally, leftover };
  }

  /** Has its last word on the forge. A cancelled ticket tries that once, and any other for some hours. */
  private async end(ending: Ending): Promise<TicketMemo> {
    const { state, tending } = this;
    const scope = CancellationScope.current();
    // A ticket that never saw its request open may have been started again after the merge.
    if (ending.status === 'merged' && state.seen) monitor()?.merged(this.input.plan.agent);
    const unpublished = state.leftover ? ' The last run published nothing. If it made changes, they are kept.' : '';
    state.now = { ...ending, says: ending.says + unpublished };
    for (let attempt = 1; attempt <= LAST_WORD_ATTEMPTS; attempt++) {
      tending.away = undefined;
      if ((await CancellationScope.nonCancellable(() => this.tell())) || scope.consideredCancelled) break;
      tending.isPoked = false;
      await tending.wait(this.pauseMs, ending.says).catch(() => undefined);
    }
    return tending.end(this.memo);
  }
}

const atWork = ({ entry }: TicketRun) => ({ status: 'working', says: `At work: ${entry.reason}` }) as const;
