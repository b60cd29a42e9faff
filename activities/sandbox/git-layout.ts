import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { attempt, entryAt, isWithin, smallFile } from '../support/paths';

/** The repository that a folder is part of. Real paths. */
export interface GitLayout {
  /** The top of its work tree. */
  top: string;
  /** Where git keeps its objects and branches. */
  gitDir: string;
}

/**
 * Finds the repository around `folder`, as far as `isAllowed` lets it look. The model can write a `.git` file, so one
 * counts only if the repository that it names points back to it.
 */
export function findGitLayout(folder: string, isAllowed: (path: string) => boolean): GitLayout | undefined {
  for (let top = folder; isAllowed(top) && top !== dirname(top); top = dirname(top)) {
    const entry = join(top, '.git');
    const stats = entryAt(entry);
    if (!stats) continue;
    const gitDir = stats.isDirectory() ? entry : linkedGitDir(entry);
    return gitDir && isAllowed(gitDir) && existsSync(join(gitDir, 'HEAD')) ? { top, gitDir } : undefined;
  }
  return undefined;
}

function linkedGitDir(entry: string): string | undefined {
  const top = dirname(entry);
  const own = follow(entry, /^gitdir: (.+)$/m, top);
  if (!own || isWithin(own, top)) return undefined;
  const isWorktree = basename(dirname(own)) === 'worktrees' && follow(join(own, 'gitdir'), /^(.+)$/m, own) === entry;
  if (isWorktree) return dirname(dirname(own));
  const isSubmodule = follow(join(own, 'config'), /^\s*worktree = (.+)$/m, own) === top;
  return isSubmodule ? own : undefined;
}

/** Where git keeps the index of the work tree at `top`, and where its settings. They differ for a linked worktree. */
export function gitDirsOf(top: string): { own: string; common: string } {
  const own = follow(join(top, '.git'), /^gitdir: (.+)$/m, top) ?? join(top, '.git');
  return { own, common: follow(join(own, 'commondir'), /^(.+)$/m, own) ?? own };
}

/** The real path that a small file of git's names. */
function follow(file: string, pattern: RegExp, base: string): string | undefined {
  const named = pattern.exec(smallFile(file) ?? '')?.[1];
  return named && attempt(() => realpathSync.native(resolve(base, named)));
}
