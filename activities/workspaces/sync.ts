// Joins work with a branch that others touch. Only what the work has changed since its own start is carried over, so
// whatever people have rebased away or dropped stays away.
import { type Checkpoint, type GitState, headOf, onBranch, ORIGIN, pathOfConflict } from './git/checkpoint-format';
import {
  changesBetween,
  commitsIn,
  editTree,
  isAncestor,
  makeCommit,
  mergeBaseOf,
  mergeCommits,
  NOBODY,
  readable,
  removeEntries,
  show,
  type Signature,
  treeOf,
} from './git/objects';
import { git, type GitOptions, gitText } from './git/run';
import type { Source } from './git/source';

/** Names the earlier work's side in conflict markers. */
export const UNPUBLISHED = 'unpublished-work';
/** Bounds the search for the commit that has merged a branch, in paths and in commits. */
const MAX_SEARCHED = 200;

/** The tips as the source has them now, and the files that a merge of the two would stop on. */
export async function conflictsBetween(source: Source, branch: string, base: string, signal: AbortSignal) {
  const [head, baseTip] = (await source.fetchTips([branch, base], signal)).tips;
  const merged = head && baseTip ? await mergeCommits(head, baseTip, { gitDir: source.clone, signal }) : undefined;
  return { head, baseTip, conflicts: merged?.conflicts.map(readable) ?? [] };
}

/** Where the source stands for work that began at `base`, which was asked for as `ref`, and that goes to `branch`. */
export async function findTips(source: Source, { base, ref, branch }: Place, signal: AbortSignal) {
  const named = ref?.replace(/^refs\/heads\//, '');
  const wanted = [branch, named === branch ? undefined : named, 'HEAD'];
  const { tips, defaultBranch } = await source.fetchTips(wanted, signal);
  const [tip, ofRef, ofDefault] = tips;
  return {
    tip,
    baseBranch: (ofRef ? named : defaultBranch) ?? 'HEAD',
    baseTip: ofRef ?? ofDefault ?? base,
    /** All that these lead to is other people's. */
    upstream: [ofRef, ofDefault].filter((id) => id !== undefined),
  };
}

type Tips = Awaited<ReturnType<typeof findTips>>;

interface Place {
  base: string;
  ref?: string;
  branch?: string;
}

/** The branch has moved unless it is at `start`. One that the work did not start from may be absent, or behind `commit`. */
export async function hasMoved(
  tip: string | undefined,
  work: Place & { start: string; commit?: string },
  options: GitOptions,
) {
  const { base, ref, branch, start, commit = start } = work;
  if (start !== base || ref?.replace(/^refs\/heads\//, '') === branch) return tip !== start;
  return tip !== undefined && !(await isAncestor(tip, commit, options));
}

/**
 * The commit that new work goes on. It is the branch's tip, or the base's if the branch `isOver`: merged. One that was
 * squashed and kept gets the base merged in, so that it shows only new work and still need not be forced. One that was
 * deleted with no merge comes back as it was `published`. `state` is that of its request, if it has one.
 */
export async function findHead(
  { tip, baseTip, baseBranch }: Tips,
  { published, state }: { published?: string; state?: string },
  signature: Signature,
  options: GitOptions,
): Promise<{ head: string; isOver?: true }> {
  if (!tip && published && state !== 'merged' && (await isMissing(published, baseTip, options)))
    return { head: published };
  if (!tip || (await isAncestor(tip, baseTip, options))) return { head: baseTip, isOver: true };
  for (const start of new Set(state === 'open' ? [] : [tip, published])) {
    if (!start || !(await isAncestor(start, tip, options)) || !(await wasSquashed(start, baseTip, options))) continue;
    const { tree, isClean } = await joinOnto(baseTip, { start, files: tip }, baseTip, options);
    const message = `Merge ${baseBranch}\n`;
    if (isClean)
      return {
        head: await makeCommit({ tree, parents: [tip, baseTip], message, ...signature }, options),
        isOver: true,
      };
  }
  return { head: tip };
}

/** A conflict most likely means that people have changed the work before they merged it. */
const isMissing = async (commit: string, baseTip: string, options: GitOptions) =>
  !(await isAncestor(commit, baseTip, options)) &&
  (await mergeCommits(baseTip, commit, options)).isClean &&
  !(await wasSquashed(commit, baseTip, options));

/** Whether the base has had all the changes of `commit` at some point. It may have changed the same lines again since. */
async function wasSquashed(commit: string, baseTip: string, options: GitOptions): Promise<boolean> {
  const fork = (await mergeBaseOf([commit, baseTip], options)) ?? commit;
  const paths = [...(await changesBetween(fork, commit, options)).keys()].slice(0, MAX_SEARCHED);
  if (paths.length === 0) return false;
  const args = ['rev-list', '--reverse', baseTip, `^${commit}`, '--', ...paths.map(readable)];
  const touching = await gitText(args, { ...options, env: { GIT_LITERAL_PATHSPECS: '1' } });
  for (const id of touching.match(/\w+/g)?.slice(0, MAX_SEARCHED) ?? []) {
    const { tree, isClean } = await mergeCommits(id, commit, options);
    if (isClean && tree === (await show('%T', id, options))) return true;
  }
  return false;
}

/** The model's HEAD, and what it is merging. */
export const headsOf = (state?: GitState) =>
  [state && headOf(state), ...(state?.files.MERGE_HEAD?.match(/\b[\da-f]{40}\b/g) ?? [])].filter(
    (id) => id !== undefined,
  );

/** The latest commit of the base that `heads` have taken in, unless one of `others` has it too. */
export async function takenFromBase(heads: string[], others: string[], baseTip: string, options: GitOptions) {
  const taken = heads.length > 0 ? await mergeBaseOf([baseTip, ...heads], options) : undefined;
  for (const other of others) if (taken && (await isAncestor(taken, other, options))) return undefined;
  return taken;
}

/**
 * Adds to `head` what the commit `files` has changed since `start`. `heads` are that work's history. If it has merged
 * more of the base than `head` has, the result must get `taken` as a parent.
 */
export async function joinOnto(
  head: string,
  { start, files, heads = [files] }: { start: string; files: string; heads?: string[] },
  baseTip: string,
  options: GitOptions,
) {
  // With what each side has of the base as a parent, git does not take the base's changes for that side's own.
  const side = async (commit: string, history: string[]) =>
    standIn(`${commit}^{tree}`, [start, await takenFromBase(history, [start], baseTip, options)], options);
  const merged = await mergeAs(await side(head, [head]), await side(files, heads), UNPUBLISHED, options);
  return { ...merged, taken: await takenFromBase(heads, [start, head], baseTip, options) };
}

/** The work's commits, made again on `head`. One that is empty there, or that conflicts on the way, goes into the next. */
export async function replayOnto(
  head: string,
  { start, commit }: { start: string; commit: string },
  baseTip: string,
  signature: Signature,
  options: GitOptions,
): Promise<string> {
  let tip = head;
  for (const each of await commitsIn(['--first-parent', commit, `^${start}`, `^${baseTip}`], options)) {
    const { tree, isClean } = await joinOnto(head, { start, files: each.id }, baseTip, options);
    const taken = await takenFromBase([each.id], [start, tip], baseTip, options);
    if (!isClean || (!taken && tree === (await show('%T', tip, options)))) continue;
    const parents = taken ? [tip, taken] : [tip];
    tip = await makeCommit({ ...signature, tree, parents, message: each.message, env: each.byAuthor }, options);
  }
  return tip;
}

/**
 * `since` holds all that is not the model's, and the model's changes are what differs from it. This adds to it what
 * others have done between `start` and `head`. A file in which they have changed the model's lines stays the model's.
 */
export async function carrySince(since: string, start: string, head: string, baseTip: string, options: GitOptions) {
  if (start === head) return since;
  const { tree, conflicts, taken } = await joinOnto(head, { start, files: since }, baseTip, options);
  const parents = [await mergeBaseOf([head, baseTip], options), taken];
  return standIn(await withFilesOf(since, conflicts, tree, options), parents, options);
}

/** Adds to `since` what `commit` has taken from the base. */
export async function sinceWithBase(since: string, commit: string, baseTip: string, options: GitOptions) {
  const taken = await takenFromBase([commit], [since], baseTip, options);
  if (!taken || (await isAncestor(since, taken, options))) return taken ?? since;
  const { tree, conflicts } = await mergeCommits(since, taken, options);
  return standIn(await withFilesOf(taken, conflicts, tree, options), [taken], options);
}

/** With no earlier run to tell, the model's files are those that commits in the worker's name have changed. */
export async function sinceByAuthor(fork: string, head: string, email: string, options: GitOptions) {
  const flags = ['-z', '--name-only', '--no-renames', '--format=', '--fixed-strings', `--author=<${email}>`];
  const paths = (await git(['log', ...flags, head, `^${fork}`, '--'], options)).toString('latin1').split('\0');
  return standIn(await withFilesOf(fork, paths, `${head}^{tree}`, options), [fork], options);
}

/**
 * The files and the git state of a run that starts on `head`, with the work that an earlier run has left, and with the
 * base merged in if `mergeBase`. A conflict is left as `git merge` leaves it. `merging` is the base's commit, if any.
 */
export async function filesOn(
  head: string,
  { baseTip, baseBranch }: Tips,
  { leftover, mergeBase }: { leftover?: Checkpoint & { start: string }; mergeBase?: boolean },
  signature: Signature,
  options: GitOptions,
) {
  const work = leftover && { start: leftover.start, files: leftover.commit, heads: headsOf(leftover.state) };
  let joined = await joinOnto(head, work ?? { start: head, files: head }, baseTip, options);
  const hasLeftover = joined.tree !== (await show('%T', head, options));
  // A second merge would put its markers inside those of the first.
  if (mergeBase && joined.isClean && !(await isAncestor(baseTip, head, options))) {
    const ours = await standIn(joined.tree, [head, joined.taken], options);
    joined = { ...(await mergeAs(ours, baseTip, `origin/${baseBranch}`, options)), taken: baseTip };
  }
  const { tree, taken: merging } = joined;
  const stillOpen = leftover?.state.conflicts.filter((row) => !joined.conflicts.includes(pathOfConflict(row))) ?? [];
  const conflicts = [...stillOpen, ...joined.unmerged];
  const index = await editTree(tree, options, (apart) => removeEntries(conflicts.map(pathOfConflict), apart));

  const result = { head, tree, index, conflicts, merging, hasLeftover, files: {} };
  if (!merging) return result;

  // A merge that is clean gets a commit of its own, so that no work of the model's hides in it.
  const message = `Merge ${baseBranch}\n`;
  const alone = await mergeCommits(head, merging, options);
  if (!alone.isClean) return { ...result, files: { MERGE_HEAD: `${merging}\n`, MERGE_MSG: latin1(message) } };
  return {
    ...result,
    head: await makeCommit({ ...signature, tree: alone.tree, parents: [head, merging], message }, options),
  };
}

/** What the checkpoint after `first` holds, if that of a new checkout is to have these files on `branch`. */
export async function contentsOn(
  first: Checkpoint,
  branch: string,
  { head, tree, index, conflicts, files }: Awaited<ReturnType<typeof filesOn>>,
  earlier: GitState | undefined,
  options: GitOptions,
) {
  // The model's other branches and its stashes stay with it.
  const own = Object.entries(earlier?.refs ?? {}).filter(([name]) => /^refs\/(heads\/|stash$)/.test(name));
  const { 'logs/refs/stash': stashes } = earlier?.files ?? {};
  const refs = { ...Object.fromEntries(own), ...first.state.refs };
  const state = onBranch({ ...first.state, refs, index, conflicts }, latin1(branch), head);
  Object.assign(state.files, files, stashes && { 'logs/refs/stash': stashes });
  const exactTree = await treeOf(await changesBetween(first.tree, tree, options), options, first.exactTree);
  return { tree, exactTree, state };
}

/** The state with these tips as the source's branches. */
export function withOrigin(state: GitState, tips: Record<string, string | undefined>): GitState {
  const refs = { ...state.refs };
  for (const [name, tip] of Object.entries(tips)) if (tip && name !== 'HEAD') refs[`${ORIGIN}/${latin1(name)}`] = tip;
  return { ...state, refs };
}

/** Git labels conflict markers with the names that it was given. The repository must be a scratch one. */
async function mergeAs(ours: string, theirs: string, label: string, options: GitOptions) {
  await git(['update-ref', 'HEAD', ours], options);
  await git(['update-ref', `refs/${label}`, theirs], options);
  return mergeCommits('HEAD', label, options);
}

/** The tree with these paths as `commit` has them. */
async function withFilesOf(commit: string, paths: string[], tree: string, options: GitOptions): Promise<string> {
  const wanted = new Set(paths);
  const changes = [...(await changesBetween(tree, commit, options))].filter(([path]) => wanted.has(path));
  return treeOf(new Map(changes), options, tree);
}

/** A commit that only carries files. Its id depends on nothing else. */
function standIn(tree: string, parents: (string | undefined)[], options: GitOptions): Promise<string> {
  const commit = { tree, parents: parents.filter((id) => id !== undefined), message: 'Files\n' };
  return makeCommit({ ...commit, author: NOBODY, time: 1 }, options);
}

const latin1 = (text: string) => Buffer.from(text).toString('latin1');
