import type { ToolCall } from '../../../workflows/contract/messages';
import type { CallDelta } from './chunk';
import { isObjectText } from './json';

const CUT_OFF =
  'This call did not run: your reply reached its token limit before the arguments were complete. ' +
  'Call again with less in one go, such as a large file in several parts.';
const UNNAMED = 'This call did not run: it names no tool. Call again with the name of one of your tools.';

/** Joins the deltas of tool calls, whose indexes and ids may be missing, empty or repeated. */
export class CallAccumulator {
  private readonly calls: ToolCall[] = [];
  private readonly byIndex = new Map<number, ToolCall>();
  private readonly byId = new Map<string, ToolCall>();

  add(delta: CallDelta): void {
    const given = delta.function?.arguments ?? '';
    const part: ToolCall = {
      id: delta.id ?? '',
      name: delta.function?.name ?? '',
      arguments: typeof given === 'string' ? given : JSON.stringify(given),
    };
    const { index } = delta;
    let call = index == null ? (this.byId.get(part.id) ?? this.calls.at(-1)) : this.byIndex.get(index);
    if (!call || startsAnother(part, call, index != null)) {
      call = part;
      this.calls.push(call);
    } else {
      call.id ||= part.id;
      call.name ||= part.name;
      call.arguments += part.arguments;
    }
    if (delta.extra_content != null) call.extraContent = delta.extra_content;
    if (index != null) this.byIndex.set(index, call);
    if (call.id) this.byId.set(call.id, call);
  }

  /** `cut`: the token limit ended the reply. */
  finish(cut: boolean): ToolCall[] {
    const calls = this.calls.filter((call) => call.name || call.arguments);
    return calls.map((call) => {
      const blank = call.arguments.trim() === '';
      const cutOff = cut && (blank ? call === calls.at(-1) : !isObjectText(call.arguments));
      if (cutOff) return { ...call, problem: CUT_OFF };
      return { ...call, ...(blank && { arguments: '{}' }), ...(!call.name && { problem: UNNAMED }) };
    });
  }
}

/** Some providers give every call the same index or none, and others repeat the name and id on every delta. */
function startsAnother(part: ToolCall, open: ToolCall, indexed: boolean): boolean {
  if (!part.name || !open.name) return false;
  if (part.name !== open.name || (part.id && open.id && part.id !== open.id)) return true;
  return (!indexed || part.arguments.trim() !== '') && isObjectText(open.arguments);
}
