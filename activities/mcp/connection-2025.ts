import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { SSEClientTransport, SseError } from '@modelcontextprotocol/sdk/client/sse.js';
import { StreamableHTTPClientTransport, StreamableHTTPError } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import type { FetchLike, Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import { McpError, ResultSchema, ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import { errorMessage } from '../../workflows/support/text';
import { httpFetch } from '../support/http';
import { CLIENT_INFO, type Connection, type ConnectionEvents, within } from './connection';
import type { Endpoint, RemoteEndpoint } from './endpoint';
import { TetheredStdioTransport } from './stdio-transport';

export function connection2025(endpoint: Endpoint, { onToolsChanged, onDoubt, onLost }: ConnectionEvents): Connection {
  const client = new Client(CLIENT_INFO);
  const transport =
    endpoint.type === 'stdio' ? new TetheredStdioTransport(endpoint, onLost) : remoteTransport(endpoint, onLost);
  let hasSession = false;

  return {
    async open(timeout) {
      await client.connect(transport, { timeout });
      hasSession = client.transport?.sessionId !== undefined;
      client.setNotificationHandler(ToolListChangedNotificationSchema, onToolsChanged);
      if (endpoint.type !== 'stdio') client.onerror = onDoubt;
    },
    offers: (kind) => Boolean(client.getServerCapabilities()?.[kind]),
    instructions: () => client.getInstructions(),
    // The result is not checked, so that one odd item costs no more than itself.
    request: (request, { signal, timeout }) => client.request(request, ResultSchema, { signal, timeout }),
    async ping(timeout) {
      await client.ping({ timeout }).catch((error: unknown) => {
        if (!(error instanceof McpError)) throw error;
      });
    },
    isExpiry(error) {
      if (error instanceof StreamableHTTPError) {
        // The protocol asks for 404. Many servers follow the SDKs' examples, which answer 400.
        const namesSession = error.code === 400 && /session|not initialized/i.test(error.message);
        return hasSession && (error.code === 404 || namesSession);
      }
      return endpoint.type === 'sse' && errorMessage(error).startsWith('Error POSTing to endpoint (HTTP 404)');
    },
    close: () => endRemoteSession(client.transport).then(() => client.close()),
  };
}

/** Whether a server has answered the handshake, but as one that speaks another protocol would. */
export function isRefusedHandshake(error: unknown): boolean {
  return error instanceof StreamableHTTPError
    ? [-1, 400, 404, 405].includes(error.code ?? 0)
    : error instanceof McpError;
}

const GOODBYE_MS = 1000;

/** The SDK's transports never report a dead server as closed; these call `onLost`. */
export function remoteTransport({ type, url, headers }: RemoteEndpoint, onLost: (reason: string) => void): Transport {
  const options = { requestInit: { headers }, fetch: watchedFetch(onLost) };
  if (type !== 'sse') return new StreamableHTTPClientTransport(url, options);
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- Servers that speak only SSE are still in use.
  const transport: Transport = new SSEClientTransport(url, options);
  transport.onerror = (error) => {
    // The session lives on the stream: one that the SDK reopens has never been initialised.
    if (error instanceof SseError) onLost(error.message);
  };
  return transport;
}

/** `fetch` reports a failure of the network in these words, before the answer and during it. */
export function isBrokenConnection(error: unknown): boolean {
  return ['fetch failed', 'terminated'].includes(errorMessage(error));
}

/** Lets the server free what it holds for the session. */
export async function endRemoteSession(transport: Transport | undefined): Promise<void> {
  if (transport instanceof StreamableHTTPClientTransport) await within(GOODBYE_MS, transport.terminateSession());
}

/** Says what the SDK's and Node's messages leave out: the HTTP status, and the cause of "fetch failed". */
export function explain(error: unknown): string {
  const { message, cause } = Object(error) as { message?: string; cause?: { message?: string; code?: string } };
  const status = error instanceof StreamableHTTPError && Number(error.code) > 0 ? `HTTP ${Number(error.code)}: ` : '';
  const detail = [cause?.message, cause?.code].find(Boolean);
  return `${status}${message ?? String(error)}${detail ? ` (${detail})` : ''}`;
}

function watchedFetch(onLost: (reason: string) => void): FetchLike {
  return async (url, init) => {
    const response = await httpFetch(url, init);
    if (init?.method !== 'POST' || response.status !== 200 || !response.body) return response;
    if (!response.headers.get('content-type')?.includes('text/event-stream')) return response;
    // The SDK would wait for the answer on a broken stream until the call times out.
    const body = new TransformStream<Uint8Array, Uint8Array>();
    response.body.pipeTo(body.writable).catch((error: unknown) => {
      // The error is undefined when the SDK itself discards a body.
      if (error !== undefined) onLost(`The connection broke: ${explain(error)}`);
    });
    return new Response(body.readable, response);
  };
}
