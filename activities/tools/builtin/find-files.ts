import { z } from 'zod';
import { defineTool } from '../tool';
import { filesIn, globMatcher, SEARCH_TIMEOUT_MS, startOf } from './files/file-list';
import { listing } from './files/page';
import { atPath, pathSubjects } from './files/workspace-path';

export const findFiles = defineTool({
  name: 'find_files',
  description: 'Find files by name, sorted by path. Symlinks and files that git ignores are skipped.',
  schema: z.strictObject({
    glob: z.string().min(1).max(1_000).describe('Such as src/**/*.ts. Without a slash, it matches names at any depth.'),
  }),
  readOnly: true,
  timeoutMs: SEARCH_TIMEOUT_MS,
  subjects: ({ glob }, context) => pathSubjects(startOf(glob), context),
  async execute({ glob }, context) {
    const matches = globMatcher(glob, context);
    return atPath(startOf(glob), context, (folder) => {
      async function* rows() {
        for await (const { name } of filesIn(folder, context)) if (matches(name)) yield name;
      }
      return listing(rows(), {
        maxRows: 1_000,
        whenEmpty: 'No files match. Symlinks and files that git ignores are skipped; list_dir shows them.',
        advice: 'Narrow the glob for the others.',
      });
    });
  },
});
