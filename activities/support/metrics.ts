import { metricMeter } from '@temporalio/activity';
import type { Bill } from '../../workflows/contract/usage';

/** Each name gets the tag `agent`. Counters hold whole numbers, hence microdollars. */
export function count(name: string, agent: string, tags: Record<string, string> = {}, amount = 1): void {
  if (amount > 0) metricMeter.createCounter(`cyberine_${name}`).add(amount, { agent, ...tags });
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
