import { accessSync, constants, lstatSync, realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { settleAll } from '../../../workflows/contract/promises';
import { git, type GitOptions, gitText } from './run-git';

const GITLINK = '160000';
const EMPTY_BLOB = 'e69de29bb2d1d6434b8b29ae775ad8c2e48c5391';
const REMOVED = `0 ${'0'.repeat(40)}`;

// Paths are held as latin1, one character to a byte, because a file's name need not be valid UTF-8.
const bytes = (text: string) => Buffer.from(text, 'latin1');
const records = (items: string[]) => bytes(items.map((item) => `${item}\0`).join(''));

/**
 * Turns a work tree into git trees, by way of the index. It uses plumbing because `git add` would record a nested
 * repository as a bare link, and runs `git status` inside a submodule, under that one's own configuration.
 */
export class Snapshots {
  /** The index's tree, while the index is known not to have changed. */
  private tree: string | undefined;
  /** Files of the base that the index lacks. They count again when they come back, even if a rule ignores them. */
  private deleted: string[] | undefined;

  constructor(
    private readonly place: { gitDir: string; workTree: string },
    private readonly base: string,
  ) {}

  async take(signal: AbortSignal): Promise<string> {
    const options = { ...this.place, signal };
    const [{ edited, gone }, untracked, deleted] = await settleAll([
      this.trackedChanges(options),
      listUntracked(options),
      this.deleted ?? this.sinceBase('D', options),
    ]);
    const back = deleted.filter((path) => this.kindOf(path) === 'file' && !this.isBeyondLink(path));
    if (this.tree !== undefined && [edited, gone, untracked, back].every((paths) => paths.length === 0)) {
      return this.tree;
    }

    this.tree = this.deleted = undefined;
    await setEntries(gone, REMOVED, options);
    const folderReplacedFile = gone.some((path) => this.kindOf(path) === 'folder');
    const added = await openNestedRepositories(folderReplacedFile ? await listUntracked(options) : untracked, options);
    const files = [...edited, ...back, ...added].filter((path) => this.kindOf(path) === 'file');
    if (files.length > 0) {
      await git(['update-index', '--add', '--remove', '--replace', '-z', '--stdin'], {
        ...options,
        input: records(files),
      });
    }
    if (files.some((path) => /(^|\/)\.gitignore$/.test(path))) await this.dropNewlyIgnored(options);
    this.tree = await gitText(['write-tree'], options);
    if (gone.length + back.length === 0) this.deleted = deleted;
    return this.tree;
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

  /** A model often installs its dependencies first and writes the .gitignore afterwards. */
  private async dropNewlyIgnored(options: GitOptions): Promise<void> {
    const ignored = await list(['ls-files', '-z', '--cached', '--ignored', '--exclude-standard'], options);
    if (ignored.length === 0) return;
    const added = new Set(await this.sinceBase('A', options));
    const unwanted = ignored.filter((path) => added.has(path));
    await setEntries(unwanted, REMOVED, options);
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
    return Buffer.concat([Buffer.from(`${this.place.workTree}/`), bytes(path)]);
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
      await setEntries([...standIns], REMOVED, options);
      return paths;
    }
    unopened.forEach((path) => standIns.add(path));
    await setEntries(unopened, `100644 ${EMPTY_BLOB}`, options);
  }
}

async function setEntries(paths: string[], entry: string, options: GitOptions): Promise<void> {
  if (paths.length === 0) return;
  const input = records(paths.map((path) => `${entry}\t${path}`));
  await git(['update-index', '--add', '--replace', '-z', '--index-info'], { ...options, input });
}

function listUntracked(options: GitOptions): Promise<string[]> {
  return list(['ls-files', '-z', '--others', '--exclude-standard'], options);
}

async function list(args: string[], options: GitOptions): Promise<string[]> {
  return (await git(args, options)).toString('latin1').split('\0').slice(0, -1);
}
