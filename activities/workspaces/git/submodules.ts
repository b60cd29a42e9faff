import { readdirSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { errorMessage } from '../../../workflows/support/text';
import { attempt } from '../../support/paths';
import { RunFault } from '../../support/failures';
import { readCheckpoint } from './checkpoint-format';
import type { Author } from './commits';
import { changesBetween, type Entries, entriesOf, GITLINK, readable, removeEntries, setEntries } from './entries';
import { PermanentGitError } from './errors';
import { removeStaleLocks, setting } from './git-directory';
import { headOf, initialState } from './git-state';
import { type Gitlink, gitlinksIn } from './gitmodules';
import { digest } from './ref-names';
import { Snapshots } from './snapshots';
import type { SourceCache } from './source-cache';
import type { Tracking } from './state-reader';
import { UntrustedRepository } from './untrusted-repository';
import { WorkTree } from './work-tree';

export interface Surroundings {
  author: Author;
  /** Refuses an address that a run's `repo` could not be. */
  cacheOf(repo: string): Promise<SourceCache>;
  warn(text: string): void;
}

const UNTOUCHED: Tracking = { added: new Set(), removed: new Set(), modified: new Map() };
const PATHS_NAMED = 10;

/**
 * The submodules of a work tree. A checkpoint holds only the commit that each is at, and that must be one of its
 * source's. So any other change inside one is undone, and the model is told.
 */
export class Submodules {
  private readonly filled = new Map<string, Submodule>();
  /** The commit that the index has for each path. */
  private pinned = new Map<string, string>();
  private readonly warnedOf = new Set<string>();

  /** `prefix` leads from the top of the checkout to `place`. */
  constructor(
    private readonly place: { gitDir: string; workTree: string },
    private readonly links: Gitlink[],
    private readonly surroundings: Surroundings,
    private readonly prefix = '',
  ) {}

  get isEmpty(): boolean {
    return this.links.length === 0;
  }

  /** For the model's .git, so that `git submodule` takes them as initialised. */
  get config(): string {
    const section = ({ name, repo }: { name: string; repo: string }) =>
      `[submodule ${setting(name)}]\n  url = ${setting(repo)}\n  active = true\n`;
    return this.links.map(({ origin }) => (origin ? section(origin) : '')).join('');
  }

  /** The git directories whose objects the model's git reads. */
  get gitDirs(): string[] {
    return [...this.filled.values()].flatMap((submodule) => submodule.gitDirs);
  }

  /** Puts each at the commit that the tree `entries`, which has just been written, has for it. */
  async write(entries: Entries, signal: AbortSignal): Promise<void> {
    const present = this.links.filter(({ path }) => entries.get(path)?.startsWith(GITLINK));
    this.pinned = new Map(present.map(({ path }) => [path, entries.get(path)?.slice(-40) ?? '']));
    for (const link of present) await this.fill(link, signal);
  }

  /** Call it before a snapshot. It brings the index up to date with them, and undoes what cannot be kept. */
  async settle({ removed }: Tracking, snapshots: Snapshots, signal: AbortSignal): Promise<void> {
    const options = { ...this.place, signal };
    for (const link of this.links) {
      const { path } = link;
      const folder = this.folderOf(path);
      const before = this.pinned.get(path);
      if (folder === undefined || removed.has(path)) {
        if (!before) continue;
        snapshots.invalidate();
        await removeEntries([path], options);
        this.pinned.delete(path);
        continue;
      }
      const submodule = before ? this.filled.get(path) : undefined;
      const commit = (await submodule?.settle(signal)) ?? before ?? link.commit;
      if (commit !== before) {
        snapshots.invalidate();
        await setEntries([[path, `${GITLINK} ${commit}`]], options);
      }
      this.pinned.set(path, commit);
      if (submodule) continue;
      if (readdirSync(folder).length > 0 && (link.origin || !this.warnedOf.has(path))) {
        this.warnedOf.add(path);
        this.surroundings.warn(`${this.prefix}${readable(path)} is a submodule. What you put inside it is not kept.`);
      }
      await this.fill(link, signal);
    }
  }

  private async fill({ path, origin }: Gitlink, signal: AbortSignal): Promise<void> {
    const [folder, commit] = [this.folderOf(path), this.pinned.get(path)];
    if (!origin || !folder || !commit) return;
    const name = this.prefix + readable(path);
    try {
      const files = new WorkTree(join(this.place.gitDir, 'modules', digest(path)), folder);
      const submodule = new Submodule(name, files, await this.surroundings.cacheOf(origin.repo), this.surroundings);
      await submodule.write(commit, signal);
      this.filled.set(path, submodule);
    } catch (error) {
      throw error instanceof RunFault
        ? new PermanentGitError(`The submodule ${name} cannot be checked out: ${errorMessage(error)}`)
        : error;
    }
  }

  /** Its folder, if that is one and no link leads to it. */
  private folderOf(path: string): string | undefined {
    const { workTree } = this.place;
    const folder = join(workTree, readable(path));
    const isReal = () => realpathSync.native(folder) === join(realpathSync.native(workTree), readable(path));
    return attempt(() => isReal() && statSync(folder).isDirectory()) ? folder : undefined;
  }
}

class Submodule {
  private at: { commit: string; tree: string; snapshots: Snapshots; nested: Submodules } | undefined;

  constructor(
    private readonly name: string,
    private readonly files: WorkTree,
    private readonly cache: SourceCache,
    private readonly surroundings: Surroundings,
  ) {}

  get gitDirs(): string[] {
    return [this.files.place.gitDir, this.cache.gitDir, ...(this.at?.nested.gitDirs ?? [])];
  }

  /** Ignored files stay. */
  async write(commit: string, signal: AbortSignal): Promise<void> {
    const { files, cache, surroundings } = this;
    const options = { gitDir: files.place.gitDir, signal };
    await cache.obtain(commit, signal);
    await (files.isIntact ? removeStaleLocks(options.gitDir) : files.clear(cache.gitDir));
    await files.configure();
    const entries = await entriesOf(commit, options);
    await files.conversions.writeConverted(commit, [...entries.keys()], signal);
    await files.removeUntracked(signal);
    const nested = new Submodules(
      files.place,
      await gitlinksIn(entries, cache.source.repo, options),
      surroundings,
      `${this.name}/`,
    );
    await nested.write(entries, signal);
    const { tree } = await readCheckpoint({ base: commit, commit }, options);
    const state = {
      ...initialState(commit, tree, await cache.tagsUpTo(commit, signal)),
      files: { HEAD: `${commit}\n` },
    };
    await files.giveRepository(state, surroundings.author, nested.config, signal);
    await files.markComplete();
    this.at = { commit, tree, nested, snapshots: new Snapshots(files.place, commit, files.conversions) };
  }

  /** Returns the commit that it is at. */
  async settle(signal: AbortSignal): Promise<string | undefined> {
    if (!this.at) return undefined;
    const { commit, tree, snapshots, nested } = this.at;
    const repository = new UntrustedRepository(join(this.files.place.workTree, '.git'));
    const head = attempt(() => headOf({ files: repository.texts(['HEAD']), refs: repository.refs(['refs/heads']) }));
    await nested.settle(UNTOUCHED, snapshots, signal);
    const found = await snapshots.take(Promise.resolve({ tracking: UNTOUCHED }), signal);
    if (head === commit && found === tree) return commit;

    const target = head && (await this.isAtSource(head, signal)) ? head : commit;
    const changes = await changesBetween(target, found, { gitDir: this.files.place.gitDir, signal });
    if (changes.length > 0 || head !== target) {
      const paths = changes.slice(0, PATHS_NAMED).map(({ path }) => `${this.name}/${readable(path)}`);
      this.surroundings.warn(
        `Changes inside the submodule ${this.name} cannot be kept, and were undone: ${paths.join(', ') || 'its HEAD'}. ` +
          'You may only check out another commit of its own repository there.',
      );
    }
    await this.write(target, signal);
    return target;
  }

  private async isAtSource(commit: string, signal: AbortSignal): Promise<boolean> {
    try {
      await this.cache.obtain(commit, signal);
      return true;
    } catch (error) {
      if (error instanceof PermanentGitError) return false;
      throw error;
    }
  }
}
