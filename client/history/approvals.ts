import type { ToolInput, ToolStep } from '../../workflows/contract/activities';
import { positionOf } from '../../workflows/contract/names';
import { parseArguments } from '../../workflows/contract/messages';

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
