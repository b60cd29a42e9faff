import { RunFault } from '../support/failures';
import type { Checkout } from './checkout';
import { saveCheckpoint } from './checkpoint';
import { type Checkpoint, type GitState, initialState, readCheckpoint, type Revision } from './git/checkpoint-format';
import { removeStaleLocks } from './git/directory';
import { copyLfs, fetchLfsOfBase, fetchLfsOfCheckpoint, lfsFilter, offlineLfsFilter, sendLfs } from './git/lfs';
import { ModelRepository } from './git/model-repository';
import { type Entries, entriesOf, findCommit, makeCommit, show } from './git/objects';
import { newLine } from './git/remote';
import { gitText } from './git/run';
import { gitlinksIn, Submodules } from './git/submodules';

/** All scratch workspaces have this one base, which the remote stores once. */
const SCRATCH_BASE = {
  parents: [],
  message: 'Empty workspace\n',
  author: { name: 'cyberine', email: 'cyberine@localhost' },
  time: Date.UTC(2000, 0) / 1000,
};

/** Writes a run's first files, from `ref` of its source. Afterwards any pod can restore them from the remote alone. */
export async function openAtSource(
  checkout: Checkout,
  ref: string | undefined,
  signal: AbortSignal,
): Promise<Revision> {
  const { files, source } = checkout;
  const options = { gitDir: files.gitDir, signal };
  if (ref !== undefined && !source) throw new RunFault(`The ref ${ref} needs a repo.`);
  const fetched = await source?.update(ref ?? 'HEAD', signal);
  await clear(checkout);
  const base = fetched ?? (await makeCommit({ ...SCRATCH_BASE, tree: await gitText(['mktree'], options) }, options));
  const start = await readCheckpoint({ base, commit: base }, options);
  const entries = await entriesOf(base, options);

  const usesLfs = source && (await fetchLfsOfBase(source, base, entries, { ...options, workTree: files.path }));
  await configure(checkout, entries, { lfs: usesLfs, submodules: true }, signal);
  const usesSubmodules = checkout.submodules.links.some(({ origin }) => origin);
  const uses = [usesLfs && 'lfs', usesSubmodules && 'submodules'].filter(Boolean).join(' ') || undefined;

  const trees = await files.writeAsClone(start.tree, [...entries.keys()], signal);
  const state = initialState(base, start.tree, await source?.tagsUpTo(base, signal));
  const opened = (checkout.opened = {
    repository: await writeRepositories(checkout, base, state, signal),
    last: start,
  });
  await files.markComplete();
  await pushStart(checkout, opened, signal);
  // The base serves as the first checkpoint, unless there is more to keep, such as tags.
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
    .then(({ checkpoint }) => writeCheckpointFiles(checkout, checkpoint, signal))
    .then(() => true, pastRepair);
}

/**
 * Makes the checkout anew at a checkpoint. `setUp` runs on the way, while the files stand at the base. Only what it
 * leaves in ignored files stays, and if it throws, the checkout is not made.
 */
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
  const { checkpoint, baseEntries } = await load(checkout, revision, signal);
  if (setUp) {
    const { tree, exactTree } = await files.writeAsClone(
      await show('%T', base, options),
      [...baseEntries.keys()],
      signal,
    );
    const tags = Object.entries(checkpoint.state.refs).filter(([name]) => name.startsWith('refs/tags/'));
    await writeRepositories(checkout, base, initialState(base, tree, Object.fromEntries(tags)), signal);
    await setUp();
    // Of the setup's files, only those stay that the base's .gitignore covers. The setup cache keeps the same ones.
    await files.writeExactly(exactTree, signal);
  }
  const opened = await writeCheckpointFiles(checkout, checkpoint, signal);
  await files.markComplete();
  return opened;
}

async function clear(checkout: Checkout): Promise<void> {
  checkout.at = checkout.opened = undefined;
  await checkout.files.clear(await checkout.source?.createClone());
}

/** Reads a checkpoint, fetches its LFS objects and finds its submodules. */
async function load(checkout: Checkout, revision: Revision, signal: AbortSignal) {
  const options = { gitDir: checkout.files.gitDir, signal };
  const checkpoint = await readCheckpoint(revision, options);
  const baseEntries = await entriesOf(revision.base, options);
  const [lfs, submodules] = ['lfs', 'submodules'].map((name) => checkpoint.uses?.includes(name));
  if (lfs) await fetchLfsOfCheckpoint(checkout.store.remote, checkpoint, options);
  await configure(checkout, baseEntries, { lfs, submodules }, signal);
  return { checkpoint, baseEntries };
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

/** The ref that this makes never moves, which lets later runs on the same source see that the remote has its history. */
async function pushStart(
  { store: { remote }, files, source, run }: Checkout,
  { repository, last }: NonNullable<Checkout['opened']>,
  signal: AbortSignal,
): Promise<void> {
  const options = { gitDir: files.gitDir, signal };
  const push = () => remote.push([`${last.commit}:${newLine(run.key)}`], options);
  await remote.createIfNew();
  if (files.usesLfs) await sendLfs([last.tree], repository, remote, options);
  await push().catch(async (error: unknown) => {
    if (!(files.usesLfs && source && error instanceof RunFault)) throw error;
    // Some hosts take no commit unless they have the LFS objects of all the commits before it.
    await copyLfs([last.base], source.address, remote.address, { gitDir: source.clone, signal });
    await push();
  });
}
