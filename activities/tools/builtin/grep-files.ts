import { stat } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { relative } from 'node:path';
import which from 'which';
import { z } from 'zod';
import { head, tail } from '../../../workflows/support/text';
import { spawnTethered, streamOutput } from '../../support/programs';
import { scrub } from '../../support/secrets';
import { defineTool, type ToolContext } from '../tool';
import { filesIn, globMatcher, SEARCH_TIMEOUT_MS } from './files/file-list';
import { lines, listing } from './files/page';
import { sniff, withFile, withTextFile } from './files/regular-file';
import { atPath, pathSubjects, type WorkspacePath } from './files/workspace-path';

const SKIPPED = 'Files that are ignored by git, binary or over 100 MB are skipped';
const MAX_FILE_BYTES = 100 * 2 ** 20;
const MAX_CONTEXT = 50;
const MAX_COLUMNS = 500;
const COLUMNS_BEFORE_MATCH = 200;
/** Enough on each side of a match for the columns shown, and for a secret that reaches into them. */
const WINDOW_BYTES = 4_000;
const MAX_ROW_BYTES = 16_000;
/** Well under every system's limit on a program's arguments. */
const BATCH_CHARACTERS = 60_000;
const FORMAT = [
  ...['--no-config', '--no-messages', '--threads=1', '--no-mmap', '--text', '--crlf', '--no-heading', '--null'],
  ...['--with-filename', '--line-number', '--column', '--byte-offset', '--no-context-separator'],
];
const ROW = /^(\d+)(?::(\d+):|-)(\d+)[:-]/;

interface Hit {
  file: WorkspacePath;
  line: number;
  /** Where the line starts in the file, in bytes. */
  offset: number;
  /** Where the first match starts in the line, in bytes. A line of context has none. */
  column?: number;
  /** The start of the line, if it is very long. */
  text: Buffer;
}

export const grepFiles = defineTool({
  name: 'grep_files',
  description: `Search the contents of files with ripgrep. Gives path:line:text for each match. ${SKIPPED}.`,
  schema: z.strictObject({
    pattern: z.string().min(1).max(10_000).describe('A regular expression.'),
    path: z.string().optional().describe('The file or folder to search, even if ignored. Default: the workspace.'),
    glob: z.string().max(1_000).optional().describe('Search only the files that match, such as *.ts.'),
    context: z.int().min(0).max(MAX_CONTEXT).optional().describe('How many lines to show before and after a match.'),
    ignore_case: z.boolean().optional(),
    names_only: z.boolean().optional().describe('Give only the paths of the files that match.'),
  }),
  readOnly: true,
  timeoutMs: SEARCH_TIMEOUT_MS,
  subjects: ({ path = '.' }, context) => pathSubjects(path, context),
  execute: ({ pattern, path = '.', glob, context: around = 0, ignore_case, names_only }, context) =>
    atPath(path, context, (target) => {
      const args = [
        `--regexp=${pattern}`,
        names_only ? '--max-count=1' : `--context=${around}`,
        ignore_case ? '--ignore-case' : '--case-sensitive',
      ];
      async function* rows() {
        let [previous, kind]: [Hit | undefined, string] = [undefined, ''];
        let isFirst = true;
        for await (const hit of ripgrep(args, filesToSearch(target, glob, context), context)) {
          const isSameFile = hit.file === previous?.file;
          const follows = isSameFile && hit.line === (previous?.line ?? 0) + 1;
          previous = hit;
          if (!isSameFile) kind = await withFile(hit.file, sniff);
          if (kind === 'binary') continue;
          if (around > 0 && !names_only && !follows && !isFirst) yield '--';
          isFirst = false;
          const fields = names_only ? [] : [hit.line, await textOf(hit, kind === 'text')];
          yield [hit.file.name, ...fields].join(hit.column === undefined ? '-' : ':');
        }
      }
      return listing(rows(), {
        maxRows: 500,
        whenEmpty: `No matches. ${SKIPPED}. To search an ignored file or folder, give it as path.`,
        advice: 'Narrow the pattern, path or glob for the others.',
      });
    }),
});

async function* filesToSearch(target: WorkspacePath, glob: string | undefined, context: ToolContext) {
  const matches = glob ? globMatcher(glob, context) : () => true;
  const isWanted = (name: string) => matches(name) || (!glob?.startsWith('!') && matches(relative(target.name, name)));
  if ((await stat(target.real)).isDirectory()) {
    for await (const file of filesIn(target, context))
      if (file.size <= MAX_FILE_BYTES && isWanted(file.name)) yield file;
  } else {
    await withTextFile(target, () => Promise.resolve());
    if (isWanted(target.name)) yield target;
  }
}

/** The line, or the part of a long one around its match. Offsets hold only where ripgrep did not convert the file. */
async function textOf({ file, offset, column = 0, text }: Hit, hasOffsets: boolean) {
  const line = text.toString().replace(/\r$/, '');
  if (line.length <= MAX_COLUMNS) return line;
  const from = Math.max(0, column - WINDOW_BYTES);
  let bytes = text.subarray(from, column + WINDOW_BYTES);
  if (hasOffsets && column + WINDOW_BYTES > text.length && from > 0) {
    const read = await withFile(file, (open) => open.read(Buffer.alloc(2 * WINDOW_BYTES), { position: offset + from }));
    bytes = read.buffer.subarray(0, read.bytesRead);
  }
  const window = scrub(bytes.toString().replace(/\r?\n[^]*|\r$/, ''));
  const lead = head(window, scrub(bytes.toString('utf8', 0, column - from)).length);
  const before = tail(lead, COLUMNS_BEFORE_MATCH);
  const rest = window.slice(lead.length);
  const after = head(rest, MAX_COLUMNS - before.length);
  return `${before === lead ? '' : '[start omitted] '}${before}${after}${after === rest ? '' : ' [rest omitted]'}`;
}

/** What ripgrep finds in these files, in their order. It is killed when the reader stops. */
async function* ripgrep(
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
