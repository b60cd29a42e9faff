import { LIMITS } from '../../workflows/contract/limits';
import type { ToolResultMessage } from '../../workflows/contract/messages';
import { capture } from '../sandbox/capture';
import { spawnTethered } from '../support/programs';
import type { HookCall, HookVerdict } from './hooks';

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
