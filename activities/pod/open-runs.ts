import { randomUUID } from 'node:crypto';
import { existsSync, renameSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, WorkflowExecutionDescription } from '@temporalio/client';
import { flatten, readTree } from '../../client/history/report';
import { isNotFound, unlessExpired } from '../../client/support/service-errors';
import type { Scope } from '../../workflows/contract/activities';
import { treeKeyOf } from '../../workflows/contract/tree';
import type { ActivityContext } from '../support/activity-context';
import { RunFault, unstarted } from '../support/failures';
import { remove } from '../support/remove';
import { OWNER_FILE, type RunRef, RunWorkspace, type WorkspaceSettings } from '../workspaces/workspace';

interface OpenRunsOptions extends WorkspaceSettings {
  client: Client;
  /** Holds a folder for each run, named by its key. */
  dir: string;
  maxRuns: number;
  /** Called when a run has taken or left a place, with a line for the log. */
  onChange(message: string, rootId: string): void;
  isBusy(runKey: string): boolean;
  /** Hears of each closed workflow that the sweep meets, perhaps more than once. */
  onClosed?(run: WorkflowExecutionDescription): void;
  /** Frees whatever else the pod holds for the run. */
  onRelease(runKey: string): Promise<void>;
}

interface OpenRun {
  rootId: string;
  /** Left out while the pod holds no files for the run. */
  workspace?: Promise<RunWorkspace>;
  /** Whether it counts against `maxRuns`. A run that has given up its place keeps its files and processes. */
  place?: 'held' | 'given up';
  /** How many sweeps have begun since a call last used it. */
  idleSweeps: number;
}

/** A run that has had no call for this many sweeps is waiting for something, and is not just between two calls. */
const LONG_IDLE = 8;
/** On a busy pod most runs that seem idle only stand in a queue. A sweep that has found this many stops asking. */
const MAX_QUEUED = 3;
/** Runs may wait days for approvals. Of such runs a sweep asks about this many, on average. */
const LONG_IDLE_PER_SWEEP = 20;
/** About three minutes. An answer that comes sooner finds the run in its place. */
const SWEEPS_TO_KEEP_PLACE = 90;
/** A call has two hours beyond its own time limit. After one in line it is sent again, so that it never begins too late. */
const LONGEST_IN_LINE_MS = 3_600_000;
const LINE_RECHECK_MS = 100;

/** The trees that this pod works for, by run key. Whatever a pod holds for a run is freed when it is released here. */
export class OpenRuns {
  private readonly runs = new Map<string, OpenRun>();
  /** The folders that are being removed. */
  private readonly removals = new Map<string, Promise<void>>();
  private readonly lent = new Set<string>();
  /** The calls that wait for a place, in the order of their coming. */
  private readonly line = new Map<ActivityContext, OpenRun>();

  constructor(private readonly options: OpenRunsOptions) {}

  /** How many runs take one of the pod's places. */
  get size(): number {
    return [...this.runs.values()].filter(({ place }) => place === 'held').length;
  }

  get rootIds(): string[] {
    return [...this.runs.values()].map(({ rootId }) => rootId);
  }

  /** Makes sure that the sweep will release this run once it has ended, though it may never open a workspace here. */
  track({ key, rootId, isolation }: Pick<Scope, 'key' | 'rootId' | 'isolation'>): OpenRun {
    // An isolated child's checkout lasts as long as that child does.
    const run = this.runs.get(key) ?? { rootId: isolation?.ownerId ?? rootId, idleSweeps: 0 };
    this.runs.set(key, run);
    return run;
  }

  /** Waits for a place if the run has given its own up. One that a restart has interrupted goes on at once. */
  async awaitPlace(scope: Scope, activity: ActivityContext): Promise<void> {
    const run = this.track(scope);
    run.idleSweeps = 0;
    if (run.place !== 'given up') return;
    this.line.set(activity, run);
    this.serveLine();
    try {
      for (const deadline = performance.now() + LONGEST_IN_LINE_MS; this.line.has(activity);) {
        if (performance.now() > deadline) throw new Error('Its pod has had no free place for an hour.');
        activity.waitingFor = 'Its pod is full. It takes the next free place there, before any new run.';
        await sleep(LINE_RECHECK_MS, undefined, { signal: activity.signal });
      }
    } catch (error) {
      throw unstarted(error);
    } finally {
      this.line.delete(activity);
      activity.waitingFor = undefined;
    }
  }

  /** Gives the run's workspace. Any call may be the first that this process sees of its tree, as after a restart. */
  enter(ref: RunRef & Pick<Scope, 'isolation'>): Promise<RunWorkspace> {
    if (!/^[\da-f-]{36}$/.test(ref.key)) throw new RunFault('The key of a run must be its first run id.');
    const run = this.track(ref);
    run.idleSweeps = 0;
    if (run.workspace) return run.workspace;
    const { rootId } = run;
    const folder = join(this.options.dir, ref.key);
    run.workspace = RunWorkspace.open({ ...ref, rootId, key: treeKeyOf(ref) }, folder, this.options);
    this.givePlace(run);
    run.workspace.catch(() => this.letGo(run));
    return run.workspace;
  }

  /**
   * Lends an empty second workspace for a run, which takes no place. Its folder is named like a run's, since the setup
   * cache moves binaries only between paths of one length. No run has that key, so the sweep removes what a crash leaves.
   */
  async lend<Value>(ref: RunRef & Pick<Scope, 'isolation'>, use: (workspace: RunWorkspace) => Promise<Value>) {
    const model = await this.enter(ref);
    const folder = join(this.options.dir, randomUUID());
    this.lent.add(folder);
    try {
      const workspace = await RunWorkspace.open({ ...ref, key: treeKeyOf(ref) }, folder, this.options, model);
      return await use(workspace).finally(() => workspace.close());
    } finally {
      this.lent.delete(folder);
      this.discard(folder);
    }
  }

  /** Kills the background processes of the agent at `position` and of its descendants. Default: the whole tree's. */
  async stopProcesses(runKey: string, position?: string): Promise<void> {
    await (await this.workspaceOf(runKey))?.stopProcesses(position);
  }

  /** Frees all that the pod holds for a run. Its files go in the background, since they take longer than `closeRun` may. */
  async release(runKey: string): Promise<void> {
    const folder = join(this.options.dir, runKey);
    const closed = this.workspaceOf(runKey).then((workspace) => workspace?.close());
    const run = this.runs.get(runKey);
    const held = run?.workspace !== undefined;
    this.runs.delete(runKey);
    if (run) this.letGo(run);
    // Renamed at once, so that a late call which enters the run again starts with a clean folder.
    const trash = held && existsSync(folder) ? `${folder}.${Date.now()}` : undefined;
    if (trash) renameSync(folder, trash);
    await Promise.all([closed, this.options.onRelease(runKey)]);
    if (trash) this.discard(trash);
  }

  async releaseAll(): Promise<void> {
    await Promise.all([...this.runs.keys()].map((runKey) => this.release(runKey)));
    await Promise.all(this.removals.values());
    await remove(this.options.dir);
  }

  /** Frees what no `closeRun` will: the runs that were terminated or ended on another pod, and what a killed worker left. */
  async sweep(): Promise<void> {
    await this.releaseEnded();
    await this.freeIdlePlaces();
    for (const name of await readdir(this.options.dir).catch(() => [])) {
      const folder = join(this.options.dir, name);
      if (this.runs.has(name) || this.lent.has(folder) || this.removals.has(folder)) continue;
      const rootId = await readFile(join(folder, OWNER_FILE), 'utf8').catch(() => '');
      if ((!rootId || (await this.hasEnded(rootId, name))) && !this.runs.has(name)) await remove(folder);
    }
  }

  /** Asks the server about some idle runs. Those that have been idle longest come first, as the likeliest to have ended. */
  private async releaseEnded(): Promise<void> {
    for (const [runKey, run] of this.runs) run.idleSweeps = this.options.isBusy(runKey) ? 1 : run.idleSweeps + 1;
    const idle = [...this.runs].filter(([, run]) => run.idleSweeps > 1);
    const waiting = idle.filter(([, run]) => run.idleSweeps >= LONG_IDLE).length;
    const period = Math.max(LONG_IDLE, Math.ceil(waiting / LONG_IDLE_PER_SWEEP));

    let queued = 0;
    for (const [runKey, run] of idle.sort(([, a], [, b]) => b.idleSweeps - a.idleSweeps)) {
      const { idleSweeps } = run;
      const isRecent = idleSweeps < LONG_IDLE;
      const isDue = isRecent ? idleSweeps > 1 && queued < MAX_QUEUED : (idleSweeps - LONG_IDLE) % period === 0;
      if (!isDue) continue;
      if (!(await this.hasEnded(run.rootId, runKey))) queued += Number(isRecent);
      else if (run.idleSweeps > 0) await this.release(runKey);
    }
  }

  /**
   * Frees the places of the runs that have long waited for an approval. While calls stand in line, any run that has been
   * idle as long makes way: it may be waiting for one of them, as a parent does for its isolated child.
   */
  private async freeIdlePlaces(): Promise<void> {
    const idlesInPlace = ({ place, idleSweeps }: OpenRun) => place === 'held' && idleSweeps >= SWEEPS_TO_KEEP_PLACE;
    for (const run of [...this.runs.values()].filter(idlesInPlace)) {
      const isDue = run.idleSweeps % SWEEPS_TO_KEEP_PLACE === 0;
      const makesWay = this.line.size > 0 || (isDue && (await this.waitsForApproval(run.rootId)));
      if (makesWay && idlesInPlace(run)) this.freePlace(run, 'A run that waits gave up its place', 'given up');
    }
  }

  private async waitsForApproval(id: string): Promise<boolean> {
    const tree = await readTree(this.options.client, { id }).catch(unlessExpired);
    return tree !== undefined && flatten(tree.report).some(({ approvals }) => approvals.length > 0);
  }

  private givePlace(run: OpenRun): void {
    if (run.place === 'held') return;
    run.place = 'held';
    this.options.onChange('Took a run', run.rootId);
  }

  /** The line is served in the same tick, so the pollers for new runs never see a place that a call waits for. */
  private freePlace(run: OpenRun, message: string, place?: 'given up'): void {
    run.place = place;
    this.options.onChange(message, run.rootId);
    this.serveLine();
  }

  private serveLine(): void {
    for (const [activity, run] of this.line) {
      if (run.place === 'given up' && this.size >= this.options.maxRuns) continue;
      this.givePlace(run);
      this.line.delete(activity);
    }
  }

  private async workspaceOf(runKey: string): Promise<RunWorkspace | undefined> {
    return this.runs.get(runKey)?.workspace?.catch(() => undefined);
  }

  /** Removes a folder in the background. If that fails, the next sweep finds the folder and reports the error. */
  private discard(folder: string): void {
    const done = () => void this.removals.delete(folder);
    this.removals.set(folder, remove(folder).then(done, done));
  }

  private letGo(run: OpenRun): void {
    if (!run.workspace && run.place !== 'held') return;
    run.workspace = undefined;
    this.freePlace(run, 'Let go of a run');
  }

  /** A later run with the same workflow id has another first run id, so it does not keep this one alive. */
  private async hasEnded(rootId: string, runKey: string): Promise<boolean> {
    try {
      const run = await this.options.client.workflow.getHandle(rootId).describe();
      const { closeTime, raw } = run;
      if (closeTime) this.options.onClosed?.(run);
      return closeTime !== undefined || (raw.workflowExecutionInfo?.firstRunId || runKey) !== runKey;
    } catch (error) {
      if (isNotFound(error)) return true;
      throw error;
    }
  }
}
