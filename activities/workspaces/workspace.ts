import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ApplicationFailure } from '@temporalio/common';
import { Mutex } from 'async-mutex';
import { FAILURE } from '../../workflows/contract/failures';
import { errorMessage } from '../../workflows/support/text';
import { beforeAnyEffect, RunFault, unstarted } from '../support/failures';
import type { ActivityContext } from '../support/activity-context';
import type { Sandbox } from '../sandbox';
import type { BackgroundProcesses } from '../sandbox/background';
import type { Confinement } from '../sandbox/confinement';
import { Checkout, type CheckpointStore } from './checkout';
import { takeCheckpoint } from './checkpoint';
import type { Revision } from './git/checkpoint-format';
import { entriesOf, idOf, readable } from './git/objects';
import { isDiskFull } from './git/run';
import { undoSecrets } from './git/setup-files';
import { openAsClone, openAtOtherRun, openAtSource, prepare, rebuild, rollBack, writeCommit } from './open';
import { allowedFolder, checkSource, checkSubdir, findSubdir, type Roots } from './roots';

/** Holds the root's workflow id, so that a restarted worker can find out whether the checkout is still needed. */
export const OWNER_FILE = 'root-id';

/** This file exists until a setup has passed on this pod. The run may get its setup on another pod, and come back. */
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
  /** Where long output is kept, if not in its own temp folder. Set it before anything runs. */
  outputs?: Confinement['outputs'];
  private readonly writer = new Mutex();
  private base = '';
  private isBare = false;
  /** Nothing has run since the files were written from the source, so a setup needs no new ones. */
  private isUntouched = false;
  private remade = false;
  private lastPushFailed = false;
  private ranAtLastWrite = false;
  private confined: { places: string; confinement: Confinement } | undefined;

  private constructor(
    /** The whole checkout or folder. */
    readonly root: string,
    /** The run's own on this pod. It is removed when the run ends. */
    readonly folder: string,
    private readonly sandbox: Sandbox,
    private readonly checkout?: Checkout,
    private readonly subdir?: string,
  ) {}

  /** With `model`, it is a second checkout beside that one, and reads its objects. */
  static async open(
    { key, rootId, workspace }: RunRef,
    folder: string,
    settings: WorkspaceSettings,
    model?: RunWorkspace,
  ) {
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
    const lender = model?.onlyCheckout.files;
    const checkout = new Checkout(settings.checkpoints, { key, dir: folder, repo, lender, checkSubmodule });
    const opened = new RunWorkspace(checkout.files.path, folder, sandbox, checkout, subdir);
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
    if (this.confined?.places !== places) {
      const earlier = this.confined?.confinement ?? { outputs: this.outputs };
      this.confined = { places, confinement: this.sandbox.confine(wanted, earlier) };
    }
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

  /** Writes a checkout's first files: those of another run's checkpoint, or else those of the source at `ref`. */
  begin({ ref, at, from }: { ref?: string; at?: string; from?: Revision & { key: string } }, signal: AbortSignal) {
    const { root, subdir, onlyCheckout: checkout } = this;
    return this.writer.runExclusive(async () => {
      const revision = await (from ? openAtOtherRun(checkout, from, signal) : openAtSource(checkout, ref, signal, at));
      if (subdir && !from && !findSubdir(root, subdir)) {
        const name = JSON.stringify(subdir);
        throw new RunFault(`The subdir ${name} is not a folder inside the repo, at the starting commit.`);
      }
      this.base = revision.base;
      this.isUntouched = !from;
      return revision;
    });
  }

  /** Writes `commit` as a clone would. `checkpoint` is any of the run's. */
  clone(checkpoint: string, commit: string, signal: AbortSignal): Promise<void> {
    return openAsClone(this.onlyCheckout, { base: this.base, commit: checkpoint }, commit, signal);
  }

  /** Takes a clone of the base on to `commit`. What was written there stays, unless that commit changes it. */
  switchTo(checkpoint: string, commit: string, signal: AbortSignal): Promise<void> {
    return writeCommit(this.onlyCheckout, { base: this.base, commit: checkpoint }, commit, signal, this.base);
  }

  /**
   * Waits for any writer, and puts a checkout's files at the checkpoint `commit`. `setUp` runs whenever the checkout is
   * rebuilt. A rebuild is forced if this pod has never run the setup, or if `again` is true.
   */
  restore(commit: string | undefined, activity: ActivityContext, setUp?: () => Promise<void>, again = false) {
    const { checkout } = this;
    return this.writer.runExclusive(async () => {
      const needsSetup = setUp !== undefined && (this.isBare || again);
      if (!checkout || commit === undefined || (checkout.at === commit && !needsSetup)) return;
      // A task that has timed out names an old checkpoint, and must not put the files back to it.
      await activity.confirm();
      const revision = { base: this.base, commit };
      if (!needsSetup && (await this.whilePaused(() => rollBack(checkout, revision, activity.signal)))) return;

      // Background processes would go on in a folder that is gone.
      await this.background?.stopAll();
      const last = this.isUntouched && checkout.at === commit && checkout.opened?.last;
      this.isUntouched = false;
      if (last && setUp) await prepare(checkout, last, setUp, activity.signal);
      else await rebuild(checkout, revision, activity.signal, setUp);
      this.remade = !again;
      if (!needsSetup) return;
      await rm(join(this.folder, BARE_FILE), { force: true });
      this.isBare = false;
    });
  }

  /** Runs `body` as the only writer, on files restored to `commit`. The next `restore` undoes what it leaves. */
  asWriter<Value>(commit: string | undefined, activity: ActivityContext, body: () => Promise<Value>): Promise<Value> {
    const { checkout } = this;
    return this.writer.runExclusive(async () => {
      if (checkout && checkout.at !== commit) throw unstarted('Another call has written to the checkout meanwhile.');
      // A frozen worker that thaws still holds tasks which have timed out.
      await beforeAnyEffect(() => activity.confirm());
      if (checkout) checkout.at = undefined;
      this.isUntouched = false;
      return body();
    });
  }

  /** Like `asWriter`, but checkpoints what `body` leaves. `notKept` tells the model what a checkpoint cannot hold. */
  write<Value>(commit: string | undefined, activity: ActivityContext, body: () => Promise<Value>) {
    return this.asWriter(commit, activity, async () => {
      const value = await body();
      this.ranAtLastWrite = this.background?.state?.running ?? false;
      const checkpoint = await this.checkpointPatiently(activity).finally(() => (activity.waitingFor = undefined));
      if (checkpoint !== commit) this.lastPushFailed = false;
      const notKept = this.checkout?.takeWarnings().join('\n');
      return { ...value, ...(checkpoint !== commit && { checkpoint }), ...(notKept ? { notKept } : {}) };
    });
  }

  /** Checkpoints what background processes have written. It does nothing unless the checkout was last at `commit`. */
  async saveBackgroundWork(commit: string | undefined, activity: ActivityContext): Promise<string | undefined> {
    await this.writer.waitForUnlock();
    if (!this.checkout || this.checkout.at !== commit) return undefined;
    return (await this.write(commit, activity, () => Promise.resolve({}))).checkpoint;
  }

  /** True once after each time that the checkout had to be made anew. */
  takeRemade(): boolean {
    const { remade } = this;
    this.remade = false;
    return remade;
  }

  ignoredPaths(signal: AbortSignal): Promise<string[]> {
    return this.onlyCheckout.ignoredPaths(signal);
  }

  changes(signal: AbortSignal): ReturnType<Checkout['changes']> {
    return this.onlyCheckout.changes(signal);
  }

  async undoSecrets(signal: AbortSignal): Promise<void> {
    for (const { files } of this.onlyCheckout.workTrees) await undoSecrets(files, signal);
  }

  /** The files that checkpoints leave out for their size. */
  get tooLargePaths(): string[] {
    return [...(this.checkout?.files.tooLarge ?? [])].map(readable);
  }

  /** The id of each file's content at `commit`, by its path relative to `root`. */
  async blobsOf(commit: string, signal: AbortSignal): Promise<Map<string, string>> {
    const entries = await entriesOf(commit, { gitDir: this.onlyCheckout.files.gitDir, signal });
    return new Map([...entries].map(([path, entry]) => [readable(path), idOf(entry)]));
  }

  private get onlyCheckout(): Checkout {
    if (!this.checkout) throw new Error('Only a checkout has checkpoints.');
    return this.checkout;
  }

  private whilePaused<Value>(body: () => Promise<Value>): Promise<Value> {
    return this.background?.whilePaused(body) ?? body();
  }

  private async checkpointPatiently(activity: ActivityContext): Promise<string | undefined> {
    const { checkout } = this;
    const { signal } = activity;
    const deadline = Date.now() + PATIENCE_MS;
    for (let pause = 500; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      try {
        return checkout && (await this.whilePaused(() => takeCheckpoint(checkout, signal)));
      } catch (error) {
        signal.throwIfAborted();
        // The call itself may have filled the disk. If undoing one did not help, the fault is the pod's.
        const undoingMayHelp = isDiskFull(error) && !this.lastPushFailed;
        if (error instanceof RunFault || undoingMayHelp || Date.now() > deadline) throw this.unsaved(error);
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
