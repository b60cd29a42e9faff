import { randomUUID } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { git, type GitOptions, gitOnline, gitText, silenceSeconds, unlessNoneFound } from './run';

/** `MODE ID` by path. Paths are held as latin1, one character to a byte, because a name need not be valid UTF-8. */
export type Entries = Map<string, string>;

export interface Author {
  name: string;
  email: string;
}

export interface Signature {
  author: Author;
  /** In seconds since 1970. Default: now. */
  time?: number;
  /** The settings of the worker's git with which the commit is signed. */
  signing?: Record<string, string>;
}

/** For a worker that has no identity, and for commits that only carry data. */
export const NOBODY: Author = { name: 'cyberine', email: 'noreply@cyberine.invalid' };
export const EMPTY_FILE = '100644 e69de29bb2d1d6434b8b29ae775ad8c2e48c5391';
export const EMPTY_TREE = '4b825dc642cb6eb9a060e54bf8d69288fbee4904';
export const GITLINK = '160000';

export const idOf = (entry: string) => entry.slice(-40);
export const isAttributesFile = (path: string) => `/${path}`.endsWith('/.gitattributes');

export const bytes = (text: string) => Buffer.from(text, 'latin1');
export const readable = (path: string) => bytes(path).toString();
export const pathIn = (folder: string, path: string) => Buffer.concat([Buffer.from(`${folder}/`), bytes(path)]);
export const records = (items: string[]) => bytes(items.map((item) => `${item}\0`).join(''));
export const lines = (items: string[]) => items.map((item) => `${item}\n`).join('');

/** The output of a command that was given `-z`. */
export async function list(args: string[], options: GitOptions): Promise<string[]> {
  return (await git(args, options)).toString('latin1').split('\0').slice(0, -1);
}

export async function entriesOf(tree: string, options: GitOptions): Promise<Entries> {
  const rows = await list(['ls-tree', '-r', '-z', tree], options);
  return new Map(rows.map((row) => [row.slice(row.indexOf('\t') + 1), row.replace(/ \w+( \w+).*/s, '$1')]));
}

/** What `to` has in the place of each entry that differs in `from`. `only` picks by the letters of git's `--diff-filter`. */
export async function changesBetween(from: string, to: string, options: GitOptions, only = 'ADMT'): Promise<Entries> {
  if (from === to) return new Map();
  const listing = await git(['diff-tree', '-r', '-z', '--no-renames', `--diff-filter=${only}`, from, to], options);
  const rows = [...listing.toString('latin1').matchAll(/:\d+ (\d+) \w+ (\w+) \w\0([^\0]+)\0/g)];
  return new Map(rows.map(([, mode = '', id = '', path = '']) => [path, `${mode} ${id}`]));
}

/** Puts entries into the index. One whose mode is 0 removes its path. */
export async function setEntries(entries: Iterable<readonly [string, string]>, options: GitOptions): Promise<void> {
  const input = records([...entries].map(([path, entry]) => `${entry}\t${path}`));
  if (input.length > 0) await git(['update-index', '--add', '--replace', '-z', '--index-info'], { ...options, input });
}

export function removeEntries(paths: string[], options: GitOptions): Promise<void> {
  const removal = `0 ${'0'.repeat(40)}`;
  return setEntries(new Map(paths.map((path) => [path, removal])), options);
}

/** The tree that `edit` makes of the tree `from`, in an index of its own. */
export async function editTree(
  from: string | undefined,
  options: GitOptions,
  edit: (options: GitOptions) => Promise<void>,
): Promise<string> {
  const index = join(options.gitDir, `index.${randomUUID()}`);
  const apart = { ...options, env: { ...options.env, GIT_INDEX_FILE: index } };
  try {
    if (from !== undefined) await git(['read-tree', from], apart);
    await edit(apart);
    return await gitText(['write-tree'], apart);
  } finally {
    await rm(index, { force: true });
  }
}

/** The tree of `entries`, laid over the tree `under` if there is one. */
export function treeOf(entries: Entries, options: GitOptions, under?: string): Promise<string> {
  return editTree(under, options, (apart) => setEntries(entries, apart));
}

/** `env` may set `GIT_AUTHOR_NAME` and its kind apart from the committer's. */
export async function makeCommit(
  commit: Signature & { tree: string; parents: string[]; message: string; env?: NodeJS.ProcessEnv },
  options: GitOptions,
): Promise<string> {
  const { tree, parents, message, author, signing, time = Math.floor(Date.now() / 1000) } = commit;
  const madeBy = (role: string, { name, email }: Author) => ({
    [`GIT_${role}_NAME`]: name,
    [`GIT_${role}_EMAIL`]: email,
    [`GIT_${role}_DATE`]: `@${time} +0000`,
  });
  // A forge verifies a signature against the committer, and gpg picks its default key by them.
  const committer = { name: signing?.['user.name'] || author.name, email: signing?.['user.email'] || author.email };
  const env = { ...madeBy('AUTHOR', author), ...madeBy('COMMITTER', committer), ...commit.env };
  const args = ['commit-tree', tree, ...parents.flatMap((parent) => ['-p', parent])];
  if (!signing) return gitText(args, { ...options, input: message, env });
  const settings = { ...signing, 'i18n.commitEncoding': 'UTF-8' };
  // A signer that waits for a passphrase would otherwise wait for ever.
  const id = await gitOnline([...args, '-S'], { ...options, input: message, env, settings }, silenceSeconds() * 1000);
  return String(id).trim();
}

/** The commits that these arguments of `git log` name, parents first. `date` is the author's, `time` the committer's. */
export async function commitsIn(range: string[], options: GitOptions) {
  const format = '--format=%H%n%T%n%P%n%ct%n%an%n%ae%n%ad%n%B';
  const log = await list(['log', '-z', '--topo-order', '--reverse', '--date=raw', format, ...range, '--'], options);
  return log.map((row) => {
    const [id = '', tree = '', above = '', time, name, email, date = '', ...message] = readable(row).split('\n');
    const parents = above.split(' ').filter(Boolean);
    const byAuthor = { GIT_AUTHOR_NAME: name || email, GIT_AUTHOR_EMAIL: email, GIT_AUTHOR_DATE: `@${date}` };
    return { id, tree, parents, time: Number(time), name, email, date, byAuthor, message: message.join('\n') };
  });
}

/** Equal for two commits whose histories since `start` have the same shape and these same fields, whatever their ids. */
export async function outlineOf(
  commit: string,
  start: string,
  fields: ('tree' | 'name' | 'email' | 'message')[],
  options: GitOptions,
): Promise<string> {
  const commits = await commitsIn([commit, `^${start}`], options);
  const places = new Map(commits.map(({ id }, at) => [id, at]));
  const rows = commits.map((each) => [
    each.parents.map((id) => places.get(id) ?? id),
    fields.map((name) => each[name]),
  ]);
  return JSON.stringify(rows);
}

/** The commit that each name stands for, for those that stand for one which the repository has. */
export async function findCommits(names: string[], options: GitOptions): Promise<Map<string, string>> {
  const input = lines(names.map((name) => `${name}^{commit}`));
  const rows = (await gitText(['cat-file', '--batch-check=%(objectname)'], { ...options, input })).split('\n');
  return new Map(names.map((name, at) => [name, rows[at] ?? ''] as const).filter(([, id]) => /^\w{40}$/.test(id)));
}

export async function findCommit(name: string, options: GitOptions): Promise<string | undefined> {
  return (await findCommits([name], options)).get(name);
}

export async function isAncestor(older: string, newer: string, options: GitOptions): Promise<boolean> {
  return older === newer || (await gitText(['rev-list', '--max-count=1', older, `^${newer}`, '--'], options)) === '';
}

/** The latest commit that the first shares with any of the others. */
export function mergeBaseOf(commits: string[], options: GitOptions): Promise<string | undefined> {
  return gitText(['merge-base', ...commits], options).catch(unlessNoneFound);
}

/** A `tree` that is not clean holds conflict markers. `unmerged` are the entries that an index would then have. */
export async function mergeCommits(ours: string, theirs: string, options: GitOptions) {
  const args = ['merge-tree', '--stdin', '--no-messages', '--allow-unrelated-histories'];
  const [status, tree = '', ...rows] = await list(args, { ...options, input: `${ours} ${theirs}\n` });
  const unmerged = rows.filter(Boolean);
  const paths = unmerged.map((row) => row.slice(row.indexOf('\t') + 1));
  // Where a file meets a folder or a link, git reports the name that it moves the file to, which is `PATH~COMMIT`.
  const conflicts = [...new Set(paths.map((path) => path.replace(/~[\da-f]{40}(_\d+)?$/, '')))];
  return { tree, isClean: status === '1', conflicts, unmerged };
}

/** `format` is as for `git log`, such as `%T` for the commit's tree. */
export function show(format: string, commit: string, options: GitOptions): Promise<string> {
  return gitText(['log', '--max-count=1', '--date=raw', `--format=${format}`, commit, '--'], options);
}
