import { metricMeter } from '@temporalio/activity';
import type { Bill } from '../../workflows/contract/usage';

/** The buckets reach from 10 seconds to a day. Temporal's own are made for milliseconds. */
export const RUN_DURATION = {
  name: 'cyberine_run_duration_seconds',
  buckets: [10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21_600, 86_400],
};

/** Each name gets the tag `agent`. Counters hold whole numbers, hence microdollars. */
export function count(
  name: string,
  agent: string,
  tags: Record<string, string> = {},
  amount = 1,
  meter = metricMeter,
): void {
  if (amount > 0) meter.createCounter(`cyberine_${name}`).add(amount, { agent, ...tags });
}

export function countBill(agent: string, bill: Bill): void {
  if (bill === 'unsent') return;
  count('model_calls', agent, { metered: String(bill !== 'unmetered') });
  if (bill === 'unmetered') return;
  count('tokens', agent, { kind: 'input' }, bill.inputTokens);
  count('tokens', agent, { kind: 'output' }, bill.outputTokens);
  count('tokens', agent, { kind: 'cache_read' }, bill.cacheReadTokens);
  count('tokens', agent, { kind: 'cache_write' }, bill.cacheWriteTokens);
  count('cost_microusd', agent, {}, Math.round((bill.costUsd ?? 0) * 1e6));
}
