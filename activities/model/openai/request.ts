import { memoize } from '../../../client/memoize';
import type { AssistantMessage, Message, ToolCall, ToolDefinition } from '../../../workflows/contract/messages';
import type { LlmRequest } from '../llm';
import { isObjectText, wellFormed, type JsonObject } from './json';
import { portableSchema } from './schema';
import type { Vendor } from './vendors';

/** Google's documented stand-in for the signature of a call that another model made. */
const UNSIGNED_CALL = { google: { thought_signature: 'skip_thought_signature_validator' } };

/**
 * The Chat Completions body, repaired of what providers answer with a 400. Each message's form depends on that message
 * alone, so a request starts with the same bytes as the one before it and prompt caches hit.
 */
export function requestBody(request: LlmRequest, vendor: Vendor, extraBody: JsonObject = {}): JsonObject {
  const { model, system, messages, tools, maxTokens } = request;
  const hasTools = tools.length > 0;
  const { toolsWithoutReasoning } = vendor;
  const noReasoning = hasTools && toolsWithoutReasoning !== null && new RegExp(toolsWithoutReasoning).test(model);
  const core = {
    model,
    stream: true,
    tools: hasTools ? tools.map(wireTool) : undefined,
    messages: [
      ...(system ? [{ role: 'system', content: system.toWellFormed() }] : []),
      ...messages.map((message) => wireMessage(message, vendor)),
    ],
  };
  const options: JsonObject = {
    stream_options: { include_usage: true },
    ...(noReasoning && { reasoning_effort: 'none' }),
    ...extraBody,
    ...(!hasTools && { tool_choice: null, parallel_tool_calls: null }),
    ...(maxTokens !== undefined && { [vendor.maxTokensField]: maxTokens }),
  };
  const sent = Object.entries(options).filter(([key, value]) => value !== null && !(key in core));
  return { ...core, ...Object.fromEntries(sent) };
}

const wireTool = memoize(({ name, description, parameters }: ToolDefinition) => ({
  type: 'function',
  function: wellFormed({ name, description, parameters: portableSchema(parameters) }),
}));

function wireMessage(message: Message, vendor: Vendor): JsonObject {
  switch (message.role) {
    case 'user':
      return { role: 'user', content: message.content.toWellFormed() };
    case 'tool':
      return { role: 'tool', tool_call_id: message.toolCallId, content: message.content.toWellFormed() };
    case 'assistant':
      return wireAssistant(message, vendor);
  }
}

function wireAssistant({ content, toolCalls, reasoning = {} }: AssistantMessage, vendor: Vendor): JsonObject {
  const hasCalls = toolCalls.length > 0;
  // Dropping an empty message would break the alternation of roles that some chat templates insist on.
  const whenEmpty = hasCalls ? null : '(no reply)';
  const wire: JsonObject = { role: 'assistant', content: content.trim() ? content.toWellFormed() : whenEmpty };
  for (const field of vendor.reasoningFields) wire[field] = wellFormed(reasoning[field]);
  if (vendor.requiresReasoningContent) wire.reasoning_content ??= '';
  if (hasCalls) wire.tool_calls = toolCalls.map((call, index) => wireCall(call, index, vendor));
  return wire;
}

function wireCall(call: ToolCall, index: number, { callExtraContent }: Vendor): JsonObject {
  const standIn = callExtraContent === 'require' && index === 0 ? UNSIGNED_CALL : undefined;
  return {
    id: call.id,
    type: 'function',
    function: {
      name: call.name.replace(/[^\w-]/g, '_').slice(0, 64) || 'unnamed',
      arguments: isObjectText(call.arguments) ? call.arguments.toWellFormed() : '{}',
    },
    extra_content: callExtraContent === 'omit' ? undefined : (call.extraContent ?? standIn),
  };
}
