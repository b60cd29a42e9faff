import { z } from 'zod';
import { memoize } from '../../client/support/memoize';
import type { CallTraits, ChildPlan } from '../../workflows/contract/activities';
import type { ToolDefinition } from '../../workflows/contract/messages';
import type { Confinement } from '../sandbox/confinement';

export interface ToolContext {
  /** Aborts when the run is cancelled or the call runs out of time. */
  signal: AbortSignal;
  /** The real, absolute path of the run's workspace. */
  workspace: string;
  /** The same for every attempt at one call, and for no other call, after a Reset too. */
  idempotencyKey: string;
  /** The calling agent's place in its tree; `''` for a root. */
  position: string;
  /** @internal */
  confinement: Confinement;
  /** @internal The repository's instructions for this file that the model lacks, for the end of a result. */
  instructionsFor?: (file: string) => Promise<string>;
  /** @internal Why no command may run now. The tool itself refuses, so that a cassette holds the refusal. */
  notToRun?: string;
}

/** A string is a success. A thrown error reaches the model as a failed result with the error's message. */
export type ToolOutput =
  | string
  | {
      content: string;
      isError?: boolean;
      /** The bytes of PNG, JPEG, GIF or WebP files. They are scaled down; what cannot be shown is named in the result. */
      images?: Uint8Array[];
    };

export interface Tool<Input = unknown> {
  /** Matches `[A-Za-z0-9_-]{1,64}`. */
  name: string;
  description: string;
  schema: z.ZodType<Input>;
  /** What the model is shown, where that is not to be derived from `schema`. */
  jsonSchema?: Record<string, unknown>;
  /** Changes nothing, so it may run beside other readers, and again after a crash. */
  readOnly?: boolean;
  /** May run again after a crash. A tool that is neither this nor read-only runs at most once for a call. */
  idempotent?: boolean;
  /** Default: ten minutes. */
  timeoutMs?: number;
  /**
   * What a permission rule's `specifier` is matched against. Each entry is judged on its own and the strictest
   * verdict wins. An entry that is a list holds several spellings of one thing, and a rule matches if any of them does.
   * Default: the input as JSON.
   */
  subjects?(input: Input, context: ToolContext): Subject[] | Promise<Subject[]>;
  execute(input: Input, context: ToolContext): ToolOutput | Promise<ToolOutput>;
  /** @internal Makes the tool the agent's way to answer: this gives the result that a valid input holds. */
  resultIn?(input: Input): unknown;
  /** @internal Makes the tool a delegation: the workflow runs this child, and `execute` is never called. */
  describeChild?(input: Input, callersTools: readonly Tool[], maxRounds?: number): Promise<ChildRequest>;
}

/** @internal With no `agent`, the child is the same agent as its parent. */
export type ChildRequest = Omit<ChildPlan, 'agent' | 'readOnly'> & { agent?: string };

export const DEFAULT_TIMEOUT_MS = 600_000;

export type Subject = string | string[] | PartlyKnown;

/** A command whose words may be known only once it runs. */
interface PartlyKnown {
  spellings: string[];
  /** Its spellings if the unknown words turned out to be these, which a rule starts with. */
  spelledLike(words: readonly string[]): string[];
}

/** Infers the type of `input` from the schema. */
export function defineTool<Input>(tool: Tool<Input>): Tool<Input> {
  return tool;
}

/** What the model is shown of a tool. */
export const definitionOf = memoize(({ name, description, schema, jsonSchema }: Tool): ToolDefinition => {
  const { $schema, ...parameters } = jsonSchema ?? z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  return { name, description, parameters };
});

/** What the workflow schedules a call by. A call of an unknown tool only gets an error, which is safe to give twice. */
export function traitsOf(tool?: Tool): CallTraits {
  const timeoutMs = tool?.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  if (!tool || tool.readOnly) return { effect: 'reads', repeatable: true, timeoutMs };
  if (tool.describeChild) return { effect: 'delegates', repeatable: true, timeoutMs };
  return { effect: 'writes', repeatable: tool.idempotent ?? false, timeoutMs };
}
