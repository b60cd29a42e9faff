import type { Account, Amount, Claim } from './budget';
import type { RunInput, RunResult, RunStatus } from './run';
import { type Tally, tallyOf } from './usage';

/** The workflow type of a batch. Every other type is an agent's id. */
export const BATCH_TYPE = 'cyberineBatch';

export const BATCH_LIMITS = {
  tasks: 10_000,
  /** The size of all tasks as JSON. */
  bytes: 100_000_000,
  /** The size of one task as JSON, which must fit a payload. */
  taskBytes: 1_500_000,
  /** Temporal allows a workflow 2,000 pending children, activities, signals or cancels. */
  concurrency: 1000,
  /** In bytes. The id must fit a label, and leave room in the ids of runs and subagents. */
  id: 100,
} as const;

/** Tasks count from 1. */
export const runIdOf = (batchId: string, task: number) => `${batchId}.task-${task}`;

export const batchIdOf = (runId: string) => /^(.+)\.task-\d+$/s.exec(runId)?.[1];

/** Adds the label by which `list` and `costs` find a batch's runs, unless the task has its own. */
export const inBatch = (input: RunInput, batchId: string): RunInput => ({
  ...input,
  labels: { batch: batchId, ...input.labels },
});

export interface BatchPlan {
  agent: string;
  concurrency: number;
  maxCostUsd?: number;
  taskCount: number;
}

/** Tasks that do not fit the batch's input. Each page is the input of a workflow that no worker runs. */
export interface TaskPages {
  key: string;
  pages: number;
}

export const pageId = ({ key }: TaskPages, page: number) => `cyberine-tasks-${key}-${page + 1}`;

export interface BatchInput {
  plan: BatchPlan;
  tasks: RunInput[] | TaskPages;
  /** Only in a continued batch. */
  state?: BatchState;
}

export interface BatchProgress {
  /** How many tasks have started. They start in order. */
  started: number;
  running: number[];
  /** Tasks that could not start, because another workflow has their id. */
  displaced: number[];
  /** `counts` and `tally` cover the tasks that have ended. */
  counts: Partial<Record<TaskStatus, number>>;
  tally: Tally;
}

export interface BatchState extends BatchProgress {
  /** Where the next task stands. */
  page: number;
  offset: number;
  /** For each task that has started, the index of its status in `STATUSES`, or a dash. */
  statuses: string;
  /** By task, and then by the agent's position in its tree. */
  accounts: Record<number, Record<string, Account>>;
  waiting: Claim[];
  /** The highest cost so far of each kind of call. */
  dearestCalls?: Record<string, Amount>;
}

/** A run that is blocked has failed, but it waits for an answer and is counted apart. */
export type TaskStatus = RunStatus | 'blocked';

export const isBlocked = ({ status, blocked }: { status: string; blocked?: unknown }) =>
  status === 'failed' && blocked !== undefined;

/** Histories hold these indexes, so the order stays. */
export const STATUSES = [
  'completed',
  'round_limit',
  'budget_exceeded',
  'truncated',
  'failed',
  'cancelled',
  'terminated',
  'blocked',
] as const satisfies TaskStatus[];

/** A batch's memo, from which it is read with no worker. */
export interface BatchMemo {
  cyberinePlan?: BatchPlan;
  cyberineProgress?: BatchProgress;
  /** Written when a Temporal run of the batch closes, since the histories of early tasks may expire first. */
  cyberineStatuses?: string;
  [ASKED_BY_MEMO]?: string;
}

/** In the memo of a root whose batch has a budget, and from there in its tree's `TreeSettings`. */
export interface Membership {
  batchId: string;
  task: number;
}

export const MEMBERSHIP_MEMO = 'cyberineMembership';

/** In the memo of a batch or a root: who started it. An older pod would refuse a new field of the input. */
export const ASKED_BY_MEMO = 'cyberineAskedBy';

/** In the memo of a root that no person waits for. Other runs take the free places first. */
export const BACKLOG_MEMO = 'cyberineBacklog';

export interface TaskEnding {
  task: number;
  status: RunStatus;
  /** It stands beside the status, which the workflows of older releases must be able to read. */
  blocked?: true;
  tally: Tally;
}

export const endingOf = (task: number, result: RunResult): TaskEnding => ({
  task,
  status: result.status,
  blocked: isBlocked(result) || undefined,
  tally: tallyOf(result),
});

/** On the moves queue, which full pods poll too. */
export interface BatchActivities {
  readPage(input: { shelf: TaskPages; page: number }): Promise<RunInput[]>;
  closeShelf(input: { shelf: TaskPages }): Promise<void>;
  /** Whether this batch started the workflow that has the task's id. */
  isOwnRun(input: { batchId: string; task: number }): Promise<boolean>;
  /** Waits a while for any of these runs to end, and gives an empty list if none does. */
  awaitEndings(input: { batchId: string; tasks: number[] }): Promise<TaskEnding[]>;
}

export const budgetIsSpent = (maxCostUsd = 0) =>
  `The batch's budget of $${Number(maxCostUsd.toPrecision(12))} is spent.`;
