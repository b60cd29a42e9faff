import { z } from 'zod';
import type { AssistantMessage, ToolCall } from '../../../workflows/contract/messages';
import type { Usage } from '../../../workflows/contract/usage';
import { type JsonObject, wellFormed } from '../../support/json';
import { dataUrl, NO_REPLY, type WireMessage } from '../conversation';
import { ProviderError } from '../provider-errors';
import { portableTool } from '../tool-schemas';
import type { Dialect, Vendor } from '../vendors';
import {
  amount,
  type ApiAdapter,
  bearer,
  chargeFields,
  readCharge,
  readStopReason,
  type ReadReply,
  refusal,
  type ReplyReader,
} from './adapter';
import { CallAccumulator, callDelta } from './chat-calls';

/** Google's documented stand-in for the signature of a call that another model made. */
const UNSIGNED_CALL = { google: { thought_signature: 'skip_thought_signature_validator' } };

export const chatApi: ApiAdapter = {
  path: '/chat/completions',
  headers: bearer,
  reader: (dialect) => new ChatReader(dialect),
  body({ model, system, messages, tools, maxTokens, reasoningEffort }, dialect) {
    const hasTools = tools.length > 0;
    // An endpoint that sends `reasoning_content` may be DeepSeek behind a proxy, which wants it on every reply.
    const requiresReasoningContent =
      dialect.requiresReasoningContent ||
      (!dialect.name &&
        dialect.reasoningFields.includes('reasoning_content') &&
        messages.some((message) => message.role === 'assistant' && message.reasoning?.reasoning_content !== undefined));
    const vendor = { ...dialect, requiresReasoningContent };
    return {
      fixed: {
        model,
        stream: true,
        tools: hasTools
          ? tools.map((tool) => ({ type: 'function', function: portableTool(tool, dialect) }))
          : undefined,
        messages: [
          ...(system ? [{ role: 'system', content: system }] : []),
          ...messages.map((message) => wireMessage(message, vendor)),
        ],
      },
      defaults: {
        stream_options: { include_usage: true },
        reasoning_effort: hasTools && dialect.toolsNeedEffortNone ? 'none' : reasoningEffort,
      },
      limit: { [dialect.maxTokensField]: maxTokens },
    };
  },
};

function wireMessage(message: WireMessage, dialect: Dialect): JsonObject {
  const { content } = message;
  if (message.role === 'assistant') return wireAssistant(message, dialect);
  if (message.role === 'tool') return { role: 'tool', tool_call_id: message.toolCallId, content };
  const images = (message.images ?? []).map((image) => ({ type: 'image_url', image_url: { url: dataUrl(image) } }));
  return { role: 'user', content: images.length > 0 ? [{ type: 'text', text: content }, ...images] : content };
}

function wireAssistant({ content, toolCalls, reasoning = {} }: AssistantMessage, vendor: Vendor): JsonObject {
  const hasCalls = toolCalls.length > 0;
  // Dropping an empty message would break the alternation of roles that some chat templates insist on.
  const whenEmpty = hasCalls ? null : NO_REPLY;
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
    function: { name: call.name, arguments: call.arguments },
    extra_content: callExtraContent === 'omit' ? undefined : (call.extraContent ?? standIn),
  };
}

const text = z.string().nullish();

const delta = z.object({
  content: z.union([text, z.array(z.object({ text }))]),
  refusal: text,
  reasoning_content: text,
  reasoning: text,
  reasoning_details: z.array(z.looseObject({})).nullish(),
  tool_calls: z.array(callDelta).nullish(),
});

const choice = z.object({
  delta: delta.nullish(),
  /** In place of `delta`, from an endpoint that ignores `stream`. */
  message: delta.nullish(),
  finish_reason: text,
  native_finish_reason: text,
  error: z.unknown().optional(),
});

const usage = z.object({
  prompt_tokens: amount,
  completion_tokens: amount,
  total_tokens: amount,
  prompt_cache_hit_tokens: amount,
  cache_write_tokens: amount,
  prompt_tokens_details: z.object({ cached_tokens: amount, cache_write_tokens: amount }).nullish(),
  ...chargeFields,
});

/** One event of a stream, as providers really send it: any field may be missing or null. */
export const chunkSchema = z.object({
  choices: z.array(choice).nullish(),
  usage: usage.nullish(),
  error: z.unknown().optional(),
});

export type Chunk = z.infer<typeof chunkSchema>;

/** Undefined when the chunk holds no counts. */
export function readUsage({ usage: wire }: Chunk, reportsCost: boolean): Usage | undefined {
  if (!wire || (wire.prompt_tokens == null && wire.completion_tokens == null)) return undefined;
  const prompt = wire.prompt_tokens ?? 0;
  const cacheReadTokens = wire.prompt_tokens_details?.cached_tokens ?? wire.prompt_cache_hit_tokens ?? 0;
  const cacheWriteTokens = wire.prompt_tokens_details?.cache_write_tokens ?? wire.cache_write_tokens ?? 0;
  return {
    inputTokens: Math.max(0, prompt - cacheReadTokens - cacheWriteTokens),
    // Gemini and xAI leave reasoning out of `completion_tokens`.
    outputTokens: Math.max(wire.completion_tokens ?? 0, (wire.total_tokens ?? 0) - prompt),
    cacheReadTokens,
    cacheWriteTokens,
    ...readCharge(wire, reportsCost),
  };
}

const JOINED_DETAILS = ['text', 'summary'];

export class ChatReader implements ReplyReader {
  text = '';
  usage: Usage | undefined;
  size = 0;
  private readonly calls = new CallAccumulator();
  private readonly reasoning: { reasoning_content?: string; reasoning?: string } = {};
  private readonly details: JsonObject[] = [];
  private readonly openDetails = new Map<string, JsonObject>();
  private refused = '';
  private finishReason: string | undefined;
  private upstreamReason: string | undefined;

  constructor(private readonly vendor: Pick<Vendor, 'reportsCost'>) {}

  get finished(): boolean {
    return this.finishReason !== undefined;
  }

  add(event: JsonObject): void {
    if (event.type === 'error') throw new ProviderError(event);
    const chunk = chunkSchema.parse(event);
    this.usage = readUsage(chunk, this.vendor.reportsCost) ?? this.usage;
    const choice = chunk.choices?.[0];
    const error = chunk.error ?? choice?.error;
    if (error) throw new ProviderError({ error });
    if (!choice) return;

    // Some servers repeat the reason, or follow it with a plain `stop`.
    if (choice.finish_reason && /^(stop|tool_calls|)$/.test(this.finishReason ?? '')) {
      this.finishReason = choice.finish_reason;
    }
    this.upstreamReason ||= choice.native_finish_reason ?? undefined;

    const delta = choice.delta ?? choice.message;
    if (!delta) return;
    const { content } = delta;
    this.text += this.count(Array.isArray(content) ? content.map((part) => part.text).join('') : content);
    this.refused += this.count(delta.refusal);
    for (const field of ['reasoning_content', 'reasoning'] as const) {
      // DeepSeek wants even an empty `reasoning_content` back.
      const sent = field === 'reasoning' ? delta[field] : delta[field] != null;
      if (sent) this.reasoning[field] = (this.reasoning[field] ?? '') + this.count(delta[field]);
    }
    for (const fragment of delta.reasoning_details ?? []) {
      this.count(JSON.stringify(fragment));
      this.addDetail(fragment);
    }
    for (const call of delta.tool_calls ?? []) {
      this.count(JSON.stringify(call));
      this.calls.add(call);
    }
  }

  addWhole(body: JsonObject): boolean {
    if (body.choices) this.add(body);
    return !!body.choices;
  }

  finish(): ReadReply {
    const ending = readStopReason(this.finishReason, this.upstreamReason);
    if (this.refused.trim()) throw refusal(this.refused);
    const reasoning = { ...this.reasoning, ...(this.details.length > 0 && { reasoning_details: this.details }) };
    return {
      content: this.text,
      toolCalls: ending === 'botched' ? [] : this.calls.finish(ending === 'cut'),
      ...(Object.keys(reasoning).length > 0 && { reasoning }),
      ...(ending !== 'whole' && { [ending]: true }),
    };
  }

  private count(text: string | null | undefined): string {
    this.size += text?.length ?? 0;
    return text ?? '';
  }

  /** Fragments of one block share an index and a type. An encrypted block comes whole. */
  private addDetail(fragment: JsonObject): void {
    const name = JSON.stringify([fragment.index, fragment.type]);
    const block = this.openDetails.get(name);
    if (!block || fragment.type === 'reasoning.encrypted') {
      const fresh = { ...fragment };
      this.details.push(fresh);
      this.openDetails.set(name, fresh);
      return;
    }
    for (const [key, value] of Object.entries(fragment)) {
      const before = block[key];
      const joins = JOINED_DETAILS.includes(key) && typeof before === 'string' && typeof value === 'string';
      if (joins) block[key] = before + value;
      else if (value != null && value !== '') block[key] = value;
    }
  }
}
