import { z } from 'zod';
import type { NativePart, ToolCall } from '../../../workflows/contract/messages';
import { oneLine } from '../../../workflows/support/text';
import type { Usage } from '../../../workflows/contract/usage';
import type { JsonObject } from '../../support/json';
import type { WireRequest } from '../conversation';
import { LlmError, type LlmReply } from '../llm';
import type { Dialect } from '../vendors';

/** All that differs between the APIs. Streaming, stalls, the rate gate and errors are the client's. */
export interface ApiAdapter {
  /** Follows the base URL. */
  path: string;
  headers(apiKey: string | undefined, dialect: Dialect): Record<string, string>;
  body(request: WireRequest, dialect: Dialect): RequestBody;
  reader(dialect: Dialect, maxTokens?: number): ReplyReader;
}

export interface RequestBody {
  /** What the user's `extraBody` cannot replace. A field that is undefined is not sent. */
  fixed: JsonObject;
  /** What it can replace, or remove. */
  defaults: JsonObject;
  /** The output limit, if the agent has one. It outranks `extraBody` too. */
  limit: JsonObject;
}

/** Builds one reply from the events of its stream. */
export interface ReplyReader {
  readonly text: string;
  readonly usage: Usage | undefined;
  /** Characters of text, reasoning and calls taken so far. */
  readonly size: number;
  /** The provider has said why the reply ended. */
  readonly finished: boolean;
  /** No event can follow. */
  readonly closed?: boolean;
  /** Throws when the event reports an error, after taking its usage. A `ZodError` says that it is unreadable. */
  add(event: JsonObject): void;
  /** Takes the body of an endpoint that ignores `stream`. False if that is no reply. */
  addWhole(body: JsonObject): boolean;
  /** Throws unless the reply arrived whole. */
  finish(): ReadReply;
}

export type ReadReply = LlmReply & { parts?: NativePart[] };

export const bearer = (apiKey: string | undefined): Record<string, string> =>
  apiKey ? { authorization: `Bearer ${apiKey}` } : {};

/** A count or a sum of money, as providers send it. */
export const amount = z.number().nonnegative().nullish().catch(undefined);

/** The fields in which OpenRouter adds its charge to the usage of any API. */
export const chargeFields = {
  cost: amount,
  is_byok: z.boolean().nullish(),
  cost_details: z.object({ upstream_inference_cost: amount }).nullish(),
};

export function readCharge(wire: z.infer<z.ZodObject<typeof chargeFields>>, reportsCost: boolean) {
  // With the user's own upstream key, `cost` is only OpenRouter's fee.
  const upstream = wire.is_byok ? (wire.cost_details?.upstream_inference_cost ?? 0) : 0;
  return reportsCost && wire.cost != null && { costUsd: wire.cost + upstream };
}

const WHOLE = /^(stop|stop_sequence|end|end_turn|eos|eos_token|completed?|tool_calls?|tool_use|function_call)$/i;
const CUT = /^(length|max_tokens|max_output_tokens|model_length)$/i;
const BOTCHED = /malformed_(function|tool)_call|unexpected_tool_call|tool_use_failed|schema_enforcement_failed/i;
const REFUSED = /content_filter|refusal|safety|recitation|blocklist|prohibited|spii|sensitive|guardrail/i;
const BROKEN = /^(error|network_error|abort|insufficient_system_resource)$/i;
/** Each attempt is paid for, and nothing says that the next will end otherwise. */
const ATTEMPTS_AT_UNKNOWN_ENDING = 3;

const CUT_OFF =
  'This call did not run: your reply reached its token limit before the arguments were complete. ' +
  'Call again with less in one go, such as a large file in several parts.';
const UNNAMED = 'This call did not run: it names no tool. Call again with the name of one of your tools.';

/**
 * What the provider's reason for ending a reply means, on any API. It throws if the reply is not to be used.
 * `upstream`: OpenRouter labels a cut-off call `tool_calls`, and tells the truth in a second field.
 */
export function readStopReason(reason: string | undefined, upstream = ''): 'whole' | 'cut' | 'botched' {
  if (!reason) throw new LlmError('The stream ended before the reply was complete.', { fault: 'transient' });
  if (BOTCHED.test(reason) || BOTCHED.test(upstream)) return 'botched';
  const message = `The provider broke off the reply, for the reason "${oneLine(reason, 200)}".`;
  if (REFUSED.test(reason)) throw new LlmError(message, { fault: 'permanent' });
  if (BROKEN.test(reason)) throw new LlmError(message, { fault: 'transient' });
  if (reason === 'model_context_window_exceeded') throw new LlmError(message, { fault: 'overflow' });
  if (CUT.test(reason) || CUT.test(upstream)) return 'cut';
  if (WHOLE.test(reason)) return 'whole';
  throw new LlmError(message, { fault: 'transient', maxAttempts: ATTEMPTS_AT_UNKNOWN_ENDING });
}

export function refusal(words: string): LlmError {
  return new LlmError(`The model refused: ${oneLine(words, 1000) || '(no reason given)'}`, { fault: 'permanent' });
}

export function finishCall(call: ToolCall, cutOff: boolean): ToolCall {
  if (cutOff) return { ...call, problem: CUT_OFF };
  return { ...call, ...(!call.arguments.trim() && { arguments: '{}' }), ...(!call.name && { problem: UNNAMED }) };
}
