import { createHash } from 'node:crypto';
import { requestKey } from '../../client/support/digests';
import type {
  AssistantMessage,
  Image,
  Message,
  NativePart,
  NativeReply,
  ToolCall,
  UserMessage,
} from '../../workflows/contract/messages';
import { isObjectText } from '../support/json';
import type { LlmRequest } from './llm';
import type { Dialect } from './vendors';

/** Whose reasoning a request may hold. */
export type Author = Pick<NativeReply, 'api' | 'model' | 'account'>;

/**
 * The conversation with only the reasoning that its reader can take: its own, since it last began afresh.
 * `mark` goes on the reply. Where reasoning is `bound` to all that came before it, any change there (a summary, other
 * tools, another prompt) drops all of it, and for good.
 */
export function withUsableReasoning(request: LlmRequest, author: Author, { bound = false, refused = false }) {
  const { messages } = request;
  const keyUpTo = (end: number) => requestKey({ ...request, maxTokens: undefined, messages: messages.slice(0, end) });
  const marks = messages.map((message) => (isBy(author, message) ? message.native : undefined));
  const last = marks.findLastIndex(Boolean);
  const afresh = refused || (bound && last >= 0 && marks[last]?.binding !== keyUpTo(last));
  const start = afresh ? messages.length : marks.findLastIndex((mark) => mark?.afresh);

  const mark: NativeReply = {
    ...author,
    ...(bound && { binding: keyUpTo(messages.length) }),
    ...(afresh && { afresh }),
  };
  const usable = messages.map((message, index) =>
    message.role === 'assistant' && (index < start || (message.native && !marks[index])) ? neutral(message) : message,
  );
  return { messages: usable, mark };
}

function isBy({ api, model, account }: Author, message: Message): message is AssistantMessage {
  const mark = message.role === 'assistant' ? message.native : undefined;
  return mark?.api === api && mark.model === model && mark.account === account;
}

function neutral({ content, toolCalls }: AssistantMessage): AssistantMessage {
  return { role: 'assistant', content, toolCalls: toolCalls.map(({ extraContent, ...call }) => call) };
}

type Fields = Record<string, unknown>;

interface Writers {
  text: (text: string, fields?: Fields) => Fields;
  call: (call: AssistantMessage['toolCalls'][number], fields?: Fields) => Fields;
}

/** A reply's items in the order that they came, or else its text and then its calls. It is never empty. */
export function itemsOf(message: AssistantMessage, write: Writers): Fields[] {
  const { content, toolCalls } = message;
  const items: Fields[] = [];
  let [offset, calls, lastOutput] = [0, 0, 0];
  for (const part of partsOf(message)) {
    if (part.kind === 'reasoning') {
      items.push(part.fields);
      continue;
    }
    const text = part.kind === 'text' ? content.slice(offset, (offset += part.length)) : '';
    const call = part.kind === 'call' ? toolCalls[calls++] : undefined;
    if (call) lastOutput = items.push(write.call(call, part.fields));
    else if (text.trim()) lastOutput = items.push(write.text(text.toWellFormed(), part.fields));
  }
  // Both APIs refuse reasoning that nothing follows.
  return lastOutput > 0 ? items.slice(0, lastOutput) : [write.text(NO_REPLY)];
}

export const NO_REPLY = '(no reply)';

/** The recorded parts no longer describe a reply that was cut to the limits of history. */
function partsOf({ content, toolCalls, native }: AssistantMessage): NativePart[] {
  const parts = native?.parts ?? [];
  const length = parts.reduce((sum, part) => sum + (part.kind === 'text' ? part.length : 0), 0);
  if (length === content.length && parts.filter(({ kind }) => kind === 'call').length === toolCalls.length)
    return parts;
  return [{ kind: 'text', length: content.length }, ...toolCalls.map(() => ({ kind: 'call' as const }))];
}

export type WireMessage = Exclude<Message, UserMessage> | (UserMessage & { images?: Image[] });

export interface WireRequest extends LlmRequest {
  messages: readonly WireMessage[];
  reasoningEffort?: string;
  /** The same for every request of one conversation. */
  promptCacheKey: string;
  contextWindow?: number;
}

/**
 * The conversation without what the endpoint would answer with a 400. No message's form depends on a later one, so a
 * request starts with the same bytes as the one before it and prompt caches hit.
 */
export function repair(messages: readonly Message[], dialect: Dialect): WireMessage[] {
  const repaired = messages.map((message) => repairMessage(message, dialect));
  const shown = dialect.api === 'chat' ? withImagesAfterResults(repaired) : repaired;
  return dialect.alternatesRoles ? alternate(shown) : shown;
}

function repairMessage(message: Message, dialect: Dialect): Message {
  if (message.role === 'assistant') {
    return { ...message, toolCalls: message.toolCalls.map((call) => repairCall(call, dialect)) };
  }
  const content = message.content.toWellFormed();
  if (message.role === 'user') return { ...message, content };
  const result = { ...message, content, toolCallId: legalId(message.toolCallId, dialect) };
  if (dialect.vision || !message.images?.length) return result;
  const what = message.images.length === 1 ? 'An image was' : `${message.images.length} images were`;
  return { ...result, images: undefined, content: `${content}\n[${what} left out: this model cannot see images.]` };
}

function repairCall(call: ToolCall, dialect: Dialect): ToolCall {
  return {
    ...call,
    id: legalId(call.id, dialect),
    name: call.name.replace(/[^\w-]/g, '_').slice(0, 64) || 'unnamed',
    arguments: isObjectText(call.arguments) ? call.arguments.toWellFormed() : '{}',
  };
}

/** Nine letters and digits are legal everywhere. */
function legalId(id: string, { callId }: Dialect): string {
  return callId.test(id) ? id : createHash('sha256').update(id).digest('base64').replace(/\W/g, '').slice(0, 9);
}

/** A result in Chat Completions is text, so the images of a round follow its results. */
function withImagesAfterResults(messages: Message[]): WireMessage[] {
  const [images, names]: [Image[], string[]] = [[], []];
  return messages.flatMap((message, index): WireMessage[] => {
    if (message.role !== 'tool') return [message];
    for (const image of message.images ?? []) {
      images.push(image);
      names.push(`${message.toolName} (${message.toolCallId})`);
    }
    if (images.length === 0 || messages[index + 1]?.role === 'tool') return [message];
    const content = `The images in the results above, in order: ${names.splice(0).join(', ')}.`;
    return [message, { role: 'user', origin: 'loop', content, images: images.splice(0) }];
  });
}

/** Mistral's rule: user and assistant take turns, results and replies with calls not counted. */
function alternate(messages: WireMessage[]): WireMessage[] {
  const ordered: WireMessage[] = [];
  let due: 'user' | 'assistant' = 'user';
  for (const message of messages) {
    const before = ordered.at(-1);
    if (message.role === 'user' && before?.role === 'user') {
      const images = [...(before.images ?? []), ...(message.images ?? [])];
      ordered.splice(-1, 1, { ...before, content: `${before.content}\n\n${message.content}`, images });
      continue;
    }
    if (message.role === 'user' && due === 'assistant') {
      ordered.push({ role: 'assistant', content: NO_REPLY, toolCalls: [] });
    } else if (message.role === 'assistant' && due === 'user') {
      ordered.push({ role: 'user', origin: 'loop', content: 'Go on.' });
    }
    ordered.push(message);
    if (message.role !== 'tool') due = message.role === 'user' || message.toolCalls.length > 0 ? 'assistant' : 'user';
  }
  return ordered;
}

export const dataUrl = ({ mediaType, data }: Image) => `data:${mediaType};base64,${data}`;
