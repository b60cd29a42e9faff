import { settleAll } from '../../workflows/support/concurrency';
import { RunFault } from '../support/failures';
import type { Checkout } from './checkout';
import { saveCheckpoint } from './checkpoint';
import {
  type Checkpoint,
  type GitState,
  initialState,
  onBranch,
  originTips,
  readCheckpoint,
  readFirstState,
  type Revision,
  withBranches,
} from './git/checkpoint-format';
import { removeStaleLocks } from './git/directory';
import {
  copyLfs,
  fetchLfsFiles,
  fetchLfsOfBase,
  fetchLfsOfCheckpoint,
  lfsFilter,
  offlineLfsFilter,
  sendLfs,
} from './git/lfs';
import { ModelRepository } from './git/model-repository';
import { changesBetween, type Entries, entriesOf, findCommit, makeCommit, show } from './git/objects';
import { newLine } from './git/remote';
import { gitText } from './git/run';
import { ignoreSetupFiles } from './git/setup-files';
import { gitlinksIn, Submodules } from './git/submodules';

/** All scratch workspaces have this one base, which the remote stores once. */
const SCRATCH_BASE = {
  parents: [],
  message: 'Empty workspace\n',
  author: { name: 'cyberine', email: 'cyberine@localhost' },
  time: Date.UTC(2000, 0) / 1000,
};

/** The branch that a commit is checked on. Every other one stays at the source's commit, so a check can compare with it. */
const CHECK_BRANCH = 'cyberine-check';

/**
 * Writes a run's first files, from `ref` of its source, or from the commit `at` with the refs that go with `ref`.
 * Afterwards any pod can restore them from the remote alone.
 */
export async function openAtSource(
  checkout: Checkout,
  ref: string | undefined,
  signal: AbortSignal,
  at?: string,
): Promise<Revision> {
  const { files, source } = checkout;
  const options = { gitDir: files.gitDir, signal };
  if (ref !== undefined && !source) throw new RunFault(`The ref ${ref} needs a repo.`);
  const fetched = await source?.fetchStart(ref ?? 'HEAD', signal);
  if (at) await source?.obtain(at, signal);
  await clear(checkout);
  const base =
    at ?? fetched?.base ?? (await makeCommit({ ...SCRATCH_BASE, tree: await gitText(['mktree'], options) }, options));
  const start = await readCheckpoint({ base, commit: base }, options);
  const entries = await entriesOf(base, options);

  const usesLfs = source && (await fetchLfsOfBase(source, base, entries, { ...options, workTree: files.path }));
  await configure(checkout, entries, { lfs: usesLfs, submodules: true }, signal);
  const usesSubmodules = checkout.submodules.links.some(({ origin }) => origin);
  const uses = [usesLfs && 'lfs', usesSubmodules && 'submodules'].filter(Boolean).join(' ') || undefined;

  const trees = await files.writeAsClone(start.tree, [...entries.keys()], signal);
  const withTags = initialState(base, start.tree, await source?.tagsUpTo(base, signal));
  const state = fetched ? withBranches(withTags, fetched) : withTags;
  const opened = (checkout.opened = {
    repository: await writeRepositories(checkout, base, state, signal),
    last: start,
  });
  await files.markComplete();
  await pushStart(checkout, opened, signal, originTips(state));
  // In a scratch workspace there is no more to keep, so the base serves as the first checkpoint.
  return { base, commit: await saveCheckpoint(checkout, { ...trees, state, uses }, signal) };
}

/** Writes a run's first files from a checkpoint of the run `from.key`, whose refs the new run may outlive. */
export async function openAtOtherRun(checkout: Checkout, from: Revision & { key: string }, signal: AbortSignal) {
  await pushStart(checkout, await rebuild(checkout, from, signal), signal);
  return { base: from.base, commit: from.commit };
}

/**
 * Puts the files at one of the run's checkpoints in place, so that ignored files stay. False if what is on disk is
 * missing or past repair.
 */
export async function rollBack(checkout: Checkout, revision: Revision, signal: AbortSignal): Promise<boolean> {
  const { files, source, store, run } = checkout;
  const options = { gitDir: files.gitDir, signal };
  const pastRepair = () => (signal.throwIfAborted(), false);
  checkout.at = checkout.opened = undefined;
  checkout.takeWarnings();
  if (!files.isIntact || !(await findCommit(revision.base, options).catch(pastRepair))) return false;
  await source?.createClone();
  await removeStaleLocks(files.gitDir);
  // A remote that is down for a moment is no reason to lose the ignored files, so its failure is thrown.
  await store.remote.obtain(run.key, [revision.commit], options);
  return load(checkout, revision, signal)
    .then((checkpoint) => writeCheckpointFiles(checkout, checkpoint, signal))
    .then(() => true, pastRepair);
}

/** Makes the checkout anew at a checkpoint. `setUp` runs on the way, at the base. If it throws, the checkout is not made. */
export async function rebuild(
  checkout: Checkout,
  { key = checkout.run.key, ...revision }: Revision & { key?: string },
  signal: AbortSignal,
  setUp?: () => Promise<void>,
) {
  const { files, store } = checkout;
  const { base, commit } = revision;
  const options = { gitDir: files.gitDir, signal };
  await clear(checkout);
  await store.remote.obtain(key, [commit, base], options);
  const checkpoint = await load(checkout, revision, signal);
  if (setUp) {
    await writeCommit(checkout, revision, base, signal);
    await prepare(checkout, checkpoint, setUp, signal);
  }
  const opened = checkout.opened ?? (await writeCheckpointFiles(checkout, checkpoint, signal));
  await files.markComplete();
  return opened;
}

/** Runs `setUp` on files that stand at the base, and then writes a checkpoint. Of what the setup did, its new files stay. */
export async function prepare(checkout: Checkout, last: Checkpoint, setUp: () => Promise<void>, signal: AbortSignal) {
  checkout.at = checkout.opened = undefined;
  await setUp();
  const work = await changesBetween(last.base, last.tree, { gitDir: checkout.files.gitDir, signal }, 'A');
  for (const { files, prefix } of checkout.workTrees) {
    await ignoreSetupFiles(files, prefix ? [] : [...work.keys()], signal);
  }
  await writeCheckpointFiles(checkout, last, signal);
}

/** Makes the checkout a clone of `commit`, which is the base or is among the run's refs. It takes no checkpoints. */
export async function openAsClone(checkout: Checkout, revision: Revision, commit: string, signal: AbortSignal) {
  await clear(checkout);
  await load(checkout, revision, signal);
  await writeCommit(checkout, revision, commit, signal);
}

/** Writes a commit's files, with a .git that has the source's refs and none of the model's. `over` is the commit that they are at. */
export async function writeCommit(
  checkout: Checkout,
  revision: Revision,
  commit: string,
  signal: AbortSignal,
  over?: string,
): Promise<void> {
  const { files, store, run } = checkout;
  const options = { gitDir: files.gitDir, signal };
  await store.remote.obtainOnly(run.key, commit, options);
  // A commit that was joined with a moved branch has files that no checkpoint has.
  if (files.usesLfs) await fetchLfsFiles([`${commit}^{tree}`], await store.remote.reach(), options);
  const [first, index, entries] = await settleAll([
    readFirstState(revision, options),
    show('%T', commit, options),
    entriesOf(commit, options),
  ]);
  await files.writeAsClone(index, [...entries.keys()], signal, over);
  const state = commit === revision.base ? first : onBranch({ ...first, index }, CHECK_BRANCH, commit);
  await writeRepositories(checkout, commit, state, signal);
}

async function clear(checkout: Checkout): Promise<void> {
  checkout.at = checkout.opened = undefined;
  await checkout.files.clear(await checkout.source?.createClone(), checkout.run.lender?.gitDir);
}

/** Reads a checkpoint, fetches its LFS objects and finds its submodules. */
async function load(checkout: Checkout, revision: Revision, signal: AbortSignal) {
  const options = { gitDir: checkout.files.gitDir, signal };
  const checkpoint = await readCheckpoint(revision, options);
  const baseEntries = await entriesOf(revision.base, options);
  const [lfs, submodules] = ['lfs', 'submodules'].map((name) => checkpoint.uses?.includes(name));
  if (lfs) await fetchLfsOfCheckpoint(checkout.store.remote, checkpoint, options);
  await configure(checkout, baseEntries, { lfs, submodules }, signal);
  return checkpoint;
}

async function configure(
  checkout: Checkout,
  baseEntries: Entries,
  uses: { lfs?: boolean; submodules?: boolean },
  signal: AbortSignal,
): Promise<void> {
  const { files, source } = checkout;
  await files.configure(uses.lfs ? offlineLfsFilter(files.gitDir) : '');
  const links = await gitlinksIn(baseEntries, uses.submodules ? source?.repo : undefined, {
    gitDir: files.gitDir,
    signal,
  });
  checkout.submodules = new Submodules(checkout, files, links);
}

async function writeCheckpointFiles(checkout: Checkout, last: Checkpoint, signal: AbortSignal) {
  await checkout.files.writeExactly(last.exactTree, signal);
  const repository = await writeRepositories(checkout, last.tree, last.state, signal);
  checkout.at = last.commit;
  return (checkout.opened = { repository, last });
}

/** Fills the submodules of `tree`, whose files have just been written, and gives the model a new .git. */
async function writeRepositories(checkout: Checkout, tree: string, state: GitState, signal: AbortSignal) {
  const { files, submodules } = checkout;
  await submodules.write(tree, signal);
  const config = submodules.config + (files.usesLfs ? lfsFilter() : '');
  return ModelRepository.create(files, state, await checkout.author(), config, signal);
}

/** The refs that this makes never move, which lets later runs see that the remote has their history, and that of `tips`. */
async function pushStart(
  { store: { remote }, files, source, run }: Checkout,
  { repository, last }: NonNullable<Checkout['opened']>,
  signal: AbortSignal,
  tips: string[] = [],
): Promise<void> {
  const options = { gitDir: files.gitDir, signal };
  const refspecs = () => [...new Set([last.commit, ...tips])].map((commit) => `${commit}:${newLine(run.key)}`);
  const push = () => remote.push(refspecs(), options);
  await remote.createIfNew();
  if (files.usesLfs) await sendLfs([last.tree], repository, remote, options);
  await push().catch(async (error: unknown) => {
    if (!(files.usesLfs && source && error instanceof RunFault)) throw error;
    // Some hosts take no commit unless they have the LFS objects of all the commits before it.
    await copyLfs([last.base, ...tips], source.address, remote.address, { gitDir: source.clone, signal });
    await push();
  });
}
