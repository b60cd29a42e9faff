import { z } from 'zod';
import { requestKey, toolKey } from '../../client/keys';
import type { ModelOutcome } from '../../workflows/contract/activities';
import type { ToolDefinition } from '../../workflows/contract/messages';
import { type Llm, LlmError } from '../model/llm';
import type { Tool } from '../tools/tool';
import type { Cassette } from './cassette';
import { explainMiss } from './divergence';

/** The recorded agent got no further than this, so the replayed one ends here in the same way. */
export class RecordedEnding extends Error {
  constructor(readonly ending: Pick<Extract<ModelOutcome, { kind: 'stop' }>, 'status' | 'error'>) {
    super(`The recorded run ended here as ${ending.status}.`);
  }
}

type ReplayingLlm = Llm & { cassette?: Cassette };

export const cassetteOf = (llm: ReplayingLlm) => llm.cassette;

/** Answers from the cassette alone. An agent that has it as its `llm` starts no MCP server either. */
export function replayingClient(cassette: Cassette): Llm {
  const replaying: ReplayingLlm = {
    cassette,
    // eslint-disable-next-line @typescript-eslint/require-await -- what it throws must be a rejection
    async complete(request, { position, turn, agentId: agent }) {
      const key = requestKey(request);
      const entry = cassette.take('model', position, key);
      if (entry?.reply) return entry.reply;
      if (entry?.error) throw new LlmError(entry.error.message, entry.error);

      const ending = cassette.endedEarly(position);
      if (ending) throw new RecordedEnding(ending);
      const difference = explainMiss(cassette, position, request);
      cassette.miss({ type: 'model', position, key, agent, turn, difference });
      throw new LlmError(`The run left its cassette at turn ${turn}: ${difference}`, {
        fault: 'permanent',
        unsent: true,
      });
    },
  };
  return replaying;
}

/** The same tools to the model, but no tool's `execute` is ever called. Delegations stay: their children really run. */
export function replayTools(tools: readonly Tool[], cassette: Cassette): Tool[] {
  const replay = (tool: Tool): Tool => ({
    ...tool,
    replayed: true,
    execute(input, { position }) {
      const key = toolKey(tool.name, input);
      const result = cassette.take('tool', position, key)?.result;
      if (result) return result;
      const difference = `the cassette has no call of ${tool.name} with the input ${JSON.stringify(input)}`;
      cassette.miss({ type: 'tool', position, key, difference });
      throw new Error(`The run left its cassette: ${difference}`);
    },
  });
  return tools.map((tool) => (tool.describeChild ? tool : replay(tool)));
}

const isMcp = (name: string) => name.startsWith('mcp__');

function standIn({ parameters, ...named }: ToolDefinition): Tool {
  return { ...named, jsonSchema: parameters, schema: z.unknown(), execute: () => '' };
}

/** Stand-ins for the MCP tools that the recorded agent had at that turn. */
export function recordedMcpTools(cassette: Cassette, position: string, turn: number): Tool[] {
  const definitions = cassette.setupAt(position, turn)?.tools.filter(({ name }) => isMcp(name)) ?? [];
  return replayTools(definitions.map(standIn), cassette);
}

/** Lets a parent grant the MCP tools of its child's agent, which only the child's own recording defines. */
export function unlistedMcpTools(names: readonly string[], listed: readonly Tool[]): Tool[] {
  const unlisted = names.filter((name) => isMcp(name) && !listed.some((tool) => tool.name === name));
  return unlisted.map((name) => standIn({ name, description: '', parameters: {} }));
}
