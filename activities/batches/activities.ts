import type { Client } from '@temporalio/client';
import { ApplicationFailure } from '@temporalio/common';
import { discardTasks, isRunOf, readPage } from '../../client/history/batches';
import { readAll } from '../../client/history/listing';
import { awaitResult } from '../../client/history/report';
import { RunNotFoundError } from '../../client/support/service-errors';
import { type BatchActivities, runIdOf, type TaskEnding } from '../../workflows/contract/batch';
import { emptyTally, tallyOf } from '../../workflows/contract/usage';
import type { Calls } from '../pod/calls';
import { Closings } from './closings';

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
        const endings: TaskEnding[] = [];
        const idOf = (task: number) => runIdOf(batchId, task);
        const closedIds = await closings.first(tasks.map(idOf), signal);
        const closed = tasks.filter((task) => closedIds.has(idOf(task)));
        return readAll(closed, (task) => endingOf(client, batchId, task));
      }),
  };
}

/** A run that was deleted counts as terminated, or the batch would wait for it for ever. */
async function endingOf(client: Client, batchId: string, task: number): Promise<TaskEnding> {
  try {
    const result = await awaitResult(client, runIdOf(batchId, task));
    return { task, status: result.status, tally: tallyOf(result) };
  } catch (error) {
    if (!(error instanceof RunNotFoundError)) throw error;
    return { task, status: 'terminated', tally: emptyTally() };
  }
}
