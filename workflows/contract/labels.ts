import type { ToolCall } from './messages';
import { oneLine } from './text';
import { totalTokens, type Usage } from './usage';

/** Undefined unless the arguments are a JSON object. None at all count as an empty one. */
export function parseArguments(call: Pick<ToolCall, 'arguments'>): Record<string, unknown> | undefined {
  try {
    const input: unknown = JSON.parse(call.arguments.trim() || '{}');
    const isObject = typeof input === 'object' && input !== null && !Array.isArray(input);
    return isObject ? (input as Record<string, unknown>) : undefined;
  } catch {
    return undefined;
  }
}

/** Such as `run_bash: npm test`. */
export function describeCall(name: string, input: Record<string, unknown> = {}): string {
  const { command, task, pattern, path, glob } = input;
  const subject = [command, task, pattern, path, glob, ...Object.values(input)].find((v) => typeof v === 'string');
  return subject ? `${name}: ${subject}` : name;
}

/** Such as `1200 tokens, $0.0031`. */
export function describeSpend(usage: Usage): string {
  const tokens = `${totalTokens(usage)} tokens`;
  return usage.costUsd === undefined ? tokens : `${tokens}, $${usage.costUsd.toFixed(4)}`;
}

function plainLine(text: string, limit: number): string {
  return oneLine(text.slice(0, limit * 4).replace(/\p{Cc}/gu, ' '), limit);
}

/**
 * For the Temporal UI's timeline, which shows a summary as it stands. It fits a summary's 400 bytes.
 * A child's own page reads the same summary as Markdown, so it may hold no link.
 */
export function uiLabel(text: string): string {
  return plainLine(text.slice(0, 320).replaceAll('](', '] ('), 80);
}

/** For where the Temporal UI reads Markdown: a run's summary and details. The default fits a summary's 400 bytes. */
export function uiText(text: string, limit = 80): string {
  return plainLine(text, limit).replace(/[\\`*[\]<>~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[#+-]/g, '\\$&');
}
