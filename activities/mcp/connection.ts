import type { ClientRequest } from '@modelcontextprotocol/sdk/types.js';
import { errorMessage } from '../../workflows/support/text';
import { fetchCause, httpFetch, ProxyError } from '../support/http';
import { VERSION } from '../support/package-paths';

export const CLIENT_INFO = { name: 'cyberine-loop', version: VERSION };

export interface RequestOptions {
  signal?: AbortSignal;
  /** Default: 60 seconds. */
  timeout?: number;
  /** The tool that is called. Its schema may ask for arguments to go into headers. */
  tool?: { name: string; inputSchema: object };
}

export interface ConnectionEvents {
  onToolsChanged: () => void;
  /** Something has failed, and it is not known whether that was one request or the whole connection. */
  onDoubt: () => void;
  onLost: (reason: string) => void;
}

/** What differs between the protocol up to 2025, with its handshake and sessions, and the one since 2026-07-28. */
export interface Connection {
  /** The SDK's client, for what the server has said of itself. */
  client: {
    getServerCapabilities(): { tools?: object; resources?: object; prompts?: object } | undefined;
    getInstructions(): string | undefined;
  };
  open(timeout: number): Promise<void>;
  /** Rejects with `SessionExpired` or `AnswerLost` where those apply. */
  request(request: ClientRequest, options: RequestOptions): Promise<Record<string, unknown>>;
  /** Rejects only if the question cannot be delivered. */
  ping(timeout: number): Promise<void>;
  close(): Promise<void>;
}

/** The server has not acted on the request. */
export class NotSent extends Error {}

/** The session was over before the request, so a new one may take it. */
export class SessionExpired extends NotSent {}

/** The request may have reached the server, and no answer will come. */
export class AnswerLost extends Error {}

/** A `fetch` that reports a failure of the network as `AnswerLost`, which the SDKs hand on to the caller as it is. */
export async function fetchFromServer(url: string | URL, init?: RequestInit): Promise<Response> {
  try {
    const response = await httpFetch(url, init);
    const isJson = response.status === 200 && /application\/json/i.test(response.headers.get('content-type') ?? '');
    // A JSON answer is read here, since the connection may also break in the middle of it.
    return isJson ? new Response(await response.arrayBuffer(), response) : response;
  } catch (error) {
    throw error instanceof ProxyError || init?.signal?.aborted ? error : new AnswerLost(messageWithCause(error));
  }
}

export function messageWithCause(error: unknown): string {
  const detail = fetchCause(error);
  return errorMessage(error) + (detail ? ` (${detail})` : '');
}

/** Waits until `promise` settles, either way, or `ms` have passed. */
export async function within(ms: number, promise: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([promise.catch(() => undefined), new Promise((resolve) => (timer = setTimeout(resolve, ms)))]);
  clearTimeout(timer);
}
