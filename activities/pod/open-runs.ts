import { existsSync, renameSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Client } from '@temporalio/client';
import { isNotFound } from '../../client/support/service-errors';
import type { Scope } from '../../workflows/contract/activities';
import { treeKeyOf } from '../../workflows/contract/tree';
import { RunFault } from '../support/failures';
import { remove } from '../workspaces/remove';
import { OWNER_FILE, type RunRef, RunWorkspace, type WorkspaceSettings } from '../workspaces/run-workspace';

export interface OpenRunsOptions extends WorkspaceSettings {
  client: Client;
  /** Holds a folder for each run, named by its key. */
  dir: string;
  /** Called when a run has come or gone, with a line for the log. */
  onChange(message: string, rootId: string): void;
  isBusy(key: string): boolean;
  /** Frees whatever else the pod holds for the run. */
  onRelease(key: string): Promise<void>;
}

interface OpenRun {
  rootId: string;
  workspace: Promise<RunWorkspace>;
  /** How many sweeps have begun since a call last used it. */
  idleSweeps: number;
}

/** After this many sweeps without a call, a run is no longer taken to be between two of them. */
const LONG_IDLE = 8;
/** On a busy pod most runs that seem idle only stand in a queue. A sweep that has met this many asks about no more. */
const MAX_QUEUED = 3;
/** Runs may wait days for approvals. Of such runs a sweep asks about this many, on average. */
const LONG_IDLE_PER_SWEEP = 20;

/** The trees that this pod works for. */
export class OpenRuns {
  private readonly runs = new Map<string, OpenRun>();
  /** The folders that are being removed. */
  private readonly removals = new Map<string, Promise<void>>();

  constructor(private readonly options: OpenRunsOptions) {}

  get size(): number {
    return this.runs.size;
  }

  get rootIds(): string[] {
    return [...this.runs.values()].map(({ rootId }) => rootId);
  }

  /** Any call may be the first that this process sees of its tree: after a move, or a restart. */
  enter(ref: RunRef & Pick<Scope, 'isolation'>): Promise<RunWorkspace> {
    const { key, isolation } = ref;
    // An isolated child's checkout lasts as long as that child does.
    const rootId = isolation?.ownerId ?? ref.rootId;
    if (!/^[\da-f-]{36}$/.test(key)) throw new RunFault('The key of a run must be its first run id.');
    let run = this.runs.get(key);
    if (!run) {
      const workspace = RunWorkspace.open(
        { ...ref, rootId, key: treeKeyOf(ref) },
        join(this.options.dir, key),
        this.options,
      );
      this.runs.set(key, (run = { rootId, workspace, idleSweeps: 0 }));
      this.options.onChange('Took a run', rootId);
      workspace.catch(() => this.drop(key));
    }
    run.idleSweeps = 0;
    return run.workspace;
  }

  /** Kills the background processes of the agent at `position` and of its descendants. Default: the whole tree's. */
  async stopProcesses(key: string, position?: string): Promise<void> {
    await (await this.workspaceOf(key))?.stopProcesses(position);
  }

  /** The files go in the background, since a folder of dependencies takes longer than `closeRun` may. */
  async release(key: string): Promise<void> {
    const folder = join(this.options.dir, key);
    const closed = this.workspaceOf(key).then((workspace) => workspace?.close());
    const held = this.drop(key);
    // Renamed at once, so that a late call which enters the run again starts with a clean folder.
    const trash = held && existsSync(folder) ? `${folder}.${Date.now()}` : undefined;
    if (trash) renameSync(folder, trash);
    await Promise.all([closed, this.options.onRelease(key)]);
    if (trash) this.discard(trash);
  }

  async releaseAll(): Promise<void> {
    await Promise.all([...this.runs.keys()].map((key) => this.release(key)));
    await Promise.all(this.removals.values());
    await remove(this.options.dir);
  }

  /** Frees what no `closeRun` will: the runs that were terminated or ended on another pod, and what a killed worker left. */
  async sweep(): Promise<void> {
    await this.releaseEnded();
    for (const name of await readdir(this.options.dir).catch(() => [])) {
      const folder = join(this.options.dir, name);
      if (this.runs.has(name) || this.removals.has(folder)) continue;
      const rootId = await readFile(join(folder, OWNER_FILE), 'utf8').catch(() => '');
      if ((!rootId || (await this.hasEnded(rootId, name))) && !this.runs.has(name)) await remove(folder);
    }
  }

  /** A run that has ended never comes back, so those that have been idle longest are the likeliest. */
  private async releaseEnded(): Promise<void> {
    for (const [key, run] of this.runs) run.idleSweeps = this.options.isBusy(key) ? 1 : run.idleSweeps + 1;
    const idle = [...this.runs].filter(([, run]) => run.idleSweeps > 1);
    const waiting = idle.filter(([, run]) => run.idleSweeps >= LONG_IDLE).length;
    const period = Math.max(LONG_IDLE, Math.ceil(waiting / LONG_IDLE_PER_SWEEP));

    let queued = 0;
    for (const [key, run] of idle.sort(([, a], [, b]) => b.idleSweeps - a.idleSweeps)) {
      const { idleSweeps } = run;
      const isRecent = idleSweeps < LONG_IDLE;
      const isDue = isRecent ? idleSweeps > 1 && queued < MAX_QUEUED : (idleSweeps - LONG_IDLE) % period === 0;
      if (!isDue) continue;
      if (!(await this.hasEnded(run.rootId, key))) queued += Number(isRecent);
      else if (run.idleSweeps > 0) await this.release(key);
    }
  }

  private async workspaceOf(key: string): Promise<RunWorkspace | undefined> {
    return this.runs.get(key)?.workspace.catch(() => undefined);
  }

  /** What a failure leaves is found by the next sweep, which reports it. */
  private discard(folder: string): void {
    const done = () => void this.removals.delete(folder);
    this.removals.set(folder, remove(folder).then(done, done));
  }

  private drop(key: string): boolean {
    const run = this.runs.get(key);
    this.runs.delete(key);
    if (run) this.options.onChange('Let go of a run', run.rootId);
    return run !== undefined;
  }

  private async hasEnded(rootId: string, key: string): Promise<boolean> {
    try {
      const { closeTime, raw } = await this.options.client.workflow.getHandle(rootId).describe();
      return closeTime !== undefined || (raw.workflowExecutionInfo?.firstRunId || key) !== key;
    } catch (error) {
      if (isNotFound(error)) return true;
      throw error;
    }
  }
}
