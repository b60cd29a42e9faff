import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { errorMessage } from '../../../workflows/support/text';
import { remove } from '../remove';
import { changesBetween, type Entries, list, removeEntries } from './entries';
import { GitError, isDiskFull } from './errors';
import { createGitDirectory, PRIVATE_CONFIG } from './git-directory';
import { type GitState, KEPT_FILES, KEPT_REFS, pathOfConflict, storeState } from './git-state';
import { type GitOptions, gitText } from './run-git';
import { UntrustedRepository } from './untrusted-repository';

/** How the model's index differs from the base, which decides whether a file that a rule ignores is part of the work. */
export interface Tracking {
  added: ReadonlySet<string>;
  removed: ReadonlySet<string>;
  modified: Entries;
}

/** Follows the model's .git from one checkpoint to the next. */
export class StateReader {
  private readonly repository: UntrustedRepository;
  /** A git directory of the worker's, with a copy of the model's objects and index. */
  private readonly copy: string;
  private hasCopy = false;
  /** The files, refs and version of the index, when they were last read. */
  private seen: string | undefined;
  private tracking: Tracking | undefined;

  /** `commit` is where `state` is stored, if it is. */
  constructor(
    private readonly place: { gitDir: string; workTree: string },
    private readonly base: string,
    private state: GitState,
    private commit: string | undefined,
  ) {
    this.repository = new UntrustedRepository(join(place.workTree, '.git'));
    this.copy = join(place.gitDir, 'model');
  }

  /** A .git that the model has broken leaves the state as it last was, and `problem` says why, once. */
  async read(signal: AbortSignal): Promise<{ commit?: string; tracking: Tracking; problem?: string }> {
    const options = { gitDir: this.place.gitDir, signal };
    let seen = '';
    let problem;
    try {
      const files = this.repository.texts(KEPT_FILES);
      const refs = this.repository.refs(KEPT_REFS);
      seen = JSON.stringify([files, refs, this.repository.indexVersion]);
      if (seen !== this.seen) await this.update({ files, refs }, options);
    } catch (error) {
      this.hasCopy = false;
      signal.throwIfAborted();
      if (isDiskFull(error)) throw error;
      if (seen !== this.seen) problem = errorMessage(error);
    }
    this.seen = seen;
    this.tracking ??= await this.compareWithBase(options);
    return { commit: this.commit, tracking: this.tracking, problem };
  }

  private async update({ files, refs }: Pick<GitState, 'files' | 'refs'>, options: GitOptions): Promise<void> {
    if (!/^(ref: refs\/\S+|[\da-f]{40})\s*$/.test(files.HEAD ?? '')) throw new GitError('.git has no valid HEAD.');
    if (!this.hasCopy) {
      await remove(this.copy);
      await createGitDirectory(this.copy, { config: PRIVATE_CONFIG, borrow: options.gitDir });
      this.hasCopy = true;
    }
    await rm(join(this.copy, 'index'), { force: true });
    await this.repository.copyInto(this.copy);
    const state = { files, refs, ...(await readIndex({ ...options, gitDir: this.copy })) };
    if (JSON.stringify(state) === JSON.stringify(this.state)) return;
    this.commit = await storeState(state, this.base, this.copy, options);
    this.state = state;
    this.tracking = undefined;
  }

  private async compareWithBase(options: GitOptions): Promise<Tracking> {
    const { index, intents, conflicts } = this.state;
    const changes = await changesBetween(this.base, index, options);
    const paths = (wanted: string) => changes.flatMap(({ path, status }) => (status === wanted ? path : []));
    const added = new Set([...paths('A'), ...intents, ...conflicts.map(pathOfConflict)]);
    const modified = new Map(changes.filter(({ status }) => status === 'M').map(({ path, entry }) => [path, entry]));
    return { added, modified, removed: new Set(paths('D').filter((path) => !added.has(path))) };
  }
}

async function readIndex(options: GitOptions): Promise<Pick<GitState, 'index' | 'conflicts' | 'intents'>> {
  let conflicts: string[] = [];
  const index = await gitText(['write-tree'], options).catch(async () => {
    conflicts = await list(['ls-files', '-z', '--unmerged'], options);
    await removeEntries(conflicts.map(pathOfConflict), options);
    return gitText(['write-tree'], options);
  });
  const intents = await list(
    ['diff-index', '-z', '--cached', '--name-only', '--ita-visible-in-index', index, '--'],
    options,
  );
  return { index, conflicts, intents };
}
