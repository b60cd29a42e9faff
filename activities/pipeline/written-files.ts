// Tells the ignored files that a model wrote from those that a build or the setup left: a call names the former.
import { appendFile, readFile, rm } from 'node:fs/promises';
import { join, relative, resolve } from 'node:path';
import { isAtOrBelow } from '../../workflows/contract/names';
import { attempt, entryAt, isWithin, realPath, smallFile } from '../support/paths';
import { pathsNamedIn } from '../tools/builtin/shell/paths';
import { writeWhole } from '../workspaces/git/directory';
import type { RunWorkspace } from '../workspaces/workspace';

/** `isSure` is false for a file that may be a program's output, as in `make > make.log`. */
type Written = [path: string, isSure: boolean];

const MAX_PATHS_PER_CALL = 500;
const PACKAGES = /(^|\/)(node_modules|site-packages|vendor)\//;

/** The list is on disk, so that it lasts as long as the ignored files do. */
const listOf = ({ folder }: RunWorkspace) => join(folder, 'written');
const rowsOf = (files: Written[]) => files.map((file) => `\n${JSON.stringify(file)}`).join('');

/** Call it before a tool runs, and the function that it gives afterwards. That notes the text files named and changed. */
export function watchNamedFiles(workspace: RunWorkspace, { path, command }: Record<string, unknown> = {}) {
  const script = typeof command === 'string' ? command : '';
  const named =
    typeof path === 'string' ? [resolve(workspace.path, path)] : attempt(() => pathsNamedIn(script, workspace.path));
  const before = new Map(named?.slice(0, MAX_PATHS_PER_CALL).map((file) => [file, entryAt(file)?.mtimeMs]));
  return async () => {
    const root = realPath(workspace.root);
    const files = [...before].flatMap(([file, time]): Written[] => {
      const real = entryAt(file)?.mtimeMs === time ? undefined : attempt(() => realPath(file));
      const text = real && isWithin(real, root) ? smallFile(real)?.trim() : undefined;
      if (!real || !text || text.includes('\0')) return [];
      const isHereDocument = script.includes('<<') && script.includes(`\n${text}\n`);
      const isPatch = time !== undefined && PACKAGES.test(relative(root, real));
      return [[relative(root, real), !script || isHereDocument || isPatch]];
    });
    // A full disk must not fail a call that has run.
    if (files.length > 0) await appendFile(listOf(workspace), rowsOf(files)).catch(() => undefined);
  };
}

/** Forgets the files that git does not ignore, so that one which the model then ignores on purpose is not among them. */
export async function ignoredAmongWritten(workspace: RunWorkspace, inWork: Set<string>, signal: AbortSignal) {
  const written = await readList(workspace);
  const missing = [...written].filter(([path]) => !inWork.has(path) && entryAt(join(workspace.root, path)));
  const ignored = missing.length > 0 ? await workspace.ignoredPaths(signal) : [];
  const files = missing.filter(([path]) => ignored.some((top) => isAtOrBelow(path, top)));
  if (written.size > 0) await writeWhole(listOf(workspace), rowsOf(files));
  return files;
}

/** Names each ignored file once. */
export async function warnOfIgnored(workspace: RunWorkspace, signal: AbortSignal): Promise<string | undefined> {
  const files = await ignoredAmongWritten(workspace, new Set(), signal).catch(() => []);
  const paths = files.flatMap(([path, isSure]) => (isSure ? path : []));
  if (paths.length === 0) return undefined;
  await rm(listOf(workspace), { force: true });
  return `Git ignores ${paths.join(', ')}, so that will not be merged with your work, unless you use "git add -f".`;
}

async function readList(workspace: RunWorkspace): Promise<Map<string, boolean>> {
  const rows = (await readFile(listOf(workspace), 'utf8').catch(() => '')).split('\n');
  const files = rows.flatMap((row) => attempt(() => [JSON.parse(row) as Written]) ?? []);
  return new Map([...files, ...files.filter(([, isSure]) => isSure)]);
}
