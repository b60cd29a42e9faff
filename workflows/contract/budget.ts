import type { Amount } from './claims';
import type { Budget, Tally } from './run';
import { totalTokens } from './usage';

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
