import { stat } from 'node:fs/promises';
import { relative } from 'node:path';
import { z } from 'zod';
import { defineTool } from '../tool';
import { listing } from './files/page';
import { withTextFile } from './files/regular-file';
import { globMatcher, ripgrep, SEARCH_TIMEOUT_MS } from './files/ripgrep';
import { atPath, pathSubjects } from './files/workspace-path';

const SKIPPED = 'Files that are ignored by git, binary or over 100 MB are skipped';
const SEARCH = [
  ...['--null', '--with-filename', '--line-number', '--no-heading', '--crlf', '--no-mmap'],
  ...['--max-columns=500', '--max-columns-preview', '--max-filesize=100M'],
];

export const grepFiles = defineTool({
  name: 'grep_files',
  description: `Search the contents of files with ripgrep. Gives path:line:text for each match. ${SKIPPED}.`,
  schema: z.strictObject({
    pattern: z.string().min(1).max(10_000).describe('A regular expression. Start it with (?i) to ignore case.'),
    path: z.string().optional().describe('The file or folder to search. Default: the whole workspace.'),
    glob: z.string().max(1_000).optional().describe('Search only the files that match, such as *.ts.'),
  }),
  readOnly: true,
  timeoutMs: SEARCH_TIMEOUT_MS,
  subjects: ({ path = '.' }, context) => pathSubjects(path, context),
  execute: ({ pattern, path = '.', glob }, context) =>
    atPath(path, context, async (target) => {
      if (!(await stat(target.real)).isDirectory()) await withTextFile(target, () => Promise.resolve());
      const matches = glob ? globMatcher(glob, context) : () => true;
      async function* rows() {
        for await (const row of ripgrep([...SEARCH, `--regexp=${pattern}`], target.name, context)) {
          const [file = ''] = row.split('\0', 1);
          if (matches(file) || (!glob?.startsWith('!') && matches(relative(target.name, file)))) {
            yield row.replace('\0', ':').replace(/\r$/, '');
          }
        }
      }
      return listing(rows(), {
        maxRows: 500,
        whenEmpty: `No matches. ${SKIPPED} unless path names them.`,
        advice: 'Narrow the pattern, path or glob for the others.',
      });
    }),
});
