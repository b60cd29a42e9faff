import type { ClientRequest } from '@modelcontextprotocol/sdk/types.js';
import {
  AnswerLost,
  type Connection,
  type ConnectionEvents,
  type RequestOptions,
  SessionExpired,
  within,
} from './connection';
import { connection2025, explain, isRefusedHandshake } from './connection-2025';
import type { McpEndpoint } from './endpoint';
import { readToolListing, type ToolListing } from './tool-listing';

const MAX_PAGES = 1000;
const PING_TIMEOUT_MS = 5000;
/** How long the requests of an expired session get to hear that they were refused, and so may be sent again. */
const DRAIN_MS = 5000;
/** The protocol's code for a version that the server does not speak. Over HTTP it stands in the refusal's body. */
const UNSUPPORTED_VERSION = -32022;

export interface SessionEvents {
  onTools: (listing: ToolListing, instructions: string | undefined) => void;
  /** Called at most once, and not after `close`. */
  onLost: (reason: string) => void;
}

/** One connection to a server, from its start to its loss. The SDK is loaded only through this module. */
export class Session {
  /** Set once the session is over. */
  endReason?: string;
  private connection?: Connection;
  private readonly waiting = new Map<Promise<unknown>, (error: Error) => void>();
  private closing?: Promise<void>;
  private probing?: Promise<void>;
  private refreshing?: Promise<void>;
  private toolsStale = false;

  constructor(private readonly events: SessionEvents) {}

  async open(endpoint: McpEndpoint, timeoutMs: number): Promise<void> {
    const timer = setTimeout(() => this.lose(`The server did not answer within ${timeoutMs} ms.`), timeoutMs);
    try {
      await this.whileOpen(this.negotiate(endpoint, timeoutMs));
      await this.refreshTools();
    } catch (error) {
      this.lose(explain(error));
    } finally {
      clearTimeout(timer);
    }
  }

  /** Rejects with `SessionExpired` or `AnswerLost` where those apply. */
  async request(request: ClientRequest, options: RequestOptions = {}): Promise<Record<string, unknown>> {
    const { connection } = this;
    const { signal } = options;
    signal?.throwIfAborted();
    if (!connection || this.closing) throw new SessionExpired(this.endReason);
    // The SDK never stops listening to a signal, and would cancel a request that is long finished.
    const inFlight = new AbortController();
    const cancel = () => inFlight.abort(signal?.reason);
    signal?.addEventListener('abort', cancel);
    try {
      return await this.whileOpen(connection.request(request, { ...options, signal: inFlight.signal }));
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof SessionExpired) {
        this.lose(`The session has expired. ${error.message}`, { drain: true });
        throw error;
      }
      const isBroken = error instanceof AnswerLost;
      if (isBroken) this.probe();
      await this.probing;
      const Failure = isBroken || this.endReason !== undefined ? AnswerLost : Error;
      throw new Failure(this.endReason ?? explain(error), { cause: error });
    } finally {
      signal?.removeEventListener('abort', cancel);
    }
  }

  /** The items of every page; none if the server does not offer the kind. */
  async list(kind: 'tools' | 'resources' | 'prompts'): Promise<unknown[]> {
    if (!this.connection?.client.getServerCapabilities()?.[kind]) return [];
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

  close(reason = 'The connection was closed.', { drain = false } = {}): Promise<void> {
    this.endReason ??= reason;
    const shutDown = async () => {
      if (drain) await within(DRAIN_MS, Promise.allSettled(this.waiting.keys()));
      for (const reject of this.waiting.values()) reject(new Error(this.endReason));
      await this.connection?.close();
    };
    return (this.closing ??= shutDown());
  }

  private lose(reason: string, { drain = false } = {}): void {
    if (this.endReason !== undefined) return;
    void this.close(reason, { drain });
    this.events.onLost(reason);
  }

  /** The older protocol goes first, as some of its servers exit or fall silent at a request that they do not know. */
  private async negotiate(endpoint: McpEndpoint, timeout: number): Promise<void> {
    try {
      await this.connect(connection2025, endpoint, timeout);
    } catch (refusal) {
      if (endpoint.type === 'sse' || !isRefusedHandshake(refusal)) throw refusal;
      // eslint-disable-next-line @typescript-eslint/no-require-imports -- Few servers need this second SDK.
      const { connection2026 } = require('./connection-2026') as typeof import('./connection-2026');
      await this.connect(connection2026, endpoint, timeout).catch(async (error: unknown) => {
        const { code, message } = refusal;
        if (code === UNSUPPORTED_VERSION || message.includes(String(UNSUPPORTED_VERSION))) throw error;
        if (endpoint.type !== 'http-or-sse') throw refusal;
        await this.connect(connection2025, { ...endpoint, type: 'sse' }, timeout);
      });
    }
  }

  private async connect(
    create: (endpoint: McpEndpoint, events: ConnectionEvents) => Connection,
    endpoint: McpEndpoint,
    timeout: number,
  ): Promise<void> {
    const refused = this.connection;
    this.connection = undefined;
    await refused?.close();
    if (this.endReason !== undefined) throw new Error(this.endReason);
    const connection = create(endpoint, {
      onToolsChanged: () => void this.refreshTools().catch(() => undefined),
      onDoubt: () => this.probe(),
      onLost: (reason) => (this.connection === connection ? this.lose(reason) : undefined),
    });
    this.connection = connection;
    await connection.open(timeout);
  }

  /** One listing runs at a time, and a change that is announced meanwhile causes one more. */
  private refreshTools(): Promise<void> {
    this.toolsStale = true;
    const refresh = async () => {
      while (this.toolsStale) {
        this.toolsStale = false;
        const items = await this.list('tools');
        // A closed client forgets what its server offers, so its empty list must not replace the tools.
        if (!this.closing) this.events.onTools(readToolListing(items), this.connection?.client.getInstructions());
      }
    };
    return (this.refreshing ??= refresh().finally(() => (this.refreshing = undefined)));
  }

  /** An HTTP error may concern one request or the whole session. The session is lost if a ping fails too. */
  private probe(): void {
    const { connection } = this;
    if (!connection || this.endReason !== undefined) return;
    this.probing ??= connection
      .ping(PING_TIMEOUT_MS)
      .catch((error: unknown) => this.lose(explain(error), { drain: error instanceof SessionExpired }))
      .finally(() => (this.probing = undefined));
  }

  /**
   * Rejects when the session closes. The SDK gives up a request only once the transport has closed,
   * and never gives up an SSE handshake.
   */
  private whileOpen<T>(promise: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.waiting.set(promise, reject);
      void promise.then(resolve, reject).finally(() => this.waiting.delete(promise));
    });
  }
}
