import type { Checkout } from './checkout';
import { writeCheckpoint } from './git/checkpoint-format';
import { removeStaleLocks } from './git/directory';
import { sendLfs } from './git/lfs';
import { changesBetween } from './git/objects';
import { newLine } from './git/remote';
import { MAX_FILE_BYTES } from './git/work-tree';

/** Commits the files and the model's git state, if either has changed. The commit returned is on the remote. */
export async function takeCheckpoint(checkout: Checkout, signal: AbortSignal): Promise<string> {
  const { files } = checkout;
  const { repository, last } = openedOf(checkout);
  checkout.at = undefined;
  try {
    if (!files.isIntact) await files.emptyFolder();
    const { state, tracked, problem } = await repository.read(last.base, signal);
    if (problem) {
      checkout.warn(
        `Your commits, branches and index cannot be saved as they are now, though your files are: ${problem}`,
      );
    }

    const submodules = await checkout.submodules.settle(tracked, signal);
    const restaged = () => changesBetween(last.state.index, state.index, { gitDir: files.gitDir, signal }, 'AM');
    const { leftOut, editedBytes, ...trees } = await files.snapshot(last, { tracked, submodules, restaged }, signal);
    for (const path of leftOut) {
      checkout.warn(
        `${path} is larger than ${MAX_FILE_BYTES / 1e6} MB, so it is left out of checkpoints and of the finished work, ` +
          'and may be lost. Do not add it to git. If git tracks it already, its last smaller version counts.',
      );
    }

    const commit = await saveCheckpoint(checkout, { ...trees, state }, signal);
    await checkout.store.remote.repackIfDue(editedBytes, signal);
    return commit;
  } catch (error) {
    await removeStaleLocks(files.gitDir).catch(() => undefined);
    throw error;
  }
}

/** Makes the checkpoint that follows the last one, and pushes it. `contents` must be what the files are now. */
export async function saveCheckpoint(
  checkout: Checkout,
  contents: Parameters<typeof writeCheckpoint>[1],
  signal: AbortSignal,
): Promise<string> {
  const { remote } = checkout.store;
  const options = { gitDir: checkout.files.gitDir, signal };
  const { repository, last, line = newLine(checkout.run.key) } = openedOf(checkout);
  const next = await writeCheckpoint(last, contents, await checkout.author(), options);
  if (next !== last) {
    if (checkout.files.usesLfs) await sendLfs([next.commit, `^${last.commit}`], repository, remote, options);
    // A push that fails may still land, or leave its ref locked, so the next try must take a new line.
    checkout.opened = { repository, last };
    await remote.push([`${next.commit}:${line}`], options);
    checkout.opened = { repository, last: next, line };
  }
  return (checkout.at = next.commit);
}

function openedOf({ opened }: Checkout) {
  if (!opened) throw new Error('A checkout must be opened before it takes a checkpoint.');
  return opened;
}
