import type { ClientRequest } from '@modelcontextprotocol/sdk/types.js';
import type { ToolDefinition } from './tool-listing';

export const CLIENT_INFO = { name: 'cyberine-loop', version: '1' };

export interface RequestOptions {
  signal?: AbortSignal;
  /** Default: 60 seconds. */
  timeout?: number;
  /** The tool that is called. Its schema may ask for arguments to go into headers. */
  tool?: ToolDefinition;
}

export interface ConnectionEvents {
  onToolsChanged: () => void;
  /** Something has failed that may be one request's, or the whole connection's. */
  onDoubt: () => void;
  onLost: (reason: string) => void;
}

/** What differs between the protocol up to 2025, with its handshake and sessions, and the one since 2026-07-28. */
export interface Connection {
  open(timeout: number): Promise<void>;
  offers(kind: 'tools' | 'resources' | 'prompts'): boolean;
  instructions(): string | undefined;
  request(request: ClientRequest, options: RequestOptions): Promise<Record<string, unknown>>;
  /** Rejects only if the question cannot be delivered. */
  ping(timeout: number): Promise<void>;
  /** Whether the server has refused a request, unread, because it no longer knows the session. */
  isExpiry(error: unknown): boolean;
  close(): Promise<void>;
}

/** The server has not acted on the request. */
export class NotSent extends Error {}

/** The session was over before the request, so a new one may take it. */
export class SessionExpired extends NotSent {}

/** The request may have reached the server, and no answer will come. */
export class AnswerLost extends Error {}

/** Waits until `work` settles, either way, or `ms` have passed. */
export async function within(ms: number, work: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([work.catch(() => undefined), new Promise((resolve) => (timer = setTimeout(resolve, ms)))]);
  clearTimeout(timer);
}
