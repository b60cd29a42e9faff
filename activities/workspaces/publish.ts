import { RunFault } from '../support/failures';
import type { CheckpointStore } from './checkout';
import { checkCommit, checkRef } from './git/addresses';
import { headOf, readState, readSummary, type Revision } from './git/checkpoint-format';
import { withScratchRepository } from './git/directory';
import { copyLfs } from './git/lfs';
import {
  changesBetween,
  entriesOf,
  findCommit,
  GITLINK,
  idOf,
  isAncestor,
  list,
  makeCommit,
  readable,
  show,
  type Signature,
  treeOf,
} from './git/objects';
import { Remote } from './git/remote';
import { git, type GitOptions } from './git/run';

export interface Publication {
  /** The run whose checkpoint it is. */
  key: string;
  repo: string;
  base: string;
  checkpoint: string;
  branch: string;
  /** For the commit of what the model left uncommitted. */
  message: string;
  /** What an earlier run of the same chain of follow-ups published on this branch. */
  previous?: string;
  /** The commit that has already been made of the checkpoint, and kept on the remote. */
  commit?: string;
}

/** What is about to be pushed. */
export interface Outgoing {
  /** The paths that any of the new commits touches. */
  paths(): Promise<string[]>;
  /** The files of the run's base by path, each with a function that reads its text. */
  baseFiles(): Promise<Map<string, () => Promise<string>>>;
}

/** The branch is at a commit that the publication does not know as its own. */
export class BranchTakenError extends RunFault {}

/** The work as commits on top of `start`. With no changes, `commit` is `start`. It needs no checkout. */
export async function makeCommits(
  store: CheckpointStore,
  publication: Omit<Publication, 'branch'>,
  options: GitOptions,
) {
  const { key, repo, base, checkpoint, message, previous } = publication;
  if (previous) checkCommit(previous);
  const { remote } = store;
  const source = store.source(repo);
  const { tree, time, gitState, uses } = await obtainWork(remote, key, { base, commit: checkpoint }, options);
  if (gitState) await remote.obtainOnly(key, gitState, options);
  const state = gitState ? await readState(gitState, options) : undefined;
  // A branch that has been deleted, as after a merge, may have taken `previous` with it. It then starts afresh.
  const start =
    (previous && ((await findCommit(previous, options)) ?? (await source.fetch(previous, options)))) || base;
  const made = { start, state, uses };
  if (tree === (await show('%T', start, options))) return { ...made, commit: start };
  if (publication.commit) {
    await remote.obtainOnly(key, publication.commit, options);
    return { ...made, commit: publication.commit };
  }

  // With the checkpoint's time on them, the same checkpoint always gives the same commits.
  const signature = { author: await store.author(), time };
  const head = state && headOf(state);
  let commit = head ? await modelsCommitsOn(start, { base, head }, signature, options) : start;
  if (commit === start || tree !== (await show('%T', commit, options))) {
    commit = await makeCommit({ tree, parents: [commit], message: `${message.trimEnd()}\n`, ...signature }, options);
  }
  return { ...made, commit };
}

/**
 * Pushes a checkpoint's work to a branch of the run's source. It is safe to repeat. If `holdBack` gives a value, nothing
 * is pushed, and that value is returned.
 */
export async function publishBranch<Held>(
  store: CheckpointStore,
  publication: Publication,
  holdBack: (outgoing: Outgoing) => Promise<Held | undefined>,
  options: GitOptions,
) {
  const { repo, base, branch, previous } = publication;
  checkRef(branch);
  const { remote } = store;
  const source = store.source(repo);
  const tip = await source.fetch(`refs/heads/${branch}`, options);
  const { start, commit, uses } = await makeCommits(store, publication, options);
  if (commit === start) return { kind: 'unchanged' } as const;

  const held = await holdBack({
    paths: () => pathsTouched([commit, `^${start}`], options),
    baseFiles: () => filesOf(base, options),
  });
  if (held !== undefined) return held;

  if (tip !== undefined) {
    if (await isAncestor(commit, tip, options)) return { kind: 'pushed', commit } as const;
    // An attempt on a pod with another identity, or with another message, made the same commit but for those.
    const [ours, theirs] = await Promise.all([commit, tip].map((id) => show('%T %P %ct', id, options)));
    if (ours === theirs) return { kind: 'pushed', commit: tip } as const;
    if (!(previous ? tip === previous : await isAncestor(tip, commit, options))) {
      throw new BranchTakenError(
        `Someone else has pushed to the branch ${branch} of ${repo}: it is at ${tip}, which this run did not ` +
          'put there. Nothing was pushed. Publish to another branch.',
      );
    }
  }
  if (uses?.includes('lfs')) await copyLfs([commit, `^${start}`], await remote.reach(), source.address, options);
  await source.push(commit, `refs/heads/${branch}`, tip, options);
  return { kind: 'pushed', commit } as const;
}

/** A checkpoint's work as a patch, which `git apply` takes on a clean checkout of `base`. */
export function diffCheckpoints(run: Revision & { remote: string; key: string }): Promise<Buffer> {
  const remote = new Remote(run.remote);
  return withScratchRepository(undefined, [remote.gitDir], async (gitDir) => {
    await obtainWork(remote, run.key, run, { gitDir });
    return git(['diff-tree', '--patch', '--binary', '--full-index', run.base, run.commit, '--'], { gitDir });
  });
}

/** Leaves the earlier checkpoints on the remote, since they hold every file that the run ever had. */
async function obtainWork(remote: Remote, key: string, revision: Revision, options: GitOptions) {
  await remote.obtainOnly(key, revision.base, options);
  await remote.obtainOnly(key, revision.commit, options, '--depth=1');
  return readSummary(revision, options);
}

/**
 * The model's commits on top of `start`. A follow-up's HEAD lacks the commit that was made of the leftovers before it.
 * So those of its commits that `start` does not have are made again there, each setting the files that it changed.
 */
async function modelsCommitsOn(
  start: string,
  { base, head }: { base: string; head: string },
  signature: Signature,
  options: GitOptions,
): Promise<string> {
  if (await isAncestor(start, head, options)) return head;
  if (!(await isAncestor(base, head, options))) return start;
  const commitsIn = async (...range: string[]) => {
    const log = await list(
      ['log', '-z', '--first-parent', '--reverse', '--format=%H %at %ae %s', ...range, '--'],
      options,
    );
    return log.map((row) => ({ commit: row.slice(0, 40), identity: row.slice(40) }));
  };
  const madeAgainBefore = (await commitsIn(start, `^${base}`, `^${head}`)).map(({ identity }) => identity);
  let tip = start;
  for (const { commit, identity } of await commitsIn(head, `^${start}`)) {
    if (madeAgainBefore.includes(identity)) {
      madeAgainBefore.splice(madeAgainBefore.indexOf(identity), 1);
      continue;
    }
    const tree = await treeOf(await changesBetween(`${commit}^`, commit, options), options, tip);
    const [name, email, date, ...message] = (await show('%an%n%ae%n@%ad%n%B', commit, options)).split('\n');
    const env = { GIT_AUTHOR_NAME: name, GIT_AUTHOR_EMAIL: email, GIT_AUTHOR_DATE: date };
    tip = await makeCommit({ tree, parents: [tip], message: `${message.join('\n')}\n`, ...signature, env }, options);
  }
  return tip;
}

async function pathsTouched(range: string[], options: GitOptions): Promise<string[]> {
  const input = await git(['rev-list', ...range, '--'], options);
  const flags = ['-r', '-m', '-z', '--root', '--no-renames', '--no-commit-id', '--name-only'];
  return [...new Set(await list(['diff-tree', '--stdin', ...flags], { ...options, input }))].map(readable).sort();
}

async function filesOf(commit: string, options: GitOptions) {
  const files = [...(await entriesOf(commit, options))].filter(([, entry]) => !entry.startsWith(GITLINK));
  return new Map(
    files.map(([path, entry]) => [readable(path), () => git(['cat-file', 'blob', idOf(entry)], options).then(String)]),
  );
}
