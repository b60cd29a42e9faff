import type { Tool } from '../tool';
import { editFile } from './edit-file';
import { findFiles } from './find-files';
import { grepFiles } from './grep-files';
import { guarded } from './guarded';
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
