import { createRequire } from 'node:module';
import which from 'which';
import { spawnTethered, streamOutput } from '../../../support/programs';
import type { ToolContext } from '../../tool';
import { lines } from './lines';
import type { WorkspacePath } from './workspace-path';

export const SEARCH_TIMEOUT_MS = 120_000;
const MAX_ROW_BYTES = 16_000;
/** Well under every system's limit on a program's arguments. */
const BATCH_CHARACTERS = 60_000;
const FORMAT = [
  ...['--no-config', '--no-messages', '--threads=1', '--no-mmap', '--text', '--crlf', '--no-heading', '--null'],
  ...['--with-filename', '--line-number', '--column', '--byte-offset', '--no-context-separator'],
];
const ROW = /^(\d+)(?::(\d+):|-)(\d+)[:-]/;

export interface Hit {
  file: WorkspacePath;
  line: number;
  /** Where the line starts in the file, in bytes. */
  offset: number;
  /** Where the first match starts in the line, in bytes. A line of context has none. */
  column?: number;
  /** The start of the line, if it is very long. */
  text: Buffer;
}

/** @vscode/ripgrep is an ES module, which a CommonJS jest cannot load, so its binary is found without it. */
function ripgrepPath(): string {
  try {
    const binary = `@vscode/ripgrep-${process.platform}-${process.arch}/bin/rg`;
    return createRequire(require.resolve('@vscode/ripgrep')).resolve(binary);
  } catch {
    const installed = which.sync('rg', { nothrow: true });
    if (installed) return installed;
    throw new Error('ripgrep is not installed on this worker. Search with grep or find through run_bash.');
  }
}

/** What ripgrep finds in these files, in their order. It is killed when the reader stops. */
export async function* ripgrep(
  args: readonly string[],
  files: AsyncIterable<WorkspacePath> | Iterable<WorkspacePath>,
  context: ToolContext,
): AsyncGenerator<Hit> {
  let [batch, size] = [new Map<string, WorkspacePath>(), 0];
  for await (const file of files) {
    batch.set(file.real, file);
    if ((size += file.real.length) < BATCH_CHARACTERS) continue;
    yield* search(args, batch, context);
    [batch, size] = [new Map<string, WorkspacePath>(), 0];
  }
  yield* search(args, batch, context);
}

async function* search(args: readonly string[], files: Map<string, WorkspacePath>, { signal }: ToolContext) {
  // With no file at all, ripgrep would read its input.
  const started = spawnTethered(ripgrepPath(), [...FORMAT, ...args, '--', '/dev/null', ...files.keys()], { env: {} });
  const output = streamOutput(started, signal, 'The search failed. Check the pattern, or name a smaller path.');
  let path = '';
  for await (const rows of lines(output, MAX_ROW_BYTES)) {
    for (const row of rows) {
      const end = row.indexOf(0);
      // A file's name may hold a line break.
      path += end < 0 ? `${row.toString()}\n` : row.toString('utf8', 0, end);
      if (end < 0) continue;
      const file = files.get(path);
      const [fields = '', line, column, offset] = ROW.exec(row.toString('latin1', end + 1, end + 50)) ?? [];
      path = '';
      if (!file) continue;
      const text = row.subarray(end + 1 + fields.length);
      yield { file, line: Number(line), offset: Number(offset), column: column ? Number(column) - 1 : undefined, text };
    }
  }
}
