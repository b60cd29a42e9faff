import { existsSync, lstatSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';

export interface LocalRepository {
  gitDir: string;
  /** Where the objects and branches are. It differs from `gitDir` in a linked work tree. */
  commonDir: string;
}

/** The real paths of the repository at exactly `path`, with none of git's guessing at suffixes. */
export function findRepository(path: string): LocalRepository | undefined {
  try {
    const dotGit = join(path, '.git');
    const entry = statSync(dotGit, { throwIfNoEntry: false });
    const named = entry?.isFile() ? follow(path, textOf(dotGit).replace(/^gitdir: /, '')) : entry ? dotGit : path;
    const gitDir = realpathSync.native(named);
    const commonDir = follow(gitDir, textOf(join(gitDir, 'commondir')));
    const complete = existsSync(join(gitDir, 'HEAD')) && existsSync(join(commonDir, 'objects'));
    return complete ? { gitDir, commonDir } : undefined;
  } catch {
    return undefined;
  }
}

export function keepsObjectsElsewhere(commonDir: string): boolean {
  const objects = join(commonDir, 'objects');
  return lstatSync(objects).isSymbolicLink() || textOf(join(objects, 'info', 'alternates')) !== '';
}

// Not `path.resolve`, which would cancel `link/..` where the kernel, and so git, follows the link.
function follow(from: string, target: string): string {
  return realpathSync.native(isAbsolute(target) ? target : `${from}/${target}`);
}

function textOf(file: string): string {
  return statSync(file, { throwIfNoEntry: false })?.isFile() ? readFileSync(file, 'utf8').replace(/[\r\n]+$/, '') : '';
}
