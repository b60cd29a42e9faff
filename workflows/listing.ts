import type { SearchAttributeUpdatePair } from '@temporalio/common';
import {
  CancellationScope,
  type ContinueAsNewOptions,
  scheduleLocalActivity,
  upsertMemo,
  upsertSearchAttributes,
  workflowInfo,
} from '@temporalio/workflow';
import { hasPatch, knows, knowsWithoutPatch } from './capabilities';
import { isBlocked } from './contract/batch';
import type { AgentStart, Progress } from './contract/tree';
import { ATTRIBUTES, type LocalActivities, memoOf, RUN_MEMO, type RunMemo, whereOf } from './contract/listing';
import { labelPairs, type Labels, type RunInput, type RunStatus } from './contract/run';
import { labelsProblem } from './contract/limits';
import { head } from './support/text';

const TASK_IN_MEMO = 300;

/** What lists of workflows show of an agent. It writes seldom, since Temporal Cloud bills each write. */
export class Listing {
  private waitingCalls = 0;
  private readonly task: string;
  private readonly where: ReturnType<typeof whereOf>;
  private labels?: Labels;
  private readonly isRoot: boolean;
  private readonly isContinued: boolean;
  private readonly hasJob: boolean;

  /** The workflow's arguments have not been checked yet, so they may hold anything. */
  constructor(input?: Partial<RunInput> | null, start?: Partial<AgentStart> | null) {
    const labels = start ? start.terms?.labels : input?.labels;
    this.task = typeof input?.task === 'string' ? input.task : '';
    this.where = whereOf(start?.terms ?? input);
    this.labels = labelsProblem(labels) ? undefined : labels;
    this.isRoot = !start?.grant;
    this.isContinued = start?.progress !== undefined;
    this.hasJob = Boolean(input?.setup ?? input?.check ?? input?.publish ?? input?.outputSchema);
  }

  /**
   * A plain run writes nothing yet, and a list reads its first event instead. A job does, since the patch keeps it from
   * workers of 3c65ac1, which would skip it.
   */
  async begin(): Promise<void> {
    const isNewRoot = this.isRoot && !this.isContinued;
    const hasLabels = labelPairs(this.labels).length > 0;
    // A retry, or the next run of a cron workflow, may have been handed the memo of the one before.
    const isPlain = !hasLabels && !this.hasJob && !memoOf(workflowInfo());
    if (!(isNewRoot || hasLabels) || !(isPlain ? hasPatch('listing') : knows('listing'))) return;
    if (isNewRoot) this.writeMemo({ startedAt: workflowInfo().startTime.toISOString() });
    if (hasLabels) await this.writeAttributes(() => []);
  }

  /** A follow-up has the labels of the run that it follows, which are known only once it has opened. */
  async inherit(labels?: Labels): Promise<void> {
    if (labelPairs(labels).length === labelPairs(this.labels).length) return;
    this.labels = labels;
    await this.begin();
  }

  /**
   * The options of a continue-as-new. By default it would drop the memo, and keep our attributes though the namespace may
   * have lost them.
   */
  handOver(): ContinueAsNewOptions {
    const { typedSearchAttributes, startTime } = workflowInfo();
    const first = this.isRoot && !this.isContinued && { [RUN_MEMO]: this.memo({ startedAt: startTime.toISOString() }) };
    const memo = { ...first, ...workflowInfo().memo };
    const isOurs = (name: string) => Object.values(ATTRIBUTES).some((key) => key.name === name);
    return { memo, typedSearchAttributes: typedSearchAttributes.getAll().filter(({ key }) => !isOurs(key.name)) };
  }

  /** Marks the agent for as long as any of its calls waits. */
  async whileWaiting<Value>(decision: Promise<Value>): Promise<Value> {
    const mark = async (change: 1 | -1) => {
      this.waitingCalls += change;
      if (this.waitingCalls !== Math.max(change, 0) || !knows('listing')) return;
      await this.writeAttributes(() => [{ key: ATTRIBUTES.waitsForApproval, value: this.waitingCalls > 0 }]);
    };
    const [value] = await Promise.all([decision, mark(1)]).finally(() => mark(-1));
    return value;
  }

  async end(status: RunStatus, { tally: booked, blocked, published }: Progress): Promise<void> {
    if (!knowsWithoutPatch('listing')) return;
    const tally = status !== 'cancelled' ? booked : this.isRoot ? await ask('readTally') : undefined;
    const memo = memoOf(workflowInfo());
    // A continued run that was handed no memo cannot tell when its agent began.
    const startedAt = this.isContinued ? memo?.startedAt : workflowInfo().startTime.toISOString();
    const ending = { status, tally, ...(isBlocked({ status, blocked }) && { blocked: true as const }) };
    if (startedAt)
      this.writeMemo({ startedAt, ending: { ...ending, pullRequestUrl: published?.pullRequestUrl ?? null } });
    const costUsd = tally?.usage.costUsd;
    await this.writeAttributes(() => [
      { key: ATTRIBUTES.status, value: status },
      ...(costUsd === undefined ? [] : [{ key: ATTRIBUTES.costUsd, value: costUsd }]),
    ]);
  }

  private writeMemo(state: Pick<RunMemo, 'startedAt' | 'ending'>): void {
    if (this.isRoot) upsertMemo({ [RUN_MEMO]: this.memo(state) });
  }

  private memo(state: Pick<RunMemo, 'startedAt' | 'ending'>): RunMemo {
    const task = head(this.task, TASK_IN_MEMO);
    return { task, ...(task !== this.task && { taskCut: true }), labels: this.labels, ...this.where, ...state };
  }

  private async writeAttributes(changes: () => SearchAttributeUpdatePair[]): Promise<void> {
    if (!(await ask('hasSearchAttributes'))) return;
    const pairs = labelPairs(this.labels);
    upsertSearchAttributes([...(pairs.length > 0 ? [{ key: ATTRIBUTES.labels, value: pairs }] : []), ...changes()]);
  }
}

/** Undefined if the worker gives no answer, which must cost the run nothing. */
function ask<Name extends keyof LocalActivities>(name: Name) {
  type Answer = Awaited<ReturnType<LocalActivities[Name]>>;
  const options = { startToCloseTimeout: 5000, retry: { maximumAttempts: 1 } };
  return CancellationScope.nonCancellable(() => scheduleLocalActivity<Answer>(name, [], options)).catch(
    () => undefined,
  );
}
