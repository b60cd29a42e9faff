import type { Preamble } from '../../workflows/contract/activities';
import { LIMITS } from '../../workflows/contract/limits';
import type { AssistantMessage, ToolCall } from '../../workflows/contract/messages';
import { clip, head } from '../../workflows/support/text';
import type { Usage } from '../../workflows/contract/usage';
import { RunFault } from '../support/failures';
import type { LlmReply } from '../model/llm';
import { sizeOf } from '../model/sizes';

// A reply and a setup may share one payload, which Temporal limits to 2 MiB.
const MAX_MESSAGE_BYTES = 1_500_000;
const MAX_SETUP_BYTES = 500_000;

/** Before the request, so that nobody pays for a reply that could not be recorded. */
export function checkSetupSize({ system, tools }: Preamble): void {
  const bytes = tools.reduce((sum, tool) => sum + sizeOf(tool), sizeOf({ system }));
  if (bytes <= MAX_SETUP_BYTES) return;
  throw new RunFault(
    `The system prompt and tool definitions have ${bytes} bytes, and the limit is ${MAX_SETUP_BYTES}.`,
  );
}

/** The reply as it goes into history: within `LIMITS`, with each cut marked. */
export function boundReply(reply: LlmReply, usage: Usage | undefined, withoutTools = false) {
  const content = clip(reply.content, LIMITS.answer).toWellFormed();
  const asked = withoutTools ? [] : reply.toolCalls;
  let room = MAX_MESSAGE_BYTES - sizeOf({ content });
  // Some providers refuse a conversation that lacks its reasoning, so it goes only if it cannot fit at all.
  const reasoning = reply.reasoning && sizeOf(reply.reasoning) < room ? reply.reasoning : undefined;
  if (reasoning) room -= sizeOf(reasoning);
  const native = reply.native && (sizeOf(reply.native) < room ? reply.native : { ...reply.native, parts: undefined });
  if (native) room -= sizeOf(native);

  const toolCalls = asked.slice(0, LIMITS.callsPerTurn).map((given): ToolCall => {
    const call = { ...given, id: head(given.id, 256), name: head(given.name, 256) };
    if (call.arguments.length > LIMITS.toolArguments) {
      return refused(
        call,
        `Its arguments have ${call.arguments.length} characters; the limit is ${LIMITS.toolArguments}.`,
      );
    }
    room -= sizeOf(call);
    return room < 0 ? refused(call, `A turn's calls may hold ${MAX_MESSAGE_BYTES} bytes together.`) : call;
  });
  const message: AssistantMessage = { role: 'assistant', content, toolCalls, reasoning, native, usage };
  return { message, droppedCalls: reply.droppedCalls ?? (asked.length - toolCalls.length || undefined) };
}

function refused(call: ToolCall, why: string): ToolCall {
  return { ...call, arguments: '{}', problem: `This call did not run. ${why} Do the work in smaller steps.` };
}
