// How agents that spend together ask a purse for money and tokens. `allowance.ts` and `purse.ts` are the two sides.
import type { Budget } from './run';

/** The names of two signals: to the purse, and back. */
export const CLAIM = 'claimBudget';
export const CLAIM_ANSWER = 'answerClaim';

/** The patch under which claims say what a call is likely to cost. Those of 4854d15 give only the dollars spent. */
export const FORESEES_CALLS = 'foresee-calls';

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

/** `spent` and `reserved` are dollars. */
export interface Account {
  spent: number;
  reserved: number;
  tokens?: number;
  reservedTokens?: number;
  parked?: true;
}

/** What an agent and its finished descendants have spent. It gives back whatever was reserved for them. */
export interface Claim {
  task: number;
  agentId: string;
  spent: number;
  tokens?: number;
  /** Asks for more. The answer names it. */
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
  /** With a full context window. */
  worst: Amount;
  ceilings?: Ceiling[];
}

/** A grant allows one call, and further ones for as long as they are likely to fit `reserved` dollars and `tokens`. */
export type ClaimAnswer = { request: string } & ({ reserved: number; tokens?: number } | { refusal: string });
