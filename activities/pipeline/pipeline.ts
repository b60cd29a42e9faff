import type { ToolInput, ToolOutcome, ToolStep } from '../../workflows/contract/activities';
import { parseArguments, type ToolResultMessage } from '../../workflows/contract/messages';
import { LIMITS } from '../../workflows/contract/limits';
import { clip, errorMessage } from '../../workflows/support/text';
import { instructionsFor } from '../briefing/instructions';
import type { Invocation } from '../pod/seam';
import { count } from '../support/metrics';
import { describeIssues } from '../support/schemas';
import { scrub } from '../support/secrets';
import { checkToolNames } from '../tools/subagents';
import { definitionOf, type Tool, type ToolContext } from '../tools/tool';
import { planChild } from './child-plan';
import { execute, untilAborted, type Output } from './execute';
import type { HookCall } from '../policy/hooks';
import { judge } from '../policy/permissions';
import { runAfterHooks, runBeforeHooks } from './run-hooks';
import { unquote } from './unquote';

type Request = Exclude<ToolStep, { kind: 'result' }>;
type Denial = Output & { denied: true };

/**
 * Every call at every depth goes through here:
 * unquoting, beforeToolCall, is the tool granted, schema, permission, execute, afterToolCall.
 * An approval and a delegation need the workflow. There it returns a request, and is called again with `resume`.
 */
export async function pipeline(invocation: Invocation): Promise<ToolOutcome> {
  const { caller, activity, call } = invocation;
  const hookCall: HookCall = {
    toolCallId: call.id,
    toolName: call.name,
    input: invocation.rewritten ?? argumentsOf(invocation),
    agentId: caller.agent.id,
    runId: activity.workflowId,
    rootId: caller.scope.rootId,
    depth: caller.depth,
    workspace: caller.workspace.path,
  };

  const step = await admitAndRun(invocation, hookCall).catch(failed);
  if ('kind' in step) return step;
  const interrupted = step.isError && activity.signal.aborted;
  const result = await untilAborted(activity.signal, runAfterHooks(caller.lineage, hookCall, toolMessage(call, step)));
  if (interrupted) throw new Error('The call was stopped before it had a result.');
  const finished = finish(invocation, result);
  if ('denied' in step) return { ...finished, denied: true };
  return step.isError ? finished : submitted(invocation, finished, hookCall.input);
}

async function admitAndRun(invocation: Invocation, hookCall: HookCall): Promise<Output | Denial | Request> {
  const { caller, activity, call, resume, tool } = invocation;
  if (resume?.kind === 'settled') return { content: resume.content, isError: resume.isError };
  if (resume?.allow === false)
    throw new Error(`Approval was denied, so the call did not run. ${resume.reason ?? ''}`.trim());
  if (call.problem) throw new Error(call.problem);

  if (!resume) await untilAborted(activity.signal, runBeforeHooks(caller.lineage, hookCall));
  const asked = parseArguments(call);
  const rewritten = JSON.stringify(hookCall.input) === JSON.stringify(asked ?? {}) ? undefined : hookCall.input;

  if (!tool) checkToolNames([call.name], caller.tools);
  if (!tool || (!asked && !rewritten)) throw new Error('The arguments are not a JSON object. Send the call again.');
  const input = await validate(tool, hookCall.input);

  const context: ToolContext = {
    signal: activity.signal,
    workspace: caller.workspace.path,
    idempotencyKey: `${caller.scope.keysByRun ? activity.runId : caller.scope.key}${caller.position}/${invocation.ref}`,
    position: caller.position,
    confinement: caller.workspace.confinement,
    instructionsFor: (file) =>
      instructionsFor(file, context, (heading) => invocation.services.conversations.claim(activity, heading)),
    notToRun: invocation.failedEdit && afterFailedEdit(invocation.failedEdit),
  };
  const subjects = async () => (await tool.subjects?.(input, context)) ?? [JSON.stringify(hookCall.input)];
  const verdict = await judge(
    caller.lineage.map(({ permissions }) => permissions),
    tool.name,
    subjects,
  );
  if (verdict.action === 'deny') {
    const rule = [verdict.rule.tool, verdict.rule.specifier].join(' ').trim();
    return { content: `Permission denied by the rule for ${rule}.`, isError: true, denied: true };
  }
  if (verdict.action === 'ask' && !resume && !invocation.neverAsks && caller.agent.seam.asksAbout(tool)) {
    // Nobody is to be kept waiting for a command that will not run.
    if (context.notToRun && tool.name === 'run_bash') throw new Error(context.notToRun);
    const subject = clip(scrub(verdict.subject ?? JSON.stringify(hookCall.input)), LIMITS.errorText);
    const timeoutMs = Math.min(...caller.lineage.map(({ approvalTimeoutMs }) => approvalTimeoutMs));
    const hasHook = caller.lineage.some(({ hooks }) => hooks.onApprovalRequest) || undefined;
    return { kind: 'ask', subject, timeoutMs, rewritten, hasHook };
  }

  return tool.describeChild ? requestChild(invocation, input, rewritten) : execute(tool, input, context);
}

export function argumentsOf({ call, tool }: Invocation): Record<string, unknown> {
  const asked = parseArguments(call) ?? {};
  return tool ? unquote(asked, definitionOf(tool).parameters) : asked;
}

const afterFailedEdit = (edit: string) =>
  `The command did not run, because an edit before it in this turn failed (${edit}). Mend that, then send it again.`;

export async function requestChild(
  { services, caller, tool, turn, activity }: Invocation,
  input: unknown,
  rewritten?: Record<string, unknown>,
): Promise<Request> {
  if (!tool?.describeChild) throw new Error('This agent has no such delegation tool.');
  const request = await untilAborted(
    activity.signal,
    tool.describeChild(input, caller.tools, caller.agent.maxSubagentRounds),
  );
  return { kind: 'delegate', plan: await planChild(services, caller, request, turn), rewritten };
}

export async function validate(tool: Tool, input: Record<string, unknown>): Promise<unknown> {
  const parsed = await tool.schema.safeParseAsync(input);
  if (parsed.success) return parsed.data;
  // Many models send null for a parameter that they mean to leave out.
  const lenient = await tool.schema.safeParseAsync(
    Object.fromEntries(Object.entries(input).filter(([, v]) => v !== null)),
  );
  if (lenient.success) return lenient.data;
  throw new Error(`The arguments of ${tool.name} are not valid:\n${describeIssues(parsed.error)}`);
}

export function failed(error: unknown): Output {
  return { content: errorMessage(error), isError: true };
}

export function toolMessage({ id, name }: ToolInput['call'], { content, isError, images }: Output): ToolResultMessage {
  return { role: 'tool', toolCallId: id, toolName: name, content, isError, ...(images && { images }) };
}

/** Makes a result fit for history: free of known credentials, and bounded. */
export function finish({ services, caller, activity, tool }: Invocation, result: ToolResultMessage): ToolStep {
  const content = clip(scrub(result.content), LIMITS.toolOutput, 'Ask for a smaller part to see the rest.');
  const message = { ...result, content: content.toWellFormed() };
  count('tool_calls', caller.agent.id, { tool: tool?.name ?? 'unknown', outcome: message.isError ? 'error' : 'ok' });
  return { kind: 'result', message, digest: services.conversations.offer(activity, message) };
}

/** Adds the typed result that a call has given, if its tool takes one and the call has succeeded. */
export async function submitted(
  { tool }: Invocation,
  step: ToolStep,
  input: Record<string, unknown> = {},
): Promise<ToolOutcome> {
  if (!tool?.resultIn || step.kind !== 'result' || step.message.isError) return step;
  return { ...step, submitted: { value: tool.resultIn(await validate(tool, input)) } };
}
