import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { type Client, WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { BATCH_LIMITS, BATCH_TYPE, type BatchInput, type BatchMemo, inBatch } from '../workflows/contract/batch';
import { labelsProblem, startProblem } from '../workflows/contract/limits';
import type { RunInput } from '../workflows/contract/run';
import { bytesOf, discardTasks, storeTasks } from './history/batches';

export interface BatchOptions {
  /** Used once, as a run's is. */
  id?: string;
  /** How many runs are at work together. Default: 4, or 1 if tasks share a folder. */
  concurrency?: number;
  /** For all runs together. */
  maxCostUsd?: number;
}

export const newBatchId = () => `batch-${randomBytes(5).toString('hex')}`;

/** Starts nothing unless all is in order. */
export async function startBatch(
  client: Client,
  { taskQueue, agent, tasks }: { taskQueue: string; agent: string; tasks: RunInput[] },
  { id = newBatchId(), concurrency = shareFolder(tasks) ? 1 : 4, maxCostUsd }: BatchOptions,
): Promise<string> {
  const problem = optionsProblem({ id, concurrency, maxCostUsd }) ?? sizeProblem(tasks);
  if (problem) throw new Error(problem);
  for (const [index, task] of tasks.entries()) {
    const problem = batchTaskProblem(task, id);
    if (problem) throw new Error(`Task ${index + 1}: ${problem}`);
  }

  const plan = { agent, concurrency, maxCostUsd, taskCount: tasks.length };
  const input: BatchInput = { plan, tasks: await storeTasks(client, id, tasks) };
  try {
    await client.workflow.start(BATCH_TYPE, {
      workflowId: id,
      taskQueue,
      args: [input],
      memo: { cyberinePlan: plan } satisfies BatchMemo,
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
  return id;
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

export function batchTaskProblem(task: RunInput, batchId: string): string | undefined {
  const problem = startProblem(task) ?? labelsProblem(inBatch(task, batchId).labels);
  if (problem) return problem;
  const bytes = bytesOf(task);
  return bytes > BATCH_LIMITS.taskBytes
    ? `It takes ${bytes} bytes, and the limit is ${BATCH_LIMITS.taskBytes}.`
    : undefined;
}
