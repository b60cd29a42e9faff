import { log } from '@temporalio/activity';
import { z } from 'zod';
import type { ApprovalRequest } from '../../client/history/events';
import { LIMITS } from '../../workflows/contract/limits';
import type { ToolResultMessage } from '../../workflows/contract/messages';
import type { Labels } from '../../workflows/contract/run';
import { errorMessage } from '../../workflows/support/text';
import { capture } from '../sandbox/capture';
import { spawnTethered } from '../support/programs';
import { parse } from '../support/schemas';
import { scrubLog } from '../support/secrets';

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

const verdictSchema = z
  .discriminatedUnion('action', [
    z.object({ action: z.literal('allow'), input: z.record(z.string(), z.unknown()).optional() }),
    z.object({ action: z.literal('block'), reason: z.string() }),
  ])
  .nullish();

/** The calling agent and then its ancestors. */
type Lineage = readonly { hooks: AgentHooks }[];

/** The root's hook comes last, so that an ancestor has the last word. A hook that agents share comes once. */
export function hooksOf(lineage: Lineage, name: keyof AgentHooks) {
  const owners = new Map(lineage.map(({ hooks }) => [hooks[name], hooks]));
  return [...owners].flatMap(([hook, owner]) => (hook ? [owner] : []));
}

/** Leaves the input to use in `call.input`. Throws the reason when a hook blocks the call, or fails. */
export async function runBeforeHooks(lineage: Lineage, call: HookCall): Promise<void> {
  for (const hooks of hooksOf(lineage, 'beforeToolCall')) {
    let verdict;
    try {
      verdict = parse(verdictSchema, await hooks.beforeToolCall?.(call), 'Its verdict is not valid');
    } catch (error) {
      throw new Error(`The call did not run, because a beforeToolCall hook failed: ${errorMessage(error)}`, {
        cause: error,
      });
    }
    if (verdict?.action === 'block') throw new Error(verdict.reason);
    call.input = verdict?.input ?? call.input;
  }
}

export async function runAfterHooks(
  lineage: Lineage,
  call: HookCall,
  original: ToolResultMessage,
): Promise<ToolResultMessage> {
  let result = original;
  for (const hooks of hooksOf(lineage, 'afterToolCall')) {
    try {
      const answer = (await hooks.afterToolCall?.(call, result)) as Partial<ToolResultMessage> | undefined;
      // An arrow function that only logs may well return the logger's value, which is no replacement.
      if (typeof answer === 'string') throw new Error('It returned a string. Return { ...result, content } instead.');
      if (answer?.content === undefined) continue;
      const content = parse(z.string(), answer.content, 'Its content is not valid');
      // A hook that withholds a result must not let its images through, so they stay only if it hands them back.
      result = {
        ...original,
        content,
        isError: answer.isError ?? result.isError,
        images: answer.images && result.images,
      };
    } catch (error) {
      // The error may quote the output that the hook was to redact, so it stays out of history.
      log.warn('An afterToolCall hook failed', { tool: call.toolName, error: scrubLog(errorMessage(error)) });
      const content = 'The result is withheld, because an afterToolCall hook failed. The call itself may have run.';
      result = { ...original, content, isError: true, images: undefined };
    }
  }
  return result;
}

/** The exit code by which a hook's command blocks a call. */
const BLOCK = 2;

/** The commands of all hooks in this process. An agent's options may not show them, since a config can wrap a hook. */
export const hookCommands = new Set<string>();

/** Fits both `beforeToolCall` and `afterToolCall`. */
export interface CommandHook {
  (call: HookCall): Promise<HookVerdict | undefined>;
  (call: HookCall, result: ToolResultMessage): Promise<ToolResultMessage | undefined>;
}

/**
 * Makes a hook of a shell command, which gets the call as JSON on stdin, with `result` when it runs after the call.
 * Exit 0 passes. Exit 2 blocks, with stderr as the reason. Anything else, or a timeout, fails the call.
 *
 * It runs in the worker's folder, not in the workspace, where the model could replace a script that it names.
 */
export function commandHook(command: string, { timeoutMs = 30_000 }: { timeoutMs?: number } = {}): CommandHook {
  hookCommands.add(command);
  return async function hook(call: HookCall, result?: ToolResultMessage) {
    const { output, status } = await capture(spawnTethered, ['/bin/sh', '-c', `exec >/dev/null; ${command}`], {
      stdin: `${JSON.stringify({ ...call, result })}\n`,
      timeoutMs,
      limit: LIMITS.errorText,
    });
    const stderr = output.trim();
    if (status === 0) return undefined;
    if (status === BLOCK) {
      const reason = stderr || 'A hook blocked this call and gave no reason.';
      return result ? { ...result, content: reason, isError: true } : { action: 'block', reason };
    }
    // The command's text stays out of the message, which reaches the model and history: it may hold a token.
    if (status === 'timeout') throw new Error(`The hook's command timed out after ${timeoutMs} ms.`);
    const ending = status === 'killed' ? 'was killed' : `exited with code ${status}`;
    throw new Error(`The hook's command ${ending}${stderr ? `: ${stderr}` : '.'}`);
  } as CommandHook;
}
