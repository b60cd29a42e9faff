import { memoize } from '../../client/support/memoize';
import type { Message } from '../../workflows/contract/messages';
import { totalTokens } from '../../workflows/contract/usage';
import type { LlmRequest } from './llm';

type PromptAndTools = Pick<LlmRequest, 'system' | 'tools'>;

export const BYTES_PER_TOKEN = 4;

/** In bytes of JSON. */
export const sizeOf = memoize((value: object) => Buffer.byteLength(JSON.stringify(value)));

/** Providers count an image by its pixels, and ours are scaled down to about this many tokens. */
export const TOKENS_PER_IMAGE = 1_600;

const tokensOf = memoize((value: object): number => {
  const { images, ...rest } = value as { images?: unknown[] };
  return images ? sizeOf(rest) / BYTES_PER_TOKEN + images.length * TOKENS_PER_IMAGE : sizeOf(value) / BYTES_PER_TOKEN;
});

export function tokensIn(values: readonly object[]): number {
  return values.reduce((sum, value) => sum + tokensOf(value), 0);
}

export function imagesIn(messages: readonly Message[]): number {
  return messages.reduce((sum, message) => sum + (message.role === 'tool' ? (message.images?.length ?? 0) : 0), 0);
}

export function tokensBySize({ system = '', tools }: PromptAndTools, messages: readonly Message[]): number {
  return system.length / BYTES_PER_TOKEN + tokensIn(tools) + tokensIn(messages);
}

/** Only the words, which every server counts: an estimate that errs on the low side. */
export function tokensOfWords({ system = '', tools }: PromptAndTools, messages: readonly Message[]): number {
  const texts = messages.flatMap((message) => [
    message.content,
    ...(message.role === 'assistant' ? message.toolCalls.map((call) => call.arguments) : []),
  ]);
  return [system, ...texts].reduce((sum, text) => sum + text.length, 0) / BYTES_PER_TOKEN + tokensIn(tools);
}

/** The larger of two estimates: by size, and by the provider's last count plus what has been added since. */
export function estimateTokens(request: PromptAndTools, messages: readonly Message[]): number {
  const index = messages.findLastIndex(({ role }) => role === 'assistant');
  const last = messages[index];
  const counted = last?.role === 'assistant' && last.usage ? totalTokens(last.usage) : 0;
  return Math.max(tokensBySize(request, messages), counted + tokensIn(messages.slice(index + 1)));
}
