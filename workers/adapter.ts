import { z } from 'zod';
import { commandSchema } from '../activities/admission/input-schema';
import type { Llm } from '../activities/model/llm';
import type { AgentHooks } from '../activities/policy/hooks';
import type { PermissionRule } from '../activities/policy/permissions';
import { budgetSchema, parse } from '../activities/support/schemas';
import { builtinTools } from '../activities/tools/builtin';
import { delegateSubtask } from '../activities/tools/subagents';
import type { Tool } from '../activities/tools/tool';
import { BATCH_TYPE } from '../workflows/contract/batch';
import type { Budget } from '../workflows/contract/run';
import { delay, fallbackSchema, modelFields, type ModelOptions, positive } from './model-options';

export interface LoopAgentAdapterOptions extends ModelOptions {
  /** The workflow type that starts this agent. */
  id: string;
  /** Asked in turn when the model keeps failing, or its quota is spent. */
  fallbacks?: readonly ModelOptions[];
  /** Replaces the built-in tools. A string names one of them. */
  tools?: readonly (Tool | string)[];
  /** Adds `delegate_subtask`. Default: on for an id that matches `loop-*-build`. */
  enableSubagents?: boolean;
  /** Replaces the default prompt. The workspace's AGENTS.md still follows it. */
  systemPrompt?: string;
  /** Default: 200. */
  maxToolRounds?: number;
  /** The most rounds that `delegate_subtask` may give a child. Default: 20. */
  maxSubagentRounds?: number;
  /** The output limit of each model call. Default: the provider's. */
  maxTokens?: number;
  /** For each model call. Default: 20 attempts, with a first delay of one second. */
  retry?: { maxAttempts?: number; firstDelayMs?: number };
  /** Replaces the built-in client. */
  llm?: Llm;
  hooks?: AgentHooks;
  permissions?: readonly PermissionRule[];
  /** After this long, a request for approval is denied. Default: 24 hours. */
  approvalTimeoutMs?: number;
  /** MCP config files. */
  mcp?: readonly string[];
  budget?: Budget;
  /** The default for a run's own. */
  setup?: string;
  /** What that setup has and the model's commands lack: the network, and these variables of the worker. */
  setupAccess?: { network?: boolean; secrets?: readonly string[] };
  /** The default for a run's own. */
  check?: string;
}

/** A rule that can never match would let through, in silence, what it was written to stop. */
const glob = z
  .string()
  .min(1)
  .regex(/^[^\u00a0]*$/, 'It holds a no-break space. Type a plain one, or use *');
const toolGlob = glob.regex(/^[\w*?{},-]*$/, "No tool's name can match it. A glob may hold *, ? and {a,b}");
const variable = z.string().regex(/^[A-Za-z_]\w*$/, 'Expected the name of a variable, not its value');
const method = z.custom((value) => typeof value === 'function', 'Expected a function');

const toolSchema = z.looseObject({
  name: z.string().regex(/^[\w-]{1,64}$/, 'Use 1 to 64 letters, digits, underscores or dashes'),
  description: z.string(),
  schema: z.custom((value) => value instanceof z.ZodType, 'Expected a zod 4 schema'),
  timeoutMs: delay.optional(),
  execute: method,
});

const optionsSchema = z
  .strictObject({
    id: z
      .string()
      .min(1)
      .refine((id) => id !== BATCH_TYPE, 'That id is reserved for batches'),
    ...modelFields,
    fallbacks: z.array(fallbackSchema),
    tools: z.array(z.unknown()),
    enableSubagents: z.boolean(),
    systemPrompt: z.string(),
    maxToolRounds: z.int().nonnegative(),
    maxSubagentRounds: positive,
    maxTokens: positive,
    retry: z.strictObject({ maxAttempts: positive, firstDelayMs: positive }).partial(),
    llm: z.object({ complete: method }),
    hooks: z.strictObject({ beforeToolCall: method, afterToolCall: method, onApprovalRequest: method }).partial(),
    permissions: z.array(
      z.strictObject({ tool: toolGlob, specifier: glob.optional(), action: z.enum(['allow', 'ask', 'deny']) }),
    ),
    approvalTimeoutMs: positive,
    mcp: z.array(z.string()),
    budget: budgetSchema,
    setup: commandSchema,
    setupAccess: z.strictObject({ network: z.boolean(), secrets: z.array(variable) }).partial(),
    check: commandSchema,
  })
  .partial()
  .required({ id: true, model: true });

/** Describes an agent. Any worker that is given it runs workflows of the type `id`. */
export class LoopAgentAdapter {
  readonly id: string;
  /** With `delegate_subtask`, where the agent has it, and without those of MCP servers. */
  readonly tools: readonly Tool[];
  /** Not enumerable, so that logging an adapter does not log its key. */
  declare readonly options: Readonly<LoopAgentAdapterOptions>;

  constructor(options: LoopAgentAdapterOptions) {
    const { id } = options as Partial<LoopAgentAdapterOptions>;
    const where = id ? `The agent "${id}" is not valid` : 'An agent is not valid';
    parse(optionsSchema, options, where);
    Object.defineProperty(this, 'options', { value: options });
    this.id = options.id;

    const own = (options.tools ?? builtinTools).map((tool, index) => checkTool(tool, `${where}: tools[${index}]`));
    this.tools = (options.enableSubagents ?? /^loop-.+-build$/.test(this.id)) ? [...own, delegateSubtask] : own;
    const twice = this.tools.find(({ name }, index) => this.tools.findIndex((tool) => tool.name === name) < index);
    if (twice) throw new Error(`${where}: two tools are named ${twice.name}.`);
  }
}

function checkTool(tool: Tool | string, where: string): Tool {
  if (typeof tool !== 'string') {
    parse(toolSchema, tool, where);
    return tool;
  }
  const builtin = builtinTools.find(({ name }) => name === tool);
  if (builtin) return builtin;
  throw new Error(
    `${where}: "${tool}" is none of the built-in tools, ${builtinTools.map(({ name }) => name).join(', ')}.`,
  );
}

export type AgentConfig = LoopAgentAdapter | LoopAgentAdapterOptions;

/** Not by `instanceof`: a config file may have loaded another copy of this package. */
export function optionsOf(agent: AgentConfig): LoopAgentAdapterOptions {
  return 'options' in agent ? agent.options : agent;
}
