import type { ToolInput, ToolStep } from '../../workflows/contract/activities';
import { type AssistantMessage, parseArguments, type ToolResultMessage } from '../../workflows/contract/messages';
import { positionOf } from '../../workflows/contract/names';
import type { RunResult } from '../../workflows/contract/run';
import type { Usage } from '../../workflows/contract/usage';

/** Only `check` is the check of the work. The two after it run the same command on other commits. */
export type JobStep =
  'setup' | 'look' | 'check' | 'checkAtStart' | 'checkWithOldFiles' | 'review' | 'join' | 'publish' | 'pullRequest';

/** `turnIndex` counts from 1, as the Temporal UI's `turn 3` and `fork --turn` do. */
export type EventBody =
  | { type: 'runStart'; agent: string; task: string }
  | { type: 'turnStart'; turnIndex: number }
  /** An attempt at the turn failed. Another follows, unless the fault is permanent or the attempts are used up. */
  | { type: 'turnError'; turnIndex: number; error: string }
  /** Best effort, and only on request: the end of the reply so far. Empty when an attempt has failed. */
  | { type: 'textProgress'; turnIndex: number; text: string }
  | { type: 'compaction'; turnIndex: number; summary: string }
  | { type: 'messageEnd'; turnIndex: number; message: AssistantMessage }
  | { type: 'toolStart'; toolCallId: string; toolName: string; input: Record<string, unknown> }
  | { type: 'toolEnd'; toolCallId: string; toolName: string; result: ToolResultMessage }
  | { type: 'permissionRequest'; request: ApprovalRequest }
  | { type: 'permissionDecision'; requestId: string; allow: boolean; reason?: string; by?: string }
  /** After the turn's tool calls. `usage` covers all its attempts and any compaction, but not its children. */
  | { type: 'turnEnd'; turnIndex: number; usage: Usage }
  /** `subject` is the command, or else the repo, the reviewing agent or the branch. */
  | { type: 'stepStart'; step: JobStep; subject: string }
  /** `output` is the command's, or else the concerns, the findings, the commit, the request's address or a refusal. */
  | { type: 'stepEnd'; step: JobStep; passed: boolean; output: string; notice?: string }
  /** The sandbox has refused this `host:port` to a command. It comes before the end of the call or step. */
  | { type: 'hostBlocked'; host: string }
  | { type: 'subagentStart'; subagentId: string }
  | { type: 'subagentEvent'; subagentId: string; event: AgentEvent }
  /** `result` is left out only when the child's history has expired and none was recorded. */
  | { type: 'subagentEnd'; subagentId: string; result?: RunResult }
  /** The agent waits for its pod or for a deploy. It goes on by itself once the cause is mended. */
  | { type: 'waiting'; reason: string }
  /** Events are missing here, because a history has expired. */
  | { type: 'historyGap' }
  | { type: 'runEnd'; result: RunResult };

export type AgentEvent = EventBody & {
  /** The workflow id of the agent. */
  runId: string;
  /** ISO 8601. */
  at: string;
};

export type EventOf<Type extends AgentEvent['type']> = Extract<AgentEvent, { type: Type }>;

export interface ApprovalRequest {
  /** Unique in the tree: `3.1` is the first call of the root's third turn, and `2.1/3.1` the same in a child. */
  id: string;
  /** The workflow id of the agent that asks. */
  runId: string;
  toolName: string;
  /** What would run, after any hook has rewritten it. */
  input: Record<string, unknown>;
  /** The part of the call that the rule matched. */
  subject: string;
  expiresAt: string;
}

export function requestId(runId: string, { scope, ref }: ToolInput): string {
  return `${positionOf(runId, scope.rootId)}/${ref}`.slice(1);
}

export function approvalRequest(
  runId: string,
  input: ToolInput,
  { subject, rewritten, timeoutMs }: Extract<ToolStep, { kind: 'ask' }>,
  at: Date,
): ApprovalRequest {
  return {
    id: requestId(runId, input),
    runId,
    toolName: input.call.name,
    input: rewritten ?? parseArguments(input.call) ?? {},
    subject,
    expiresAt: new Date(at.getTime() + timeoutMs).toISOString(),
  };
}
