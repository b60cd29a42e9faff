import { randomUUID } from 'node:crypto';
import { on } from 'node:events';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { shellWord } from '../../workflows/support/text';
import { runProgram, spawnTethered, type TetheredProcess, type WaitOptions } from './programs';

/** A shell that has had nothing to do for this long is ended. It outlasts most turns of a model. */
const IDLE_MS = 60_000;
/** The input travels inside the shell's command, which is too slow for more than this. */
const MAX_INPUT_BYTES = 16_000;
/** Programs start outside any work tree, so that a relative entry in PATH cannot find one of the model's. */
const CWD = '/';
/** The names that a shell can give a value. Bash, which some systems have as `sh`, keeps a few of its own read-only. */
const ASSIGNABLE = /^(?!(E?UID|PPID|SHELLOPTS|BASHOPTS|BASH_VERSINFO)$)[A-Za-z_]\w*$/;

const idle: { shell: TetheredProcess; expiry: NodeJS.Timeout }[] = [];

/**
 * Like `runProgram`, for short commands that come in bursts. A process as large as the worker spends more on starting a
 * program than most git commands spend on their work, so a small shell that is running already starts them instead.
 * A program that succeeds must leave no process behind that still writes to its output.
 */
export async function runFromWarmShell(
  command: string,
  args: readonly string[],
  options: WaitOptions & { env?: NodeJS.ProcessEnv } = {},
): ReturnType<typeof runProgram> {
  const { env = process.env, input = '', signal } = options;
  if (options.silenceMs !== undefined || input.length > MAX_INPUT_BYTES)
    return runProgram(command, args, { ...options, cwd: CWD });
  signal?.throwIfAborted();
  const variables = Object.entries(env).flatMap(([name, value]) =>
    value !== undefined && ASSIGNABLE.test(name) ? `${name}=${shellWord(value)}` : [],
  );
  const program = [...variables, ...[command, ...args].map(shellWord)].join(' ');
  const end = randomUUID();

  const shell = takeShell();
  const { stdin, stdout, stderr } = shell.child;
  signal?.addEventListener('abort', shell.kill);
  stdin.write(`printf '${inOctal(input)}' | ${program}; printf %03d${end} $?; printf ${end} >&2\n`);
  const [output, errors] = await Promise.all([readUntil(stdout, end), readUntil(stderr, end)]);
  signal?.removeEventListener('abort', shell.kill);

  const status = output && errors ? Number(output.subarray(-3).toString()) : 'SIGKILL';
  // A program that fails may leave children behind, whose output must not reach the next one's reader.
  if (status === 0 && !signal?.aborted) keepShell(shell);
  else shell.kill();
  if (status !== 0) signal?.throwIfAborted();
  return { status, stdout: output?.subarray(0, -3) ?? Buffer.alloc(0), stderr: String(errors ?? ''), wasSilent: false };
}

/** As a format for `printf`, which can then write any byte. */
function inOctal(input: Buffer | string): string {
  const escape = (byte: string) => `\\${byte.charCodeAt(0).toString(8).padStart(3, '0')}`;
  return Buffer.from(input).toString('latin1').replace(/\W/g, escape);
}

/** What the stream gives before `end`. Undefined if it closes first. */
async function readUntil(stream: Readable, end: string): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let tail = '';
  for await (const [chunk] of on(stream, 'data', { close: ['close'] }) as AsyncIterable<[Buffer]>) {
    chunks.push(chunk);
    tail = tail.slice(-end.length) + chunk.toString('latin1');
    if (!tail.includes(end)) continue;
    const all = Buffer.concat(chunks);
    return all.subarray(0, all.lastIndexOf(end));
  }
  return undefined;
}

function takeShell(): TetheredProcess {
  const waiting = idle.pop();
  if (!waiting) return newShell();
  const { shell, expiry } = waiting;
  clearTimeout(expiry);
  for (const handle of handlesOf(shell)) handle.ref();
  return shell.child.stdout.readable ? shell : takeShell();
}

function newShell(): TetheredProcess {
  const shell = spawnTethered('/bin/sh', [], { cwd: CWD, env: {} });
  // If it cannot start, its output closes, and that fails the program.
  shell.child.on('error', () => undefined);
  return shell;
}

function keepShell(shell: TetheredProcess): void {
  // An idle shell must not keep the worker from exiting.
  for (const handle of handlesOf(shell)) handle.unref();
  // The first in the list has waited longest, so it is the one whose time is up.
  idle.push({ shell, expiry: setTimeout(() => idle.shift()?.shell.kill(), IDLE_MS).unref() });
}

const handlesOf = ({ child }: TetheredProcess) => [child, ...(child.stdio as unknown as Socket[])];
