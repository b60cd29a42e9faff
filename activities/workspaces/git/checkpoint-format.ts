import { isDeepStrictEqual } from 'node:util';
import { isAtOrBelow } from '../../../workflows/contract/names';
import {
  type Author,
  changesBetween,
  entriesOf,
  findCommits,
  lines,
  makeCommit,
  NOBODY,
  show,
  treeOf,
} from './objects';
import { git, type GitOptions, gitText } from './run';

/*
 * A checkpoint is a commit whose tree is the work, as git would commit it, and whose first parent is the checkpoint
 * before. Trailers in its message name the rest. A commit that a trailer names is also a parent of the first checkpoint
 * to name it, and so travels with it. Pods of all releases read each other's checkpoints, so none of this may change.
 */
const TRAILERS = { gitState: 'Git-State', exactBytes: 'Exact-Bytes', uses: 'Uses' } as const;
const FIELDS = Object.keys(TRAILERS) as (keyof Trailers)[];
/** In the tree of a Git-State commit. */
const STATE_FILE = 'state.json';
/** In the same tree. No commit can lead to an annotated tag, so those travel as a pack in a file. */
const TAGS_FILE = 'tags.pack';

interface Trailers {
  /** A commit with the model's `GitState`, unless that is the one of a new checkout. */
  gitState?: string;
  /** A commit with the files whose bytes differ from what the tree has for them, as under `eol=crlf`. */
  exactBytes?: string;
  /** Which of `lfs` and `submodules` the checkout has, so that every pod makes it alike. */
  uses?: string;
}

export interface Revision {
  /** The commit that the run started from. */
  base: string;
  commit: string;
}

/** The same files twice: as git would commit them, and with the bytes that they have on disk. Mostly the two are equal. */
export interface Trees {
  tree: string;
  exactTree: string;
}

/** What is kept of the model's .git. Names and texts are latin1. */
export interface GitState {
  /** HEAD and the like, by their names in .git. */
  files: Record<string, string>;
  refs: Record<string, string>;
  /** The tree of the index's merged entries. */
  index: string;
  /** Its other entries, as `MODE ID STAGE<tab>PATH`. */
  conflicts: string[];
  /** The paths of `git add -N`. */
  intents: string[];
  /** What origin/HEAD stands for, or empty. Older releases leave it out, and drop it and the refs of origin. */
  defaultBranch?: string;
}

/** The branches of a source that a run can name: its default one, and the one that the run starts on. */
export interface Branches {
  tips: Record<string, string>;
  defaultBranch: string;
  start?: string;
}

export const ORIGIN = 'refs/remotes/origin';

export interface Checkpoint extends Revision, Trailers, Trees {
  state: GitState;
}

export function initialState(base: string, tree: string, tags: Record<string, string> = {}): GitState {
  const refs = { 'refs/heads/main': base, ...tags };
  return { files: { HEAD: 'ref: refs/heads/main\n' }, refs, index: tree, conflicts: [], intents: [] };
}

/** Adds the source's branches, as a clone names them. HEAD stays on `main`, unless the source needs that name. */
export function withBranches(state: GitState, { tips, defaultBranch, start }: Branches): GitState {
  const own = start && Object.keys(tips).some((name) => isAtOrBelow(name, 'main')) ? start : 'main';
  const { 'refs/heads/main': base = '', ...refs } = state.refs;
  for (const [name, tip] of Object.entries(tips)) refs[`${ORIGIN}/${name}`] = refs[`refs/heads/${name}`] = tip;
  return onBranch({ ...state, refs, defaultBranch }, own, base);
}

export function onBranch(state: GitState, name: string, commit: string): GitState {
  const ref = `refs/heads/${name}`;
  return { ...state, files: { HEAD: `ref: ${ref}\n` }, refs: { ...state.refs, [ref]: commit } };
}

export const originTips = ({ refs }: GitState) =>
  Object.entries(refs).flatMap(([name, id]) => (isAtOrBelow(name, ORIGIN) ? id : []));

export const pathOfConflict = (row: string) => row.slice(row.indexOf('\t') + 1);

/** The commit that HEAD stands for, unless its branch has none. */
export function headOf({ files, refs }: Pick<GitState, 'files' | 'refs'>): string | undefined {
  const head = files.HEAD?.trim() ?? '';
  return /^[\da-f]{40}$/.test(head) ? head : refs[/^ref: (refs\/.+)/.exec(head)?.[1] ?? ''];
}

/** What a state needs besides its index: the commit for each id that it names, and the files of its conflicts. */
export async function objectsOf(state: GitState, options: GitOptions) {
  const mentioned = Object.values(state.files).flatMap((text) => text.match(/\b[\da-f]{40}\b/g) ?? []);
  const commitOf = await findCommits([...new Set([...Object.values(state.refs), ...mentioned])], options);
  return { commitOf, sides: [...new Set(state.conflicts.flatMap((row) => /^1[02]0\d+ (\w+)/.exec(row)?.[1] ?? []))] };
}

/** Reads only the checkpoint's own commit, so those that it names need not be there. `time` is when it was made. */
export async function readSummary({ base, commit }: Revision, options: GitOptions) {
  const text = await gitText(['cat-file', 'commit', commit], options);
  const trailers: Trailers = {};
  // The base is its run's first checkpoint, but its message is its author's.
  for (const field of commit === base ? [] : FIELDS) {
    trailers[field] = new RegExp(`^${TRAILERS[field]}: ([\\w ]+)$`, 'm').exec(text)?.[1];
  }
  const time = Number(/^committer .*> (\d+)/m.exec(text)?.[1]);
  return { ...trailers, tree: text.slice('tree '.length, text.indexOf('\n')), time };
}

export async function readCheckpoint({ base, commit }: Revision, options: GitOptions) {
  const summary = await readSummary({ base, commit }, options);
  const { tree, gitState, exactBytes } = summary;
  const state = gitState
    ? await readState(gitState, options)
    : initialState(base, commit === base ? tree : await show('%T', base, options));
  const exactTree = exactBytes ? await treeOf(await entriesOf(exactBytes, options), options, tree) : tree;
  return { ...summary, base, commit, exactTree, state };
}

/** The state that a run began with, which is that of its first checkpoint after the base. */
export async function readFirstState({ base, commit }: Revision, options: GitOptions): Promise<GitState> {
  const line = await gitText(['rev-list', '--first-parent', commit, `^${base}`, '--'], options);
  const { state } = await readCheckpoint({ base, commit: line.slice(-40) || base }, options);
  if (state.defaultBranch !== undefined) return state;
  // An older release made that checkpoint only for a source with tags. Otherwise the first one is the model's.
  const tags = Object.entries(state.refs).filter(([name]) => name.startsWith('refs/tags/'));
  return initialState(base, await show('%T', base, options), Object.fromEntries(tags));
}

export async function readState(commit: string, options: GitOptions): Promise<GitState> {
  if (await gitText(['ls-tree', '--name-only', commit, TAGS_FILE], options)) {
    const input = await git(['cat-file', 'blob', `${commit}:${TAGS_FILE}`], options);
    await git(['index-pack', '--stdin'], { ...options, input });
  }
  return JSON.parse(await gitText(['cat-file', 'blob', `${commit}:${STATE_FILE}`], options)) as GitState;
}

/** The checkpoint that follows `last`, which is `last` itself if `changes` change nothing. */
export async function writeCheckpoint(
  last: Checkpoint,
  changes: Trees & Pick<Checkpoint, 'state' | 'uses'>,
  author: Author,
  options: GitOptions,
): Promise<Checkpoint> {
  const next = { ...last, ...changes };
  const { tree, exactTree } = next;
  if (!isDeepStrictEqual(next.state, last.state)) next.gitState = await writeState(next, options);
  if (tree !== last.tree || exactTree !== last.exactTree) next.exactBytes = await writeExactBytes(next, options);
  const message = messageOf(next);
  if (tree === last.tree && message === messageOf(last)) return last;
  const named = [next.gitState, next.exactBytes].filter((id) => id !== last.gitState && id !== last.exactBytes);
  const parents = [last.commit, ...named.filter((id) => id !== undefined)];
  return { ...next, commit: await makeCommit({ tree, parents, message, author }, options) };
}

function messageOf(checkpoint: Trailers): string {
  const trailers = FIELDS.map((field) => (checkpoint[field] ? `${TRAILERS[field]}: ${checkpoint[field]}\n` : ''));
  return `${`Checkpoint\n\n${trailers.join('')}`.trim()}\n`;
}

/** Makes a commit that leads to all that the state needs. */
async function writeState({ state, base }: Checkpoint, options: GitOptions): Promise<string> {
  const { commitOf, sides } = await objectsOf(state, options);
  const commits = [...new Set(commitOf.values())];
  const tags = [...commitOf].flatMap(([id, commit]) => (id === commit ? [] : id));
  const blob = async (name: string, input: Buffer | string) =>
    `100644 blob ${await gitText(['hash-object', '-w', '--stdin'], { ...options, input })}\t${name}`;

  const entries = [`040000 tree ${state.index}\tindex`, ...sides.map((id) => `100644 blob ${id}\t${id}`)];
  entries.push(await blob(STATE_FILE, JSON.stringify(state)));
  if (tags.length > 0) {
    const input = lines([...tags, ...commits.map((id) => `^${id}`)]);
    const pack = await git(['pack-objects', '--revs', '--stdout', '--quiet', '--window=0'], { ...options, input });
    entries.push(await blob(TAGS_FILE, pack));
  }
  const tree = await gitText(['mktree'], { ...options, input: lines(entries) });
  const sinceBase = await gitText(['rev-list', '--stdin'], { ...options, input: lines([...commits, `^${base}`]) });
  const parents = commits.filter((id) => sinceBase.includes(id));
  return makeCommit({ tree, parents, message: 'Git state\n', author: NOBODY }, options);
}

async function writeExactBytes({ tree, exactTree, exactBytes: before }: Checkpoint, options: GitOptions) {
  const entries = await changesBetween(tree, exactTree, options, 'M');
  if (entries.size === 0) return undefined;
  // With the one before as its parent, a push sends only what differs.
  const parents = before ? [before] : [];
  const message = 'Exact bytes\n';
  return makeCommit({ tree: await treeOf(entries, options), parents, message, author: NOBODY }, options);
}
