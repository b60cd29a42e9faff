import { type Client, WorkflowFailedError } from '@temporalio/client';
import { budgetIsSpent, runIdOf, STATUSES } from '../workflows/contract/batch';
import type { RunInput, RunResult, RunStatus } from '../workflows/contract/run';
import { addUsage, emptyTally, type Usage } from '../workflows/contract/usage';
import { AgentRun } from './agent-run';
import { type BatchStatus, readTasks, type BatchDescription, describeBatch, stopRuns } from './history/batches';
import { readAll } from './history/listing';
import type { RunReport } from './history/report';
import { outlastOutage, RunNotFoundError, unlessGone } from './support/service-errors';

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
  /** Of the runs that have ended. */
  counts: Partial<Record<RunStatus, number>>;
  running: RunReport[];
  /** With what the running ones have spent so far. */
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
  ) {}

  /** Waits for the end of the batch and of all its runs. Every ending resolves. */
  async result(): Promise<BatchResult> {
    await this.ended();
    const standing = await this.standing();
    const runs = await readAll(numbers(standing.taskCount), (task) => this.resultOf(task, standing));
    // A terminated batch has not booked its last runs.
    const unbooked = runs.filter((_, index) => standing.running.includes(index + 1));
    return { id: this.id, usage: sum(standing.tally.usage, unbooked), runs };
  }

  /** Counts and spend. It reads only the runs that are at work. */
  async progress(): Promise<BatchProgressReport> {
    return this.progressAt(await this.standing());
  }

  /** Every run as it stands. */
  async report(): Promise<BatchReport> {
    const standing = await this.standing();
    const { running, ...progress } = await this.progressAt(standing);
    const live = new Map(running.map((run) => [run.id, run]));
    const tasks = numbers(standing.status === 'running' ? standing.started : standing.taskCount);
    const runs = await readAll(
      tasks,
      async (task) => live.get(runIdOf(this.id, task)) ?? this.resultOf(task, standing),
    );
    return { ...progress, runs };
  }

  /** Stops the runs that are at work, and starts no more. `result()` tells when they have stopped. */
  async cancel(): Promise<void> {
    await this.standing();
    await this.client.workflow.getHandle(this.id).cancel().catch(unlessGone);
    const standing = await this.standing();
    const runIds = standing.running.map((task) => runIdOf(this.id, task));
    if (standing.status === 'terminated') await stopRuns(this.client, this.id, runIds);
  }

  /** The tasks as they were given. */
  tasks(): Promise<RunInput[]> {
    return readTasks(this.client, this.id);
  }

  /** Waits for the end, and gives the tasks that did not complete, for another batch. */
  async unfinishedTasks(): Promise<RunInput[]> {
    const { runs } = await this.result();
    return (await this.tasks()).filter((_, index) => runs[index]?.status !== 'completed');
  }

  /** @internal Resolves when the batch has closed, and so have its runs. */
  async ended(): Promise<void> {
    await this.standing();
    await outlastOutage(() => this.client.workflow.getHandle(this.id).result()).catch((error: unknown) => {
      if (!(error instanceof WorkflowFailedError)) throw error;
    });
    const standing = await this.standing();
    await readAll(standing.running, (task) => this.resultOf(task, standing));
  }

  /** @internal Waits for the end of a task that has started. Tasks count from 1. */
  async resultOf(task: number, known?: BatchDescription): Promise<TaskResult> {
    const standing = known ?? (await this.standing());
    const id = runIdOf(this.id, task);
    const blank = { id, text: '', rounds: 0, ...emptyTally() };
    if (standing.displaced.includes(task)) {
      return { ...blank, status: 'failed', error: `Not started. Another run has the id "${id}".`, notStarted: true };
    }
    if (task > standing.started) return { ...blank, ...whyNotStarted(standing), notStarted: true };
    try {
      return await this.run(task).result();
    } catch (error) {
      if (!(error instanceof RunNotFoundError)) throw error;
      const status = STATUSES[Number(standing.statuses[task - 1])] ?? 'terminated';
      return { ...blank, status, error: "The run's history has expired.", historyMissing: true };
    }
  }

  private async progressAt(standing: BatchDescription): Promise<BatchProgressReport> {
    const { status, agent, concurrency, maxCostUsd, taskCount, started, counts, tally, displaced } = standing;
    const tasks = standing.running.filter((task) => !displaced.includes(task));
    const running = await readAll(tasks, (task) => outlastOutage(() => this.run(task).report()));
    const plan = { agent, concurrency, maxCostUsd, taskCount };
    return { id: this.id, status, ...plan, started, counts, running, usage: sum(tally.usage, running) };
  }

  private async standing(): Promise<BatchDescription> {
    const standing = await outlastOutage(() => describeBatch(this.client, this.id));
    if (!standing) throw new Error(`"${this.id}" is not a batch.`);
    return standing;
  }

  private run(task: number): AgentRun {
    return new AgentRun(this.client, runIdOf(this.id, task));
  }
}

function whyNotStarted({ status, maxCostUsd }: BatchDescription): Pick<RunResult, 'status' | 'error'> {
  if (status === 'cancelled' || status === 'terminated')
    return { status, error: `Not started. The batch was ${status}.` };
  if (status === 'failed') return { status, error: 'Not started. The batch could not read the task.' };
  return { status: 'budget_exceeded', error: `Not started. ${budgetIsSpent(maxCostUsd)}` };
}

const numbers = (count: number) => Array.from({ length: count }, (_, index) => index + 1);

const sum = (booked: Usage, runs: { usage: Usage }[]) => runs.map(({ usage }) => usage).reduce(addUsage, booked);
