import { Excerpt } from './excerpt';
import type { OutputFile, OutputFiles } from './output-files';
import { type Ending, type Launch, relay } from './relay';

export interface CaptureOptions {
  stdin: string;
  timeoutMs: number;
  /** The middle of longer output is cut, with a marker that ends with `advice`. */
  limit: number;
  advice?: string;
  /** Where output that is cut is kept whole. The marker then names the file. */
  files?: OutputFiles;
  /** How long children that hold the output may go on after the program has exited. Default: not at all. */
  lingerMs?: number;
  signal?: AbortSignal;
}

export interface Captured extends Omit<Ending, 'status'> {
  /** Standard output and error, in the order written, as plain text. */
  output: string;
  status: Ending['status'] | 'timeout';
}

/** Runs a program to its end in bounded memory, then kills all that it left behind. Rejects when `signal` aborts. */
export async function capture(
  launch: Launch,
  argv: readonly string[],
  { stdin, timeoutMs, limit, advice, files, lingerMs = 0, signal }: CaptureOptions,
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
    const output = excerpt.text(spill.file?.describe() ?? advice);
    return { ...ending, output, status: status === 'killed' && late.aborted ? 'timeout' : status };
  } finally {
    for (const stopper of stoppers) stopper.removeEventListener('abort', kill);
    spill.file?.close();
  }
}
