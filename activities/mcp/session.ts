import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import {
  type ClientRequest,
  McpError,
  ResultSchema,
  ToolListChangedNotificationSchema,
} from '@modelcontextprotocol/sdk/types.js';
import type { Endpoint } from './endpoint';
import { endRemoteSession, explain, mayBeSseServer, remoteTransport } from './remote-transport';
import { TetheredStdioTransport } from './stdio-transport';
import { readToolListing, type ToolListing } from './tool-listing';

const MAX_PAGES = 1000;
const PING_TIMEOUT_MS = 5000;

export interface SessionEvents {
  onTools: (listing: ToolListing) => void;
  /** Called at most once, and not after `close`. */
  onLost: (reason: string) => void;
}

export interface RequestOptions {
  signal?: AbortSignal;
  /** Default: 60 seconds. */
  timeout?: number;
}

/** One connection to a server, from its start to its loss. The SDK is loaded only through this module. */
export class Session {
  /** Set once the session is over. */
  endReason?: string;
  private readonly client = new Client({ name: 'cyberine-loop', version: '1' });
  private readonly waiting = new Set<(error: Error) => void>();
  private closing?: Promise<void>;
  private probing?: Promise<void>;
  private refreshing?: Promise<void>;
  private toolsStale = false;

  constructor(private readonly events: SessionEvents) {}

  async open(endpoint: Endpoint, timeoutMs: number): Promise<void> {
    const timer = setTimeout(() => this.lose(`The server did not answer within ${timeoutMs} ms.`), timeoutMs);
    try {
      await this.whileOpen(this.initialize(endpoint, timeoutMs));
      this.client.setNotificationHandler(ToolListChangedNotificationSchema, () => this.refreshTools());
      if (endpoint.type !== 'stdio') this.client.onerror = () => this.probe();
      await this.refreshTools();
    } catch (error) {
      this.lose(explain(error));
    } finally {
      clearTimeout(timer);
    }
  }

  /** The result is not checked, so that one odd item costs no more than itself. */
  async request(request: ClientRequest, { signal, timeout }: RequestOptions = {}): Promise<Record<string, unknown>> {
    signal?.throwIfAborted();
    // The SDK never stops listening to a signal, and would cancel a request that is long finished.
    const inFlight = new AbortController();
    const cancel = () => inFlight.abort(signal?.reason);
    signal?.addEventListener('abort', cancel);
    try {
      return await this.whileOpen(this.client.request(request, ResultSchema, { signal: inFlight.signal, timeout }));
    } catch (error) {
      signal?.throwIfAborted();
      await this.probing;
      throw new Error(this.endReason ?? explain(error), { cause: error });
    } finally {
      signal?.removeEventListener('abort', cancel);
    }
  }

  /** The items of every page; none if the server does not offer the kind. */
  async list(kind: 'tools' | 'resources' | 'prompts'): Promise<unknown[]> {
    if (!this.client.getServerCapabilities()?.[kind]) return [];
    const pages: unknown[][] = [];
    const seen = new Set<string | undefined>();
    for (let cursor: string | undefined; !seen.has(cursor) && seen.size < MAX_PAGES;) {
      seen.add(cursor);
      const page = await this.request({ method: `${kind}/list`, params: { cursor } });
      pages.push(Array.isArray(page[kind]) ? page[kind] : []);
      cursor = typeof page.nextCursor === 'string' ? page.nextCursor : undefined;
    }
    return pages.flat();
  }

  close(reason = 'The connection was closed.'): Promise<void> {
    this.endReason ??= reason;
    for (const reject of this.waiting) reject(new Error(this.endReason));
    return (this.closing ??= endRemoteSession(this.client.transport).then(() => this.client.close()));
  }

  private lose(reason: string): void {
    if (this.endReason !== undefined) return;
    void this.close(reason);
    this.events.onLost(reason);
  }

  private async initialize(endpoint: Endpoint, timeout: number): Promise<void> {
    const onLost = (reason: string) => this.lose(reason);
    const transport =
      endpoint.type === 'stdio' ? new TetheredStdioTransport(endpoint, onLost) : remoteTransport(endpoint, onLost);
    try {
      await this.client.connect(transport, { timeout });
    } catch (error) {
      if (endpoint.type !== 'http-or-sse' || !mayBeSseServer(error)) throw error;
      await this.client.close();
      if (this.endReason === undefined) await this.initialize({ ...endpoint, type: 'sse' }, timeout);
    }
  }

  /** One listing runs at a time, and a change that is announced meanwhile causes one more. */
  private refreshTools(): Promise<void> {
    this.toolsStale = true;
    const refresh = async () => {
      while (this.toolsStale) {
        this.toolsStale = false;
        this.events.onTools(readToolListing(await this.list('tools')));
      }
    };
    return (this.refreshing ??= refresh().finally(() => (this.refreshing = undefined)));
  }

  /** An HTTP error may be one request's or the whole session's. A ping that cannot be delivered tells which. */
  private probe(): void {
    if (this.endReason !== undefined) return;
    this.probing ??= this.client
      .ping({ timeout: PING_TIMEOUT_MS })
      .then(
        () => undefined,
        (error: unknown) => (error instanceof McpError ? undefined : this.lose(explain(error))),
      )
      .finally(() => (this.probing = undefined));
  }

  /** The SDK gives up on its requests only once the transport has closed, and on an SSE handshake never. */
  private whileOpen<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.waiting.add(reject);
      void work.then(resolve, reject).finally(() => this.waiting.delete(reject));
    });
  }
}
