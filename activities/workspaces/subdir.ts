import { realpathSync, statSync } from 'node:fs';
import { isAbsolute, join, relative } from 'node:path';
import { attempt, isWithin } from '../support/paths';
import { RunFault } from '../support/failures';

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
