import { randomUUID } from 'node:crypto';
import { head, tail } from '../../workflows/contract/text';
import type { Confinement } from './confinement';

// Node's "pipes" are sockets, on which opening /dev/stdin or /dev/stderr fails, so `cat` stands on both sides.
// A background child may keep the output open, so the end is announced in it: the exit status, then a mark.
const RELAY = 'mark=$1; shift; { cat | "$@" 2>&1; printf "%03d%s" $? "$mark"; } | cat';
const STATUS_DIGITS = 3;
const MARKER_ROOM = 200;

export interface CaptureOptions {
  stdin: string;
  timeoutMs: number;
  /** The middle of longer output is cut, with a marker that ends with `advice`. */
  limit: number;
  advice?: string;
  signal?: AbortSignal;
}

export interface Captured {
  /** Standard output and error, in the order written. */
  output: string;
  /** As a shell reports it: 128 plus its number for a signal. `killed` means the whole process group. */
  status: number | 'timeout' | 'killed';
}

/** Runs a program to its end in bounded memory, then kills all that it left behind. Rejects when `signal` aborts. */
export async function capture(
  launch: Confinement['launch'],
  argv: readonly string[],
  { stdin, timeoutMs, limit, advice, signal }: CaptureOptions,
): Promise<Captured> {
  signal?.throwIfAborted();
  const mark = randomUUID();
  const { child, kill } = launch('/bin/sh', ['-c', RELAY, 'sh', mark, ...argv]);
  const output = new Excerpt(limit, advice);
  let status: Captured['status'] | undefined;
  let pending = '';
  let launchErrors = '';

  child.stdout.setEncoding('utf8').on('data', (chunk: string) => {
    if (typeof status === 'number') return;
    pending += chunk;
    const end = pending.indexOf(mark);
    const settled = Math.max(0, (end < 0 ? pending.length - mark.length : end) - STATUS_DIGITS);
    output.add(pending.slice(0, settled));
    pending = pending.slice(settled);
    if (end < 0) return;
    status = Number(pending.slice(0, STATUS_DIGITS));
    pending = '';
    kill();
  });
  child.stderr.setEncoding('utf8').on('data', (chunk: string) => (launchErrors = tail(launchErrors + chunk, 1_000)));
  child.stdin.end(stdin);

  const timer = setTimeout(() => {
    status ??= 'timeout';
    kill();
  }, timeoutMs);
  signal?.addEventListener('abort', kill);
  try {
    await new Promise((resolve, reject) => child.once('close', resolve).once('error', reject));
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', kill);
  }
  signal?.throwIfAborted();
  output.add(status === undefined ? pending + launchErrors : pending);
  return { output: output.text(), status: status ?? child.exitCode ?? 'killed' };
}

/** The start and the end of a text of any length. */
class Excerpt {
  private start = '';
  private end = '';
  private length = 0;

  constructor(
    private readonly limit: number,
    private readonly advice = '',
  ) {}

  add(text: string): void {
    this.length += text.length;
    if (this.start.length < this.limit) this.start += text;
    this.end = (text.length < this.limit ? this.end + text : text).slice(-this.limit);
  }

  text(): string {
    if (this.length <= this.limit) return this.start;
    const half = Math.floor((this.limit - MARKER_ROOM) / 2);
    const [start, end] = [head(this.start, half), tail(this.end, half)];
    const cut = this.length - start.length - end.length;
    return `${start}\n[${cut} characters cut.${this.advice && ` ${this.advice}`}]\n${end}`;
  }
}
