import { settleAll } from '../../../workflows/support/concurrency';
import type { Built } from './builder';
import { type Checkpoint, commitCheckpoint } from './checkpoint-format';
import type { Author } from './commits';
import { newLine } from './ref-names';
import type { Remote } from './remote';
import { Snapshots } from './snapshots';
import { StateReader } from './state-reader';
import type { WorkTree } from './work-tree';

export interface LineOptions {
  key: string;
  files: WorkTree;
  author: Author;
  remote: Remote;
  /** Tells the model of something that is not kept. */
  warn(text: string): void;
}

/** An unbroken series of checkpoints, taken by one process. */
export class Line {
  private readonly snapshots: Snapshots;
  private readonly states: StateReader;
  private last: { commit: string; checkpoint: Checkpoint };
  /** Where `last` was pushed. */
  private ref: string | undefined;

  constructor(
    private readonly built: Built,
    private readonly options: LineOptions,
  ) {
    const { base, commit, checkpoint, state } = built;
    const { place, conversions } = options.files;
    this.snapshots = new Snapshots(place, base, conversions);
    this.states = new StateReader(place, base, state, checkpoint.gitState);
    this.last = { commit, checkpoint };
  }

  /** Commits the work tree and the model's git state, if either has changed. The commit returned is on the remote. */
  async extend(signal: AbortSignal): Promise<string> {
    const { last, options } = this;
    const { submodules, largeFiles, uses } = this.built;
    const inGitDir = { gitDir: options.files.place.gitDir, signal };
    const reading = this.states.read(signal);
    if (!submodules.isEmpty) await submodules.settle((await reading).tracking, this.snapshots, signal);
    const [{ commit: gitState, problem }, tree] = await settleAll([reading, this.snapshots.take(reading, signal)]);
    if (problem)
      options.warn(
        `Your commits, branches and index cannot be saved as they are now, though your files are: ${problem}`,
      );
    const next = { tree, gitState, exactBytes: await options.files.conversions.store(signal), uses };
    const commit = await commitCheckpoint(next, last, options.author, inGitDir);
    if (commit === last.commit) return commit;

    await largeFiles?.send(commit, last.commit, signal);
    const ref = this.ref ?? newLine(options.key);
    // A push that fails may still land, or leave the ref locked, so the next one takes a new name.
    this.ref = undefined;
    await options.remote.push([`${commit}:${ref}`], inGitDir);
    this.last = { commit, checkpoint: next };
    this.ref = ref;
    return commit;
  }
}
