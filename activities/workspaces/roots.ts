import { existsSync } from 'node:fs';
import { realpath, stat } from 'node:fs/promises';
import { isAbsolute } from 'node:path';
import { errorMessage } from '../../workflows/support/text';
import { RunFault } from '../support/failures';
import { isWithin } from '../support/paths';
import { checkRepo } from './git';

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
  let local;
  try {
    ({ local } = checkRepo(repo));
  } catch (error) {
    throw new RunFault(errorMessage(error));
  }
  if (local !== undefined && (!begun || existsSync(local))) await allowedFolder(local, roots);
}
