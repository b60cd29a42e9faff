import { addAbortListener } from 'node:events';
import type { ToolInput, ToolOutcome, ToolStep } from '../../workflows/contract/activities';
import { LIMITS } from '../../workflows/contract/limits';
import { parseArguments, type ToolResultMessage } from '../../workflows/contract/messages';
import { isReviewer } from '../../workflows/contract/names';
import { clip, errorMessage } from '../../workflows/support/text';
import { instructionsFor } from '../briefing/instructions';
import type { Caller } from '../pod/caller';
import type { RecalledCall } from '../pod/cassettes';
import type { Services } from '../pod/services';
import { type HookCall, runAfterHooks, runBeforeHooks } from '../policy/hooks';
import { judge } from '../policy/permissions';
import type { ActivityContext } from '../support/activity-context';
import { withoutNulls } from '../support/json';
import { count } from '../support/metrics';
import { describeIssues } from '../support/schemas';
import { scrub } from '../support/secrets';
import { runBash } from '../tools/builtin/run-bash';
import { reportBlocked } from '../tools/result-tool';
import { checkToolNames } from '../tools/subagents';
import { DEFAULT_TIMEOUT_MS, definitionOf, type Tool, type ToolContext } from '../tools/tool';
import { planChild } from './child-plan';
import { type Output, toOutput } from './output';
import { unquote } from './unquote';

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

/** What a tool gave, or a request for the workflow. */
type Step = (Output & { denied?: true }) | Exclude<ToolStep, { kind: 'result' }>;

/** How long code that was told to stop may take to do so, before its call ends without it. */
const GRACE_MS = 1000;

/**
 * Every call at every depth goes through here:
 * unquoting, beforeToolCall, is the tool granted, schema, permission, execute, afterToolCall.
 * An approval and a delegation need the workflow. There it returns a request, and is called again with `resume`.
 */
export async function pipeline(invocation: Invocation): Promise<ToolOutcome> {
  const { caller, activity, call, tool } = invocation;
  const recalled = caller.agent.cassettes?.recall(call, tool, caller.position);
  if (recalled?.result) return replay(invocation, recalled.result, recalled.delegation);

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
  const mayAsk = !invocation.neverAsks && !recalled;
  const step = await admitAndRun(invocation, hookCall, mayAsk).catch(failed);
  if ('kind' in step) return step;
  const interrupted = step.isError && activity.signal.aborted;
  const result = await untilAborted(activity.signal, runAfterHooks(caller.lineage, hookCall, toolMessage(call, step)));
  if (interrupted) throw new Error('The call was stopped before it had a result.');
  const finished = await finish(invocation, result, step.isError ? undefined : hookCall.input);
  return 'denied' in step ? { ...finished, denied: true } : finished;
}

async function admitAndRun(invocation: Invocation, hookCall: HookCall, mayAsk: boolean): Promise<Step> {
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
    // The model whose work is under review may have written the instructions.
    instructionsFor: isReviewer(caller.position)
      ? undefined
      : (file) =>
          instructionsFor(file, context, (heading) => invocation.services.conversations.claim(activity, heading)),
    notToRun: invocation.failedEdit && afterFailedEdit(invocation.failedEdit),
  };
  const subjects = async () => (await tool.subjects?.(input, context)) ?? [JSON.stringify(hookCall.input)];
  const ruleSets = caller.lineage.map(({ permissions }) => permissions);
  const verdict = await judge(ruleSets, tool.name, subjects);
  if (verdict.action === 'deny') {
    const rule = [verdict.rule.tool, verdict.rule.specifier].join(' ').trim();
    return { content: `Permission denied by the rule for ${rule}.`, isError: true, denied: true };
  }
  if (verdict.action === 'ask' && !resume && mayAsk) {
    // Nobody is to be kept waiting for a command that will not run.
    if (context.notToRun && tool.name === runBash.name) throw new Error(context.notToRun);
    const subject = clip(scrub(verdict.subject ?? JSON.stringify(hookCall.input)), LIMITS.errorText);
    const timeoutMs = Math.min(...caller.lineage.map(({ approvalTimeoutMs }) => approvalTimeoutMs));
    const hasHook = caller.lineage.some(({ hooks }) => hooks.onApprovalRequest) || undefined;
    return { kind: 'ask', subject, timeoutMs, rewritten, hasHook };
  }

  return tool.describeChild ? requestChild(invocation, input, rewritten) : execute(tool, input, context);
}

/** Runs a tool within its time limit. */
async function execute(tool: Tool, input: unknown, context: ToolContext): Promise<Output> {
  const timeoutMs = tool.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), timeoutMs);
  const signal = AbortSignal.any([context.signal, late.signal]);
  try {
    signal.throwIfAborted();
    return await toOutput(await untilAborted(signal, Promise.resolve(tool.execute(input, { ...context, signal }))));
  } catch (error) {
    if (!late.signal.aborted) throw error;
    throw new Error(`${tool.name} timed out after ${timeoutMs / 1000} seconds. It may have done part of its work.`, {
      cause: error,
    });
  } finally {
    clearTimeout(timer);
  }
}

/** Makes a result fit for history: free of known credentials, and bounded. `ranWith` is the input of a call that ran. */
async function finish(
  { services, caller, activity, tool }: Invocation,
  result: ToolResultMessage,
  ranWith?: Record<string, unknown>,
): Promise<ToolOutcome> {
  const content = clip(scrub(result.content), LIMITS.toolOutput, 'Ask for a smaller part to see the rest.');
  const message = { ...result, content: content.toWellFormed() };
  count('tool_calls', caller.agent.id, { tool: tool?.name ?? 'unknown', outcome: message.isError ? 'error' : 'ok' });
  const step = { kind: 'result', message, digest: services.conversations.offer(activity, message) } as const;
  if (!tool?.resultIn || !ranWith || message.isError) return step;
  const value = tool.resultIn(await validate(tool, ranWith));
  if (tool !== reportBlocked) return { ...step, submitted: { value } };
  return { ...step, blocked: clip(scrub(String(value)), LIMITS.subagentAnswer).toWellFormed() };
}

/** Ends a call with the result that its cassette holds. Only a delegation's child really runs, before that result. */
async function replay(invocation: Invocation, result: Output, delegation: RecalledCall['delegation']) {
  const { caller, tool, call, resume, turn } = invocation;
  if (!delegation || resume || !tool) return finish(invocation, toolMessage(call, result), argumentsOf(invocation));
  try {
    const input = await validate(tool, delegation.rewritten ?? parseArguments(call) ?? {});
    return await requestChild(invocation, input, delegation.rewritten);
  } catch (error) {
    delegation.onRefused(error, caller.agent.id, turn);
    return finish(invocation, toolMessage(call, failed(error)));
  }
}

async function requestChild(invocation: Invocation, input: unknown, rewritten?: ToolInput['rewritten']) {
  const { services, caller, tool, turn, activity } = invocation;
  if (!tool?.describeChild) throw new Error('This agent has no such delegation tool.');
  const grantable = caller.tools.filter((each) => !each.resultIn);
  const described = tool.describeChild(input, grantable, caller.agent.maxSubagentRounds);
  const plan = await planChild(services, caller, await untilAborted(activity.signal, described), turn);
  return { kind: 'delegate', plan, rewritten } as const;
}

async function validate(tool: Tool, input: Record<string, unknown>): Promise<unknown> {
  const parsed = await tool.schema.safeParseAsync(input);
  if (parsed.success) return parsed.data;
  // Many models send null for a parameter that they mean to leave out.
  const lenient = await tool.schema.safeParseAsync(withoutNulls(input));
  if (lenient.success) return lenient.data;
  throw new Error(`The arguments of ${tool.name} are not valid:\n${describeIssues(parsed.error)}`);
}

const failed = (error: unknown): Output => ({ content: errorMessage(error), isError: true });

function toolMessage({ id, name }: ToolInput['call'], { content, isError, images }: Output): ToolResultMessage {
  return { role: 'tool', toolCallId: id, toolName: name, content, isError, ...(images && { images }) };
}

function argumentsOf({ call, tool }: Invocation): Record<string, unknown> {
  const asked = parseArguments(call) ?? {};
  return tool ? unquote(asked, definitionOf(tool).parameters) : asked;
}

const afterFailedEdit = (edit: string) =>
  `The command did not run, because an edit before it in this turn failed (${edit}). Mend that, then send it again.`;

/** Settles as `body` does, or rejects soon after `signal` aborts, even if `body` pays no heed to it. */
export function untilAborted<Value>(signal: AbortSignal, body: Promise<Value>): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abandon = () => reject(new Error('It did not stop when told to, and may still be running.'));
    const listener = addAbortListener(signal, () => setTimeout(abandon, GRACE_MS).unref());
    void body.then(resolve, reject).finally(() => listener[Symbol.dispose]());
  });
}
