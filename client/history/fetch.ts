import type { Client } from '@temporalio/client';
import { temporal } from '@temporalio/proto';
import type { Semaphore } from 'async-mutex';
import { isNotFound, RunNotFoundError } from '../support/service-errors';
import { type PageOptions, Pages } from './pages';

export type HistoryEvent = temporal.api.history.v1.IHistoryEvent;

/** One Temporal run. An agent that has continued as new is a chain of them under one id. */
export interface Link {
  id: string;
  runId: string;
}

export interface ReadOptions extends PageOptions {
  /** Readers that share these hold only so many pages between them, however slowly their events are taken. */
  slots?: Semaphore;
}

export async function* historyEvents(
  client: Client,
  link: Link,
  options: ReadOptions = {},
): AsyncGenerator<HistoryEvent> {
  const { slots } = options;
  const pages = new Pages(client, link, options);
  while (pages.more) {
    // A request that may wait for news holds no slot. If none is free when the news comes, it is asked for again.
    let page = pages.begun && slots ? await pages.fetch() : undefined;
    if (page?.history?.events?.length && slots?.isLocked()) page = undefined;
    const [, release] = (await slots?.acquire()) ?? [];
    try {
      page ??= await pages.fetch();
      pages.turn(page);
      yield* page.history?.events ?? [];
    } finally {
      release?.();
    }
  }
}

export async function latestLink(client: Client, id: string): Promise<Link> {
  try {
    return { id, runId: (await client.workflow.getHandle(id).describe()).runId };
  } catch (error) {
    throw isNotFound(error) ? new RunNotFoundError(id) : error;
  }
}

/** The links of the chain that ends in `last`, oldest first, as far back as the server still has them. */
export async function chainOf(client: Client, last: Link): Promise<Link[]> {
  const chain: Link[] = [];
  for (let runId: string | null | undefined = last.runId; runId;) {
    const link: Link = { id: last.id, runId };
    try {
      const first = await historyEvents(client, link, { pageSize: 1 }).next();
      runId = first.done ? undefined : previousLink(first.value);
    } catch (error) {
      if (error instanceof RunNotFoundError && chain.length > 0) break;
      throw error;
    }
    chain.unshift(link);
  }
  return chain;
}

/** A cron workflow's next run, and a workflow's retry, name the run before them too, but begin afresh. */
function previousLink({ workflowExecutionStartedEventAttributes: started }: HistoryEvent): string | null | undefined {
  const { ContinueAsNewInitiator: Initiator } = temporal.api.enums.v1;
  const afresh = [Initiator.CONTINUE_AS_NEW_INITIATOR_RETRY, Initiator.CONTINUE_AS_NEW_INITIATOR_CRON_SCHEDULE];
  return afresh.some((initiator) => initiator === started?.initiator) ? undefined : started?.continuedExecutionRunId;
}
