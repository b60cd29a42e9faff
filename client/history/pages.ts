import type { Client } from '@temporalio/client';
import { temporal } from '@temporalio/proto';
import { errorMessage } from '../../workflows/support/text';
import { type Interceptor, serviceWith } from '../sdk-internals';
import { memoize } from '../support/memoize';
import { GRPC, grpcCode, isNotFound, outlastOutage, RunNotFoundError } from '../support/service-errors';

type Page = temporal.api.workflowservice.v1.IGetWorkflowExecutionHistoryResponse;

export interface PageOptions {
  /** Wait for new events until the run closes. */
  follow?: boolean;
  signal?: AbortSignal;
  /** At most. The server counts the batches in which events were written, whatever their size. */
  pageSize?: number;
}

/** A connection with default settings refuses a page above 4 MB. */
const AIM_BYTES = 2 * 2 ** 20;
const MAX_PAGE_SIZE = 256;
const TOO_LARGE = /larger than max/;

/** A place in a history. Each page is sized by the one before it. */
export class Pages {
  more = true;
  private token?: Uint8Array | null;
  private size: number;

  constructor(
    private readonly client: Client,
    private readonly link: { id: string; runId: string },
    private readonly options: PageOptions,
  ) {
    this.size = options.pageSize ?? MAX_PAGE_SIZE;
  }

  get begun(): boolean {
    return this.token !== undefined;
  }

  /** The page at this place, as often as it is asked for. */
  async fetch(): Promise<Page> {
    const { follow, signal } = this.options;
    const request = () => (signal ? abortable(this.client, signal, () => this.request()) : this.request());
    for (;;) {
      try {
        return await (follow ? outlastOutage(request, signal) : request());
      } catch (error) {
        if (isNotFound(error)) throw new RunNotFoundError(this.link.id);
        const mayBeTooLarge = grpcCode(error) === GRPC.resourceExhausted || TOO_LARGE.test(errorMessage(error));
        if (!mayBeTooLarge || this.size === 1) throw error;
        this.size = Math.ceil(this.size / 8);
      }
    }
  }

  turn({ history, nextPageToken }: Page): void {
    // A copy, since a part of the response would keep all of it in memory.
    this.token = nextPageToken && Uint8Array.from(nextPageToken);
    this.more = Boolean(this.token?.length);
    if (!this.more) return;
    const bytes = temporal.api.history.v1.History.encode(history ?? {}).finish().length;
    const wanted = Math.ceil(this.size * Math.min(2, AIM_BYTES / bytes));
    this.size = Math.min(wanted, this.options.pageSize ?? MAX_PAGE_SIZE);
  }

  private request(): Promise<Page> {
    const { connection, options, workflowService } = this.client;
    const request = {
      namespace: options.namespace,
      execution: { workflowId: this.link.id, runId: this.link.runId },
      maximumPageSize: this.size,
      waitNewEvent: this.options.follow,
      nextPageToken: this.token,
    };
    const service = refusingAtOnce(connection);
    if (!service) return workflowService.getWorkflowExecutionHistory(request);
    const metadata = { 'temporal-namespace': options.namespace };
    return this.client.withMetadata(metadata, () => service.getWorkflowExecutionHistory(request));
  }
}

/** The SDK never takes its listener off a signal, so one that outlived the request would keep the page in memory. */
async function abortable<Value>(client: Client, signal: AbortSignal, request: () => Promise<Value>): Promise<Value> {
  signal.throwIfAborted();
  const own = new AbortController();
  const abort = () => own.abort();
  signal.addEventListener('abort', abort);
  try {
    return await client.withAbortSignal(own.signal, request);
  } finally {
    signal.removeEventListener('abort', abort);
  }
}

/** gRPC reports a page that is too large as it does a busy server, so the SDK would ask for it ten times, over 40 s. */
const markTooLargeAsFinal: Interceptor = (options, nextCall) => {
  const call = nextCall(options);
  const start = call.start.bind(call);
  call.start = (metadata, listener) =>
    start(metadata, {
      onReceiveMetadata: (received) => listener?.onReceiveMetadata?.(received),
      onReceiveMessage: (message) => listener?.onReceiveMessage?.(message),
      onReceiveStatus: (status) =>
        listener?.onReceiveStatus?.(
          // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- the SDK does not export gRPC's enum
          TOO_LARGE.test(status.details) ? { ...status, code: GRPC.failedPrecondition } : status,
        ),
    });
  // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- gRPC uses only its interface
  return call as ReturnType<Interceptor>;
};

const refusingAtOnce = memoize((connection: Client['connection']) => serviceWith(connection, markTooLargeAsFinal));
