import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { type Client, WorkflowExecutionAlreadyStartedError, WorkflowFailedError } from '@temporalio/client';
import {
  ASKED_BY_MEMO,
  BATCH_LIMITS,
  BATCH_TYPE,
  type BatchInput,
  type BatchMemo,
  budgetIsSpent,
  inBatch,
  isBlocked,
  runIdOf,
  STATUSES,
  type TaskStatus,
} from '../workflows/contract/batch';
import { JOIN_TASK } from '../workflows/contract/job';
import { labelsProblem, startProblem } from '../workflows/contract/limits';
import type { RunInput, RunResult } from '../workflows/contract/run';
import type { ChildResult } from '../workflows/contract/tree';
import { addUsage, emptyTally, type Usage } from '../workflows/contract/usage';
import { errorMessage } from '../workflows/support/text';
import { AgentRun, currentUser } from './agent-run';
import {
  type BatchDescription,
  type BatchStatus,
  bytesOf,
  describeBatch,
  discardTasks,
  readTasks,
  stopRuns,
  storeTasks,
} from './history/batches';
import { readAll } from './history/listing';
import { readTree, type RunReport } from './history/report';
import { toJsonSchema } from './output-schema';
import { outlastOutage, unlessExpired, unlessGone } from './support/service-errors';

export interface TaskResult extends RunResult {
  /** No run with this id exists. `status` and `error` say why. */
  notStarted?: true;
  /** The run's history has expired. Only its status is known, and its cost is in the batch's `usage` alone. */
  historyMissing?: true;
}

export interface BatchResult {
  id: string;
  usage: Usage;
  /** One for each task, in their order. */
  runs: TaskResult[];
}

export interface BatchProgressReport {
  id: string;
  status: BatchStatus;
  agent: string;
  concurrency: number;
  maxCostUsd?: number;
  taskCount: number;
  /** Tasks start in order, so these are the first so many. */
  started: number;
  /** How many runs have ended with each status. Those that are `blocked` are not among the `failed`. */
  counts: Partial<Record<TaskStatus, number>>;
  running: RunReport[];
  /** It includes what the running ones have spent so far. */
  usage: Usage;
}

export interface BatchReport extends Omit<BatchProgressReport, 'running'> {
  /** One for each task that has started. Once the batch has ended, one for each task. */
  runs: (TaskResult | RunReport)[];
}

/** One batch, whoever started it. Reading it needs no worker. */
export class AgentBatch {
  /** @internal */
  constructor(
    private readonly client: Client,
    readonly id: string,
    /** By task, for the handle that started the batch. */
    private readonly outputSchemas: (object | undefined)[] = [],
  ) {}

  /** Waits for the end of the batch and of all its runs. Every ending resolves. */
  async result(): Promise<BatchResult> {
    await this.ended();
    const batch = await this.describe();
    const runs = await readAll(numbers(batch.taskCount), (task) => this.resultOf(task, batch));
    // A terminated batch has not booked its last runs.
    const unbooked = runs.filter((_, index) => batch.running.includes(index + 1));
    return { id: this.id, usage: sum(batch.tally.usage, unbooked), runs };
  }

  /** Counts and spend. It reads only the runs in progress. */
  async progress(): Promise<BatchProgressReport> {
    return this.progressAt(await this.describe());
  }

  /** Every run as it stands. */
  async report(): Promise<BatchReport> {
    const batch = await this.describe();
    const { running, ...progress } = await this.progressAt(batch);
    const live = new Map(running.map((run) => [run.id, run]));
    const tasks = numbers(batch.status === 'running' ? batch.started : batch.taskCount);
    const runs = await readAll(tasks, async (task) => live.get(runIdOf(this.id, task)) ?? this.resultOf(task, batch));
    return { ...progress, runs };
  }

  /** Stops the runs in progress, and starts no more. `result()` tells when they have stopped. */
  async cancel(): Promise<void> {
    await this.describe();
    await this.client.workflow.getHandle(this.id).cancel().catch(unlessGone);
    const batch = await this.describe();
    const runIds = batch.running.map((task) => runIdOf(this.id, task));
    if (batch.status === 'terminated') await stopRuns(this.client, this.id, runIds);
  }

  /** The tasks as they were given, but for a zod schema, which is in its JSON form. */
  tasks(): Promise<RunInput[]> {
    return readTasks(this.client, this.id);
  }

  /** Waits for the end, and gives the tasks for another batch that finishes this one. Those that are blocked are left out. */
  async unfinishedTasks(): Promise<RunInput[]> {
    const { runs } = await this.result();
    const stops = await readAll(runs, async ({ id, status, inspection }) => {
      const tree =
        status === 'failed' && inspection ? await readTree(this.client, { id }).catch(unlessExpired) : undefined;
      return tree?.ledger.closed?.result?.stoppedBy;
    });
    return (await this.tasks()).flatMap((task, at) => (runs[at] ? restOf(task, runs[at], stops[at]) : task));
  }

  /** @internal Resolves when the batch has closed, and so have its runs. */
  async ended(): Promise<void> {
    await this.describe();
    await outlastOutage(() => this.client.workflow.getHandle(this.id).result()).catch((error: unknown) => {
      if (!(error instanceof WorkflowFailedError)) throw error;
    });
    const batch = await this.describe();
    await readAll(batch.running, (task) => this.resultOf(task, batch));
  }

  /** @internal Waits for the end of a task that has started. Tasks count from 1. */
  async resultOf(task: number, known?: BatchDescription): Promise<TaskResult> {
    const batch = known ?? (await this.describe());
    const id = runIdOf(this.id, task);
    const blank = { id, text: '', rounds: 0, ...emptyTally() };
    if (batch.displaced.includes(task)) {
      return { ...blank, status: 'failed', error: `Not started. Another run has the id "${id}".`, notStarted: true };
    }
    if (task > batch.started) return { ...blank, ...whyNotStarted(batch), notStarted: true };
    const result = await this.run(task).result().catch(unlessExpired);
    const status = STATUSES[Number(batch.statuses[task - 1])] ?? 'terminated';
    const error = "The run's history has expired.";
    const ending = status === 'blocked' ? { status: 'failed' as const, blocked: error } : { status };
    return result ?? { ...blank, ...ending, error, historyMissing: true };
  }

  private async progressAt(batch: BatchDescription): Promise<BatchProgressReport> {
    const { status, agent, concurrency, maxCostUsd, taskCount, started, counts, tally, displaced } = batch;
    const tasks = batch.running.filter((task) => !displaced.includes(task));
    const running = await readAll(tasks, (task) => outlastOutage(() => this.run(task).report()));
    const plan = { agent, concurrency, maxCostUsd, taskCount };
    return { id: this.id, status, ...plan, started, counts, running, usage: sum(tally.usage, running) };
  }

  private async describe(): Promise<BatchDescription> {
    const batch = await outlastOutage(() => describeBatch(this.client, this.id));
    if (!batch) throw new Error(`"${this.id}" is not a batch.`);
    return batch;
  }

  private run(task: number): AgentRun {
    return new AgentRun(this.client, runIdOf(this.id, task), this.outputSchemas[task - 1]);
  }
}

/** A run whose work was done has been paid for, so only its publishing is left, or a join that needs the model. */
function restOf(given: RunInput, run: TaskResult, stoppedBy: ChildResult['stoppedBy']): RunInput[] {
  if (run.status === 'completed' || isBlocked(run)) return [];
  const id = given.from?.publishOnly ? given.from.id : run.id;
  if (stoppedBy === 'movedBranch') return [{ ...given, task: JOIN_TASK, workspace: undefined, from: { id } }];
  if (!(run.published ?? stoppedBy) || given.from?.publishOnly) return [given];
  const { task, workspace, labels } = given;
  return [
    {
      task: task.trim() || `Publish the work of ${run.id}.`,
      workspace,
      labels,
      from: { id: run.id, publishOnly: true },
    },
  ];
}

function whyNotStarted({ status, maxCostUsd }: BatchDescription): Pick<RunResult, 'status' | 'error'> {
  if (status === 'cancelled' || status === 'terminated')
    return { status, error: `Not started. The batch was ${status}.` };
  if (status === 'failed') return { status, error: 'Not started. The batch could not read the task.' };
  return { status: 'budget_exceeded', error: `Not started. ${budgetIsSpent(maxCostUsd)}` };
}

const numbers = (count: number) => Array.from({ length: count }, (_, index) => index + 1);

const sum = (booked: Usage, runs: { usage: Usage }[]) => runs.map(({ usage }) => usage).reduce(addUsage, booked);

export interface BatchOptions {
  /** Used once, as a run's is. */
  id?: string;
  /** How many runs may be in progress together. Default: 4, or 1 if tasks share a folder. */
  concurrency?: number;
  /** For all runs together. */
  maxCostUsd?: number;
}

export const newBatchId = () => `batch-${randomBytes(5).toString('hex')}`;

/** Starts nothing unless the options and every task are valid. */
export async function startBatch(
  client: Client,
  { taskQueue, agent, given }: { taskQueue: string; agent: string; given: RunInput[] },
  { id = newBatchId(), concurrency = shareFolder(given) ? 1 : 4, maxCostUsd }: BatchOptions,
): Promise<AgentBatch> {
  const wrongOption = optionsProblem({ id, concurrency, maxCostUsd });
  if (wrongOption) throw new Error(wrongOption);
  const tasks = given.map((task, index) => {
    try {
      return checkedBatchTask(task, id);
    } catch (error) {
      throw new Error(`Task ${index + 1}: ${errorMessage(error)}`, { cause: error });
    }
  });
  const wrongSize = sizeProblem(tasks);
  if (wrongSize) throw new Error(wrongSize);

  const plan = { agent, concurrency, maxCostUsd, taskCount: tasks.length };
  const input: BatchInput = { plan, tasks: await storeTasks(client, id, tasks) };
  try {
    await client.workflow.start(BATCH_TYPE, {
      workflowId: id,
      taskQueue,
      args: [input],
      memo: { cyberinePlan: plan, [ASKED_BY_MEMO]: currentUser() } satisfies BatchMemo,
      staticSummary: `A batch of ${tasks.length} tasks`,
      workflowIdReusePolicy: 'REJECT_DUPLICATE',
    });
  } catch (error) {
    // After any other error the batch may have started, and need its tasks.
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    if (!Array.isArray(input.tasks)) await discardTasks(client, input.tasks);
    throw new Error(`A batch or run with the id "${id}" exists already. Resume it, or choose another id.`, {
      cause: error,
    });
  }
  const outputSchemas = given.map((task) => task.outputSchema);
  return new AgentBatch(client, id, outputSchemas);
}

/** Runs that work in one folder together, or in one inside another's, would overwrite each other's files. */
export function shareFolder(tasks: RunInput[]): boolean {
  const dirs = tasks.flatMap(({ workspace }) => {
    const { dir } = (workspace ?? {}) as { dir?: unknown };
    return typeof dir === 'string' ? join(dir, '/') : [];
  });
  return dirs.sort().some((dir, index) => dirs[index + 1]?.startsWith(dir));
}

export function optionsProblem({ id, concurrency = 1, maxCostUsd = 0 }: BatchOptions): string | undefined {
  if (id !== undefined && (!id || Buffer.byteLength(id) > BATCH_LIMITS.id || labelsProblem({ id }))) {
    return `The id of a batch must be one line of text, of at most ${BATCH_LIMITS.id} bytes.`;
  }
  if (!Number.isInteger(concurrency) || concurrency < 1 || concurrency > BATCH_LIMITS.concurrency) {
    return `The concurrency must be a whole number from 1 to ${BATCH_LIMITS.concurrency}.`;
  }
  return Number.isFinite(maxCostUsd) && maxCostUsd >= 0 ? undefined : 'maxCostUsd must be a number, 0 or more.';
}

export const tooManyTasks = () => `There are more than ${BATCH_LIMITS.tasks} tasks, the limit of a batch. Split it.`;

export function sizeProblem(tasks: RunInput[]): string | undefined {
  if (tasks.length === 0) return 'There are no tasks.';
  if (tasks.length > BATCH_LIMITS.tasks) return tooManyTasks();
  let bytes = 0;
  const isTooLarge = tasks.some((task) => (bytes += bytesOf(task)) > BATCH_LIMITS.bytes);
  return isTooLarge
    ? `The tasks take more than ${BATCH_LIMITS.bytes} bytes, the limit of a batch. Split it.`
    : undefined;
}

/** The task as a batch stores it, with its `outputSchema` as JSON. Throws if it could not start. */
export function checkedBatchTask(given: RunInput, batchId: string): RunInput {
  const task = given.outputSchema ? { ...given, outputSchema: toJsonSchema(given.outputSchema) } : given;
  const problem = startProblem(task) ?? labelsProblem(inBatch(task, batchId).labels);
  if (problem) throw new Error(problem);
  const bytes = bytesOf(task);
  if (bytes > BATCH_LIMITS.taskBytes)
    throw new Error(`It takes ${bytes} bytes, and the limit is ${BATCH_LIMITS.taskBytes}.`);
  return task;
}
