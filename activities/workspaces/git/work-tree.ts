import { accessSync, constants, existsSync, lstatSync, realpathSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { settleAll } from '../../../workflows/support/concurrency';
import { smallFile } from '../../support/paths';
import { remove } from '../../support/remove';
import type { Trees } from './checkpoint-format';
import { createGitDirectory, PRIVATE_CONFIG } from './directory';
import {
  changesBetween,
  editTree,
  EMPTY_FILE,
  type Entries,
  isAttributesFile,
  list,
  pathIn,
  readable,
  records,
  removeEntries,
  setEntries,
} from './objects';
import { git, GitError, type GitOptions, gitText, isDiskFull } from './run';

/** A checkpoint leaves out a larger file, unless Git LFS takes it. */
export const MAX_FILE_BYTES = 500_000_000;
/** For the worker's git directory. It outranks every .gitattributes, so that bytes go in and out unchanged. */
const NO_CONVERSION = '* -text -ident !eol !working-tree-encoding\n';
/** The attributes under which a clone writes other bytes than the commit has. */
const CONVERTS_ON_CHECKOUT = /^(eol=crlf|ident=set|working-tree-encoding=(?!unset))/;

export interface Snapshot extends Trees {
  /** The size of the files of which it holds a new version. */
  editedBytes: number;
  /** The files that are too large, and were not so at the snapshot before. */
  leftOut: string[];
}

/**
 * The model's folder, and beside it the worker's git directory, whose index has the files' exact bytes. All of this is
 * plumbing, because `git add` would record a nested repository as a bare link, and runs `git status` inside a submodule,
 * under that one's own configuration.
 */
export class WorkTree {
  readonly gitDir: string;
  /** Whether `configure` has given it the filter of Git LFS. */
  usesLfs = false;
  /** What the index file named `tracked` holds: the model's entries, and a stand-in entry in each `entered` folder. */
  private listing: { tracked: Entries; entered: Set<string> } | undefined;

  constructor(
    readonly dir: string,
    readonly path = join(dir, 'work'),
  ) {
    this.gitDir = join(dir, 'git');
  }

  /** False if it was left half made, or if the folder is gone or has become a link to somewhere else. */
  get isIntact(): boolean {
    return (
      existsSync(join(this.gitDir, 'complete')) && !!lstatSync(this.path, { throwIfNoEntry: false })?.isDirectory()
    );
  }

  /** The files that the last snapshot left out. The list is on disk, so that it outlasts a restart of the worker. */
  get tooLarge(): Set<string> {
    return new Set(this.listed('too-large'));
  }

  /** The paths in a file of the git directory. `spared` are a setup's, which a .gitignore would have git see. */
  private listed(name: 'too-large' | 'spared'): string[] {
    return smallFile(join(this.gitDir, name), 'latin1')?.split('\0').slice(0, -1) ?? [];
  }

  markComplete(): Promise<void> {
    return writeFile(join(this.gitDir, 'complete'), '');
  }

  /** Starts again with no files, reading objects from the git directories `borrow`. */
  async clear(...borrow: (string | undefined)[]): Promise<void> {
    await rm(join(this.gitDir, 'complete'), { force: true });
    await remove(this.gitDir);
    await this.emptyFolder();
    await createGitDirectory(this.gitDir, { 'info/attributes': NO_CONVERSION }, borrow);
  }

  async emptyFolder(): Promise<void> {
    await remove(this.path);
    await mkdir(this.path, { recursive: true });
  }

  /** Call it before any file is written. */
  async configure(lfsConfig = ''): Promise<void> {
    const config = PRIVATE_CONFIG + lfsConfig;
    this.usesLfs = lfsConfig !== '';
    this.listing = undefined;
    for (const gitDir of [this.gitDir, this.converting().gitDir]) await createGitDirectory(gitDir, { config });
  }

  /** Writes the files of `tree`, whose paths are `paths`, as a clone would. Those that are the same in `over` stay as they are. */
  async writeAsClone(tree: string, paths: string[], signal: AbortSignal, over?: string): Promise<Trees> {
    if (over) await git(['read-tree', '--reset', over], this.converting(signal));
    await git(['read-tree', '--reset', '-u', ...(over ? [over] : []), tree], this.converting(signal));
    const converted = await this.having(CONVERTS_ON_CHECKOUT, paths.some(isAttributesFile) ? paths : [], signal);
    const files = converted.filter((path) => this.kindOf(path) === 'file');
    if (files.length === 0) return { tree, exactTree: tree };
    await removeEntries(files, this.exact(signal));
    await addFiles(files, this.exact(signal));
    return { tree, exactTree: await gitText(['write-tree'], this.exact(signal)) };
  }

  /** Leaves the files of `exactTree`, and those that their rules ignore. */
  async writeExactly(exactTree: string, signal: AbortSignal): Promise<void> {
    // A git directory of release 4854d15 may have this file, and then its index does not have the exact bytes.
    if (existsSync(join(this.gitDir, 'converted'))) {
      for (const name of ['index', 'converted']) await rm(join(this.gitDir, name), { force: true });
    }
    await git(['read-tree', '--reset', '-u', exactTree], this.exact(signal));
    await this.removeUntracked(signal);
  }

  /** Call it once the files are written, so that their own rules say what is ignored. */
  async removeUntracked(signal: AbortSignal): Promise<void> {
    // No checkpoint could bring back a file that is too large, so it is spared like an ignored one.
    const spared = excluding([...this.tooLarge, ...this.listed('spared')]);
    // Removing a .gitignore, or the folder that holds one, uncovers what it hid.
    while (/(\.gitignore|\/)"?$/m.test(await gitText(['clean', '-ffd', ...spared], this.exact(signal))));
  }

  /** The top-most paths that git ignores. */
  async ignoredPaths(signal: AbortSignal): Promise<string[]> {
    // Unlike `ls-files`, this names no folder that merely holds nothing but ignored files.
    const flags = ['-z', '--ignored=matching', '--untracked-files=all', '--ignore-submodules=all', '--no-renames'];
    const rows = await list(['status', ...flags], { ...this.exact(signal), env: { GIT_OPTIONAL_LOCKS: '0' } });
    return rows.flatMap((row) => /^!! (.+?)\/?$/s.exec(readable(row))?.[1] ?? []);
  }

  /**
   * Stores what `git add --all` would commit if the index held `tracked`: those files, and all others that no rule
   * ignores. `submodules` go in as they are. `restaged` gives the entries that the model has changed in its index,
   * which matter only under a .gitattributes.
   */
  async snapshot(
    last: Trees,
    { tracked, submodules, restaged }: { tracked: Entries; submodules: Entries; restaged?: () => Promise<Entries> },
    signal: AbortSignal,
  ): Promise<Snapshot> {
    const options = this.exact(signal);
    const [indexed, changed] = await settleAll([
      list(['ls-files', '-z'], options).then((paths) => new Set(paths)),
      list(['diff-files', '-z', '--name-only', '--ignore-submodules=dirty'], options),
    ]);
    const unsettled = [...changed, ...[...tracked.keys()].filter((path) => !indexed.has(path))];
    const untracked = await this.listUntracked(tracked, submodules, unsettled, signal);
    const isWork = (path: string) => tracked.has(path) || untracked.has(path);
    const inDoubt = new Set([
      ...unsettled,
      ...[...untracked].filter((path) => !indexed.has(path)),
      ...[...indexed].filter((path) => !isWork(path)),
    ]);

    const added: string[] = [];
    const dropped: string[] = [];
    for (const path of inDoubt) {
      const kind = submodules.has(path) ? 'submodule' : this.kindOf(path);
      if (kind === 'file' && isWork(path)) added.push(path);
      else if (kind !== 'submodule' && kind !== 'unreadable' && indexed.has(path)) dropped.push(path);
    }
    const { tooLarge, leftOut } = await this.findTooLarge(added, signal);
    const files = added.filter((path) => !tooLarge.includes(path));
    // One that the model tracks keeps its last version, or the work would delete it.
    await removeEntries([...dropped, ...tooLarge.filter((path) => !tracked.has(path))], options);
    await setEntries(submodules, options);
    await addFiles(files, options);

    const exactTree = await gitText(['write-tree'], options);
    const editedBytes = files.reduce((sum, path) => sum + (indexed.has(path) ? this.sizeOf(path) : 0), 0);
    const mayConvert = last.tree !== last.exactTree || [...indexed, ...files].some(isAttributesFile);
    if (!mayConvert) return { tree: exactTree, exactTree, editedBytes, leftOut };
    const staged = [...((await restaged?.()) ?? [])].filter(([path]) => !tooLarge.includes(path));
    return { tree: await this.convert(last, exactTree, staged, signal), exactTree, editedBytes, leftOut };
  }

  /**
   * Git does not enter a nested repository, or a folder in the place of a tracked file, unless the index has an entry
   * below it. So each such folder among `suspects` and the untracked paths gets a stand-in entry.
   */
  private async listUntracked(tracked: Entries, submodules: Entries, suspects: string[], signal: AbortSignal) {
    const index = join(this.gitDir, 'tracked');
    const options = { ...this.exact(signal), env: { GIT_INDEX_FILE: index } };
    const listing = this.listing?.tracked === tracked ? this.listing : { tracked, entered: new Set<string>() };
    const isCurrent = listing === this.listing;
    this.listing = undefined;
    if (!isCurrent) await rm(index, { force: true }).then(() => setEntries(tracked, options));
    const spared = excluding(this.listed('spared'));
    for (;;) {
      const paths = await list(['ls-files', '-z', '--others', '--exclude-standard', ...spared], options);
      const folders = [...suspects, ...paths.flatMap((path) => (path.endsWith('/') ? path.slice(0, -1) : []))].filter(
        (path) => !listing.entered.has(path) && !submodules.has(path) && this.kindOf(path) === 'folder',
      );
      if (folders.length === 0) {
        this.listing = listing;
        return new Set(paths);
      }
      for (const folder of folders) listing.entered.add(folder);
      await setEntries(new Map(folders.map((folder) => [`${folder}/.cyberine-stand-in`, EMPTY_FILE])), options);
    }
  }

  /** `leftOut` are those that were not too large at the snapshot before. */
  private async findTooLarge(files: string[], signal: AbortSignal) {
    const large = files.filter((path) => this.sizeOf(path) > MAX_FILE_BYTES);
    const inLfs = await this.having(/^filter=lfs$/, this.usesLfs ? large : [], signal);
    const [before, tooLarge] = [this.tooLarge, large.filter((path) => !inLfs.includes(path))];
    if (before.size + tooLarge.length > 0) await writeFile(join(this.gitDir, 'too-large'), records(tooLarge));
    return { tooLarge, leftOut: tooLarge.filter((path) => !before.has(path)).map(readable) };
  }

  /** The tree that git would commit, after `eol` and the like. Only what has changed since `last` is read again. */
  private async convert(
    last: Trees,
    exactTree: string,
    restaged: [string, string][],
    signal: AbortSignal,
  ): Promise<string> {
    const changes = await changesBetween(last.exactTree, exactTree, this.exact(signal));
    const isFile = (path: string) => !changes.get(path)?.startsWith('0') && this.kindOf(path) === 'file';
    // `git add --renormalize` changes no file, only its entry, and git converts a file according to that entry.
    const staged = restaged.filter(([path]) => isFile(path));
    if (changes.size === 0 && staged.length === 0) return last.tree;

    return editTree(last.tree, this.converting(signal), async (options) => {
      const add = (paths: string[]): Promise<void> =>
        addFiles(paths, options).catch(async (error: unknown) => {
          if (!(error instanceof GitError) || isDiskFull(error)) throw error;
          // Git refuses a file that is not in its stated encoding. Halving the list finds it, and it goes in as it is.
          if (paths.length === 1)
            return setEntries(
              [...changes].filter(([path]) => path === paths[0]),
              options,
            );
          await add(paths.slice(0, paths.length >> 1));
          await add(paths.slice(paths.length >> 1));
        });
      await setEntries([...[...changes].filter(([path]) => !isFile(path)), ...staged], options);
      await add([...new Map([...changes, ...staged]).keys()].filter(isFile));
    });
  }

  /** Those of `paths` that have an attribute whose `NAME=VALUE` matches. */
  private async having(attribute: RegExp, paths: string[], signal: AbortSignal): Promise<string[]> {
    if (paths.length === 0) return [];
    const input = records(paths);
    const fields = await list(['check-attr', '-z', '--stdin', '--all'], { ...this.converting(signal), input });
    return fields.filter((_, at) => at % 3 === 0 && attribute.test(fields.slice(at + 1, at + 3).join('=')));
  }

  exact(signal: AbortSignal): GitOptions {
    return { gitDir: this.gitDir, workTree: this.path, signal };
  }

  /** A second git directory, inside the first and with its index and objects, in which .gitattributes hold. */
  private converting(signal?: AbortSignal): GitOptions {
    const env = { GIT_INDEX_FILE: join(this.gitDir, 'index'), GIT_OBJECT_DIRECTORY: join(this.gitDir, 'objects') };
    return { gitDir: join(this.gitDir, 'converting'), workTree: this.path, env, signal };
  }

  /** A symbolic link is a `file`. A socket, a pipe and whatever lies beyond a link are `none`, as git holds no such. */
  private kindOf(path: string): 'file' | 'folder' | 'unreadable' | 'none' {
    const real = (folder: string) => realpathSync.native(pathIn(this.path, folder), 'latin1');
    try {
      const entry = lstatSync(pathIn(this.path, path));
      if (dirname(path) !== '.' && real(dirname(path)) !== `${real('.')}/${dirname(path)}`) return 'none';
      if (entry.isFile()) accessSync(pathIn(this.path, path), constants.R_OK);
      if (entry.isFile() || entry.isSymbolicLink()) return 'file';
      return entry.isDirectory() ? 'folder' : 'none';
    } catch (error) {
      return /^E(NOENT|NOTDIR|LOOP)$/.test((error as NodeJS.ErrnoException).code ?? '') ? 'none' : 'unreadable';
    }
  }

  private sizeOf(path: string): number {
    return lstatSync(pathIn(this.path, path), { throwIfNoEntry: false })?.size ?? 0;
  }
}

/** Flags that have git ignore these paths, whatever any .gitignore says. */
const excluding = (paths: string[]) => paths.map((path) => `--exclude=/${readable(path).replace(/[^\w/]/gu, '\\$&')}`);

async function addFiles(paths: string[], options: GitOptions): Promise<void> {
  if (paths.length === 0) return;
  await git(['update-index', '--add', '--remove', '--replace', '-z', '--stdin'], { ...options, input: records(paths) });
}
