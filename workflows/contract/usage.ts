/** The four counts do not overlap: `inputTokens` leaves out cached tokens, so their sum is the total. */
export interface Usage {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  /** Present when a price is known. */
  costUsd?: number;
}

/** US dollars per million tokens. A cache rate that is left out is the input rate. */
export interface ModelCost {
  input: number;
  output: number;
  cacheRead?: number;
  cacheWrite?: number;
}

export function emptyUsage(): Usage {
  return { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 };
}

/** The sum has a cost when either side has one. */
export function addUsage(a: Usage, b: Usage): Usage {
  const priced = a.costUsd !== undefined || b.costUsd !== undefined;
  return {
    inputTokens: a.inputTokens + b.inputTokens,
    outputTokens: a.outputTokens + b.outputTokens,
    cacheReadTokens: a.cacheReadTokens + b.cacheReadTokens,
    cacheWriteTokens: a.cacheWriteTokens + b.cacheWriteTokens,
    ...(priced && { costUsd: (a.costUsd ?? 0) + (b.costUsd ?? 0) }),
  };
}

export function totalTokens(usage: Usage): number {
  return usage.inputTokens + usage.outputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;
}

/** Undefined when the model has no `cost`: an unknown price is not a price of zero. */
export function calculateCostUsd({ cost }: { cost?: ModelCost }, usage: Usage): number | undefined {
  if (!cost) return undefined;
  const microdollars =
    usage.inputTokens * cost.input +
    usage.outputTokens * cost.output +
    usage.cacheReadTokens * (cost.cacheRead ?? cost.input) +
    usage.cacheWriteTokens * (cost.cacheWrite ?? cost.input);
  return microdollars / 1e6;
}
