import type { Budget } from '../workflows/contract/run';
import type { McpPool } from './mcp/pool';
import type { Llm } from './model/llm';
import type { PricedModel } from './model/prices';
import type { AgentHooks } from './pipeline/hooks';
import type { PermissionRule } from './pipeline/permissions';
import type { Tool } from './tools/tool';

/** An agent as a worker serves it, with every default filled in. */
export interface Agent extends PricedModel {
  id: string;
  llm: Llm;
  /** Why the agent cannot run on this worker: a missing key, say. */
  unavailable?: string;
  tools: readonly Tool[];
  mcp?: McpPool;
  systemPrompt?: string;
  maxToolRounds: number;
  maxTokens?: number;
  contextWindow: number;
  retry: { maxAttempts: number; firstDelayMs: number };
  hooks: AgentHooks;
  permissions: readonly PermissionRule[];
  approvalTimeoutMs: number;
  budget: Budget;
}
