import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { temporal } from '@temporalio/proto';
import { isNotFound } from '../../client/support/service-errors';

/** A pod that drains waits for its activities, so this one is short. */
const WAIT_MS = 20_000;
/** After the first closing, so that runs which end together are told together. */
const GATHER_MS = 200;

/** Waits for runs to close. A pod's connection cannot abort a poll, so the next wait takes over one that is open. */
export class Closings {
  private readonly polls = new Map<string, Promise<boolean>>();

  constructor(private readonly client: Client) {}

  /** The ids of the first to close, or none if that takes long. */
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
