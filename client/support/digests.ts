import { createHash } from 'node:crypto';
import stringify from 'safe-stable-stringify';
import type { Preamble } from '../../workflows/contract/activities';
import { type Message, parseArguments, type ToolCall, type ToolDefinition } from '../../workflows/contract/messages';
import { memoize } from './memoize';

/** A content hash that does not depend on the order of keys. */
export function digest(value: unknown): string {
  return createHash('sha256')
    .update(stringify(value) ?? '')
    .digest('base64url')
    .slice(0, 16);
}

const toolDigest = memoize((tool: ToolDefinition) => digest(tool));

const messageDigest = memoize((message: Message) => {
  const calls = message.role === 'assistant' ? message.toolCalls.map((call) => [call.name, call.arguments]) : [];
  return digest([message.role, message.content, calls]);
});

export function preambleDigest({ model, system, tools, maxTokens }: Preamble): string {
  return digest([model, system, tools.map(toolDigest), maxTokens]);
}

/** Hashes what a model is asked: model, prompt, tools, token limit, and what each message says. */
export function requestKey(request: Preamble & { messages: readonly Message[] }): string {
  return digest(preambleDigest(request) + request.messages.map(messageDigest).join(''));
}

export function toolKey(toolName: string, input: unknown): string {
  return digest([toolName, input]);
}

/** The `toolKey` of a call as the model made it. */
export function callDigest(call: ToolCall): string {
  return toolKey(call.name, parseArguments(call) ?? call.arguments);
}
