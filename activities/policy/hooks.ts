import type { ApprovalRequest } from '../../client/history/events';
import type { ToolResultMessage } from '../../workflows/contract/messages';
import type { Labels } from '../../workflows/contract/run';

export interface HookCall {
  toolCallId: string;
  toolName: string;
  /** Not validated yet. Empty when the model's arguments were no JSON object. */
  input: Record<string, unknown>;
  agentId: string;
  /** The workflow id of the agent that calls. */
  runId: string;
  rootId: string;
  /** 0 at the root. */
  depth: number;
  workspace: string;
}

export interface ApprovalNotice extends ApprovalRequest {
  /** `attach(rootId).approve(id)` answers the request. */
  rootId: string;
  agentId: string;
  labels: Labels;
}

export type HookVerdict = { action: 'allow'; input?: Record<string, unknown> } | { action: 'block'; reason: string };

// eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- a hook with no return statement must fit
type Answer<T> = T | void | Promise<T | void>;

/** A hook around a call that throws fails that call, and the run goes on. */
export interface AgentHooks {
  /** Runs ahead of validation and permission. Returning nothing allows the call as it is. */
  beforeToolCall?: (call: HookCall) => Answer<HookVerdict>;
  /** Runs for every call, whatever became of it. A result that it replaces never reaches history. */
  afterToolCall?: (call: HookCall, result: ToolResultMessage) => Answer<ToolResultMessage>;
  /** Tells someone that a call waits. It is called at least once, and again if it throws, until there is an answer. */
  onApprovalRequest?: (notice: ApprovalNotice, context: { signal: AbortSignal }) => unknown;
}
