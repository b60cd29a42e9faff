import { once } from 'node:events';
import { LIMITS } from '../../workflows/contract/limits';
import { clip, errorMessage } from '../../workflows/support/text';
import { scrub, scrubJson } from '../support/secrets';
import type { Tool } from '../tools/tool';
import { bridgeTool, toolName, toolPrefix } from './bridge';
import type { McpConfig, McpServerConfig } from './config';
import { NotSent, SessionExpired } from './connection';
import { resolveEndpoint } from './endpoint';
import { describeInstructions } from './instructions';
import type { Session } from './session';
import type { ToolListing } from './tool-listing';

const CONNECT_TIMEOUT_MS = 30_000;
const BACKOFF = { firstMs: 250, maxMs: 60_000 };

export type McpServerConnectionState = 'disconnected' | 'connecting' | 'connected' | 'failed';

export interface McpServerStatus {
  state: McpServerConnectionState;
  toolCount?: number;
  error?: string;
  /** The tools that are left out, each with its reason. */
  skipped?: string[];
}

export interface McpServerOptions {
  /** What `${workspaceFolder}` stands for. Default: the current directory. */
  workspaceFolder?: string;
  /** For starting, the handshake and the first list of tools. Default: 30 seconds. */
  connectTimeoutMs?: number;
  onToolsChanged?: (server: McpServer) => void;
  onProblem?: (message: string) => void;
}

/** The servers of a config, in the order of their names. */
export function createServers({ servers }: McpConfig, options: McpServerOptions): McpServer[] {
  return Object.entries(servers)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, config]) => new McpServer(name, config, toolPrefix(name, Object.keys(servers)), options));
}

/** Keeps one server connected from `connect` until `close`, and holds its tools across reconnects. */
export class McpServer {
  tools: Tool[] = [];
  private state: McpServerConnectionState = 'disconnected';
  private error?: string;
  private skipped: string[] = [];
  /** The definitions behind `tools`, as JSON. While they stay the same, so do the Tool objects. */
  private listed = '[]';
  private session?: Session;
  private attempt?: Promise<void>;
  private retry?: NodeJS.Timeout;
  private failures = 0;
  private connectedAt = 0;

  constructor(
    readonly name: string,
    readonly config: McpServerConfig,
    private readonly prefix: string,
    private readonly options: McpServerOptions,
  ) {}

  status(): McpServerStatus {
    const { state, error, skipped } = this;
    if (state !== 'connected') return error === undefined ? { state } : { state, error };
    return { state, toolCount: this.tools.length, ...(skipped.length > 0 && { skipped }) };
  }

  /** Resolves when one attempt has ended, either way. */
  connect(): Promise<void> {
    if (this.state === 'connected') return Promise.resolve();
    if (this.state === 'disconnected') this.state = 'connecting';
    clearTimeout(this.retry);
    return (this.attempt ??= this.open().finally(() => (this.attempt = undefined)));
  }

  /** Uses the live session, or a new one if that turns out to have expired. Rejects with `NotSent` if none opens. */
  async withSession<T>(use: (session: Session) => Promise<T>, signal?: AbortSignal): Promise<T> {
    try {
      return await use(await this.liveSession(signal));
    } catch (error) {
      if (!(error instanceof SessionExpired)) throw error;
      return use(await this.liveSession(signal));
    }
  }

  async close(): Promise<void> {
    this.state = 'disconnected';
    this.error = undefined;
    this.tools = [];
    this.listed = '[]';
    clearTimeout(this.retry);
    await Promise.all([this.session?.close(), this.attempt]);
  }

  /** Connects at once if the server is down, so that a call does not wait for the next retry. */
  private async liveSession(signal?: AbortSignal): Promise<Session> {
    signal?.throwIfAborted();
    if (this.state === 'connecting' || this.state === 'failed') {
      await Promise.race([this.connect(), ...(signal ? [once(signal, 'abort')] : [])]);
    }
    if (this.state === 'connected' && this.session) return this.session;
    throw new NotSent(`The MCP server "${this.name}" is not connected. ${this.error ?? ''}`.trim());
  }

  private async open(): Promise<void> {
    const { workspaceFolder = process.cwd(), connectTimeoutMs = CONNECT_TIMEOUT_MS } = this.options;
    try {
      if ('error' in this.config) throw new Error(this.config.error);
      // A server may hold a port or a lock, so the old process goes before the new one starts.
      await this.session?.close();
      const endpoint = await resolveEndpoint(this.config, workspaceFolder, this.name);
      if (this.state === 'disconnected') return;
      // eslint-disable-next-line @typescript-eslint/no-require-imports -- The SDK loads only when it is needed.
      const { Session } = require('./session') as typeof import('./session');
      this.session = new Session({
        onTools: (listing, instructions) => this.setTools(listing, instructions),
        onLost: (reason) => this.fail(reason, { retry: true }),
      });
      await this.session.open(endpoint, connectTimeoutMs);
      if (this.session.endReason !== undefined) return;
      this.state = 'connected';
      this.error = undefined;
      this.connectedAt = Date.now();
    } catch (error) {
      this.fail(errorMessage(error), { retry: false });
    }
  }

  private fail(reason: string, { retry }: { retry: boolean }): void {
    if (this.state === 'disconnected') return;
    const wasConnected = this.state === 'connected';
    const error = clip(scrub(reason, this.name).trim(), LIMITS.errorText);
    if (this.state !== 'failed') this.options.onProblem?.(`MCP server "${this.name}": ${error}`);
    this.error = error;
    this.state = wasConnected ? 'connecting' : 'failed';
    if (!retry) return;
    // A server that crashes soon after each start keeps backing off.
    if (wasConnected && Date.now() - this.connectedAt > BACKOFF.maxMs) this.failures = 0;
    const delay = Math.min(BACKOFF.firstMs * 2 ** this.failures++, BACKOFF.maxMs);
    this.retry = setTimeout(() => void this.connect(), delay).unref();
  }

  private setTools({ tools, skipped }: ToolListing, given = ''): void {
    if (this.state === 'disconnected' || 'error' in this.config) return;
    const known = this.skipped;
    this.skipped = scrubJson(skipped, this.name);
    for (const line of this.skipped.filter((it) => !known.includes(it))) {
      this.options.onProblem?.(`MCP server "${this.name}" has a tool that is left out. ${line}`);
    }
    const instructions = describeInstructions(this.name, this.prefix, scrub(given, this.name));
    const listed = JSON.stringify(tools.map((tool) => [tool.definition, instructions?.text]));
    if (listed === this.listed) return;
    this.listed = listed;
    const { trusted = false, timeout: timeoutMs } = this.config;
    const host = { name: this.name, trusted, timeoutMs, instructions, withSession: this.withSession.bind(this) };
    const names = tools.map((tool) => tool.definition.name);
    this.tools = tools.map((tool) => bridgeTool(toolName(this.prefix, tool.definition.name, names), tool, host));
    this.options.onToolsChanged?.(this);
  }
}
