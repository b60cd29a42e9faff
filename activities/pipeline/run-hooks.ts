import { log } from '@temporalio/activity';
import { z } from 'zod';
import type { ToolResultMessage } from '../../workflows/contract/messages';
import { errorMessage } from '../../workflows/support/text';
import type { Agent } from '../pod/agent';
import { parse } from '../support/schemas';
import type { AgentHooks, HookCall } from '../policy/hooks';
import { scrubLog } from '../support/secrets';

const verdictSchema = z
  .discriminatedUnion('action', [
    z.object({ action: z.literal('allow'), input: z.record(z.string(), z.unknown()).optional() }),
    z.object({ action: z.literal('block'), reason: z.string() }),
  ])
  .nullish();

/** The caller's own first and the root's last, so that an ancestor sees, and has the last word on, the final form. */
export function hooksOf(lineage: Agent[], name: keyof AgentHooks) {
  const owners = new Map(lineage.map(({ hooks }) => [hooks[name], hooks]));
  return [...owners].flatMap(([hook, owner]) => (hook ? [owner] : []));
}

/** Leaves the input to use in `call.input`. Throws the reason when a hook blocks the call, or fails. */
export async function runBeforeHooks(lineage: Agent[], call: HookCall): Promise<void> {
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
  lineage: Agent[],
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
