import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { ApplicationFailure } from '@temporalio/common';
import { temporal } from '@temporalio/proto';
import { discardTasks, isRunOf, readPage } from '../../client/history/batches';
import { readAll } from '../../client/history/listing';
import { awaitResult } from '../../client/history/report';
import { isNotFound, RunNotFoundError } from '../../client/support/service-errors';
import { type BatchActivities, endingOf, runIdOf, type TaskEnding } from '../../workflows/contract/batch';
import { emptyTally } from '../../workflows/contract/usage';
import type { Calls } from '../pod/calls';

/** A pod that drains waits for its activities, so a wait for runs to close is kept short. */
const WAIT_MS = 20_000;
/** How long a wait goes on after the first run has closed, so that runs which end together are reported together. */
const GATHER_MS = 200;

export function batchActivities(client: Client, calls: Calls): BatchActivities {
  const closings = new Closings(client);
  return {
    readPage: ({ shelf, page }) =>
      calls.runOnce(() =>
        readPage(client, shelf, page).catch((error: unknown) => {
          throw error instanceof RunNotFoundError ? ApplicationFailure.nonRetryable(error.message) : error;
        }),
      ),
    closeShelf: ({ shelf }) => calls.runOnce(() => discardTasks(client, shelf)),
    isOwnRun: ({ batchId, task }) => calls.runOnce(() => isRunOf(client, batchId, task)),
    awaitEndings: ({ batchId, tasks }) =>
      calls.runOnce(async ({ signal }) => {
        const idOf = (task: number) => runIdOf(batchId, task);
        const closedIds = await closings.first(tasks.map(idOf), signal);
        const closed = tasks.filter((task) => closedIds.has(idOf(task)));
        return readAll(closed, (task) => readEnding(client, batchId, task));
      }),
  };
}

/** A run that was deleted counts as terminated, or the batch would wait for it for ever. */
async function readEnding(client: Client, batchId: string, task: number): Promise<TaskEnding> {
  try {
    return endingOf(task, await awaitResult(client, runIdOf(batchId, task)));
  } catch (error) {
    if (!(error instanceof RunNotFoundError)) throw error;
    return { task, status: 'terminated', tally: emptyTally() };
  }
}

/** Waits for runs to close. A pod's connection cannot abort a poll, so the next wait takes over one that is open. */
class Closings {
  private readonly polls = new Map<string, Promise<boolean>>();

  constructor(private readonly client: Client) {}

  /** The ids of the first runs to close, or none if `WAIT_MS` passes first. */
  async first(ids: string[], signal: AbortSignal): Promise<Set<string>> {
    const closed = new Set<string>();
    let isWaiting = true;
    const waits = ids.map(async (id) => {
      while (isWaiting && !closed.has(id)) if (await this.poll(id)) closed.add(id);
    });
    try {
      await Promise.race([...waits, sleep(WAIT_MS, undefined, { signal, ref: false })]);
      if (closed.size < ids.length) await sleep(GATHER_MS);
      return new Set(closed);
    } finally {
      isWaiting = false;
    }
  }

  private poll(id: string): Promise<boolean> {
    const poll = this.polls.get(id) ?? closesSoon(this.client, id).finally(() => this.polls.delete(id));
    this.polls.set(id, poll);
    return poll;
  }
}

/** One long poll. The SDK's `result()` would go on polling for as long as the run lasts. */
async function closesSoon(client: Client, workflowId: string): Promise<boolean> {
  try {
    const { history } = await client.workflowService.getWorkflowExecutionHistory({
      namespace: client.options.namespace,
      execution: { workflowId },
      waitNewEvent: true,
      historyEventFilterType: temporal.api.enums.v1.HistoryEventFilterType.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT,
    });
    return (history?.events ?? []).some((event) => !event.workflowExecutionContinuedAsNewEventAttributes);
  } catch (error) {
    if (isNotFound(error)) return true;
    throw error;
  }
}
