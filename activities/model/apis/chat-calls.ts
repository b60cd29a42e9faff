import type { OpenAI } from 'openai';
import { z } from 'zod';
import type { ToolCall } from '../../../workflows/contract/messages';
import { isObjectText } from '../../support/json';
import { type FieldsOf, finishCall, text } from './adapter';

export const callDeltaSchema = z.object({
  index: z.number().nullish(),
  id: text,
  function: z.object({ name: text, arguments: z.union([text, z.looseObject({})]) }).nullish(),
  extra_content: z.unknown().optional(),
} satisfies FieldsOf<OpenAI.ChatCompletionChunk.Choice.Delta.ToolCall, 'extra_content'>);

interface OpenCall extends ToolCall {
  nesting: Nesting;
}

/** Joins the deltas of tool calls, whose indexes and ids may be missing, empty or repeated. */
export class CallAccumulator {
  private readonly calls: OpenCall[] = [];
  private readonly byIndex = new Map<number, OpenCall>();
  private readonly byId = new Map<string, OpenCall>();

  add(delta: z.infer<typeof callDeltaSchema>): void {
    const given = delta.function?.arguments ?? '';
    const part: ToolCall = {
      id: delta.id ?? '',
      name: delta.function?.name ?? '',
      arguments: typeof given === 'string' ? given : JSON.stringify(given),
    };
    const { index } = delta;
    let call = index == null ? (this.byId.get(part.id) ?? this.calls.at(-1)) : this.byIndex.get(index);
    if (!call || startsAnother(part, call, index != null)) {
      call = { ...part, nesting: new Nesting() };
      this.calls.push(call);
    } else {
      call.id ||= part.id;
      call.name ||= part.name;
      call.arguments += part.arguments;
    }
    call.nesting.follow(part.arguments);
    if (delta.extra_content != null) call.extraContent = delta.extra_content;
    if (index != null) this.byIndex.set(index, call);
    if (call.id) this.byId.set(call.id, call);
  }

  /** `cut`: the token limit ended the reply. */
  finish(cut: boolean): ToolCall[] {
    const calls = this.calls.filter((call) => call.name || call.arguments);
    return calls.map(({ nesting, ...call }, index) => {
      const incomplete = call.arguments.trim() ? !isObjectText(call.arguments) : index === calls.length - 1;
      return finishCall(call, cut && incomplete);
    });
  }
}

/** Some providers give every call the same index or none, and others repeat the name and id on every delta. */
function startsAnother(part: ToolCall, open: OpenCall, indexed: boolean): boolean {
  if (!part.name || !open.name) return false;
  if (part.name !== open.name || (part.id && open.id && part.id !== open.id)) return true;
  return (!indexed || part.arguments.trim() !== '') && open.nesting.closed;
}

/** Knows whether streamed JSON has closed its outer object, and reads each character once. */
class Nesting {
  closed = false;
  private depth = 0;
  private quoted = false;
  private escaped = false;

  follow(piece: string): void {
    for (const character of piece) {
      if (this.escaped) this.escaped = false;
      else if (character === '"') this.quoted = !this.quoted;
      else if (this.quoted) this.escaped = character === '\\';
      else if (character === '{' || character === '}') {
        this.depth += character === '{' ? 1 : -1;
        this.closed = this.depth === 0;
      }
    }
  }
}
