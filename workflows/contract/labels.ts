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

/** One line that the Temporal UI, which reads Markdown, shows as it stands. The default fits a 400-byte summary. */
export function uiText(text: string, limit = 80): string {
  const line = oneLine(text.slice(0, limit * 4).replace(/\p{Cc}/gu, ' '), limit);
  return line.replace(/[\\`*[\]<>~]|&(?=#?\w+;)|\b_|_\b|^[#+-]/g, '\\$&');
}
