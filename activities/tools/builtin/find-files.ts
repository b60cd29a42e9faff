import { z } from 'zod';
import { defineTool } from '../tool';
import { listing } from './files/page';
import { globMatcher, ripgrep, SEARCH_TIMEOUT_MS } from './files/ripgrep';
import { atPath, pathSubjects } from './files/workspace-path';

export const findFiles = defineTool({
  name: 'find_files',
  description: 'Find files by name, sorted by path. Symlinks and files that git ignores are skipped.',
  schema: z.strictObject({
    glob: z.string().min(1).max(1_000).describe('Such as src/**/*.ts. Without a slash, it matches names at any depth.'),
  }),
  readOnly: true,
  timeoutMs: SEARCH_TIMEOUT_MS,
  subjects: (_input, context) => pathSubjects('.', context),
  execute: ({ glob }, context) =>
    atPath('.', context, ({ name }) => {
      const matches = globMatcher(glob, context);
      async function* rows() {
        for await (const file of ripgrep(['--files'], name, context)) if (matches(file)) yield file;
      }
      return listing(rows(), {
        maxRows: 1_000,
        whenEmpty: 'No files match. Symlinks and files that git ignores are skipped; list_dir shows them.',
        advice: 'Narrow the glob for the others.',
      });
    }),
});
