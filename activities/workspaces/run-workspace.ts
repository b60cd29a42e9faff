import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ApplicationFailure } from '@temporalio/common';
import { Mutex } from 'async-mutex';
import { FAILURE } from '../../workflows/contract/failures';
import { errorMessage } from '../../workflows/support/text';
import { beforeAnyEffect, RunFault } from '../support/failures';
import type { ActivityContext } from '../support/activity-context';
import type { Sandbox } from '../sandbox';
import type { BackgroundProcesses } from '../sandbox/background';
import type { Confinement } from '../sandbox/confinement';
import { type Checkout, type CheckpointStore, isDiskFull, PermanentGitError, type PrepareBase } from './git';
import { remove } from './remove';
import { allowedFolder, checkSource, type Roots } from './roots';
import { checkSubdir, findSubdir } from './subdir';

/** Holds the root's workflow id, so that a restarted worker can find out whether the checkout is still needed. */
export const OWNER_FILE = 'root-id';

/** Is there until a setup has passed on this pod. The run may get its setup on another, and come back. */
const BARE_FILE = 'not-set-up';

/** Giving up on a checkpoint undoes the call's changes, so a remote that is away gets this long to come back. */
const PATIENCE_MS = 10 * 60_000;
const LONGEST_PAUSE_MS = 5000;

export interface WorkspaceSettings extends Roots {
  sandbox: Sandbox;
  checkpoints: CheckpointStore;
}

export interface RunRef {
  key: string;
  rootId: string;
  /** A checkout has no `base` until it has begun. */
  workspace:
    | { kind: 'dir'; dir: string }
    | { kind: 'checkout'; repo?: string; base?: string; subdir?: string }
    | { kind: 'none' };
}

/** One tree's files on this pod. It lets one call write at a time. */
export class RunWorkspace {
  private readonly writer = new Mutex();
  private base = '';
  private isBare = false;
  private remade = false;
  private lastPushFailed = false;
  private ranAtLastWrite = false;
  private confined: { places: string; confinement: Confinement } | undefined;

  private constructor(
    /** The whole checkout or folder. */
    readonly root: string,
    private readonly folder: string,
    private readonly sandbox: Sandbox,
    private readonly checkout?: Checkout,
    private readonly subdir?: string,
  ) {}

  /** `folder` is the run's own on this pod. */
  static async open({ key, rootId, workspace }: RunRef, folder: string, settings: WorkspaceSettings) {
    const { sandbox } = settings;
    if (workspace.kind === 'none') return new RunWorkspace('', folder, sandbox);
    if (workspace.kind === 'dir')
      return new RunWorkspace(await allowedFolder(workspace.dir, settings), folder, sandbox);

    const { repo, base, subdir } = workspace;
    if (repo !== undefined) await checkSource(repo, settings, base !== undefined);
    if (subdir !== undefined) checkSubdir(subdir);
    const isNew = (await mkdir(folder, { recursive: true })) !== undefined;
    if (isNew) await writeFile(join(folder, BARE_FILE), '');
    await writeFile(join(folder, OWNER_FILE), rootId);
    const checkSubmodule = (address: string) => checkSource(address, settings, true);
    const checkout = settings.checkpoints.checkout({ key, dir: folder, repo, checkSubmodule });
    const opened = new RunWorkspace(checkout.workTree, folder, sandbox, checkout, subdir);
    opened.base = base ?? '';
    opened.isBare = isNew || existsSync(join(folder, BARE_FILE));
    return opened;
  }

  /** Where the agent starts. It is `root` while the model has removed the subdir, or made it a link that leads out. */
  get path(): string {
    return (this.subdir && findSubdir(this.root, this.subdir)) || this.root;
  }

  get confinement(): Confinement {
    const wanted = {
      workspace: this.path || this.folder,
      root: this.subdir ? this.root : undefined,
      privateDir: join(this.folder, 'private'),
      readable: this.checkout?.readable,
      isUsers: this.root !== '' && !this.checkout,
    };
    const places = JSON.stringify(wanted);
    if (this.confined?.places !== places)
      this.confined = { places, confinement: this.sandbox.confine(wanted, this.confined?.confinement) };
    return this.confined.confinement;
  }

  /** Undefined until something has run. */
  get background(): BackgroundProcesses | undefined {
    return this.confined?.confinement.background;
  }

  /** Kills the background processes of the agent at `position` and of its descendants, and disarms what they leave. */
  async stopProcesses(position?: string): Promise<void> {
    await this.background?.stopAll(position);
    await this.confined?.confinement.guard?.settle();
  }

  async close(): Promise<void> {
    await this.stopProcesses();
    await this.network?.close();
  }

  get network(): Confinement['network'] {
    return this.confined?.confinement.network;
  }

  /** Whether background processes were running at the last checkpoint, and so may have written since. */
  get mayBeUnsaved(): boolean {
    return this.checkout !== undefined && this.ranAtLastWrite;
  }

  async begin(start: Parameters<Checkout['begin']>[0], signal: AbortSignal, prepareBase?: PrepareBase) {
    const { root, subdir } = this;
    const checkThenPrepare = async () => {
      if (subdir && !findSubdir(root, subdir)) {
        throw new RunFault(
          `The subdir ${JSON.stringify(subdir)} is not a folder inside the repo, at the starting commit.`,
        );
      }
      await prepareBase?.();
    };
    const revision = await this.onlyCheckout.begin(start, signal, subdir ? checkThenPrepare : prepareBase);
    this.base = revision.base;
    return revision;
  }

  /** The top-most paths that git ignores, relative to `root`. */
  ignoredPaths(signal: AbortSignal): Promise<string[]> {
    return this.onlyCheckout.ignoredPaths(signal);
  }

  /** The id of each file's content at the starting commit, by its path relative to `root`. */
  baseBlobs(signal: AbortSignal): Promise<Map<string, string>> {
    return this.onlyCheckout.baseBlobs(signal);
  }

  /** Waits for any writer, and puts the files at `checkpoint`. */
  prepare(checkpoint: string | undefined, activity: ActivityContext, prepareBase?: PrepareBase): Promise<void> {
    return this.writer.runExclusive(() => this.restore(checkpoint, activity, prepareBase));
  }

  /**
   * Like `asWriter`, but checkpoints what `body` leaves.
   * `notKept` tells the model of what a checkpoint cannot hold.
   */
  write<Value>(checkpoint: string | undefined, activity: ActivityContext, body: () => Promise<Value>) {
    return this.asWriter(checkpoint, activity, async () => {
      const value = await body();
      this.ranAtLastWrite = this.background?.state?.running ?? false;
      const commit = await this.takeCheckpoint(activity).finally(() => (activity.waitingFor = undefined));
      if (commit !== checkpoint) this.lastPushFailed = false;
      const notKept = this.checkout?.takeWarnings().join('\n');
      return { ...value, ...(commit !== checkpoint && { checkpoint: commit }), ...(notKept ? { notKept } : {}) };
    });
  }

  /** Runs `body` as the only writer, unless the call is no longer wanted. The next call undoes what it leaves. */
  asWriter<Value>(
    checkpoint: string | undefined,
    activity: ActivityContext,
    body: () => Promise<Value>,
  ): Promise<Value> {
    return this.writer.runExclusive(async () => {
      await beforeAnyEffect(async () => {
        await this.restore(checkpoint, activity);
        await activity.confirm();
      });
      this.checkout?.touch();
      return body();
    });
  }

  /** Builds the checkout again, for a `prepareBase` that it has not had yet. */
  makeAnew(checkpoint: string, activity: ActivityContext, prepareBase: PrepareBase): Promise<void> {
    return this.writer.runExclusive(async () => {
      this.isBare = true;
      await this.restore(checkpoint, activity, prepareBase);
      this.remade = false;
    });
  }

  /** True once after each time that the checkout had to be made anew. */
  takeRemade(): boolean {
    const { remade } = this;
    this.remade = false;
    return remade;
  }

  private get onlyCheckout(): Checkout {
    if (!this.checkout) throw new Error('Only a checkout has checkpoints.');
    return this.checkout;
  }

  private whilePaused<Value>(body: () => Promise<Value>): Promise<Value> {
    return this.background?.whilePaused(body) ?? body();
  }

  private async restore(
    commit: string | undefined,
    activity: ActivityContext,
    prepareBase?: PrepareBase,
  ): Promise<void> {
    const anew = prepareBase !== undefined && this.isBare;
    if (!this.checkout || commit === undefined || (!anew && this.checkout.isAt(commit))) return;
    // A task that has timed out names an old checkpoint, and must not put the files back to it.
    await activity.confirm();
    if (anew) {
      this.checkout.touch();
      await remove(this.root);
    }
    const { fresh } = await this.whilePaused(() =>
      this.onlyCheckout.restore({ base: this.base, commit }, activity.signal, prepareBase),
    );
    // They would go on in a folder that is gone.
    if (fresh) await this.background?.stopAll();
    this.remade ||= fresh;
    if (!anew) return;
    await rm(join(this.folder, BARE_FILE), { force: true });
    this.isBare = false;
  }

  private async takeCheckpoint(activity: ActivityContext): Promise<string | undefined> {
    const { signal } = activity;
    const deadline = Date.now() + PATIENCE_MS;
    for (let pause = 500; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      try {
        return this.checkout && (await this.whilePaused(() => this.onlyCheckout.checkpoint(signal)));
      } catch (error) {
        signal.throwIfAborted();
        // The call itself may have filled the disk. If undoing one did not help, the fault is the pod's.
        const undoingMayHelp = isDiskFull(error) && !this.lastPushFailed;
        if (error instanceof PermanentGitError || undoingMayHelp || Date.now() > deadline) throw this.unsaved(error);
        activity.waitingFor = `A checkpoint cannot be saved, and is tried again. ${errorMessage(error)}`;
        await sleep(pause, undefined, { signal });
      }
    }
  }

  /** The model may have written what the remote forbids. If its next change fails too, the run can get nowhere. */
  private unsaved(error: unknown): ApplicationFailure {
    const cause = errorMessage(error);
    if (this.lastPushFailed) return ApplicationFailure.nonRetryable(`Two checkpoints in a row failed: ${cause}`);
    this.lastPushFailed = true;
    const message = `The call ran, but its changes to the workspace could not be saved and are undone: ${cause}`;
    return ApplicationFailure.nonRetryable(message, FAILURE.unsaved);
  }
}
