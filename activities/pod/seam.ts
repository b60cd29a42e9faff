import type { Preamble, ToolInput, ToolOutcome } from '../../workflows/contract/activities';
import type { TreeSettings } from '../../workflows/contract/tree';
import type { Message } from '../../workflows/contract/messages';
import type { Llm } from '../model/llm';
import type { Ending } from '../../workflows/contract/run';
import type { ActivityContext } from '../support/activity-context';
import type { Tool } from '../tools/tool';
import type { Caller } from './caller';
import type { Services } from './services';

/** One tool call on this pod. */
export interface Invocation extends ToolInput {
  services: Services;
  caller: Caller;
  activity: ActivityContext;
  turn: number;
  /** Left out when the caller has no tool of that name. */
  tool?: Tool;
  /** A rule that says `ask` lets the call through. */
  neverAsks?: true;
}

export interface TurnPlace {
  position: string;
  turn: number;
}

/** Every point at which a recording or a replay meets the live path. Only `vcr/` knows what a cassette is. */
export interface Seam {
  /** Whether the agent's model calls cost money. */
  isBilled(): boolean;
  /** Whether its calls are not its own doing, so that nothing may be published. */
  isReplay(): boolean;
  /** What a root begins with, besides its input. `ending` is that of a recorded run that did not complete. */
  beginning(): {
    inherited: Message[];
    interjections?: TreeSettings['interjections'];
    needsFiles: boolean;
    ending?: Ending;
  };
  /** The tools of the agent's MCP servers. `live` may start those. */
  servedTools(live: () => Promise<Tool[]>, place: TurnPlace): Promise<Tool[]>;
  /** The tools that a child which asks for `names` may be granted. */
  grantable(tools: Tool[], names: readonly string[]): Tool[];
  setup(today: Preamble, place: TurnPlace): Preamble;
  /**
   * What a replay takes over at this turn: the window that its request was fitted to, and whether it ran on the first
   * release, which neither cut results to the window nor noticed non-answers and loops.
   */
  recorded(place: TurnPlace): { contextWindow?: number; isFirstRelease?: boolean };
  /** The `llm` of a fallback, whose answers belong in the same recording as the agent's own. */
  fallback(llm: Llm): Llm;
  /** The outcome of a call that is not to go through the pipeline. */
  intercept(invocation: Invocation): Promise<ToolOutcome> | undefined;
  /** For what the model is told of an effect that is no tool's. A replay may know nothing of it. */
  remembered<Value>(
    call: { name: string; position: string; input: unknown },
    live: () => Promise<Value>,
  ): Promise<Value | undefined>;
  /** Whether a rule that says `ask` holds the call up. */
  asksAbout(tool: Tool): boolean;
}

export const LIVE: Seam = {
  isBilled: () => true,
  isReplay: () => false,
  beginning: () => ({ inherited: [], needsFiles: true }),
  servedTools: (live) => live(),
  grantable: (tools) => tools,
  setup: (today) => today,
  recorded: () => ({}),
  fallback: (llm) => llm,
  intercept: () => undefined,
  remembered: (_call, live) => live(),
  asksAbout: () => true,
};

/** An `llm` throws this to end its agent with the given status. */
export class AgentEnded extends Error {
  constructor(readonly ending: { status: 'budget_exceeded' | 'failed' | 'cancelled' | 'terminated'; error?: string }) {
    super(`The agent ends here as ${ending.status}.`);
  }
}
