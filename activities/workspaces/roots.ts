import { existsSync, realpathSync, statSync } from 'node:fs';
import { realpath, stat } from 'node:fs/promises';
import { isAbsolute, join, relative } from 'node:path';
import { RunFault } from '../support/failures';
import { attempt, isWithin } from '../support/paths';
import { checkRepo } from './git/addresses';

export interface Roots {
  /** Real paths. */
  workspaceRoots: readonly string[];
  /** Holds the checkouts of all runs, so it is no run's workspace even under a root. */
  podsDir: string;
}

/** The real path of a folder that a run may use. */
export async function allowedFolder(path: string, { workspaceRoots, podsDir }: Roots): Promise<string> {
  if (!isAbsolute(path)) throw new RunFault(`The workspace path "${path}" must be absolute.`);
  const real = await realpath(path).catch(() => undefined);
  if (!workspaceRoots.some((root) => isWithin(real ?? path, root)) || isWithin(real ?? path, podsDir)) {
    throw new RunFault(`"${path}" is outside the worker's workspaceRoots (${workspaceRoots.join(', ')}).`);
  }
  if (!real || !(await stat(real)).isDirectory()) throw new RunFault(`There is no folder "${path}" on the worker.`);
  return real;
}

/** A run that has `begun` is restored from the checkpoint remote, so its source need not be on this machine. */
export async function checkSource(repo: string, roots: Roots, begun: boolean): Promise<void> {
  const { local } = checkRepo(repo);
  if (local !== undefined && (!begun || existsSync(local))) await allowedFolder(local, roots);
}

/** Refuses what could name no folder of any repo. */
export function checkSubdir(subdir: string): void {
  if (isAbsolute(subdir) || /\p{Cc}|(^|\/)(\.\.|\.git)(\/|$)/iu.test(subdir)) {
    throw new RunFault(`The subdir ${JSON.stringify(subdir)} must be a path inside the repo, such as packages/api.`);
  }
}

/** Where `subdir` leads, if that is a folder of the checkout `root`. */
export function findSubdir(root: string, subdir: string): string | undefined {
  return attempt(() => {
    const [realRoot, real] = [realpathSync.native(root), realpathSync.native(join(root, subdir))];
    const inner = relative(realRoot, real);
    const isFolder = isWithin(real, realRoot) && !inner.split('/').includes('.git') && statSync(real).isDirectory();
    return isFolder ? join(root, inner) : undefined;
  });
}
