import { memoize } from '../../client/memoize';
import type { Setup } from '../../workflows/contract/activities';
import type { Message } from '../../workflows/contract/messages';
import { totalTokens } from '../../workflows/contract/usage';

export const BYTES_PER_TOKEN = 4;

/** In bytes of JSON. */
export const sizeOf = memoize((value: object) => Buffer.byteLength(JSON.stringify(value)));

export function tokensIn(values: readonly object[]): number {
  return values.reduce((sum, value) => sum + sizeOf(value), 0) / BYTES_PER_TOKEN;
}

/** The larger of two estimates: by size, and by the provider's last count plus what has been added since. */
export function estimateTokens({ system = '', tools }: Setup, messages: readonly Message[]): number {
  const bySize = system.length / BYTES_PER_TOKEN + tokensIn(tools) + tokensIn(messages);
  const index = messages.findLastIndex(({ role }) => role === 'assistant');
  const last = messages[index];
  const counted = last?.role === 'assistant' && last.usage ? totalTokens(last.usage) : 0;
  return Math.max(bySize, counted + tokensIn(messages.slice(index + 1)));
}
