import { mkdir, mkdtemp, readdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { checkCommit, localPath, publicRemote } from './addresses';
import { PermanentGitError } from './errors';
import { createGitDirectory, PRIVATE_CONFIG } from './git-directory';
import { findRepository } from './local-repository';
import { refsOf } from './ref-names';
import { findCommit, type GitOptions, gitOnline } from './run-git';

const CONFIG = `[core]
  bare = true
  # Not the hooks that the user set for all repositories.
  hooksPath = hooks
[receive]
  denyNonFastForwards = true
  shallowUpdate = true
  # A push must not wait for housekeeping. Pruning does it.
  autogc = false
[maintenance]
  auto = false
`;
/** What a volume starts with, and what a rival that is making the same repository has written so far. */
const AS_GOOD_AS_EMPTY = /^(lost\+found|objects|refs|(config|HEAD)(\.[\da-f-]{36})?)$/;

/** The repository that holds the checkpoints of all pods. */
export class Remote {
  private readonly address: string;
  readonly path: string | undefined;

  constructor(address: string) {
    this.path = localPath(address);
    this.address = this.path ?? address;
  }

  /** Its git directory, if it is on this machine and exists. */
  get gitDir(): string | undefined {
    return this.path === undefined ? undefined : findRepository(this.path)?.commonDir;
  }

  get isMissing(): boolean {
    return this.path !== undefined && this.gitDir === undefined;
  }

  async push(refspecs: string[], options: GitOptions, flags: string[] = []): Promise<void> {
    if (this.path !== undefined && this.isMissing) await this.create(this.path);
    await gitOnline(['push', '--quiet', ...flags, '--', this.address, ...refspecs], options);
  }

  /** Copies refs, or patterns of refs, under their own names. */
  async fetch(refs: string[], options: GitOptions, flags = ['--update-shallow']): Promise<void> {
    const args = ['fetch', '--quiet', '--no-tags', '--no-recurse-submodules', '--no-auto-gc', '--stdin', ...flags];
    await gitOnline([...args, '--', this.address], {
      ...options,
      input: refs.map((ref) => `+${ref}:${ref}\n`).join(''),
    });
  }

  async list(pattern: string, options: GitOptions): Promise<string[]> {
    const listing = await gitOnline(['ls-remote', '--refs', '--', this.address, pattern], options);
    return listing.toString().match(/(?<=\t).+/g) ?? [];
  }

  /** Makes sure that `options.gitDir` has these commits of the run `key`. */
  async obtain(key: string, commits: string[], options: GitOptions): Promise<void> {
    commits.forEach(checkCommit);
    const firstMissing = async () => {
      const found = await Promise.all(commits.map((commit) => findCommit(commit, options)));
      return commits.find((commit) => !found.includes(commit));
    };
    if ((await firstMissing()) === undefined) return;
    if (!this.isMissing) await this.fetch([refsOf(key)], options);
    const missing = await firstMissing();
    if (missing === undefined) return;
    throw new PermanentGitError(
      `The checkpoint ${missing} is not on ${publicRemote(this.address)}. ` +
        'It was pruned, or was pushed elsewhere: CYBERINE_CHECKPOINT_REMOTE must name the same repository everywhere.',
    );
  }

  /** Lends `use` an empty repository to fetch into, which reads a local remote's objects in place. */
  async inspect<T>(use: (options: GitOptions) => Promise<T>): Promise<T> {
    const gitDir = await mkdtemp(resolve(join(tmpdir(), 'cyberine-git-')));
    try {
      await createGitDirectory(gitDir, { config: PRIVATE_CONFIG, borrow: this.gitDir });
      return await use({ gitDir });
    } finally {
      await rm(gitDir, { recursive: true, force: true });
    }
  }

  private async create(path: string): Promise<void> {
    await mkdir(path, { recursive: true });
    const names = await readdir(path);
    if (names.every((name) => AS_GOOD_AS_EMPTY.test(name))) await createGitDirectory(path, { config: CONFIG });
    if (this.isMissing) {
      throw new PermanentGitError(`The checkpoint remote ${path} is neither a git repository nor an empty folder.`);
    }
  }
}
