import { z } from 'zod';
import { defineTool } from '../tool';
import { replaceFile } from './files/regular-file';
import { atPath, pathSubjects } from './files/workspace-path';

export const writeFile = defineTool({
  name: 'write_file',
  description: 'Create a file, with any missing folders, or replace all of it. To change a part, use edit_file.',
  schema: z.strictObject({
    path: z.string().min(1).describe('Relative to the workspace.'),
    content: z.string(),
  }),
  idempotent: true,
  subjects: ({ path }, context) => pathSubjects(path, context),
  execute: ({ path, content }, context) =>
    atPath(path, context, async (target) => {
      if (path.endsWith('/')) throw new Error(`${path} names a folder. Add the name of the file.`);
      const bytes = Buffer.from(content);
      await replaceFile(target, bytes);
      return `Wrote ${bytes.length} bytes to ${target.name}.`;
    }),
});
