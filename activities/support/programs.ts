import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { head } from '../../workflows/support/text';

export interface TetheredProcess {
  child: ChildProcessWithoutNullStreams;
  /** Kills the whole process group. */
  kill: () => void;
}

export interface SpawnOptions {
  cwd?: string;
  /** Default: the worker's. */
  env?: NodeJS.ProcessEnv;
}

export interface WaitOptions {
  /** The program's standard input. Default: none. */
  input?: Buffer | string;
  /** Kills the process group. The wait then rejects with the signal's reason, unless the program had succeeded. */
  signal?: AbortSignal;
  /** Kills the process group when the program has printed nothing for this long. */
  silenceMs?: number;
  /** A global pattern for text in standard error that is not worth keeping, such as a trace. */
  noise?: RegExp;
}

export interface ProgramExit {
  /** The exit code, or the name of the signal that ended the program. */
  status: number | NodeJS.Signals;
  /** The end of standard error, which is where the reason for a failure stands. */
  stderr: string;
  /** It was killed because of `silenceMs`. */
  wasSilent: boolean;
}

const KEPT_STDERR_CHARACTERS = 64_000;
// The watcher's read returns only when this process lets go of the pipe, which `kill -9` also makes it do.
const TETHER = '(trap "" TERM INT HUP; read _ <&3; kill -s KILL 0) </dev/null >/dev/null 2>&1 & exec "$@" 3<&-';

/** Runs a program to its end and collects its output. A failing exit code is a result, and does not reject. */
export async function runProgram(
  command: string,
  args: readonly string[],
  { cwd, env, ...options }: SpawnOptions & WaitOptions = {},
): Promise<ProgramExit & { stdout: Buffer }> {
  options.signal?.throwIfAborted();
  const started = spawnTethered(command, args, { cwd, env });
  const chunks: Buffer[] = [];
  started.child.stdout.on('data', (chunk: Buffer) => chunks.push(chunk));
  return { ...(await waitForExit(started, options)), stdout: Buffer.concat(chunks) };
}

/** Yields a program's output as it comes. It is killed when the reader stops. Throws `failure` if it complains or is killed. */
export async function* streamOutput(
  started: TetheredProcess,
  signal: AbortSignal,
  failure: string,
): AsyncGenerator<Buffer> {
  const exit = waitForExit(started, { signal });
  // A reader that stops early never awaits the exit.
  exit.catch(() => undefined);
  try {
    signal.throwIfAborted();
    yield* started.child.stdout as AsyncIterable<Buffer>;
    const { status, stderr } = await exit;
    if (stderr || typeof status === 'string') throw new Error(`${failure}\n${head(stderr, 1_000).trim()}`);
  } finally {
    started.kill();
  }
}

/** Starts a program in a process group of its own, which dies when the program exits or this process does. */
export function spawnTethered(command: string, args: readonly string[], options: SpawnOptions = {}): TetheredProcess {
  const child = spawn('/bin/sh', ['-c', TETHER, 'sh', command, ...args], {
    ...options,
    detached: true,
    stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
  });
  let killed = false;
  const kill = () => {
    if (killed || child.pid === undefined) return;
    killed = true;
    try {
      process.kill(-child.pid, 'SIGKILL');
    } catch {
      // The group is gone already.
    }
  };
  child.once('exit', kill);
  // A program may exit without reading its input.
  child.stdin.on('error', () => undefined);
  return { child, kill };
}

/** The caller reads standard output. */
async function waitForExit(
  { child, kill }: TetheredProcess,
  { input, signal, silenceMs, noise }: WaitOptions,
): Promise<ProgramExit> {
  let [stderr, wasSilent] = ['', false];
  const giveUp = () => {
    wasSilent = true;
    kill();
  };
  const silence = silenceMs === undefined ? undefined : setTimeout(giveUp, silenceMs);
  if (silence) child.stdout.on('data', () => silence.refresh());
  child.stderr.setEncoding('utf8').on('data', (chunk: string) => {
    silence?.refresh();
    stderr = (noise ? (stderr + chunk).replace(noise, '') : stderr + chunk).slice(-KEPT_STDERR_CHARACTERS);
  });
  child.stdin.end(input);
  signal?.addEventListener('abort', kill);
  try {
    await once(child, 'close');
  } finally {
    clearTimeout(silence);
    signal?.removeEventListener('abort', kill);
  }
  if (child.exitCode !== 0) signal?.throwIfAborted();
  return { status: child.signalCode ?? child.exitCode ?? 'SIGKILL', stderr, wasSilent };
}
