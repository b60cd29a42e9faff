import { type BatchPlan, type BatchState, budgetIsSpent } from './contract/batch';
import {
  type Account,
  type Amount,
  amountOf,
  type Claim,
  type ClaimAnswer,
  eachUnit,
  limitIsSpent,
  UNITS,
} from './contract/budget';
import { isAtOrBelow, positionOf } from './contract/names';
import type { Budget } from './contract/run';

/** A sum of prices is not exact, so less than this counts as nothing left. */
const DUST = 1e-9;
/** An agent reserves a quarter of its equal share, so all of them together reserve a quarter of what is free. */
const PARTS_PER_AGENT = 4;
/** Until a run has ended, each is taken to cost this many of the dearest known calls, or else of the worst possible. */
const CALLS_PER_RUN = { known: 10, worst: 2 };
/** Subagents stop while one call's cost is left, so that their parent can answer. That is at most this part of a limit. */
const MOST_KEPT = 1 / 4;

type Books = Pick<BatchState, 'accounts' | 'waiting' | 'tally' | 'running' | 'started' | 'dearestCalls'>;

/** A limit, with what is left of it for the agents that it binds. */
interface Limit {
  budget: Budget;
  free: Amount;
  /** How many agents hold a reservation, of which they may give some back. */
  holders: number;
  /** How many agents may draw on it at the same time. */
  places: number;
  refusal?: string;
}

/**
 * The books of agents that spend together: a batch's, or those below a parent of several subagents. An agent reserves
 * the likely cost of its next call, and may do so while anything is free. Only the last reservation can therefore reach
 * past a limit. With much left, it reserves a small part of that instead, so that most calls need no claim.
 */
export class SharedBudget {
  constructor(
    private readonly rootIdOf: (task: number) => string,
    private readonly plan: Omit<BatchPlan, 'agent'>,
    private readonly books: Books,
  ) {}

  /** An agent makes a claim only when it has no subagent at work, so its figure takes the place of theirs. */
  receive(claim: Claim): void {
    const { books } = this;
    const { task, spent, tokens, parked, call } = claim;
    const position = this.positionIn(claim);
    books.waiting = books.waiting.filter(
      (other) => other.task !== task || !isAtOrBelow(this.positionIn(other), position),
    );
    // The oldest runs come first, since they are the nearest to their end.
    const next = call ? books.waiting.findIndex((other) => other.task > task) : -1;
    if (claim.request) books.waiting.splice(next < 0 ? books.waiting.length : next, 0, claim);
    if (call?.last) {
      const { kind, last } = call;
      const dearest = (books.dearestCalls ??= {});
      dearest[kind] = eachUnit((unit) => Math.max(last[unit], dearest[kind]?.[unit] ?? 0));
    }
    if (!books.running.includes(task)) return;
    const others = Object.entries(books.accounts[task] ?? {}).filter(([other]) => !isAtOrBelow(other, position));
    books.accounts[task] = { ...Object.fromEntries(others), [position]: { spent, tokens, reserved: 0, parked } };
  }

  /** Drops the accounts of a run that has ended, since its cost is in the batch's tally. */
  close(task: number): void {
    const { [task]: closed, ...open } = this.books.accounts;
    this.books.accounts = open;
  }

  get canAnswer(): boolean {
    return this.nextVerdict() !== undefined;
  }

  /** Answers the first claim that need not wait. */
  answer(): { agentId: string; answer: ClaimAnswer } | undefined {
    const verdict = this.nextVerdict();
    if (!verdict) return undefined;
    const { claim, limits, refusal } = verdict;
    const { agentId, call, request = '' } = claim;
    this.books.waiting = this.books.waiting.filter((other) => other !== claim);
    const account = this.books.accounts[claim.task]?.[this.positionIn(claim)];
    if (!account || refusal) {
      return { agentId, answer: { request, refusal: refusal ?? budgetIsSpent(this.plan.maxCostUsd) } };
    }

    const known = this.dearestLike(claim);
    // The first call of a kind gets nothing to spare, so its agent reports the real cost right after it.
    const part = eachUnit((unit) => {
      const parts = limits.map(({ free, holders, places }) => free[unit] / Math.max(places, holders + 1));
      return call && !known ? 0 : Math.min(Number.MAX_SAFE_INTEGER, ...parts) / PARTS_PER_AGENT;
    });
    const need = eachUnit((unit) => (call ? Math.max(call.likely[unit], (known ?? call.worst)[unit]) : 0));
    account.reserved = Math.max(part.usd, need.usd);
    account.reservedTokens = Math.max(part.tokens, need.tokens);
    return { agentId, answer: { request, reserved: part.usd, tokens: part.tokens } };
  }

  get affordsAnotherRun(): boolean {
    const { running, waiting } = this.books;
    if (this.wholeLimit.free.usd <= DUST || waiting.length > 0) return false;
    return this.paysForOneMore(running.filter((task) => !this.isParked(task)).length, this.meanRun ?? 0);
  }

  /** With nothing free, a claim waits for as long as another agent may still give something back. */
  private nextVerdict(): { claim: Claim; limits: Limit[]; refusal?: string } | undefined {
    const { waiting, running } = this.books;
    if (waiting.length === 0) return undefined;
    const { wholeLimit, meanRun } = this;
    for (const claim of waiting) {
      const { task, call } = claim;
      const known = this.dearestLike(claim);
      const limits = [wholeLimit, ...this.limitsAbove(claim)];
      const kept = this.positionIn(claim) === '' ? undefined : known;
      const empty = limits.flatMap((limit) =>
        UNITS.flatMap((unit) => (isEmpty(limit, unit, kept) ? { ...limit, unit } : [])),
      );
      const spent = empty.find(({ holders }) => holders === 0);
      if (spent) return { claim, limits, refusal: spent.refusal ?? limitIsSpent(spent.budget, spent.unit) };
      if (empty.length > 0) continue;
      if (!call) return { claim, limits };
      const guess = known ? CALLS_PER_RUN.known * known.usd : CALLS_PER_RUN.worst * call.worst.usd;
      const older = running.filter((other) => other < task && !this.isParked(other)).length;
      if (this.paysForOneMore(older, meanRun ?? guess)) return { claim, limits };
    }
    return undefined;
  }

  /** A run that the budget cuts short has mostly wasted its money, so only as many runs work as the budget can finish. */
  private paysForOneMore(atWork: number, costOfRun: number): boolean {
    return atWork === 0 || (this.plan.maxCostUsd ?? Infinity) - this.booked + DUST >= (atWork + 1) * costOfRun;
  }

  private get meanRun(): number | undefined {
    const ended = this.books.started - this.books.running.length;
    return ended > 0 ? this.booked / ended : undefined;
  }

  private get booked(): number {
    return this.books.tally.usage.costUsd ?? 0;
  }

  private get wholeLimit(): Limit {
    const { maxCostUsd, concurrency, taskCount } = this.plan;
    const accounts = Object.values(this.books.accounts).flatMap((tree) => Object.values(tree));
    const limit = limitOf({ maxCostUsd }, accounts, this.booked);
    return { ...limit, places: Math.min(concurrency, taskCount), refusal: budgetIsSpent(maxCostUsd) };
  }

  /** One limit for the budget of each of the agent's ancestors. */
  private limitsAbove({ task, call }: Claim): Limit[] {
    return (call?.ceilings ?? []).map(({ position, budget }) => {
      const tree = Object.entries(this.books.accounts[task] ?? {});
      const below = tree.flatMap(([other, account]) => (isAtOrBelow(other, position) ? account : []));
      return limitOf(budget, below);
    });
  }

  private isParked(task: number): boolean {
    return Object.values(this.books.accounts[task] ?? {}).some(({ parked }) => parked);
  }

  private dearestLike({ call }: Claim): Amount | undefined {
    return call && this.books.dearestCalls?.[call.kind];
  }

  private positionIn({ agentId, task }: Claim): string {
    return positionOf(agentId, this.rootIdOf(task));
  }
}

const holds = ({ reserved, reservedTokens = 0 }: Account) => reserved > 0 || reservedTokens > 0;

function limitOf(budget: Budget, accounts: Account[], booked = 0): Limit {
  const free = amountOf(budget);
  free.usd -= booked;
  for (const { spent, reserved, tokens = 0, reservedTokens = 0 } of accounts) {
    free.usd = free.usd - spent - reserved;
    free.tokens -= tokens + reservedTokens;
  }
  return { budget, free, holders: accounts.filter(holds).length, places: 1 };
}

function isEmpty({ budget, free }: Limit, unit: keyof Amount, kept?: Amount): boolean {
  return free[unit] <= DUST + Math.min(kept?.[unit] ?? 0, amountOf(budget)[unit] * MOST_KEPT);
}
