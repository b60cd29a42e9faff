import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { RunFault, unlessRunFault } from '../../support/failures';
import { checkCommit, findRepository, localPath, publicRemote } from './addresses';
import { createGitDirectory, safeName, tryLock, writeWhole } from './directory';
import { findCommits, lines } from './objects';
import { FETCH, git, GitError, type GitOptions, isNoSuchRef, NO_WORKFLOW_SCOPE, transfer } from './run';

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
/** A worker that makes a remote leaves a file of a unique name in this folder of it, by which pods know it again. */
const STAMPS = 'cyberine-stamps';
/** What a volume starts with, and what a rival that is making the same repository has written so far. */
const AS_GOOD_AS_EMPTY = /^(lost\+found|objects|refs|cyberine-stamps|(config|HEAD)(\.[\da-f-]{36})?)$/;
/** How long a remote counts as away after a run has missed it. It is longer than that run's pauses between tries. */
const AWAITED_MS = 2 * 60_000;
const REPACK_AFTER_BYTES = 4_000_000;
const NOT_GITHUB =
  'GitHub is a poor checkpoint remote: it wants that scope for any ref that adds a workflow file, and advises at most 6 ' +
  'pushes a minute. Set CYBERINE_CHECKPOINT_REMOTE to a volume or a plain git server.';

/** The pattern that matches all the refs of one run. */
export function refsOf(key: string): string {
  if (!/^\w[\w-]*$/.test(key)) throw new RunFault(`${JSON.stringify(key)} is not a workspace's key.`);
  return `refs/cyberine/${key}/*`;
}

/** A ref for a line, which is an unbroken series of checkpoints by one process. No other line has it, on any pod. */
export const newLine = (key: string) => refsOf(key).replace('*', `${Date.now()}-${randomBytes(6).toString('hex')}`);

/** `time` is when the line began. */
export function parseLine(ref: string): { key: string; time: number } | undefined {
  const [, key, time] = /^refs\/cyberine\/(\w[\w-]*)\/(\d+)-[\da-f]+$/.exec(ref) ?? [];
  return key === undefined ? undefined : { key, time: Number(time) };
}

/**
 * The repository that holds the checkpoints of all pods. If it is a path, it may be on a volume that is away for a while,
 * and a new one in its place would hide the checkpoints. So a pod makes one only where it knows of none before.
 */
export class Remote {
  readonly address: string;
  readonly isLocal: boolean;
  /** A file that exists once this pod has used the path, and holds the remote's stamp, if that has one. */
  private readonly note: string | undefined;
  private readonly wasThereAtStart: boolean;
  private awaitedUntil = 0;
  private bytesSinceRepack = 0;

  constructor(address: string, notesDir?: string) {
    const path = localPath(address);
    this.address = path ?? address;
    this.isLocal = path !== undefined;
    this.note = notesDir && join(notesDir, safeName(this.address));
    this.wasThereAtStart = this.gitDir !== undefined;
  }

  /** Its git directory, if it is on this machine and exists. */
  get gitDir(): string | undefined {
    return this.isLocal ? findRepository(this.address)?.commonDir : undefined;
  }

  /** Call it only when a run starts. Later in a run, a missing remote can only be one that is away. */
  async createIfNew(): Promise<void> {
    const { address, note } = this;
    if (!this.isLocal || this.gitDir !== undefined) return;
    if (this.wasThereAtStart || Date.now() < this.awaitedUntil || (note && existsSync(note))) throw this.away();
    await mkdir(address, { recursive: true });
    if ((await readdir(address)).every((name) => AS_GOOD_AS_EMPTY.test(name))) {
      await createGitDirectory(address, { config: CONFIG, [`${STAMPS}/${randomUUID()}`]: '' });
    }
    if (findRepository(address)) return;
    throw new RunFault(`The checkpoint remote ${address} is neither a git repository nor an empty folder.`);
  }

  /** Its address. Throws for a path that is away, or where a new pod, which could not know better, has made another. */
  async reach(): Promise<string> {
    const { address, gitDir, note } = this;
    if (this.isLocal && gitDir === undefined) {
      this.awaitedUntil = Date.now() + AWAITED_MS;
      throw this.away();
    }
    if (!gitDir || !note) return address;
    const stamps = (await readdir(join(gitDir, STAMPS)).catch(() => [])).filter((name) => !name.includes('.'));
    if (!existsSync(note)) await writeWhole(note, stamps[0] ?? '');
    if (stamps.length === 0 || stamps.includes(await readFile(note, 'utf8'))) return address;
    throw new GitError(
      `The checkpoint remote ${address} is not the repository that was there before. ` +
        `Put that one back or, to go on with the new one, delete ${note}.`,
    );
  }

  async push(refspecs: string[], options: GitOptions, flags: string[] = []): Promise<void> {
    // On one machine a thin pack saves nothing: the remote completes it with a second copy of each edited file.
    const args = ['push', ...flags, ...(this.isLocal ? ['--no-thin'] : [])];
    await transfer(args, await this.reach(), refspecs, options).catch((error: unknown) => {
      if (error instanceof Error && NO_WORKFLOW_SCOPE.test(error.message)) error.message += `\n${NOT_GITHUB}`;
      throw error;
    });
  }

  /** Keeps these commits for as long as the run's checkpoints. */
  async keep(key: string, commits: (string | undefined)[], options: GitOptions): Promise<void> {
    const refspecs = [...new Set(commits)].flatMap((id) => (id ? `${id}:${newLine(key)}` : []));
    if (refspecs.length > 0) await this.push(refspecs, options);
  }

  /** Copies commits by their ids, or patterns of refs under their own names. */
  async fetch(wanted: string[], options: GitOptions, flag = '--update-shallow'): Promise<void> {
    const input = lines(wanted.map((each) => (each.includes('*') ? `+${each}:${each}` : each)));
    await transfer([...FETCH, '--stdin', flag], await this.reach(), [], { ...options, input });
  }

  async list(pattern: string, options: GitOptions): Promise<string[]> {
    return (await transfer(['ls-remote', '--refs'], await this.reach(), [pattern], options)).match(/(?<=\t).+/g) ?? [];
  }

  /** Makes sure that `options.gitDir` has these commits of the run `key`, by fetching all of that run's checkpoints. */
  async obtain(key: string, commits: string[], options: GitOptions, flag?: string): Promise<void> {
    if (!(await firstMissing(commits, options))) return;
    await this.fetch([refsOf(key)], options, flag);
    const missing = await firstMissing(commits, options);
    if (missing === undefined) return;
    throw new RunFault(
      `The checkpoint ${missing} is not on ${publicRemote(this.address)}. ` +
        'It was pruned, or was pushed elsewhere: CYBERINE_CHECKPOINT_REMOTE must name the same repository everywhere.',
    );
  }

  /** Like `obtain`, but fetches only this commit where the remote allows it, and with `--depth=1` none before it. */
  async obtainOnly(key: string, commit: string, options: GitOptions, flag?: '--depth=1'): Promise<void> {
    if (!(await firstMissing([commit], options))) return;
    await this.fetch([commit], options, flag).catch((error: unknown) => {
      if (!isNoSuchRef(error)) throw error;
    });
    // An earlier fetch with `--depth=1` hides what lies behind its commit. To git, this depth means all of it.
    await this.obtain(key, [commit], options, '--depth=2147483647');
  }

  /** Like `obtainOnly`, for a commit that the caller can do without. */
  async has(key: string, commit: string, options: GitOptions): Promise<boolean> {
    return (await this.obtainOnly(key, commit, options).then(() => true, unlessRunFault)) ?? false;
  }

  /**
   * Git stores each pushed version of a file whole, until the repository is repacked. A host does that by itself. For a
   * path it falls to the pods, or a log that grows during a run would fill the disk with copies of itself.
   */
  async repackIfDue(editedBytes: number, signal: AbortSignal): Promise<void> {
    const { gitDir } = this;
    if (!gitDir || (this.bytesSinceRepack += editedBytes) < REPACK_AFTER_BYTES) return;
    const release = await tryLock(join(gitDir, 'objects'));
    if (!release) return;
    this.bytesSinceRepack = 0;
    const repack = (...flags: string[]) =>
      git(['repack', '-d', '-n', '--quiet', '--no-write-bitmap-index', ...flags], { gitDir, signal });
    try {
      // The second joins small packs and leaves large ones alone. It pairs a file's versions only once they are in packs.
      await repack();
      await repack('--geometric=10');
    } catch {
      // The checkpoint is safe as it is, and the next repack makes up for this one.
      signal.throwIfAborted();
    } finally {
      await release();
    }
  }

  private away(): GitError {
    return new GitError(
      `The checkpoint remote ${this.address} is not there. Is its volume mounted, and does every worker name the same ` +
        'CYBERINE_CHECKPOINT_REMOTE? If it is gone for good, make a new one there with "git init --bare".',
    );
  }
}

async function firstMissing(commits: string[], options: GitOptions): Promise<string | undefined> {
  commits.forEach(checkCommit);
  const found = await findCommits(commits, options);
  return commits.find((commit) => found.get(commit) !== commit);
}
