import { randomUUID } from 'node:crypto';
import type { Client } from '@temporalio/client';
import { type BatchInput, pageId, type TaskPages } from '../../workflows/contract/batch';
import type { RunInput } from '../../workflows/contract/run';
import { historyEvents } from '../history/fetch';
import { decodeValues } from '../sdk-internals';
import { unlessGone } from '../service-errors';

/** Below the size from which Temporal warns of a payload. A larger task gets a page to itself. */
const PAGE_BYTES = 400_000;

export const bytesOf = (task: RunInput) => Buffer.byteLength(JSON.stringify(task));

/**
 * Tasks that fit one page go in the batch's input. Otherwise each page becomes the input of a workflow on a queue that
 * nobody polls: it takes no worker's memory, and since it stays open, it does not expire under a long batch.
 */
export async function shelve(client: Client, batchId: string, tasks: RunInput[]): Promise<BatchInput['tasks']> {
  const pages = paginate(tasks);
  if (pages.length === 1 && bytesOf(tasks[0] ?? { task: '' }) <= PAGE_BYTES) return tasks;
  const shelf = { key: randomUUID(), pages: 0 };
  try {
    for (const page of pages) {
      await client.workflow.start('cyberineTasks', {
        workflowId: pageId(shelf, shelf.pages++),
        taskQueue: 'cyberine-stored-tasks',
        args: [page],
        memo: { batch: batchId },
        staticSummary: "Stores some of a batch's tasks. It needs no worker.",
        // For the pages of a batch that was terminated, or whose client died before it started it.
        workflowExecutionTimeout: '90 days',
      });
    }
  } catch (error) {
    await closeShelf(client, shelf).catch(() => undefined);
    throw error;
  }
  return shelf;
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

export async function closeShelf(client: Client, shelf: TaskPages): Promise<void> {
  for (let page = 0; page < shelf.pages; page++) {
    await client.workflow.getHandle(pageId(shelf, page)).terminate('Its batch has ended.').catch(unlessGone);
  }
}

export async function readPage(client: Client, shelf: TaskPages, page: number): Promise<RunInput[]> {
  return (await inputOf(client, pageId(shelf, page))) as RunInput[];
}

export async function readTasks(client: Client, batchId: string): Promise<RunInput[]> {
  const { tasks } = (await inputOf(client, batchId)) as BatchInput;
  if (Array.isArray(tasks)) return tasks;
  const pages: RunInput[][] = [];
  for (let page = 0; page < tasks.pages; page++) pages.push(await readPage(client, tasks, page));
  return pages.flat();
}

async function inputOf(client: Client, workflowId: string): Promise<unknown> {
  const first = await historyEvents(client, { id: workflowId, runId: '' }, { pageSize: 1 }).next();
  const input = first.done ? undefined : first.value.workflowExecutionStartedEventAttributes?.input;
  return (await decodeValues(client, input, { type: 'workflow', namespace: client.options.namespace, workflowId }))[0];
}
