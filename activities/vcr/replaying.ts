import { requestKey, toolKey } from '../../client/support/digests';
import type { ToolCall } from '../../workflows/contract/messages';
import { type Llm, LlmError } from '../model/llm';
import { AgentEnded } from '../pod/seam';
import type { Tool } from '../tools/tool';
import { attach } from './attachments';
import type { Cassette } from './cassette';
import { explainMiss } from './divergence';
import { isMcp, Rewording } from './rewording';

/** A pod that has not yet heard from this client must still know not to send the call to a server. */
export type ReplayedCall = ToolCall & { replayed?: true };

/** Answers from the cassette alone. An agent that has it as its `llm` calls no MCP tool either. */
export function replayingClient(cassette: Cassette): Llm {
  const rewording = new Rewording(cassette);
  const mark = (call: ToolCall): ReplayedCall => (isMcp(call.name) ? { ...call, replayed: true } : call);
  // eslint-disable-next-line @typescript-eslint/require-await -- what it throws must be a rejection
  return attach({ cassette }, async (given, { position, turn, agentId: agent }) => {
    const { request, key } = rewording.asRecorded(given, { position, turn });
    const entry = cassette.takeTurn(position, requestKey(given)) ?? cassette.takeTurn(position, key);
    if (entry?.reply) return { ...entry.reply, toolCalls: entry.reply.toolCalls.map(mark) };
    if (entry?.error) throw new LlmError(entry.error.message, entry.error);

    const ending = cassette.endedEarly(position);
    if (ending) throw new AgentEnded(ending);
    const difference = explainMiss(cassette, position, request);
    cassette.miss({ type: 'model', position, key, agent, turn, difference });
    throw new LlmError(`The run left its cassette at turn ${turn}: ${difference}`, {
      fault: 'permanent',
      unsent: true,
    });
  });
}

/** The mark is a plain field, so that it outlives `{ ...tool }`. */
export type ReplayedTool = Tool & { replays?: Cassette };

/** The same tools to the model, but no tool's `execute` is ever called. Delegations stay: their children really run. */
export function replayTools(tools: readonly Tool[], cassette: Cassette): Tool[] {
  const replay = (tool: Tool): ReplayedTool => ({
    ...tool,
    replays: cassette,
    execute(input, { position }) {
      const key = toolKey(tool.name, input);
      const result = cassette.takeCall(position, key)?.result;
      if (result) return { ...result, images: result.images?.map(({ data }) => Buffer.from(data, 'base64')) };
      const difference = `the cassette has no call of ${tool.name} with the input ${JSON.stringify(input)}`;
      cassette.miss({ type: 'tool', position, key, difference });
      throw new Error(`The run left its cassette: ${difference}`);
    },
  });
  return tools.map((tool) => (tool.describeChild ? tool : replay(tool)));
}
