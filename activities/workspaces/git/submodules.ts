import { readdirSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { RunFault } from '../../support/failures';
import { attempt } from '../../support/paths';
import { initialState, type Trees } from './checkpoint-format';
import { removeStaleLocks, safeName, setting } from './directory';
import { ModelRepository } from './model-repository';
import { type Author, changesBetween, type Entries, entriesOf, GITLINK, idOf, list, readable, show } from './objects';
import { GitError, type GitOptions } from './run';
import type { Source } from './source';
import { WorkTree } from './work-tree';

const PATHS_NAMED = 10;

/** What submodules need of the checkout that they are in. */
interface Host {
  author(): Promise<Author>;
  /** Refuses an address that a run's `repo` could not be. */
  sourceAt(repo: string): Promise<Source>;
  warn(text: string): void;
}

interface Gitlink {
  path: string;
  commit: string;
  /** Absent if .gitmodules gives no address, or says not to check it out. */
  origin?: { name: string; repo: string };
}

/** A submodule whose files have been written. */
interface Filled {
  source: Source;
  files: WorkTree;
  repository: ModelRepository;
  commit: string;
  entries: Entries;
  trees: Trees;
  nested: Submodules;
}

/**
 * The submodules of a work tree. A checkpoint holds only the commit that each is at, and that must be one of its
 * source's. So any other change inside one is undone, and the model is told.
 */
export class Submodules {
  private readonly filled = new Map<string, Filled>();
  /** The commit of each that is part of the work, by path. */
  private readonly pinned = new Map<string, string>();
  private readonly warnedOf = new Set<string>();

  /** `prefix` leads from the top of the checkout to `files`. */
  constructor(
    private readonly host: Host,
    private readonly files: WorkTree,
    readonly links: Gitlink[] = [],
    private readonly prefix = '',
  ) {}

  /** For the model's .git, so that `git submodule` takes them as initialised. */
  get config(): string {
    const section = ({ name, repo }: { name: string; repo: string }) =>
      `[submodule ${setting(name)}]\n  url = ${setting(repo)}\n  active = true\n`;
    return this.links.map(({ origin }) => (origin ? section(origin) : '')).join('');
  }

  /** The git directories whose objects the model's git reads. */
  get gitDirs(): string[] {
    return [...this.filled.values()].flatMap(({ files, source, nested }) => [
      files.gitDir,
      source.clone,
      ...nested.gitDirs,
    ]);
  }

  /** Their files at every depth, each with the prefix that leads there from the top of the checkout. */
  get workTrees(): { prefix: string; files: WorkTree }[] {
    return [...this.filled].flatMap(([path, { files, nested }]) => [
      { prefix: `${this.nameOf(path)}/`, files },
      ...nested.workTrees,
    ]);
  }

  /** Puts each at the commit that `tree`, whose files have just been written, has for it. */
  async write(tree: string, signal: AbortSignal): Promise<void> {
    if (this.links.length === 0) return;
    const entries = await entriesOf(tree, { gitDir: this.files.gitDir, signal });
    this.pinned.clear();
    for (const link of this.links) {
      const entry = entries.get(link.path);
      if (entry?.startsWith(GITLINK)) await this.fill(link, idOf(entry), signal);
    }
  }

  /** Undoes what cannot be kept, and returns their entries for a snapshot. `tracked` are those of the model's index. */
  async settle(tracked: Entries, signal: AbortSignal): Promise<Entries> {
    for (const link of this.links) {
      const { path, origin } = link;
      const [folder, commit, filled] = [this.folderOf(path), this.pinned.get(path), this.filled.get(path)];
      if (folder === undefined || !tracked.get(path)?.startsWith(GITLINK)) this.pinned.delete(path);
      else if (commit && filled) await this.undoChanges(link, filled, signal);
      else {
        if (readdirSync(folder).length > 0 && (origin || !this.warnedOf.has(path))) {
          this.warnedOf.add(path);
          this.host.warn(`${this.nameOf(path)} is a submodule. What you put inside it is not kept.`);
        }
        await this.fill(link, commit ?? link.commit, signal);
      }
    }
    return new Map([...this.pinned].map(([path, commit]) => [path, `${GITLINK} ${commit}`]));
  }

  private async undoChanges(link: Gitlink, filled: Filled, signal: AbortSignal): Promise<void> {
    const { source, files, repository, commit, entries, trees, nested } = filled;
    const { head } = repository;
    const submodules = await nested.settle(entries, signal);
    const { tree } = (filled.trees = await files.snapshot(trees, { tracked: entries, submodules }, signal));
    const changesSince = (from: string) => changesBetween(from, tree, { gitDir: files.gitDir, signal });
    if (head === commit && (await changesSince(commit)).size === 0) return;

    const target = head && (await isAtSource(source, head, signal)) ? head : commit;
    const changed = [...(await changesSince(target)).keys()];
    if (changed.length > 0 || head !== target) {
      const name = this.nameOf(link.path);
      const paths = changed.slice(0, PATHS_NAMED).map((path) => `${name}/${readable(path)}`);
      this.host.warn(
        `Changes inside the submodule ${name} cannot be kept, and were undone: ${paths.join(', ') || 'its HEAD'}. ` +
          'You may only check out another commit of its own repository there.',
      );
    }
    await this.fill(link, target, signal);
  }

  /** Writes the files of one at `commit`. Its ignored files stay. */
  private async fill({ path, origin }: Gitlink, commit: string, signal: AbortSignal): Promise<void> {
    const { host } = this;
    const [folder, name] = [this.folderOf(path), this.nameOf(path)];
    this.pinned.set(path, commit);
    if (!origin || !folder) return;
    const files = new WorkTree(join(this.files.gitDir, 'modules', safeName(path)), folder);
    const options = { gitDir: files.gitDir, signal };
    try {
      const source = await host.sourceAt(origin.repo);
      await source.obtain(commit, signal);
      await (files.isIntact ? removeStaleLocks(files.gitDir) : files.clear(source.clone));
      await files.configure();
      const entries = await entriesOf(commit, options);
      const trees = await files.writeAsClone(await show('%T', commit, options), [...entries.keys()], signal);
      await files.removeUntracked(signal);
      const nested = new Submodules(host, files, await gitlinksIn(entries, source.repo, options), `${name}/`);
      await nested.write(commit, signal);
      const state = initialState(commit, trees.tree, await source.tagsUpTo(commit, signal));
      state.files.HEAD = `${commit}\n`;
      const repository = await ModelRepository.create(files, state, await host.author(), nested.config, signal);
      await files.markComplete();
      this.filled.set(path, { source, files, repository, commit, entries, trees, nested });
    } catch (error) {
      if (error instanceof RunFault)
        throw new RunFault(`The submodule ${name} cannot be checked out: ${error.message}`);
      throw error;
    }
  }

  private nameOf(path: string): string {
    return this.prefix + readable(path);
  }

  /** Its folder, if that is one and no link leads to it. */
  private folderOf(path: string): string | undefined {
    const folder = join(this.files.path, readable(path));
    const isReal = () => realpathSync.native(folder) === join(realpathSync.native(this.files.path), readable(path));
    return attempt(() => isReal() && statSync(folder).isDirectory()) ? folder : undefined;
  }
}

async function isAtSource(source: Source, commit: string, signal: AbortSignal): Promise<boolean> {
  try {
    await source.obtain(commit, signal);
    return true;
  } catch (error) {
    if (error instanceof RunFault) return false;
    throw error;
  }
}

/** The submodules among `entries`, which are those of a commit of `repo`. With no `repo`, none is checked out. */
export async function gitlinksIn(entries: Entries, repo: string | undefined, options: GitOptions): Promise<Gitlink[]> {
  const links = [...entries].filter(([, entry]) => entry.startsWith(GITLINK));
  const file = links.length > 0 && repo !== undefined && entries.get('.gitmodules');
  const read = (blob: string) =>
    list(['config', '-z', '--no-includes', '--list', '--blob', blob], options).catch((error: unknown) => {
      throw error instanceof GitError
        ? new RunFault(`The .gitmodules of ${repo} is not valid: ${error.message}`)
        : error;
    });
  const rows = file ? await read(idOf(file)) : [];
  const settings = new Map(rows.map((row) => [row.split('\n', 1).join(), row.slice(row.indexOf('\n') + 1)]));
  return links.map(([path, entry]) => {
    const [key = ''] =
      [...settings].findLast(([key, value]) => value === path && /^submodule\..+\.path$/.test(key)) ?? [];
    const name = key.slice('submodule.'.length, -'.path'.length);
    const url = settings.get(`submodule.${name}.url`);
    const isWanted = url !== undefined && settings.get(`submodule.${name}.update`) !== 'none';
    const origin = isWanted ? { name: readable(name), repo: resolveAddress(readable(url), repo ?? '') } : undefined;
    return { path, commit: idOf(entry), origin };
  });
}

/** An address that starts with `./` or `../` is relative to that of the repo around it. */
export function resolveAddress(address: string, around: string): string {
  const [steps] = /^(\.\.?\/)+/.exec(address) ?? [];
  if (steps === undefined) return address;
  const [host = ''] = /^([\w+.-]+:\/\/[^/]*\/?|[^/]*:\/?|\/)/.exec(around) ?? [];
  const folders = around.slice(host.length).split('/').filter(Boolean);
  const kept = folders.slice(0, Math.max(0, folders.length - (steps.match(/\.\./g)?.length ?? 0)));
  return host + [...kept, address.slice(steps.length)].join('/');
}
