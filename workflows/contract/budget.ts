// The arithmetic of budgets, and the claims by which agents that spend together share one.
// `workflows/reservation.ts` makes the claims, and `workflows/shared-budget.ts` answers them.
import type { Budget } from './run';
import { type Tally, totalTokens } from './usage';

const KEYS = ['maxCostUsd', 'maxTotalTokens', 'maxSubagents'] as const;

/** The lowest of each limit. */
export function tightest(...budgets: (Budget | undefined)[]): Budget {
  const result: Budget = {};
  for (const key of KEYS) {
    const limits = budgets.flatMap((budget) => budget?.[key] ?? []);
    if (limits.length > 0) result[key] = Math.min(...limits);
  }
  return result;
}

function remainder({ maxCostUsd, maxTotalTokens, maxSubagents }: Budget, spent: Tally) {
  return {
    cost: (maxCostUsd ?? Infinity) - (spent.usage.costUsd ?? 0),
    tokens: (maxTotalTokens ?? Infinity) - totalTokens(spent.usage),
    subagents: (maxSubagents ?? Infinity) - spent.subagents,
  };
}

/** Names the limit that forbids another model call, if one does. */
export function exhausted(budget: Budget, spent: Tally): string | undefined {
  const left = remainder(budget, spent);
  if (left.cost <= 0) return limitIsSpent(budget, 'usd');
  return left.tokens <= 0 ? limitIsSpent(budget, 'tokens') : undefined;
}

export function limitIsSpent({ maxCostUsd, maxTotalTokens }: Budget, unit: keyof Amount): string {
  if (unit === 'usd') return `The budget of $${Number(maxCostUsd?.toPrecision(4))} (maxCostUsd) is spent.`;
  return `The budget of ${Number(maxTotalTokens)} tokens (maxTotalTokens) is spent.`;
}

export const limitsSpend = (budget: Budget) => budget.maxCostUsd !== undefined || budget.maxTotalTokens !== undefined;

/**
 * Budgets for up to `wanted` children that run together; fewer when the subagent limit admits fewer.
 * The parent keeps one share of money and tokens, so that it can still act on what they report.
 */
export function shares(budget: Budget, spent: Tally, wanted: number): Budget[] {
  const left = remainder(budget, spent);
  const count = exhausted(budget, spent) ? 0 : Math.max(0, Math.min(wanted, left.subagents));
  return Array.from({ length: count }, (_, index) => ({
    ...(Number.isFinite(left.cost) && { maxCostUsd: left.cost / (count + 1) }),
    ...(Number.isFinite(left.tokens) && { maxTotalTokens: Math.floor(left.tokens / (count + 1)) }),
    // Spreads `left.subagents - count` as evenly as whole numbers allow, the first children getting the extra ones.
    ...(Number.isFinite(left.subagents) && { maxSubagents: Math.floor((left.subagents - 1 - index) / count) }),
  }));
}

/** The names of two signals: to the keeper of a shared budget, and back. */
export const CLAIM = 'claimBudget';
export const CLAIM_ANSWER = 'answerClaim';

export interface Amount {
  usd: number;
  tokens: number;
}

export const UNITS = ['usd', 'tokens'] as const;

export const eachUnit = (of: (unit: keyof Amount) => number): Amount => ({ usd: of('usd'), tokens: of('tokens') });

export const amountOf = ({ maxCostUsd = Infinity, maxTotalTokens = Infinity }: Budget): Amount => ({
  usd: maxCostUsd,
  tokens: maxTotalTokens,
});

/** The highest figures among an agent's model and its fallbacks. */
export interface Tariff {
  contextWindow: number;
  /** Dollars for one token. Left out where only a reply tells the price. */
  usd?: { input: number; output: number };
}

/** The budget of an ancestor, which binds all the agents below it together. */
export interface Ceiling {
  position: string;
  budget: Budget;
}

/** One agent's entry in a shared budget. `spent` and `reserved` are dollars. */
export interface Account {
  spent: number;
  reserved: number;
  tokens?: number;
  reservedTokens?: number;
  parked?: true;
}

/** Reports what an agent and its finished descendants have spent, and gives back whatever was reserved for them. */
export interface Claim {
  task: number;
  agentId: string;
  spent: number;
  tokens?: number;
  /** Set when the agent asks for more. The answer repeats this id. */
  request?: string;
  /** The agent waits for an approval. */
  parked?: true;
  call?: Forecast;
}

/** What an agent knows of its next model call. */
export interface Forecast {
  /** The agent's depth and id. Calls of one kind are taken to cost alike. */
  kind: string;
  last?: Amount;
  likely: Amount;
  /** What the call would cost with a full context window. */
  worst: Amount;
  ceilings?: Ceiling[];
}

/** A grant allows one call, and further ones for as long as they are likely to fit `reserved` dollars and `tokens`. */
export type ClaimAnswer = { request: string } & ({ reserved: number; tokens?: number } | { refusal: string });
