import { z } from 'zod';
import { toolKey } from '../../client/support/digests';
import type { ToolDefinition } from '../../workflows/contract/messages';
import type { Llm } from '../model/llm';
import { failed, finish, toolMessage } from '../pipeline/pipeline';
import type { Seam } from '../pod/seam';
import type { Tool } from '../tools/tool';
import { discoverAttachment } from './attachments';
import { recall } from './recall';
import { recordingClient, wrapToolsWithRecorder } from './recording';
import { type ReplayedCall, type ReplayedTool, replayTools } from './replaying';
import { isMcp, setupAsRecorded } from './rewording';

const actsForReal = (tool: ReplayedTool) => !tool.replays && !tool.describeChild && !tool.resultIn;

/** The seam of an agent whose `llm` or tools may come from the cassette functions, with the `llm` to call. */
export function cassetteSeam(given: Llm, tools: readonly ReplayedTool[]): { llm: Llm; seam: Seam; replays: boolean } {
  const { llm, found } = discoverAttachment(given);
  const ofTools = tools.find(({ replays }) => replays)?.replays;
  const replayed = () => found.cassette ?? ofTools;

  const seam: Seam = {
    isBilled: () => !found.cassette,
    isReplay: () => replayed() !== undefined,

    beginning() {
      const { inherited = [] } = replayed()?.run ?? {};
      const interjections = replayed()?.interjections();
      const { status = 'completed', error } = replayed()?.ending('') ?? {};
      const ending = status === 'completed' ? undefined : { status, error };
      return { inherited, interjections, ending, needsFiles: !replayed() || tools.some(actsForReal) };
    },

    async servedTools(live, { position, turn }) {
      const cassette = replayed();
      if (!cassette) return found.recorder ? wrapToolsWithRecorder(await live(), found.recorder) : live();
      const definitions = cassette.setupAt(position, turn)?.tools.filter(({ name }) => isMcp(name)) ?? [];
      return replayTools(definitions.map(standIn), cassette);
    },

    // Only the child's own recording defines the MCP tools of the child's agent.
    grantable(listed, names) {
      const unlisted = names.filter((name) => replayed() && isMcp(name) && !listed.some((tool) => tool.name === name));
      return [...listed, ...unlisted.map((name) => standIn({ name, description: '', parameters: {} }))];
    },

    setup(today, place) {
      const cassette = replayed();
      return cassette ? setupAsRecorded(cassette, today, place) : today;
    },

    recorded({ position, turn }) {
      const setup = found.cassette?.setupAt(position, turn);
      return {
        contextWindow: found.cassette?.nextTurn(position)?.contextWindow,
        isFirstRelease: setup && !setup.ownWords,
      };
    },

    fallback: (other) => ({
      complete: (request, context) =>
        (found.recorder ? recordingClient(other, found.recorder) : other).complete(request, context),
    }),

    intercept(invocation) {
      const { caller, tool, call } = invocation;
      if (tool && actsForReal(tool)) {
        if (!(call as ReplayedCall).replayed || tools.includes(tool)) return undefined;
        const refusal = failed('This call comes from a cassette, so it was not sent to the MCP server.');
        return Promise.resolve(finish(invocation, toolMessage(call, refusal)));
      }
      const cassette = replayed();
      const recorded = cassette?.takeFinal(caller.position, call);
      return cassette && recorded && recall(cassette, recorded, invocation);
    },

    async remembered<Value>({ name, position, input }: Parameters<Seam['remembered']>[0], live: () => Promise<Value>) {
      const key = toolKey(name, input);
      const recorded = replayed()?.take('tool', position, key)?.result;
      const value = await live();
      if (recorded) return JSON.parse(recorded.content) as Value;
      const result = { content: JSON.stringify(value ?? null), isError: false };
      found.recorder?.write({ type: 'tool', position, key, name, input, result });
      return value;
    },

    // Nobody is there to ask in a replay, where neither a replayed tool nor a delegation can do any harm.
    asksAbout: (tool) => !replayed() || actsForReal(tool),
  };
  return { llm, seam, replays: replayed() !== undefined };
}

function standIn({ parameters, ...named }: ToolDefinition): Tool {
  return { ...named, jsonSchema: parameters, schema: z.unknown(), execute: () => '' };
}
