import { randomUUID } from 'node:crypto';
import { tail } from '../../workflows/support/text';
import type { TetheredProcess } from '../support/programs';
import { watchMemory } from './memory';
import { Excerpt, type OutputFile, type OutputFiles, PlainText } from './output';

/** When memory runs out, the kernel kills the program before the worker. */
const FIRST_TO_GO = 'echo 1000 2>/dev/null >/proc/self/oom_score_adj';
// Node's "pipes" are sockets, on which opening /dev/stdin or /dev/stderr fails, so `cat` stands on both sides.
// A child may keep the output open, so the end is announced in it: a mark, then the exit status.
const RELAY = `mark=$1; shift; { cat | { ${FIRST_TO_GO}; exec "$@" 2>&1; }; printf "%s%03d" "$mark" $?; } | cat`;
const STATUS_DIGITS = 3;

export type Launch = (command: string, args: readonly string[]) => TetheredProcess;

export interface CommandExit {
  /** As a shell reports it: 128 plus its number for a signal. `killed` means the whole process group. */
  status: number | 'killed';
  /** What the shell around the program said, such as `Killed`. */
  remark: string;
  /** For the model, if the command failed for lack of memory. */
  outOfMemory?: string;
}

export interface CaptureOptions {
  stdin: string;
  timeoutMs: number;
  /** The middle of longer output is cut, with a marker that says so. */
  limit: number;
  /** Where output that is cut is kept whole. The marker then names the file. */
  files?: OutputFiles;
  /** How long children that hold the output may go on after the program has exited. Default: not at all. */
  lingerMs?: number;
  signal?: AbortSignal;
}

export interface Captured extends Omit<CommandExit, 'status'> {
  /** Standard output and error, in the order written, as plain text. */
  output: string;
  status: CommandExit['status'] | 'timeout';
}

/** Runs a program to its end in bounded memory, then kills all that it left behind. Rejects when `signal` aborts. */
export async function capture(
  launch: Launch,
  argv: readonly string[],
  { stdin, timeoutMs, limit, files, lingerMs = 0, signal }: CaptureOptions,
): Promise<Captured> {
  signal?.throwIfAborted();
  const excerpt = new Excerpt(limit);
  const spill: { file?: OutputFile } = {};
  const emit = (text: string) => {
    if (files && !spill.file && excerpt.length + text.length > limit) (spill.file = files.create()).add(excerpt.text());
    spill.file?.add(text);
    excerpt.add(text);
  };
  const { kill, ended } = relay(launch, argv, { stdin, lingerMs, emit });
  const late = AbortSignal.timeout(Math.ceil(timeoutMs));
  const stoppers = signal ? [late, signal] : [late];
  for (const stopper of stoppers) stopper.addEventListener('abort', kill);
  try {
    const { status, ...ending } = await ended;
    signal?.throwIfAborted();
    const output = excerpt.text(spill.file?.describe());
    return { ...ending, output, status: status === 'killed' && late.aborted ? 'timeout' : status };
  } finally {
    for (const stopper of stoppers) stopper.removeEventListener('abort', kill);
    spill.file?.close();
  }
}

export interface Relayed extends TetheredProcess {
  /** Emits the text that is held back because it may yet be redrawn. */
  flush: () => void;
  /** Settles when all of its processes are gone, and all text is emitted. */
  ended: Promise<CommandExit>;
}

/**
 * Starts a program, and emits its standard output and error as plain text, in the order written.
 * When it exits, children that still hold its output get `lingerMs` to finish. Then all are killed.
 */
export function relay(
  launch: Launch,
  argv: readonly string[],
  { stdin, lingerMs, emit }: { stdin: string; lingerMs: number; emit: (text: string) => void },
): Relayed {
  // Text that may be the start of the mark is held back, so the mark starts with a character that output seldom holds.
  const mark = `\x1e${randomUUID()}`;
  const { child, kill } = launch('/bin/sh', ['-c', RELAY, 'sh', mark, ...argv]);
  const endWatch = child.pid === undefined ? undefined : watchMemory(child.pid, kill);
  const plain = new PlainText(emit);
  let status: number | undefined;
  let lingering: NodeJS.Timeout | undefined;
  let [pending, remark] = ['', ''];

  child.stdout.setEncoding('utf8').on('data', (chunk: string) => {
    pending += chunk;
    const at = pending.indexOf(mark);
    const after = at + mark.length + STATUS_DIGITS;
    if (at >= 0 && after <= pending.length) {
      status = Number(pending.slice(at + mark.length, after));
      pending = pending.slice(0, at) + pending.slice(after);
      if (lingerMs !== Infinity) lingering ??= setTimeout(kill, lingerMs);
    }
    const last = pending.lastIndexOf(mark.charAt(0));
    const isUndecided = status === undefined && last >= 0 && pending.length - last < mark.length + STATUS_DIGITS;
    plain.add(isUndecided ? pending.slice(0, last) : pending);
    pending = isUndecided ? pending.slice(last) : '';
  });
  child.stderr.setEncoding('utf8').on('data', (chunk: string) => (remark = tail(remark + chunk, 1_000)));
  child.stdin.end(stdin);

  const ended = new Promise((resolve, reject) => child.once('close', resolve).once('error', reject)).then(
    (): CommandExit => {
      clearTimeout(lingering);
      plain.add(status === undefined ? pending + remark : pending);
      plain.flush();
      const outOfMemory = endWatch?.(status !== undefined && status !== 0);
      return { status: status ?? child.exitCode ?? 'killed', remark, outOfMemory };
    },
  );
  return { child, kill, ended, flush: () => plain.flush() };
}
