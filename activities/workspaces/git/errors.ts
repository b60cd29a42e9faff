import { RunFault } from '../../support/failures';
import { errorMessage } from '../../../workflows/support/text';

/** Git ran and failed. The message holds no credentials. */
export class GitError extends Error {
  override name = 'GitError';
}

/** A failure that trying again cannot mend. */
export class PermanentGitError extends RunFault {
  override name = 'PermanentGitError';
}

/** The branch is at a commit that the publication does not know as its own. */
export class BranchTakenError extends PermanentGitError {}

const DISK_FULL = /ENOSPC|EDQUOT|No space left on device|Disk quota exceeded|Out of diskspace/i;

/** What git says of a repository, a setting or a commit that will be the same the next time. */
const PERMANENT = [
  /dubious ownership/,
  /exists; cannot create/,
  /promisor remote|lazy fetching disabled|repository corruption on the remote side/,
  /shallow update not allowed|shallow roots are not allowed/,
  /mismatched algorithms|does not support this repository's hash algorithm/,
  /unknown repository extension|Expected git repo version/,
  /transport '.*' not allowed|protocol '.*' is not supported/,
  /fsck error|pack exceeds maximum allowed size|(HTTP|returned error:) 413/,
];
const REJECTED = /\[remote rejected\].*/;
/** The reasons for a rejection that are an accident at the server, not its decision. */
const ACCIDENT =
  /\((failed to|cannot lock|unable to|unpacker error|missing necessary|.*(internal|timed? ?out|try again))/i;

export function isDiskFull(error: unknown): boolean {
  return DISK_FULL.test(errorMessage(error));
}

/** The error for a failed exchange with another repository. */
export function transferError(message: string): Error {
  const rejection = REJECTED.exec(message)?.[0];
  const refused = rejection !== undefined && !ACCIDENT.test(rejection);
  const permanent = !DISK_FULL.test(message) && (refused || PERMANENT.some((words) => words.test(message)));
  return permanent ? new PermanentGitError(message) : new GitError(message);
}
