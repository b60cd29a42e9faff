import type { Usage } from '../../../workflows/contract/usage';
import { LlmError, type LlmReply } from '../llm';
import { CallAccumulator } from './calls';
import { readUsage, type Chunk } from './chunk';
import { ProviderError } from './errors';
import type { JsonObject } from './json';
import type { Vendor } from './vendors';

const CUT = /^(length|max_tokens|max_output_tokens)$/i;
const BROKEN = /^(error|network_error|abort|insufficient_system_resource)$/i;
const JOINED_DETAILS = ['text', 'summary'];

/** Builds one reply from the chunks of its stream. */
export class ReplyAccumulator {
  text = '';
  usage: Usage | undefined;
  /** Characters of text, reasoning and calls taken so far. */
  size = 0;
  private readonly calls = new CallAccumulator();
  private readonly reasoning: { reasoning_content?: string; reasoning?: string } = {};
  private readonly details: JsonObject[] = [];
  private finishReason: string | undefined;
  private cut = false;

  constructor(private readonly vendor: Pick<Vendor, 'reportsCost'>) {}

  get finished(): boolean {
    return this.finishReason !== undefined;
  }

  /** Throws when the chunk reports an error, after taking its usage. */
  add(chunk: Chunk): void {
    this.usage = readUsage(chunk, this.vendor.reportsCost) ?? this.usage;
    const choice = chunk.choices?.[0];
    const error = chunk.error ?? choice?.error;
    if (error) throw new ProviderError({ error });
    if (!choice) return;

    if (choice.finish_reason) this.finishReason = choice.finish_reason;
    // OpenRouter labels a cut-off call `tool_calls` and tells the truth in `native_finish_reason`.
    this.cut ||= CUT.test(choice.finish_reason ?? '') || CUT.test(choice.native_finish_reason ?? '');

    const delta = choice.delta ?? choice.message;
    if (!delta) return;
    const { content, refusal } = delta;
    this.text += this.count(Array.isArray(content) ? content.map((part) => part.text).join('') : content);
    this.text += this.count(refusal);
    for (const field of ['reasoning_content', 'reasoning'] as const) {
      if (delta[field]) this.reasoning[field] = (this.reasoning[field] ?? '') + this.count(delta[field]);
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

  /** Throws unless the reply arrived whole. */
  finish(): LlmReply {
    const reason = this.finishReason;
    if (!reason) throw new LlmError('The stream ended before the reply was complete.', { fault: 'transient' });
    if (BROKEN.test(reason) || reason === 'content_filter') {
      const fault = reason === 'content_filter' ? 'permanent' : 'transient';
      throw new LlmError(`The provider broke off the reply with finish_reason "${reason}".`, { fault });
    }
    const reasoning = { ...this.reasoning, ...(this.details.length > 0 && { reasoning_details: this.details }) };
    return {
      content: this.text,
      toolCalls: this.calls.finish(this.cut),
      ...(Object.keys(reasoning).length > 0 && { reasoning }),
      ...(this.cut && { cut: true }),
      ...(this.usage && { usage: this.usage }),
    };
  }

  private count(text: string | null | undefined): string {
    this.size += text?.length ?? 0;
    return text ?? '';
  }

  /** Fragments of one block share an index and a type. An encrypted block comes whole. */
  private addDetail(fragment: JsonObject): void {
    const block = this.details.findLast(({ index, type }) => index === fragment.index && type === fragment.type);
    if (!block || fragment.type === 'reasoning.encrypted') {
      this.details.push({ ...fragment });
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
