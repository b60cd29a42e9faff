import { randomUUID } from 'node:crypto';
import type { Client } from '@temporalio/client';
import {
  BATCH_TYPE,
  type BatchInput,
  type BatchMemo,
  type BatchPlan,
  type BatchProgress,
  pageId,
  runIdOf,
  type TaskPages,
} from '../../workflows/contract/batch';
import type { RunInput } from '../../workflows/contract/run';
import { emptyTally } from '../../workflows/contract/usage';
import { unlessGone } from '../support/service-errors';
import { describeRun, inputOf } from './fetch';
import { readAll } from './listing';

/** The status of the batch itself. It is `completed` when it has nothing more to do, however its runs have ended. */
export type BatchStatus = 'running' | 'completed' | 'failed' | 'cancelled' | 'terminated';

/** What a batch's memo says. Reading it takes one request, whatever the batch's size, unless it was terminated. */
export interface BatchDescription extends BatchPlan, BatchProgress {
  status: BatchStatus;
  statuses: string;
}

export const STATUSES: Record<string, Exclude<BatchStatus, 'running'>> = {
  COMPLETED: 'completed',
  FAILED: 'failed',
  CANCELLED: 'cancelled',
  TERMINATED: 'terminated',
  TIMED_OUT: 'terminated',
};

/** Undefined if the id is not a batch's. */
export async function describeBatch(client: Client, id: string): Promise<BatchDescription | undefined> {
  const { type, status, memo } = await describeRun(client, id);
  const { cyberinePlan: plan, cyberineProgress: progress, cyberineStatuses: statuses = '' } = (memo ?? {}) as BatchMemo;
  if (type !== BATCH_TYPE || !plan) return undefined;
  const batch: BatchDescription = {
    ...plan,
    ...(progress ?? { started: 0, running: [], displaced: [], counts: {}, tally: emptyTally() }),
    status: STATUSES[status.name] ?? 'running',
    statuses,
  };
  // A batch notes its runs a moment after it starts them, and may have been terminated in between.
  while (batch.status === 'terminated' && (await isRunOf(client, id, batch.started + 1))) {
    batch.running.push(++batch.started);
  }
  return batch;
}

/** Whether the batch has started this task's run. */
export async function isRunOf(client: Client, batchId: string, task: number): Promise<boolean> {
  const run = await client.workflow.getHandle(runIdOf(batchId, task)).describe().catch(unlessGone);
  return run?.parentExecution?.workflowId === batchId;
}

/** Terminates the runs that a terminated batch has left. Each run's result gives the reason as its `error`. */
export async function stopRuns(client: Client, batchId: string, runIds: Iterable<string>): Promise<void> {
  await readAll(runIds, async (id) => {
    const handle = client.workflow.getHandle(id);
    const run = await handle.describe().catch(unlessGone);
    if (run?.parentExecution?.workflowId !== batchId || run.closeTime) return;
    await handle.terminate(`Its batch "${batchId}" was terminated.`).catch(unlessGone);
  });
}

/** A page of tasks stays below the size from which Temporal warns of a payload. A larger task gets a page to itself. */
const PAGE_BYTES = 400_000;

export const bytesOf = (task: RunInput) => Buffer.byteLength(JSON.stringify(task));

/**
 * Tasks that fit one page go in the batch's input. Otherwise each page becomes the input of a workflow on a queue that
 * nobody polls: it takes no worker's memory, and since it stays open, it does not expire under a long batch.
 */
export async function storeTasks(client: Client, batchId: string, tasks: RunInput[]): Promise<BatchInput['tasks']> {
  const pages = paginate(tasks);
  if (pages.length === 1 && tasks.every((task) => bytesOf(task) <= PAGE_BYTES)) return tasks;
  const stored = { key: randomUUID(), pages: 0 };
  try {
    for (const page of pages) {
      await client.workflow.start('cyberineTasks', {
        workflowId: pageId(stored, stored.pages++),
        taskQueue: 'cyberine-stored-tasks',
        args: [page],
        memo: { batch: batchId },
        staticSummary: "Stores some of a batch's tasks. It needs no worker.",
        // Nobody discards the pages of a batch that was terminated, or whose client died before it started the batch.
        workflowExecutionTimeout: '90 days',
      });
    }
  } catch (error) {
    await discardTasks(client, stored).catch(() => undefined);
    throw error;
  }
  return stored;
}

function paginate(tasks: RunInput[]): RunInput[][] {
  const pages: RunInput[][] = [];
  let room = 0;
  for (const task of tasks) {
    const bytes = bytesOf(task);
    if (bytes > room) {
      pages.push([]);
      room = PAGE_BYTES;
    }
    pages.at(-1)?.push(task);
    room -= bytes;
  }
  return pages;
}

export async function discardTasks(client: Client, stored: TaskPages): Promise<void> {
  for (let page = 0; page < stored.pages; page++) {
    await client.workflow.getHandle(pageId(stored, page)).terminate('Its batch has ended.').catch(unlessGone);
  }
}

export async function readPage(client: Client, stored: TaskPages, page: number): Promise<RunInput[]> {
  return (await inputOf(client, { id: pageId(stored, page), runId: '' })) as RunInput[];
}

export async function readTasks(client: Client, batchId: string): Promise<RunInput[]> {
  const { tasks } = (await inputOf(client, { id: batchId, runId: '' })) as BatchInput;
  if (Array.isArray(tasks)) return tasks;
  const pages: RunInput[][] = [];
  for (let page = 0; page < tasks.pages; page++) pages.push(await readPage(client, tasks, page));
  return pages.flat();
}
