import type { LookInput, Work } from '../../workflows/contract/job';
import { printable } from '../forges/inert';
import { RunFault } from '../support/failures';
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
import type { Source } from '../workspaces/git/source';
import { obtainWork } from '../workspaces/publish';
import { defusedMessage, leftoverMessage, undefused } from './commit-message';

/**
 * The work as commits on top of `start`, in the repository of `options`. It needs no checkout. With no changes, `commit`
 * is `start`. If `input.commit` names what a look has made, that is only fetched.
 */
export async function commitWork(store: CheckpointStore, input: LookInput & { commit?: string }, options: GitOptions) {
  const { work, plan } = input;
  const { key, base } = work;
  const { remote } = store;
  const source = store.source(input.repo);
  const { tree, time, gitState, uses } = await obtainWork(remote, key, { base, commit: work.checkpoint }, options);
  if (gitState) await remote.obtainOnly(key, gitState, options);
  const state = gitState ? await readState(gitState, options) : undefined;
  let start = await startOf(source, base, plan?.previous?.commit, options);
  const made = (commit: string) => ({ base, start, commit, state, uses, source });
  if (input.commit) {
    await remote.obtainOnly(key, input.commit, options);
    // The look's pod may not have found what was published before.
    if (!(await isAncestor(start, input.commit, options))) start = base;
    return made(input.commit);
  }
  if (tree === (await show('%T', start, options))) return made(start);

  // A run that does not publish must not depend on a key, or ask for its passphrase.
  const signature = { author: await store.author(), time, signing: plan && (await signingFor(source, options)) };
  const head = (state && headOf(state)) ?? start;
  let commit = head === start ? start : await modelsCommitsOn(start, { work, head, source }, signature, options);
  if (commit === start || tree !== (await show('%T', commit, options))) {
    const [committed, left] = await Promise.all([extentOf(start, commit, options), extentOf(commit, tree, options)]);
    const message =
      printable(plan?.message ?? '').trim() || leftoverMessage(work, left.paths, left.lines < committed.lines);
    commit = await makeCommit({ tree, parents: [commit], message: `${message}\n`, ...signature }, options);
  }

  const outline = (id: string) => outlineOf(id, start, ['tree', 'name', 'email', 'message'], options);
  for (const id of input.earlier) {
    await remote.obtainOnly(key, id, options).catch((error: unknown) => {
      if (!(error instanceof RunFault)) throw error;
    });
    if (!(await findCommit(id, options)) || (await outline(id)) !== (await outline(commit))) continue;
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

/** A branch that has been deleted, as after a merge, may have taken `previous` with it. The work then starts afresh. */
async function startOf(source: Source, base: string, previous: string | undefined, options: GitOptions) {
  if (previous === undefined) return base;
  checkCommit(previous);
  const found = (await findCommit(previous, options)) ?? (await source.fetch(previous, options));
  return found && !(await isAncestor(found, base, options)) ? found : base;
}

/**
 * The model's commits on top of `start`, defused and signed. One that needs no change keeps its id. A follow-up's HEAD
 * lacks the commit of earlier leftovers, and all that was published under another id. So its new commits are made again
 * on `start`, each setting the files that it changed.
 */
async function modelsCommitsOn(
  start: string,
  { work, head, source }: { work: Work; head: string; source: Source },
  signature: Signature,
  options: GitOptions,
): Promise<string> {
  const follows = await isAncestor(start, head, options);
  if (!follows && !(await isAncestor(work.base, head, options))) return start;
  const range = [head, `^${start}`];
  const defused = (message: string) => defusedMessage(work, message, signature.author);
  const isFit = ({ message }: { message: string }) => !signature.signing && defused(message) === message;
  const all = await commitsIn(range, options);
  if (follows && all.every(isFit)) return head;

  // The model may have merged the default branch, whose commits are other people's and must stay as they are.
  const upstream = all.length > 0 && (await source.fetch('HEAD', options));
  if (upstream) range.push(`^${upstream}`);
  const published = await commitsIn([start, `^${work.base}`, `^${head}`], options);
  const mainLine = new Set((await commitsIn(['--first-parent', ...range], options)).map(({ id }) => id));
  const newIds = new Map<string, string>();
  let tip = start;
  for (const commit of await commitsIn(range, options)) {
    const { id, name, email, date, message } = commit;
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
    const env = { GIT_AUTHOR_NAME: name || email, GIT_AUTHOR_EMAIL: email, GIT_AUTHOR_DATE: `@${date}` };
    const anew = { ...signature, time: commit.time, tree, parents, message: defused(message), env };
    newIds.set(id, isMoved || !isFit(commit) ? await makeCommit(anew, options) : id);
    if (mainLine.has(id)) tip = newIds.get(id) ?? id;
  }
  return follows ? (newIds.get(head) ?? head) : tip;
}

const subjectOf = (message: string) => undefused(message).split('\n', 1)[0];
