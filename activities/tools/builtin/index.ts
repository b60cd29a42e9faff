import { withNote } from '../../sandbox/output';
import type { Tool } from '../tool';
import { editFile } from './edit-file';
import { findFiles } from './find-files';
import { grepFiles } from './grep-files';
import { listDir } from './list-dir';
import { readFile } from './read-file';
import { runBash } from './run-bash';
import { writeFile } from './write-file';

export const builtinTools: readonly Tool[] = [
  readFile,
  writeFile,
  editFile,
  listDir,
  grepFiles,
  findFiles,
  runBash,
].map((tool: Tool) => (tool.readOnly ? tool : guarded(tool)));

/** Puts a tool that writes under the workspace's guard, if it has one, and tells the model what that sets aside. */
export function guarded<Input>(tool: Tool<Input>): Tool<Input> {
  return {
    ...tool,
    async execute(input, context) {
      const { guard } = context.confinement;
      if (!guard) return tool.execute(input, context);
      const output = await guard.around(async () => tool.execute(input, context));
      const news = guard.takeNews();
      if (!news) return output;
      return typeof output === 'string'
        ? withNote(output, news)
        : { ...output, content: withNote(output.content, news) };
    },
  };
}
