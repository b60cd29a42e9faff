import type { GetPromptResult, Prompt, ReadResourceResult, Resource } from '@modelcontextprotocol/sdk/types.js';
import { z } from 'zod';
import { errorMessage } from '../../workflows/support/text';
import { scrub, scrubJson } from '../support/secrets';
import type { Tool } from '../tools/tool';
import type { McpConfig } from './config';
import { NotSent } from './connection';
import { createServers, type McpServer, type McpServerOptions, type McpServerStatus } from './server';
import type { Session } from './session';

export type McpManagerOptions = Pick<McpServerOptions, 'workspaceFolder' | 'connectTimeoutMs'>;
export type McpResource = Resource & { server: string };
export type McpPrompt = Prompt & { server: string };

export interface McpToolsChangedEvent {
  server: string;
  /** All that this server now offers. */
  tools: Tool[];
}

/** Connects to a set of MCP servers and offers their tools as ordinary ones. No server's fault touches another. */
export class McpManager {
  private readonly servers: McpServer[];
  private readonly listeners = new Set<(event: McpToolsChangedEvent) => void>();

  constructor(config: McpConfig, options: McpManagerOptions = {}) {
    this.servers = createServers(config, { ...options, onToolsChanged: (server) => this.announce(server) });
  }

  /** Resolves when every server has connected or failed; `status` tells which. Never rejects. */
  async connect(): Promise<void> {
    await Promise.all(this.servers.map((server) => server.connect()));
  }

  /** The tools of one server or of all, by server and then by name. */
  tools(server?: string): Tool[] {
    return (server === undefined ? this.servers : [this.find(server)]).flatMap(({ tools }) => tools);
  }

  /** The listener is also called for a server's first tools. Returns the function that unsubscribes. */
  onToolsChanged(listener: (event: McpToolsChangedEvent) => void): () => void {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }

  status(): Record<string, McpServerStatus> {
    return Object.fromEntries(this.servers.map((server) => [server.name, server.status()]));
  }

  /** Of one server, or of every connected server that answers. */
  listResources(server?: string): Promise<McpResource[]> {
    return this.list('resources', 'uri', server) as Promise<McpResource[]>;
  }

  readResource(server: string, uri: string): Promise<ReadResourceResult> {
    const request = { method: 'resources/read', params: { uri } } as const;
    return this.ask(server, (session) => session.request(request) as Promise<ReadResourceResult>);
  }

  /** Of one server, or of every connected server that answers. */
  listPrompts(server?: string): Promise<McpPrompt[]> {
    return this.list('prompts', 'name', server) as Promise<McpPrompt[]>;
  }

  getPrompt(server: string, name: string, args?: Record<string, string>): Promise<GetPromptResult> {
    const request = { method: 'prompts/get', params: { name, arguments: args } } as const;
    return this.ask(server, (session) => session.request(request) as Promise<GetPromptResult>);
  }

  async close(): Promise<void> {
    await Promise.all(this.servers.map((server) => server.close()));
  }

  private async list(kind: 'resources' | 'prompts', idField: string, server?: string): Promise<object[]> {
    if (server === undefined) {
      const connected = this.servers.filter((it) => it.status().state === 'connected');
      return (await Promise.all(connected.map(({ name }) => this.list(kind, idField, name).catch(() => [])))).flat();
    }
    const schema = z.looseObject({ [idField]: z.string() });
    const items = await this.ask(server, (session) => session.list(kind));
    const valid = items.map((item) => schema.safeParse(item).data).filter((item) => item !== undefined);
    return [...new Map(valid.map((item) => [item[idField], { ...item, server }])).values()];
  }

  private async ask<T>(name: string, question: (session: Session) => Promise<T>): Promise<T> {
    const server = this.find(name);
    const answer = await server.withSession(question).catch((error: unknown) => {
      if (error instanceof NotSent) throw new Error(scrub(error.message, name));
      // No cause is attached, as it may hold a secret.
      throw new Error(`MCP server "${name}": ${scrub(errorMessage(error), name)}`);
    });
    return scrubJson(answer, name);
  }

  private find(name: string): McpServer {
    const server = this.servers.find((it) => it.name === name);
    if (server) return server;
    throw new Error(
      `There is no MCP server "${name}". Configured: ${Object.keys(this.status()).join(', ') || 'none'}.`,
    );
  }

  private announce({ name, tools }: McpServer): void {
    for (const listener of this.listeners) {
      try {
        listener({ server: name, tools });
      } catch (error) {
        process.emitWarning(`A listener of onToolsChanged threw: ${errorMessage(error)}`);
      }
    }
  }
}
