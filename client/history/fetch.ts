import type { Client, WorkflowExecutionDescription } from '@temporalio/client';
import { temporal } from '@temporalio/proto';
import type { Semaphore } from 'async-mutex';
import { errorMessage } from '../../workflows/support/text';
import { GRPC, grpcCode, isNotFound, outlastOutage, RunNotFoundError, unlessExpired } from '../support/service-errors';
import { payloadsOf } from './payloads';

export type HistoryEvent = temporal.api.history.v1.IHistoryEvent;
type PageRequest = temporal.api.workflowservice.v1.IGetWorkflowExecutionHistoryRequest;

/** One Temporal run. An agent that has continued as new is a chain of them under one id. */
export interface Link {
  id: string;
  runId: string;
}

export interface ReadOptions {
  /** Wait for new events until the run closes. */
  follow?: boolean;
  signal?: AbortSignal;
  /** The size of the first page. The server counts the batches in which events were written, whatever their bytes. */
  pageSize?: number;
  /** Readers that share these hold only so many pages between them, however slowly their events are taken. */
  slots?: Semaphore;
}

const PAGE_SIZE = { small: 8, first: 64, largest: 256 };
/** A connection with default settings refuses a page above 4 MB. */
const PAGE_BYTES = 2 * 2 ** 20;
/** The SDK takes that refusal for a busy server, and would ask ten times over 40 s. A deadline cuts that short. */
const LARGE_PAGE_DEADLINE_MS = 3500;

export async function* historyEvents(
  client: Client,
  link: Link,
  options: ReadOptions = {},
): AsyncGenerator<HistoryEvent> {
  const { follow, slots } = options;
  let size = options.pageSize ?? PAGE_SIZE.first;
  let token: Uint8Array | undefined;
  const fetch = () => fetchPage(client, link, { maximumPageSize: size, nextPageToken: token }, options);
  do {
    // A request that may wait for news holds no slot. If none is free when the news comes, it is asked for again.
    let page = follow && token ? await fetch() : undefined;
    if (page?.events.length && slots?.isLocked()) page = undefined;
    const [, release] = (await slots?.acquire()) ?? [];
    try {
      page ??= await fetch();
      ({ size, token } = page.next);
      yield* page.events;
    } finally {
      release?.();
    }
  } while (token.length > 0);
}

/** Asks for an eighth of the page whenever it proves too large or too slow. */
async function fetchPage(
  client: Client,
  link: Link,
  place: { maximumPageSize: number; nextPageToken?: Uint8Array },
  { follow, signal }: ReadOptions,
) {
  const execution = { workflowId: link.id, runId: link.runId };
  for (let size = place.maximumPageSize; ; size = Math.ceil(size / 8)) {
    const request = { ...place, namespace: client.options.namespace, execution, maximumPageSize: size };
    const send = () => requestPage(client, { ...request, waitNewEvent: follow }, signal);
    try {
      const { history, nextPageToken } = await (size > PAGE_SIZE.small
        ? client.withDeadline(Date.now() + LARGE_PAGE_DEADLINE_MS, send)
        : follow
          ? outlastOutage(send, signal)
          : send());
      const events = history?.events ?? [];
      // The token is copied, since a part of the response would keep all of it in memory.
      const token = Uint8Array.from(nextPageToken);
      return { events, next: { token, size: token.length > 0 ? sizeAfter(events, size) : 0 } };
    } catch (error) {
      if (isNotFound(error)) throw new RunNotFoundError(link.id);
      const mayBeTooLarge = grpcCode(error) === GRPC.resourceExhausted || /larger than max/.test(errorMessage(error));
      // A small page finds out whether a large one failed for another reason than its size.
      if (size === 1 || (size <= PAGE_SIZE.small && !mayBeTooLarge)) throw error;
    }
  }
}

/** Pages double while they are full and light. So a reader that has caught up waits on a small one, with no deadline. */
function sizeAfter(events: HistoryEvent[], size: number): number {
  if (events.length === 0) return PAGE_SIZE.small;
  const bytes = temporal.api.history.v1.History.encode({ events }).finish().length;
  const wanted = events.length < size ? PAGE_SIZE.small : 2 * size;
  return Math.min(wanted, Math.ceil((size * PAGE_BYTES) / bytes), PAGE_SIZE.largest);
}

/** The SDK never takes its listener off a signal, so one that outlived the request would keep the page in memory. */
async function requestPage(client: Client, request: PageRequest, signal?: AbortSignal) {
  const send = () => client.workflowService.getWorkflowExecutionHistory(request);
  if (!signal) return send();
  signal.throwIfAborted();
  const own = new AbortController();
  const abort = () => own.abort();
  signal.addEventListener('abort', abort);
  try {
    return await client.withAbortSignal(own.signal, send);
  } finally {
    signal.removeEventListener('abort', abort);
  }
}

/** How a Temporal run was started. With an empty `runId`, the latest one of the id. */
export async function startOf(client: Client, link: Link) {
  const { events } = await fetchPage(client, link, { maximumPageSize: 1 }, {});
  return events[0]?.workflowExecutionStartedEventAttributes ?? {};
}

export async function inputOf(client: Client, link: Link): Promise<unknown> {
  return (await payloadsOf(client, link.id).values((await startOf(client, link)).input))[0];
}

export async function describeRun(client: Client, id: string): Promise<WorkflowExecutionDescription> {
  try {
    return await client.workflow.getHandle(id).describe();
  } catch (error) {
    throw isNotFound(error) ? new RunNotFoundError(id) : error;
  }
}

/** The first Temporal run of the chain that this one is in. */
export const firstRunIdOf = ({ raw, runId }: WorkflowExecutionDescription) =>
  raw.workflowExecutionInfo?.firstRunId || runId;

export async function latestLink(client: Client, id: string): Promise<Link> {
  return { id, runId: (await describeRun(client, id)).runId };
}

/** The links of the chain that ends in `last`, oldest first, as far back as the server still has them. */
export async function chainOf(client: Client, last: Link): Promise<Link[]> {
  const { initiator, continuedExecutionRunId: runId } = await startOf(client, last);
  // A cron workflow's next run, and a workflow's retry, name the run before them too, but begin afresh.
  const { ContinueAsNewInitiator: Initiator } = temporal.api.enums.v1;
  const afresh = [Initiator.CONTINUE_AS_NEW_INITIATOR_RETRY, Initiator.CONTINUE_AS_NEW_INITIATOR_CRON_SCHEDULE];
  if (!runId || afresh.some((kind) => kind === initiator)) return [last];
  const earlier = await chainOf(client, { id: last.id, runId }).catch(unlessExpired);
  return [...(earlier ?? []), last];
}
