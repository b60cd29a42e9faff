// Turns a batch's tasks into runs, and learns how each has ended.
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import {
  ActivityFailure,
  ChildWorkflowFailure,
  getExternalWorkflowHandle,
  proxyActivities,
  rootCause,
  startChild,
  workflowInfo,
} from '@temporalio/workflow';
import {
  ASKED_BY_MEMO,
  BACKLOG_MEMO,
  type BatchActivities,
  type BatchInput,
  type BatchPlan,
  type BatchState,
  endingOf,
  inBatch,
  type Membership,
  MEMBERSHIP_MEMO,
  runIdOf,
  STATUSES,
  type TaskEnding,
} from '../contract/batch';
import { tightest } from '../contract/budget';
import { resultInFailure } from '../contract/failures';
import { movesQueue } from '../contract/names';
import type { RunInput, RunResult } from '../contract/run';
import { taskSummary } from '../contract/listing';
import { addChild, emptyTally } from '../contract/usage';

/** A batch's activities only read, or are safe to repeat, so they are tried until a pod answers. */
const onAnyPod = () =>
  proxyActivities<BatchActivities>({
    taskQueue: movesQueue(workflowInfo().taskQueue),
    startToCloseTimeout: '10 minutes',
    heartbeatTimeout: '10 seconds',
    retry: { maximumInterval: '30 seconds' },
  });

/** The tasks that wait, of which one page at a time is in memory. */
export class Tasks {
  /** Why the rest cannot be read, if they cannot. */
  problem?: string;
  private page?: RunInput[];

  constructor(
    private readonly source: BatchInput['tasks'],
    private readonly cursor: Pick<BatchState, 'page' | 'offset'>,
  ) {
    if (Array.isArray(source)) this.page = source;
  }

  /** Undefined at the end of the page, which also keeps the starts of one workflow task below Temporal's 4 MB. */
  take(): RunInput | undefined {
    const task = this.page?.[this.cursor.offset];
    if (task) this.cursor.offset++;
    return task;
  }

  /** Makes sure that `take` has a task to give. */
  async load(): Promise<void> {
    const { source, cursor } = this;
    try {
      while (!this.page?.[cursor.offset] && !Array.isArray(source)) {
        if (this.page) [cursor.page, cursor.offset] = [cursor.page + 1, 0];
        this.page = await onAnyPod().readPage({ shelf: source, page: cursor.page });
      }
    } catch (error) {
      if (!(error instanceof ActivityFailure)) throw error;
      this.problem = `The rest of the tasks cannot be read. ${rootCause(error) ?? ''}`;
    }
  }

  async close(): Promise<void> {
    if (!Array.isArray(this.source)) await onAnyPod().closeShelf({ shelf: this.source });
  }
}

export class Runs {
  /** The endings that are not booked yet. */
  readonly endings: TaskEnding[] = [];

  constructor(
    private readonly batchId: string,
    private readonly plan: BatchPlan,
    private readonly state: BatchState,
  ) {
    // After a continue-as-new, Temporal no longer tells of the children that were started before it.
    void this.readEndings([...state.running]);
  }

  /** Takes the next place at once, and resolves when the run exists. */
  async start(given: RunInput): Promise<void> {
    const { batchId, plan, state } = this;
    const task = ++state.started;
    state.running.push(task);
    state.statuses += '-';
    const { maxCostUsd } = plan;
    const membership: Membership | undefined = maxCostUsd === undefined ? undefined : { batchId, task };
    // With a limit of its own, a run refuses a model that has no price and an endpoint that reports no usage.
    const input = { ...inBatch(given, batchId), ...(membership && { budget: tightest(given.budget, { maxCostUsd }) }) };
    try {
      const child = await startChild<(input: RunInput) => Promise<RunResult>>(plan.agent, {
        workflowId: runIdOf(batchId, task),
        args: [input],
        memo: {
          [ASKED_BY_MEMO]: workflowInfo().memo?.[ASKED_BY_MEMO],
          [BACKLOG_MEMO]: true,
          ...(membership && { [MEMBERSHIP_MEMO]: membership }),
        },
        staticSummary: taskSummary(input),
        workflowIdReusePolicy: 'REJECT_DUPLICATE',
        // Any other policy would end the run when the batch continues as new.
        parentClosePolicy: 'ABANDON',
      });
      void this.awaitEnding(task, child.result());
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      // A batch that was reset meets the runs that it had started before.
      if (await onAnyPod().isOwnRun({ batchId, task })) return void this.readEndings([task]);
      state.displaced.push(task);
      this.endings.push({ task, status: 'failed', tally: emptyTally() });
    }
  }

  book(ending: TaskEnding): void {
    const { state } = this;
    const { task, tally } = ending;
    const status = ending.blocked ? 'blocked' : ending.status;
    state.running = state.running.filter((other) => other !== task);
    state.counts[status] = (state.counts[status] ?? 0) + 1;
    state.statuses = `${state.statuses.slice(0, task - 1)}${STATUSES.indexOf(status)}${state.statuses.slice(task)}`;
    state.tally = addChild(state.tally, tally);
  }

  /** A run that has just ended cannot be cancelled, which is no fault. */
  async cancel(): Promise<void> {
    const handles = this.state.running.map((task) => getExternalWorkflowHandle(runIdOf(this.batchId, task)));
    await Promise.allSettled(handles.map((handle) => handle.cancel()));
  }

  private async awaitEnding(task: number, pending: Promise<RunResult>): Promise<void> {
    const result = await pending.catch((error: unknown) => {
      if (!(error instanceof ChildWorkflowFailure)) throw error;
      return resultInFailure(error.cause);
    });
    if (result) this.endings.push(endingOf(task, result));
    else await this.readEndings([task]);
  }

  private async readEndings(tasks: number[]): Promise<void> {
    while (tasks.length > 0) {
      const endings = await onAnyPod().awaitEndings({ batchId: this.batchId, tasks });
      this.endings.push(...endings);
      tasks = tasks.filter((task) => !endings.some((ending) => ending.task === task));
    }
  }
}
