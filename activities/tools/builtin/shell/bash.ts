import { constants } from 'node:os';
import type { Captured } from '../../../sandbox/capture';

// The command comes on standard input, because Linux limits one argument to 128 KB.
const READ = 'IFS= read -rd "" __command; exec </dev/null';
/** Whatever inherits it counts as holding the output, wherever its own output goes. */
const HOLD_OUTPUT = 'exec 19>&1';
const KILL_JOBS = `trap '{ kill -KILL $(jobs -p) || :; } 2>/dev/null' EXIT`;
const EVALUATE = 'eval "$__command"';

const LINGER_MS = 1_000;
const SUBSTITUTION_LINGER_MS = 10_000;

/**
 * How to run a command to its end. A process substitution finishes only after the shell has exited, so what is left
 * gets a while for that, and the command's own jobs are killed first so that they do not use it up.
 */
export function inForeground(command: string) {
  const substitutes = command.includes('>(');
  return {
    argv: ['bash', '-c', [READ, ...(substitutes ? [HOLD_OUTPUT] : []), KILL_JOBS, EVALUATE].join('; ')],
    stdin: command,
    lingerMs: substitutes ? SUBSTITUTION_LINGER_MS : LINGER_MS,
  };
}

/** It runs for as long as any of its processes does, so `server &` works too. */
export function inBackground(command: string) {
  return { argv: ['bash', '-c', [READ, HOLD_OUTPUT, EVALUATE].join('; ')], stdin: command };
}

/** What shells say of a process that a signal has ended. */
const SAID_OF: Partial<Record<NodeJS.Signals, string>> = {
  SIGHUP: 'Hangup',
  SIGILL: 'Illegal instruction',
  SIGABRT: 'Abort',
  SIGBUS: 'Bus error',
  SIGFPE: 'Floating',
  SIGKILL: 'Killed',
  SIGSEGV: 'Segmentation fault',
  SIGTERM: 'Terminated',
};

/** Programs exit with codes over 128 of their own accord too, so a signal is named only if a shell saw it. */
export function describeEnding({ status, output, remark, outOfMemory }: Captured): string {
  if (outOfMemory) return `${typeof status === 'number' ? `Exit code ${status}` : 'Killed'}. ${outOfMemory}`;
  if (typeof status !== 'number') return 'Killed by a signal.';
  const said = `${output.slice(-2_000)}\n${remark}`;
  const signal = Object.entries(SAID_OF).find(
    ([name, words]) => constants.signals[name as NodeJS.Signals] === status - 128 && said.includes(words),
  );
  return signal ? `Exit code ${status}: signal ${signal[0]}.` : `Exit code ${status}.`;
}

export const withNote = (output: string, note?: string): string =>
  note ? `${output}${output === '' || output.endsWith('\n') ? '' : '\n'}[${note}]` : output;
