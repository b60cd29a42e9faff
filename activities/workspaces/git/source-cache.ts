import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { lock } from 'proper-lockfile';
import { checkRef, checkRepo, localPath } from './addresses';
import { GitError, PermanentGitError } from './errors';
import { createGitDirectory, PRIVATE_CONFIG, removeStaleLocks } from './git-directory';
import { findRepository } from './local-repository';
import { findCommit, gitOnline } from './run-git';

const NO_SUCH_REF = /couldn't find remote ref|not our ref|unadvertised object/i;
// Hosts answer for a repository that does not exist as they do for a private one.
const NO_SUCH_REPO =
  /not appear to be a git repo|repository.* not (found|exported)|could not be found|could not read (Username|Password)|Authentication failed|Permission denied \(|mismatched algorithms/i;

const digest = (text: string) => createHash('sha256').update(text).digest('hex').slice(0, 32);

/** A pod's bare clone of one source repo. It never holds a checkpoint, so every run on that source may read it. */
export class SourceCache {
  readonly gitDir: string;

  constructor(
    cacheDir: string,
    private readonly repo: string,
  ) {
    this.gitDir = join(cacheDir, `${digest(repo)}.git`);
  }

  async create(): Promise<void> {
    if (!existsSync(join(this.gitDir, 'HEAD'))) await createGitDirectory(this.gitDir, { config: PRIVATE_CONFIG });
  }

  /** Fetches what `ref` stands for now, and returns that commit. */
  async update(ref: string, signal: AbortSignal): Promise<string> {
    checkRepo(this.repo);
    checkRef(ref);
    await this.create();
    const release = await this.lock(signal);
    try {
      await removeStaleLocks(this.gitDir);
      const commit = await this.resolve(ref, signal);
      if (commit === undefined) throw new PermanentGitError(`The repo ${this.repo} has no commit at ${ref}.`);
      return commit;
    } finally {
      await release().catch(() => undefined);
    }
  }

  private async resolve(ref: string, signal: AbortSignal): Promise<string | undefined> {
    const options = { gitDir: this.gitDir, signal };
    const copy = `refs/asked/${digest(ref)}`;
    if (await this.fetch([`+${ref}:${copy}`], signal)) return findCommit(copy, options);
    if (!/^[\da-f]{4,40}$/i.test(ref)) return undefined;
    // No server looks up an abbreviated id, and some refuse a whole one.
    await this.fetch(['+refs/heads/*:refs/all/heads/*', '+refs/tags/*:refs/all/tags/*'], signal);
    return findCommit(ref, options);
  }

  /** Says whether the source had the refs. */
  private async fetch(refspecs: string[], signal: AbortSignal): Promise<boolean> {
    const args = ['fetch', '--quiet', '--no-tags', '--prune', '--update-shallow', '--no-recurse-submodules'];
    try {
      await gitOnline([...args, ...this.address(), ...refspecs], { gitDir: this.gitDir, signal });
      return true;
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      if (NO_SUCH_REF.test(error.message)) return false;
      if (!NO_SUCH_REPO.test(error.message)) throw error;
      throw new PermanentGitError(`The worker cannot read the repo ${this.repo}: ${error.message}`);
    }
  }

  private address(): string[] {
    const path = localPath(this.repo);
    if (path === undefined) return ['--', this.repo];
    const found = findRepository(path);
    if (!found) throw new PermanentGitError(`There is no git repository at ${path}.`);
    // --strict keeps git to the directory that `checkRepo` reported.
    return ['--upload-pack=git upload-pack --strict', '--', found.gitDir];
  }

  private async lock(signal: AbortSignal): Promise<() => Promise<void>> {
    for (;;) {
      try {
        // A frozen worker loses the lock. That can fail a fetch, which is retried, and must not end the process.
        return await lock(this.gitDir, { stale: 10_000, update: 2000, onCompromised: () => undefined });
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'ELOCKED') throw error;
      }
      await sleep(10 + Math.random() * 40);
      signal.throwIfAborted();
    }
  }
}
