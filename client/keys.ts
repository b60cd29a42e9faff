import { createHash } from 'node:crypto';
import stringify from 'safe-stable-stringify';
import type { Setup } from '../workflows/contract/activities';
import { parseArguments } from '../workflows/contract/labels';
import type { Message, ToolCall } from '../workflows/contract/messages';

/** A content hash that does not depend on the order of keys. */
export function digest(value: unknown): string {
  return createHash('sha256')
    .update(stringify(value) ?? '')
    .digest('base64url')
    .slice(0, 16);
}

const hashed = new WeakMap<Message, string>();

function messageKey(message: Message): string {
  let key = hashed.get(message);
  if (key === undefined) {
    const calls = message.role === 'assistant' ? message.toolCalls.map((call) => [call.name, call.arguments]) : [];
    hashed.set(message, (key = digest([message.role, message.content, calls])));
  }
  return key;
}

/** Hashes what a model is asked: model, prompt, tools, token limit, and what each message says. */
export function requestKey(request: Setup & { messages: readonly Message[] }): string {
  const { model, system, tools, maxTokens, messages } = request;
  return digest([{ model, system, tools, maxTokens }, messages.map(messageKey).join('')]);
}

export function toolKey(toolName: string, input: unknown): string {
  return digest([toolName, input]);
}

/** The `toolKey` of a call as the model made it. */
export function callKey(call: ToolCall): string {
  return toolKey(call.name, parseArguments(call) ?? call.arguments);
}
