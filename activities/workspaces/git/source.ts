import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { RunFault } from '../../support/failures';
import { checkRef, checkRepo, findRepository, localPath } from './addresses';
import type { Branches } from './checkpoint-format';
import { createGitDirectory, removeStaleLocks, safeName, tryLock } from './directory';
import { findCommit, findCommits, lines } from './objects';
import { FETCH, git, GitError, type GitOptions, isNoSuchRef, transfer } from './run';

// Hosts answer for a repository that does not exist as they do for a private one.
const NO_ACCESS = [
  /not appear to be a git repo|repository.* not (found|exported)|could not be found|returned error: 40[134]/i,
  /could not read (Username|Password)|Authentication failed|Permission denied|Permission to .* denied/i,
  /not allowed to (push|upload)|marked as read.only|service not enabled/i,
  /Host key verification failed|certificate (problem|verification failed)/i,
];

// --strict keeps git to the directory that `checkRepo` reported.
const READ_LOCAL = '--upload-pack=git upload-pack --strict';
// Whatever the repository's own setting, someone's checked-out branch is not ours to move.
const WRITE_LOCAL = '--receive-pack=git -c receive.denyCurrentBranch=refuse receive-pack';
const FETCH_SOURCE = [...FETCH, '--update-shallow', '--prune'];
const DEFAULT_BRANCH = /^ref: refs\/heads\/(.+)\tHEAD$/m;
const ALL_TAGS = '+refs/tags/*:refs/tags/*';

/** A repo that runs start from and publish to, reached with the worker's credentials. */
export class Source {
  /** The pod's bare clone of it. That never holds a checkpoint, so every run on this source may read it. */
  readonly clone: string;

  constructor(
    readonly repo: string,
    clonesDir: string,
  ) {
    this.clone = join(clonesDir, `${safeName(repo)}.git`);
  }

  /** Where git finds it. */
  get address(): string {
    checkRepo(this.repo);
    const path = localPath(this.repo);
    if (path === undefined) return this.repo;
    const found = findRepository(path);
    if (!found) throw new RunFault(`There is no git repository at ${path}.`);
    return found.gitDir;
  }

  /** Makes the clone, empty, unless it exists. Returns its git directory. */
  async createClone(): Promise<string> {
    if (!existsSync(join(this.clone, 'HEAD'))) await createGitDirectory(this.clone);
    return this.clone;
  }

  /** Brings into the clone all that a run needs to start at `ref`, which is the commit `base`. */
  async fetchStart(ref: string, signal: AbortSignal): Promise<Branches & { base: string }> {
    const { branch, defaultBranch } = await this.findBranches(ref, signal);
    const kept = `refs/asked/${safeName(`refs/heads/${defaultBranch}`)}`;
    const isOther = defaultBranch !== undefined && defaultBranch !== branch;
    const base = await this.update(ref, signal, isOther ? [`+refs/heads/${defaultBranch}:${kept}`] : []);
    const tip = isOther && (await findCommit(kept, { gitDir: this.clone, signal }));
    const [start, name] = [branch, defaultBranch].map((each) => each && Buffer.from(each).toString('latin1'));
    const tips = { ...(name && tip && { [name]: tip }), ...(start && { [start]: base }) };
    return { base, tips, start, defaultBranch: name ?? '' };
  }

  /** Brings the tags into the clone, any further `refspecs`, and what `ref` stands for now. Returns that commit. */
  private async update(ref: string, signal: AbortSignal, refspecs: string[] = []): Promise<string> {
    checkRef(ref);
    const options = { gitDir: await this.createClone(), signal };
    let release;
    while (!(release = await tryLock(this.clone))) {
      await sleep(10 + Math.random() * 40);
      signal.throwIfAborted();
    }
    try {
      await removeStaleLocks(this.clone);
      let commit = await this.fetch(ref, options, [ALL_TAGS, ...refspecs]);
      if (commit === undefined && /^[\da-f]{4,40}$/i.test(ref)) {
        // No server looks up an abbreviated id, and some refuse a whole one.
        await this.exchange(FETCH_SOURCE, ['+refs/heads/*:refs/all/heads/*', ALL_TAGS, ...refspecs], options);
        commit = await findCommit(ref, options);
      }
      if (commit === undefined) throw new RunFault(`The repo ${this.repo} has no commit at ${ref}.`);
      await git(['gc', '--auto', '--quiet'], options);
      return commit;
    } finally {
      await release();
    }
  }

  /** Where these branches, or `HEAD`, are now. It asks once, and fetches only what the clone lacks. */
  async fetchTips(branches: (string | undefined)[], signal: AbortSignal) {
    const refs = branches.map((name) => (name === undefined || name === 'HEAD' ? name : `refs/heads/${name}`));
    const asked = refs.filter((ref) => ref !== undefined);
    asked.forEach(checkRef);
    const options = { gitDir: await this.createClone(), signal };
    const listing = await this.exchange(['ls-remote', '--symref'], asked, options);
    const listed = new Map([...listing.matchAll(/^(\w+)\t(.+)/gm)].map(([, id = '', ref = '']) => [ref, id]));
    const present = await findCommits([...listed.values()], options);
    for (const [ref, id] of listed) {
      // A branch that has just been deleted may still be had by its commit.
      if (asked.includes(ref) && !present.has(id))
        listed.set(ref, await this.update(ref, signal).catch(() => this.update(id, signal)));
    }
    return { tips: refs.map((ref) => listed.get(ref ?? '')), defaultBranch: DEFAULT_BRANCH.exec(listing)?.[1] };
  }

  /** Brings a commit into the clone, unless it is there. */
  async obtain(commit: string, signal: AbortSignal): Promise<void> {
    if (!(await findCommit(commit, { gitDir: await this.createClone(), signal }))) await this.update(commit, signal);
  }

  /** The clone's tags in the history of `commit`, as ids by their full names. */
  async tagsUpTo(commit: string, signal: AbortSignal): Promise<Record<string, string>> {
    const args = ['for-each-ref', `--merged=${commit}`, '--format=%(refname) %(objectname)', 'refs/tags'];
    const listing = (await git(args, { gitDir: this.clone, signal })).toString('latin1');
    return Object.fromEntries([...listing.matchAll(/^(.+) (\w+)$/gm)].map(([, name = '', id = '']) => [name, id]));
  }

  /** Fetches `ref`, and any `patterns`, into `options.gitDir`. Returns its commit, unless the source has none. */
  async fetch(ref: string, options: GitOptions, patterns: string[] = []): Promise<string | undefined> {
    // Pruning does not expand a short name as fetching does, and would delete a destination that exists.
    const arrival = `refs/arriving/${randomUUID()}`;
    try {
      await this.exchange(FETCH_SOURCE, [`${ref}:${arrival}`, ...patterns], options);
    } catch (error) {
      if (isNoSuchRef(error)) return undefined;
      throw error;
    }
    const commit = await findCommit(arrival, options);
    // With a lasting ref on it, the next fetch can tell the source that this commit is here.
    const keep = commit ? [`update refs/asked/${safeName(ref)} ${commit}`] : [];
    await git(['update-ref', '--stdin'], { ...options, input: lines([`delete ${arrival}`, ...keep]) });
    return commit;
  }

  /** Sets `ref`, if it is still at `expected`, or is still absent. */
  async push(commit: string, ref: string, expected: string | undefined, options: GitOptions): Promise<void> {
    await this.exchange(['push', `--force-with-lease=${ref}:${expected ?? ''}`], [`${commit}:${ref}`], options);
  }

  /** The short name of the branch that `ref` stands for, if it stands for one. */
  async branchOf(ref: string, signal: AbortSignal): Promise<string | undefined> {
    return (await this.findBranches(ref, signal)).branch;
  }

  private async findBranches(ref: string, signal: AbortSignal): Promise<{ branch?: string; defaultBranch?: string }> {
    checkRef(ref);
    const options = { gitDir: await this.createClone(), signal };
    const listing = await this.exchange(['ls-remote', '--symref'], [ref, 'HEAD'], options);
    const defaultBranch = DEFAULT_BRANCH.exec(listing)?.[1];
    if (ref === 'HEAD') return { branch: defaultBranch, defaultBranch };
    const names = new Set(listing.match(/(?<=\t).+/g));
    // In the order in which a fetch tries them.
    const meanings = ['', 'refs/', 'refs/tags/', 'refs/heads/'].map((prefix) => prefix + ref);
    return { branch: /^refs\/heads\/(.+)/.exec(meanings.find((name) => names.has(name)) ?? '')?.[1], defaultBranch };
  }

  /** Runs a fetch, a push or an ls-remote. A refusal of access is a `RunFault`. */
  async exchange(args: string[], refs: string[], options: GitOptions): Promise<string> {
    const writes = args[0] === 'push';
    const local = localPath(this.repo) === undefined ? [] : [writes ? WRITE_LOCAL : READ_LOCAL];
    try {
      return await transfer([...args, ...local], this.address, refs, options);
    } catch (error) {
      if (!(error instanceof GitError && NO_ACCESS.some((words) => words.test(error.message)))) throw error;
      throw new RunFault(`The worker cannot ${writes ? 'push to' : 'read'} the repo ${this.repo}: ${error.message}`);
    }
  }
}
