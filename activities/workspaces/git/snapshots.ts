import { accessSync, constants, lstatSync, realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { settleAll } from '../../../workflows/support/concurrency';
import type { Conversions } from './conversions';
import { GITLINK, list, pathIn, removeEntries, setEntries } from './entries';
import { git, type GitOptions, gitText } from './run-git';
import type { Tracking } from './state-reader';

const EMPTY_BLOB = 'e69de29bb2d1d6434b8b29ae775ad8c2e48c5391';

/**
 * Turns a work tree into git trees, by way of the index. It uses plumbing because `git add` would record a nested
 * repository as a bare link, and runs `git status` inside a submodule, under that one's own configuration.
 */
export class Snapshots {
  /** The index's tree, while the index is known not to have changed. */
  private tree: string | undefined;
  /** Files that the model tracks and the index may lack. They count when they are there, even if a rule ignores them. */
  private awaited: string[] | undefined;
  /** What the index last took account of. */
  private tracking: Tracking | undefined;

  constructor(
    private readonly place: { gitDir: string; workTree: string },
    private readonly base: string,
    private readonly conversions: Conversions,
  ) {}

  async take(model: Promise<{ tracking: Tracking }>, signal: AbortSignal): Promise<string> {
    const options = { ...this.place, signal };
    const [{ edited, gone }, untracked, { tracking }] = await settleAll([
      this.trackedChanges(options),
      listUntracked(options),
      model,
    ]);
    const retracked = tracking !== this.tracking;
    const awaited = (retracked ? undefined : this.awaited) ?? [
      ...(await this.sinceBase('D', options)),
      ...tracking.added,
    ];
    const back = awaited.filter(
      (path) => !tracking.removed.has(path) && this.kindOf(path) === 'file' && !this.isBeyondLink(path),
    );
    if (this.tree !== undefined && !retracked && [edited, gone, untracked, back].every((paths) => paths.length === 0)) {
      return this.tree;
    }

    this.invalidate();
    await this.drop(gone, options);
    const folderReplacedFile = gone.some((path) => this.kindOf(path) === 'folder');
    const added = await openNestedRepositories(folderReplacedFile ? await listUntracked(options) : untracked, options);
    const restaged = retracked ? await this.takeStaged(tracking, options) : [];
    const files = [...new Set([...edited, ...restaged, ...back, ...added])].filter(
      (path) => this.kindOf(path) === 'file',
    );
    await this.conversions.add(files, signal);
    if (retracked || files.some((path) => /(^|\/)\.gitignore$/.test(path))) await this.dropIgnored(tracking, options);
    this.tree = await gitText(['write-tree'], options);
    this.tracking = tracking;
    const arrived = new Set(back);
    if (gone.length === 0) this.awaited = awaited.filter((path) => !arrived.has(path));
    return this.tree;
  }

  /** Call it when something else has changed the index. */
  invalidate(): void {
    this.tree = this.awaited = undefined;
  }

  private async trackedChanges(options: GitOptions): Promise<{ edited: string[]; gone: string[] }> {
    const raw = await git(['diff-files', '--raw', '-z', '--ignore-submodules=dirty'], options);
    const edited: string[] = [];
    const gone: string[] = [];
    for (const [, mode, status, path = ''] of raw.toString('latin1').matchAll(/:(\d+) [^\0]* (\w)\0([^\0]+)\0/g)) {
      const kind = status === 'D' ? 'none' : this.kindOf(path);
      if (kind === 'file') edited.push(path);
      else if (kind === 'none' || (kind === 'folder' && mode !== GITLINK)) gone.push(path);
    }
    return { edited, gone };
  }

  /** Has the files that the model has newly staged read again: `git add --renormalize` changes no file, only its entry. */
  private async takeStaged({ modified }: Tracking, options: GitOptions): Promise<string[]> {
    const staged = [...modified].filter(
      ([path, entry]) =>
        entry !== this.tracking?.modified.get(path) && this.kindOf(path) === 'file' && !this.isBeyondLink(path),
    );
    const paths = staged.map(([path]) => path);
    this.conversions.forget(paths);
    await setEntries(staged, options);
    return paths;
  }

  /** An ignored file counts only while the model tracks it. One often installs first and writes the .gitignore later. */
  private async dropIgnored(tracking: Tracking, options: GitOptions): Promise<void> {
    const ignored = await list(['ls-files', '-z', '--cached', '--ignored', '--exclude-standard'], options);
    if (ignored.length === 0) return;
    const added = new Set(await this.sinceBase('A', options));
    const unwanted = ignored.filter((path) =>
      added.has(path) ? !tracking.added.has(path) : tracking.removed.has(path),
    );
    await this.drop(unwanted, options);
  }

  private async drop(paths: string[], options: GitOptions): Promise<void> {
    this.conversions.forget(paths);
    await removeEntries(paths, options);
  }

  private sinceBase(status: 'A' | 'D', options: GitOptions): Promise<string[]> {
    const flags = ['-z', '--cached', '--name-only', '--ignore-submodules=all', `--diff-filter=${status}`];
    return list(['diff-index', ...flags, this.base, '--'], options);
  }

  /** A symbolic link is a `file`. A socket or a pipe is `none`, since git cannot hold it. */
  private kindOf(path: string): 'file' | 'folder' | 'unreadable' | 'none' {
    try {
      const file = this.absolute(path);
      const entry = lstatSync(file, { throwIfNoEntry: false });
      if (entry?.isFile()) accessSync(file, constants.R_OK);
      if (entry?.isFile() || entry?.isSymbolicLink()) return 'file';
      return entry?.isDirectory() ? 'folder' : 'none';
    } catch {
      return 'unreadable';
    }
  }

  private isBeyondLink(path: string): boolean {
    const real = (folder: string) => realpathSync.native(this.absolute(folder), 'latin1');
    return dirname(path) !== '.' && real(dirname(path)) !== `${real('.')}/${dirname(path)}`;
  }

  private absolute(path: string): Buffer {
    return pathIn(this.place.workTree, path);
  }
}

/**
 * Git lists a nested repository as `folder/` and does not enter it, unless the index has an entry below it. So each
 * gets a stand-in entry for as long as it takes to list its files.
 */
async function openNestedRepositories(untracked: string[], options: GitOptions): Promise<string[]> {
  const standIns = new Set<string>();
  for (let paths = untracked; ; paths = await listUntracked(options)) {
    const folders = paths.filter((path) => path.endsWith('/'));
    const unopened = folders.map((folder) => `${folder}.cyberine-stand-in`).filter((path) => !standIns.has(path));
    if (unopened.length === 0) {
      await removeEntries([...standIns], options);
      return paths;
    }
    unopened.forEach((path) => standIns.add(path));
    await setEntries(
      unopened.map((path) => [path, `100644 ${EMPTY_BLOB}`]),
      options,
    );
  }
}

function listUntracked(options: GitOptions): Promise<string[]> {
  return list(['ls-files', '-z', '--others', '--exclude-standard'], options);
}
