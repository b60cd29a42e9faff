import { closeSync, constants, existsSync, fstatSync, lstatSync, openSync, readdirSync, readFileSync } from 'node:fs';
import { mkdir, open, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { isAtOrBelow } from '../../../workflows/contract/names';
import { errorMessage } from '../../../workflows/support/text';
import { attempt, smallFile } from '../../support/paths';
import { remove } from '../../support/remove';
import { type GitState, headOf, objectsOf, ORIGIN, originTips, pathOfConflict } from './checkpoint-format';
import { createGitDirectory, setting, writeWhole } from './directory';
import {
  type Author,
  bytes,
  EMPTY_FILE,
  type Entries,
  entriesOf,
  lines,
  list,
  pathIn,
  records,
  removeEntries,
} from './objects';
import { git, GitError, type GitOptions, gitText, isDiskFull } from './run';
import { EXCLUDE_FILE } from './setup-files';
import { MAX_FILE_BYTES, type WorkTree } from './work-tree';

const KEPT_REFS = ['refs/heads', 'refs/tags', 'refs/notes', 'refs/stash', ORIGIN];
/** HEAD, the list of stashes, and what a merge, rebase, cherry-pick or revert that has stopped needs to go on. */
const KEPT_FILES = [
  ...['HEAD', 'ORIG_HEAD', 'logs/refs/stash', 'MERGE_HEAD', 'MERGE_MODE', 'MERGE_MSG', 'MERGE_AUTOSTASH', 'SQUASH_MSG'],
  ...['CHERRY_PICK_HEAD', 'REVERT_HEAD', 'REBASE_HEAD', 'rebase-merge', 'rebase-apply', 'sequencer'],
];
const PLAIN_FILE = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
const LARGEST_TEXT = 32_000_000;
const OBJECT = /^objects\/([\da-f]{2}\/[\da-f]{38}|pack\/pack-[\da-f]{40}\.(pack|idx))$/;
const BAD_NAME = /[\0- \x7f~^:?*[\\]|\.\.|@\{|\/[/.]|\.lock(\/|$)|[/.]$/;

/** These outrank the worker's own settings, which the model's git reads where there is no sandbox. */
const modelConfig = ({ name, email }: Author) => `[core]
  bare = false
  autocrlf = false
  eol = lf
  ignoreCase = false
  fileMode = true
  symlinks = true
[user]
  name = ${setting(name)}
  email = ${setting(email)}
[commit]
  gpgSign = false
[tag]
  gpgSign = false
`;

/**
 * The .git in the model's folder. The model may have written anything there, so it is read as plain files: no git runs
 * on it, and no link in it is followed. Its hooks, configuration and alternates therefore have no effect on the worker.
 */
export class ModelRepository {
  private readonly dir: string;
  /** Its files, its refs and the version of its index, when they were last read. */
  private seen: string | undefined;
  private hasCopy = false;
  private tracked: Entries | undefined;

  private constructor(
    private readonly files: WorkTree,
    private state: GitState,
  ) {
    this.dir = join(files.path, '.git');
  }

  /** Replaces the .git in a folder whose files have just been written. `config` is added to its settings. */
  static async create(files: WorkTree, state: GitState, author: Author, config: string, signal: AbortSignal) {
    const repository = new ModelRepository(files, state);
    // It is made outside the model's folder, where no link can redirect a write.
    const draft = join(files.dir, 'git-draft');
    await remove(draft);
    await createGitDirectory(draft, { config: modelConfig(author) + config }, [files.gitDir]);
    const packed = lines(Object.entries(state.refs).map(([name, id]) => `${id} ${name}`));
    await writeWhole(join(draft, 'packed-refs'), bytes(packed));
    for (const [name, text] of Object.entries(state.files)) {
      if (isAmong(name, KEPT_FILES) && !name.includes('..')) await writeWhole(join(draft, name), bytes(text));
    }
    const defaultRef = `${ORIGIN}/${state.defaultBranch}`;
    if (defaultRef in state.refs) await writeWhole(join(draft, ORIGIN, 'HEAD'), bytes(`ref: ${defaultRef}\n`));
    const excluded = smallFile(join(files.gitDir, EXCLUDE_FILE), 'latin1', Infinity);
    if (excluded) await writeWhole(join(draft, EXCLUDE_FILE), bytes(excluded));
    await writeIndex(state, join(draft, 'index'), { gitDir: files.gitDir, workTree: files.path, signal });
    await remove(repository.dir);
    await rename(draft, repository.dir);
    repository.seen = repository.look().version;
    return repository;
  }

  get head(): string | undefined {
    return attempt(() => headOf(this.look()));
  }

  /**
   * Its state, whose objects are then in the worker's git directory, and the entries of its index. If the model has
   * broken it, the state stays as it was, and `problem` says why, once.
   */
  async read(base: string, signal: AbortSignal): Promise<{ state: GitState; tracked: Entries; problem?: string }> {
    const options = { gitDir: this.files.gitDir, signal };
    let version = '';
    let problem;
    try {
      const found = this.look();
      ({ version } = found);
      if (version !== this.seen) await this.takeOver(found, base, options);
    } catch (error) {
      this.hasCopy = false;
      signal.throwIfAborted();
      if (isDiskFull(error)) throw error;
      if (version !== this.seen) problem = errorMessage(error);
    }
    this.seen = version;
    const { index, intents, conflicts } = this.state;
    this.tracked ??= new Map([
      ...(await entriesOf(index, options)),
      ...intents.map((path) => [path, EMPTY_FILE] as const),
      ...conflicts.map((row) => [pathOfConflict(row), row.replace(/ \d\t.*/s, '')] as const),
    ]);
    return { state: this.state, tracked: this.tracked, problem };
  }

  /** The plain files at or below `name`. Names and texts are latin1. */
  filesAt(name: string): string[] {
    const walk = (path: string, entry?: { isFile(): boolean; isDirectory(): boolean }): string[] => {
      if (!entry?.isDirectory()) return entry?.isFile() ? [path] : [];
      const children = readdirSync(pathIn(this.dir, path), { withFileTypes: true, encoding: 'latin1' });
      return children.flatMap((child) => walk(`${path}/${child.name}`, child));
    };
    return this.isFolder(dirname(name)) ? walk(name, lstatSync(pathIn(this.dir, name), { throwIfNoEntry: false })) : [];
  }

  /** `name` must come from `filesAt`. */
  async copy(name: string, to: string): Promise<void> {
    await mkdir(dirname(to), { recursive: true });
    await writeFile(to, (await open(pathIn(this.dir, name), PLAIN_FILE)).createReadStream());
  }

  /** The part of its state that needs no git to read. `version` differs whenever that or the index does. */
  private look() {
    const texts = (names: string[]) =>
      Object.fromEntries(names.flatMap((name) => this.filesAt(name)).map((name) => [name, this.text(name)]));
    const files = texts(KEPT_FILES);
    const { 'packed-refs': packed = '', ...loose } = texts(['packed-refs', ...KEPT_REFS]);
    const all = new Map([
      ...[...packed.matchAll(/^(\w{40}) (.+)$/gm)].map(([, id = '', name = '']) => [name, id] as const),
      ...Object.entries(loose).map(([name, text]) => [name, text.trim()] as const),
    ]);
    const refs = Object.fromEntries(
      [...all].filter(([name, id]) => isAmong(name, KEPT_REFS) && !BAD_NAME.test(name) && /^[\da-f]{40}$/.test(id)),
    );
    const [index] = this.filesAt('index').map((name) => lstatSync(pathIn(this.dir, name), { bigint: true }));
    return { files, refs, version: JSON.stringify([files, refs, [index?.ino, index?.size, index?.ctimeNs].join()]) };
  }

  /** Reads the index and the objects through a copy, in a git directory that has none of the model's settings. */
  private async takeOver({ files, refs }: Pick<GitState, 'files' | 'refs'>, base: string, options: GitOptions) {
    if (!/^(ref: refs\/\S+|[\da-f]{40})\s*$/.test(files.HEAD ?? '')) throw new GitError('.git has no valid HEAD.');
    const copy = join(options.gitDir, 'model');
    if (!this.hasCopy) await remove(copy).then(() => createGitDirectory(copy, {}, [options.gitDir]));
    this.hasCopy = true;
    await rm(join(copy, 'index'), { force: true });
    const indexes = readdirSync(this.dir).filter((name) => /^(index|sharedindex\.\w+)$/.test(name));
    const objects = this.filesAt('objects').filter((name) => OBJECT.test(name) && !existsSync(join(copy, name)));
    for (const name of [...indexes.flatMap((name) => this.filesAt(name)), ...objects]) {
      await this.copy(name, join(copy, name));
    }

    const inCopy = { ...options, gitDir: copy };
    const state = { ...this.state, files, refs, ...(await readIndex(inCopy)) };
    if (isDeepStrictEqual(state, this.state)) return;
    const { commitOf, sides } = await objectsOf(state, inCopy);
    const flags = [
      '--revs',
      '--stdout',
      '--quiet',
      '--window=0',
      '--local',
      `--filter=blob:limit=${MAX_FILE_BYTES + 1}`,
    ];
    const known = [base, ...originTips(this.state)].map((id) => `^${id}`);
    const wanted = lines([...commitOf.keys(), state.index, ...sides, ...known]);
    const input = await git(['pack-objects', ...flags], { ...inCopy, input: wanted });
    // Unpacking computes each id anew, and checks that nothing is missing.
    await git(['unpack-objects', '-q', '--strict=hasDotgit=ignore'], { ...options, input });
    this.state = { ...state, refs: Object.fromEntries(Object.entries(refs).filter(([, id]) => commitOf.has(id))) };
    this.tracked = undefined;
  }

  private isFolder(name: string): boolean {
    const entry = () => lstatSync(name === '.' ? this.dir : pathIn(this.dir, name), { throwIfNoEntry: false });
    return (name === '.' || this.isFolder(dirname(name))) && !!entry()?.isDirectory();
  }

  private text(name: string): string {
    const file = openSync(pathIn(this.dir, name), PLAIN_FILE);
    try {
      if (fstatSync(file).size > LARGEST_TEXT) throw new GitError(`.git/${name} is too large.`);
      return readFileSync(file, 'latin1');
    } finally {
      closeSync(file);
    }
  }
}

const isAmong = (name: string, folders: string[]) => folders.some((folder) => isAtOrBelow(name, folder));

async function readIndex(options: GitOptions): Promise<Pick<GitState, 'index' | 'conflicts' | 'intents'>> {
  const conflicts = await list(['ls-files', '-z', '--unmerged'], options);
  await removeEntries(conflicts.map(pathOfConflict), options);
  const index = await gitText(['write-tree'], options);
  const flags = ['-z', '--cached', '--name-only', '--ita-visible-in-index'];
  return { index, conflicts, intents: await list(['diff-index', ...flags, index, '--'], options) };
}

async function writeIndex({ index, conflicts, intents }: GitState, file: string, options: GitOptions): Promise<void> {
  // Derived from the worker's index, whose file times spare the first `git status` from reading every file.
  await git(['read-tree', '--reset', '-i', `--index-output=${file}`, index], options);
  const inFile = { ...options, env: { GIT_INDEX_FILE: file, GIT_LITERAL_PATHSPECS: '1' } };
  if (conflicts.length > 0) await git(['update-index', '-z', '--index-info'], { ...inFile, input: records(conflicts) });
  if (intents.length === 0) return;
  const add = ['add', '--intent-to-add', '--force', '--pathspec-from-file=-', '--pathspec-file-nul'];
  // It fails if one of the files has since been deleted.
  await git(add, { ...inFile, input: records(intents) }).catch((error: unknown) => {
    if (!(error instanceof GitError)) throw error;
  });
}
