import { setTimeout as sleep } from 'node:timers/promises';
import {
  Client,
  isJSONRPCRequest,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  StreamableHTTPClientTransport,
  type Tool,
  type Transport,
} from '@modelcontextprotocol/client';
import { z } from 'zod';
import { httpFetch } from '../support/http';
import { AnswerLost, CLIENT_INFO, type Connection, type ConnectionEvents } from './connection';
import type { Endpoint } from './endpoint';
import { TetheredStdioTransport } from './stdio-transport';

const STREAM_ENDED = 'The connection ended before the answer.';
const RESUBSCRIBE = { firstMs: 250, maxMs: 60_000 };

export function connection2026(endpoint: Endpoint, { onToolsChanged, onDoubt, onLost }: ConnectionEvents): Connection {
  const client = new Client(CLIENT_INFO, { versionNegotiation: { mode: { pin: '2026-07-28' } } });
  // The client stops a server that refuses it, and the refusal says more than the exit.
  const onExit = (reason: string) => (client.transport ? onLost(reason) : undefined);
  const transport =
    endpoint.type === 'stdio'
      ? (new TetheredStdioTransport(endpoint, onExit) as Transport)
      : new WatchedHttpTransport(endpoint.url, { requestInit: { headers: endpoint.headers }, fetch: httpFetch });
  const closed = new AbortController();
  const subscribe = () => client.listen({ toolsListChanged: true });

  /** Changes come on a stream of their own, which a gateway may end at any time. */
  async function staySubscribed(): Promise<void> {
    for (let pause = RESUBSCRIBE.firstMs; ; pause = Math.min(pause * 2, RESUBSCRIBE.maxMs)) {
      const subscription = await subscribe().catch(onDoubt);
      // The list may have changed while nobody listened.
      if (subscription) onToolsChanged();
      await subscription?.closed;
      await sleep(pause, undefined, { signal: closed.signal, ref: false });
    }
  }

  return {
    async open(timeout) {
      await client.connect(transport, { timeout });
      client.setNotificationHandler('notifications/tools/list_changed', onToolsChanged);
      if (client.getServerCapabilities()?.tools?.listChanged) staySubscribed().catch(() => undefined);
    },
    offers: (kind) => Boolean(client.getServerCapabilities()?.[kind]),
    instructions: () => client.getInstructions(),
    async request({ method, params }, { tool, ...options }) {
      try {
        if (!tool) return await client.request({ method, params }, z.looseObject({}), options);
        const toolDefinition = { name: tool.name, inputSchema: tool.inputSchema } as Tool;
        return await client.callTool({ ...params, name: tool.name }, { ...options, toolDefinition });
      } catch (error) {
        const hasEnded = error instanceof ProtocolError && error.message.includes(STREAM_ENDED);
        throw hasEnded ? new AnswerLost(STREAM_ENDED) : error;
      }
    },
    async ping(timeout) {
      await client.discover({ timeout }).catch((error: unknown) => {
        const isSlow = error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout;
        if (!isSlow && !(error instanceof ProtocolError)) throw error;
      });
    },
    isExpiry: () => false,
    async close() {
      closed.abort();
      // The client holds the transport only once the server has answered.
      await Promise.all([client.close(), transport.close()]);
    },
  };
}

/** The client would wait for the answer on an ended stream until the call times out. */
class WatchedHttpTransport extends StreamableHTTPClientTransport {
  override send(...[message, options]: Parameters<StreamableHTTPClientTransport['send']>): Promise<void> {
    if (!isJSONRPCRequest(message)) return super.send(message, options);
    // The client drops this answer if the request has had its own.
    const fail = () =>
      this.onmessage?.({ jsonrpc: '2.0', id: message.id, error: { code: -32000, message: STREAM_ENDED } });
    return super.send(message, { ...options, onRequestStreamEnd: options?.onRequestStreamEnd ?? fail });
  }
}
