import { isAtOrBelow } from '../../workflows/contract/names';
import type { CheckpointStore } from './checkout';
import { checkRef } from './git/addresses';
import {
  type Checkpoint,
  type GitState,
  headOf,
  pathOfConflict,
  readCheckpoint,
  writeCheckpoint,
} from './git/checkpoint-format';
import {
  changesBetween,
  isAncestor,
  makeCommit,
  mergeCommits,
  NOBODY,
  readable,
  show,
  type Signature,
  treeOf,
} from './git/objects';
import { newLine } from './git/remote';
import type { GitOptions } from './git/run';

export interface MergeRequest {
  key: string;
  repo?: string;
  base: string;
  /** The parent's, at which every child began. */
  checkpoint: string;
  /** `branch` is for the work of a child that is not merged. */
  children: { checkpoint: string; branch: string; merge: boolean }[];
}

export interface ChildMerge {
  merged: boolean;
  /** Those that the child changed. */
  files: string[];
  conflicts: string[];
  /** It differs from the one asked for, if that name was taken. */
  branch?: string;
}

/** A child's last checkpoint, beside the parent's at which it began. */
interface Child extends Checkpoint {
  origin: Checkpoint;
  branch: string;
  signature: Signature;
}

/** The files of a .git in which no merge, rebase or the like has stopped. */
const AT_REST = ['HEAD', 'ORIG_HEAD', 'logs/refs/stash'];

/** Merges the work of isolated children into a new checkpoint. It needs no checkout, and is safe to repeat. */
export async function mergeCheckpoints(store: CheckpointStore, request: MergeRequest, options: GitOptions) {
  const { key, base, checkpoint } = request;
  const author = await store.author();
  for (const { branch } of request.children) checkRef(branch);
  await store.remote.obtain(key, [base, checkpoint, ...request.children.map((child) => child.checkpoint)], options);
  const origin = await readCheckpoint({ base, commit: checkpoint }, options);
  let { tree, exactTree, state } = origin;
  const children: ChildMerge[] = [];

  for (const { checkpoint: commit, branch, merge } of request.children) {
    const { time, ...last } = await readCheckpoint({ base, commit }, options);
    const child = { ...last, origin, branch, signature: { author, time } };
    const files = [...(await changesBetween(origin.tree, child.tree, options)).keys()].map(readable);
    // The markers of a conflict that a child has left would become plain edits, which no look could tell from work.
    const isSettled = child.state.conflicts.every((row) => origin.state.conflicts.includes(row));
    const ofTrees = merge && isSettled ? await mergeTrees(origin.tree, tree, child.tree, options) : undefined;
    const isPlain = [origin, child, { tree, exactTree }].every((side) => side.exactTree === side.tree);
    const ofBytes =
      ofTrees?.isClean && !isPlain ? await mergeTrees(origin.exactTree, exactTree, child.exactTree, options) : ofTrees;

    if (ofTrees && ofBytes?.isClean) {
      [tree, exactTree, state] = [ofTrees.tree, ofBytes.tree, await takeIn(state, child, options)];
      children.push({ merged: true, files, conflicts: [] });
    } else {
      const kept = files.length > 0 ? withBranch(state, branch, await commitOf(child, options)) : undefined;
      state = kept?.state ?? state;
      children.push({ merged: false, files, conflicts: ofBytes?.conflicts ?? [], ...(kept && { branch: kept.name }) });
    }
    for (const [name, tip] of await sideBranches(child, options)) ({ state } = withBranch(state, name, tip));
  }

  const { commit } = await writeCheckpoint(origin, { tree, exactTree, state }, author, options);
  if (commit !== checkpoint) await store.remote.push([`${commit}:${newLine(key)}`], options);
  return { checkpoint: commit, children };
}

/** Takes a merged child's index and commits into `state`. Where they do not go in cleanly, HEAD stays. */
async function takeIn(state: GitState, child: Child, options: GitOptions): Promise<GitState> {
  const before = child.origin.state;
  const [from, ours, theirs] = [before, state, child.state].map(headOf);
  const isAtRest = ({ files, conflicts }: GitState) =>
    conflicts.length === 0 && Object.keys(files).every((name) => AT_REST.includes(name));
  const intents = [...new Set([...state.intents, ...child.state.intents])];

  if (from && ours && theirs && isAtRest(state) && isAtRest(child.state) && (await isAncestor(from, theirs, options))) {
    const index = await mergeTrees(before.index, state.index, child.state.index, options);
    let head: string | undefined = theirs === from ? ours : theirs;
    if (theirs !== from && ours !== from) {
      const { tree, isClean } = await mergeCommits(ours, theirs, options);
      const commit = { tree, parents: [ours, theirs], message: `Merge ${child.branch}\n`, ...child.signature };
      head = isClean ? await makeCommit(commit, options) : undefined;
    }
    if (head && index.isClean) return { ...withHead(state, head), index: index.tree, intents };
  }
  // A new file that a rule ignores is part of the work only while the index has it.
  const added = await changesBetween(before.index, child.state.index, options, 'A');
  for (const row of state.conflicts) added.delete(pathOfConflict(row));
  return { ...state, intents, index: await treeOf(added, options, state.index) };
}

/** A commit with all of a child's work: its own commits, and one for the rest. */
async function commitOf({ base, origin, branch, signature, ...child }: Child, options: GitOptions): Promise<string> {
  const from = headOf(origin.state) ?? base;
  let tip = headOf(child.state) ?? from;
  let tipTree = await show('%T', tip, options);
  const add = async (tree: string, message: string) => {
    if (tree !== tipTree) tip = await makeCommit({ tree, parents: [tip], message, ...signature }, options);
    tipTree = tree;
  };
  if (tipTree === child.tree) return tip;
  // What the parent had not committed gets a commit of its own, so that the child's can be cherry-picked.
  const inherited = await mergeTrees(await show('%T', from, options), tipTree, origin.tree, options);
  if (inherited.isClean) await add(inherited.tree, `Uncommitted changes from before ${branch}\n`);
  await add(child.tree, `Work of ${branch}\n`);
  return tip;
}

/** The branches that a child made or moved, and that its HEAD does not hold, under names that start with its own. */
async function sideBranches({ origin, state, branch }: Child, options: GitOptions): Promise<[string, string][]> {
  const head = headOf(state);
  const found: [string, string][] = [];
  for (const [ref, commit] of Object.entries(state.refs)) {
    if (!ref.startsWith('refs/heads/') || origin.state.refs[ref] === commit) continue;
    if (head && (await isAncestor(commit, head, options))) continue;
    found.push([`${branch}-${ref.slice('refs/heads/'.length).replace(/[^\w-]/g, '-')}`, commit]);
  }
  return found;
}

/** Adds a branch, under the name `wanted` if no other is in the way. */
function withBranch(state: GitState, wanted: string, commit: string): { state: GitState; name: string } {
  const refOf = (name: string) => `refs/heads/${Buffer.from(name).toString('latin1')}`;
  const isTaken = (ref: string) =>
    Object.keys(state.refs).some((other) => isAtOrBelow(ref, other) || isAtOrBelow(other, ref));
  let name = wanted;
  for (let number = 2; isTaken(refOf(name)); number++) name = `${wanted.replaceAll('/', '-')}-${number}`;
  return { state: { ...state, refs: { ...state.refs, [refOf(name)]: commit } }, name };
}

function withHead(state: GitState, commit: string): GitState {
  const ref = /^ref: (.+)/.exec(state.files.HEAD ?? '')?.[1];
  return ref
    ? { ...state, refs: { ...state.refs, [ref]: commit } }
    : { ...state, files: { ...state.files, HEAD: `${commit}\n` } };
}

/** Adds to `ours` what `theirs` has changed since `from`. Each of the `conflicts` is a file that one of the two has. */
async function mergeTrees(from: string, ours: string, theirs: string, options: GitOptions) {
  if (theirs === from || theirs === ours) return { tree: ours, isClean: true, conflicts: [] };
  if (ours === from) return { tree: theirs, isClean: true, conflicts: [] };
  // Git 2.39 merges only commits, and finds their base by itself.
  const standIn = (tree: string, ...parents: string[]) =>
    makeCommit({ tree, parents, message: '', author: NOBODY }, options);
  const base = await standIn(from);
  const merged = await mergeCommits(await standIn(ours, base), await standIn(theirs, base), options);
  if (merged.isClean) return { ...merged, conflicts: [] };

  // After a rename, git may report a path that neither has: the old one, or one in a renamed folder.
  const [ourFiles, theirFiles] = await Promise.all(
    [ours, theirs].map((to) => changesBetween(from, to, options, 'AMT')),
  );
  const written = [...new Set([...(ourFiles?.keys() ?? []), ...(theirFiles?.keys() ?? [])])];
  const named = written.filter((path) => merged.conflicts.includes(path));
  return { ...merged, conflicts: (named.length > 0 ? named : written).map(readable) };
}
