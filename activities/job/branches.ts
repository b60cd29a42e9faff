import picomatch from 'picomatch';
import type { PublishingOptions } from '../pod/services';
import { RunFault } from '../support/failures';
import { checkRef } from '../workspaces/git';

const DEFAULT_BRANCHES = ['cyberine/**'];

/** Throws unless the worker may push to this branch. */
export function checkBranch(branch: string, { branches = DEFAULT_BRANCHES }: PublishingOptions): void {
  checkRef(branch);
  if (/^(refs\/|HEAD$)/.test(branch)) throw new RunFault(`"${branch}" is not the plain name of a branch.`);
  if (branches.length > 0 && picomatch([...branches])(branch)) return;
  throw new RunFault(
    `The worker may not publish to the branch "${branch}". Its publishing.branches are: ${branches.join(', ') || 'none'}.`,
  );
}
