import type { LookInput, Work } from '../../workflows/contract/job';
import { printable } from '../forges/inert';
import { unlessRunFault } from '../support/failures';
import type { CheckpointStore } from '../workspaces/checkout';
import { checkCommit } from '../workspaces/git/addresses';
import { headOf, readState } from '../workspaces/git/checkpoint-format';
import {
  changesBetween,
  commitsIn,
  EMPTY_TREE,
  findCommit,
  isAncestor,
  list,
  makeCommit,
  outlineOf,
  readable,
  show,
  type Signature,
  treeOf,
} from '../workspaces/git/objects';
import { type GitOptions, gitText } from '../workspaces/git/run';
import { signingFor } from '../workspaces/git/signing';
import { obtainWork } from '../workspaces/publish';
import { findTips, headsOf, sinceWithBase, takenFromBase } from '../workspaces/sync';
import { defusedMessage, leftoverMessage, undefused } from './commit-message';

/**
 * The work as commits on top of `start`, in the repository of `options`. It needs no checkout. With no changes, `commit`
 * is `start`. If `input.commit` names what a look has made, that is only fetched. What differs from `since` is the
 * model's.
 */
export async function commitWork(
  store: CheckpointStore,
  input: LookInput & { commit?: string },
  options: GitOptions & { signal: AbortSignal },
) {
  const { work, plan } = input;
  const { key, base } = work;
  const { remote } = store;
  const source = store.source(input.repo);
  const { tree, time, gitState, uses } = await obtainWork(remote, key, { base, commit: work.checkpoint }, options);
  if (gitState) await remote.obtainOnly(key, gitState, options);
  const state = gitState ? await readState(gitState, options) : undefined;
  const previous = await obtainPublished(store, { key, repo: input.repo }, plan?.previous?.commit, options);
  // A branch that has been deleted may have taken `previous` with it. The work then starts afresh.
  let start = previous && !(await isAncestor(previous, base, options)) ? previous : base;
  // The model may have merged the base or the default branch, whose commits are other people's and stay as they are.
  const heads = headsOf(state);
  const mayHaveMerged = input.commit !== undefined || heads.some((id) => id !== start);
  const tips = mayHaveMerged
    ? await findTips(source, { ...work, branch: plan?.branch }, options.signal).catch(unlessRunFault)
    : undefined;
  const { baseTip = base, upstream = [] } = tips ?? {};
  if (work.since) await remote.obtainOnly(key, work.since, options);
  const made = async (commit: string) => {
    const since = tips ? await sinceWithBase(work.since ?? base, commit, baseTip, options) : (work.since ?? base);
    return { base, start, commit, since, upstream, baseTip, state, uses, source };
  };
  if (input.commit) {
    await remote.obtainOnly(key, input.commit, options);
    // The look's pod may not have found what was published before.
    if (!(await isAncestor(start, input.commit, options))) start = base;
    return made(input.commit);
  }
  const taken = tips && (await takenFromBase(heads, [start], baseTip, options));
  if (!taken && tree === (await show('%T', start, options))) return made(start);

  // A run that does not publish must not depend on a key, or ask for its passphrase.
  const signature = { author: await store.author(), time, signing: plan && (await signingFor(source, options)) };
  const head = (state && headOf(state)) ?? start;
  let commit = head === start ? start : await modelsCommitsOn(start, { work, head, upstream }, signature, options);
  // A merge of the base that the model has not committed, or a rebase onto it, ends in a merge commit.
  const merged = taken && !(await isAncestor(taken, commit, options)) ? [taken] : [];
  if (commit === start || merged.length > 0 || tree !== (await show('%T', commit, options))) {
    const [committed, left] = await Promise.all([extentOf(start, commit, options), extentOf(commit, tree, options)]);
    const message =
      printable(plan?.message ?? '').trim() || leftoverMessage(work, left.paths, left.lines < committed.lines);
    commit = await makeCommit({ tree, parents: [commit, ...merged], message: `${message}\n`, ...signature }, options);
  }

  const outline = (id: string) => outlineOf(id, start, ['tree', 'name', 'email', 'message'], options);
  for (const id of input.earlier) {
    if (!(await remote.has(key, id, options)) || (await outline(id)) !== (await outline(commit))) continue;
    if (!signature.signing || /^(.+\n)+gpgsig /.test(await gitText(['cat-file', 'commit', id], options)))
      return made(id);
  }
  return made(commit);
}

async function extentOf(from: string, to: string, options: GitOptions) {
  const rows = from === to ? [] : await list(['diff-tree', '-r', '-z', '--numstat', from, to], options);
  const files = rows.map((row) => readable(row).split('\t'));
  // A binary file has no numbers, and counts as one line.
  const lines = files.reduce((sum, [added, removed]) => sum + (Number(added) + Number(removed) || 1), 0);
  return { paths: files.map((fields) => fields.slice(2).join(' ')), lines };
}

/** Gives a commit that was once on the branch, unless neither the source nor the checkpoint remote has it any more. */
export async function obtainPublished(
  store: CheckpointStore,
  { key, repo }: { key: string; repo: string },
  commit: string | undefined,
  options: GitOptions,
) {
  if (commit === undefined) return undefined;
  checkCommit(commit);
  const found = (await findCommit(commit, options)) ?? (await store.source(repo).fetch(commit, options));
  return found ?? ((await store.remote.has(key, commit, options)) ? commit : undefined);
}

/**
 * The model's commits on top of `start`, defused and signed. One that needs no change keeps its id. A follow-up's HEAD
 * lacks the commit of earlier leftovers, and all that was published under another id. So its new commits are made again
 * on `start`, each setting the files that it changed.
 */
async function modelsCommitsOn(
  start: string,
  { work, head, upstream }: { work: Work; head: string; upstream: string[] },
  signature: Signature,
  options: GitOptions,
): Promise<string> {
  const follows = await isAncestor(start, head, options);
  if (!follows && !(await isAncestor(work.base, head, options))) return start;
  const range = [head, ...[start, ...upstream].map((id) => `^${id}`)];
  const defused = (message: string) => defusedMessage(work, message, signature.author);
  const isFit = ({ message }: { message: string }) => !signature.signing && defused(message) === message;
  const all = await commitsIn(range, options);
  if (follows && all.every(isFit)) return head;

  const published = await commitsIn([start, `^${work.base}`, `^${head}`], options);
  const mainLine = new Set((await commitsIn(['--first-parent', ...range], options)).map(({ id }) => id));
  const newIds = new Map<string, string>();
  let tip = start;
  for (const commit of all) {
    const { id, email, date, message, byAuthor: env } = commit;
    const twin = published.findIndex(
      (other) =>
        other.email === email &&
        (other.date === date || other.tree === commit.tree) &&
        subjectOf(other.message) === subjectOf(message),
    );
    if (twin >= 0) {
      newIds.set(id, published.splice(twin, 1)[0]?.id ?? id);
      continue;
    }
    const parents = commit.parents.map((parent) => newIds.get(parent) ?? parent);
    if (!follows && mainLine.has(id)) parents[0] = tip;
    const isMoved = parents.join() !== commit.parents.join();
    const changes = isMoved && !follows && (await changesBetween(commit.parents[0] ?? EMPTY_TREE, id, options));
    const tree = changes ? await treeOf(changes, options, parents[0]) : commit.tree;
    const anew = { ...signature, time: commit.time, tree, parents, message: defused(message), env };
    newIds.set(id, isMoved || !isFit(commit) ? await makeCommit(anew, options) : id);
    if (mainLine.has(id)) tip = newIds.get(id) ?? id;
  }
  return follows ? (newIds.get(head) ?? head) : tip;
}

const subjectOf = (message: string) => undefused(message).split('\n', 1)[0];
