import type { Preamble } from '../../workflows/contract/activities';
import type { Image, Message, NativeReply, ToolCall, UserMessage } from '../../workflows/contract/messages';
import type { Ending, RunInput } from '../../workflows/contract/run';
import type { Usage } from '../../workflows/contract/usage';

export const CASSETTE_VERSION = 1;

/** A cassette is one of these on each line, the header first. */
export type CassetteLine = CassetteHeader | CassetteEntry | CassetteEnd;
export type CassetteEntry = ModelEntry | ToolEntry;

export interface CassetteHeader {
  type: 'cassette';
  version: number;
  /** In a cassette that was made from history. */
  run?: {
    agent: string;
    input: Pick<RunInput, 'task' | 'maxToolRounds' | 'budget' | 'outputSchema'>;
    /** The conversation that a fork or follow-up began with. */
    inherited: Message[];
    /** Steering and workspace notices, by position and turn. */
    interjections: Record<string, UserMessage[]>;
  };
}

interface Keyed {
  /** The agent's place in its tree; `''` for the root. */
  position: string;
  key: string;
  /** How many entries with this key came before, at this position. */
  seq: number;
}

export interface ModelEntry extends Keyed {
  type: 'model';
  agent: string;
  turn: number;
  /** Only when it differs from the last one at this position. */
  setup?: Preamble;
  /** The window that the request was fitted to, where the agent's options may not tell. */
  contextWindow?: number;
  /** The user messages that end the request. Like `setup`, they serve to explain a miss. */
  notes?: string[];
  /** From a recorder: what this turn was told of the workspace, such as a failed check. A replay tells it again. */
  notices?: string[];
  reply?: {
    content: string;
    toolCalls: ToolCall[];
    reasoning?: Record<string, unknown>;
    native?: NativeReply;
    botched?: boolean;
    cut?: boolean;
    droppedCalls?: number;
    usage?: Usage;
  };
  error?: { fault: 'overflow' | 'permanent'; message: string; usage?: Usage };
}

export interface ToolEntry extends Keyed {
  type: 'tool';
  name: string;
  input: unknown;
  /** Left out when the run ended before the call did. */
  result?: { content: string; isError: boolean; images?: Image[] };
  /** In an entry that was made from history: hooks and permissions have had their say, and do not run again. */
  final?: { callId: string; delegated?: { rewritten?: Record<string, unknown> } };
}

export interface CassetteEnd extends Ending {
  type: 'end';
  position: string;
  text: string;
}

export const toLine = (line: CassetteLine) => `${JSON.stringify(line)}\n`;

/** Gives each entry its `seq`. */
export function sequencer(): (entry: Pick<Keyed, 'position' | 'key'>) => number {
  const counts = new Map<string, number>();
  return ({ position, key }) => {
    const seq = counts.get(`${position} ${key}`) ?? 0;
    counts.set(`${position} ${key}`, seq + 1);
    return seq;
  };
}
