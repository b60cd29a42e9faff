import type { Tool } from '../tools/tool';
import { type McpConfig, usesWorkspace } from './config';
import { within } from './connection';
import { createServers, type McpServer } from './server';

const FIRST_CONNECT_WAIT_MS = 10_000;

export interface McpPoolOptions {
  /** Hears when a server is lost or fails, though not of every retry, and of each tool that is left out. */
  warn: (message: string) => void;
  /** How long after a server's first connect began `tools` still waits for it. Default: 10 seconds. */
  firstConnectWaitMs?: number;
}

interface Group {
  servers: McpServer[];
  ready: Promise<void>;
}

/** The MCP servers of one config in a worker: those that all runs share, and those of each run's workspace. */
export class McpPool {
  private shared?: Group;
  /** By run key, then by workspace. */
  private readonly runs = new Map<string, Map<string, Group>>();
  private readonly closing = new Set<Promise<unknown>>();
  private readonly hasRunServers: boolean;
  private closed = false;

  constructor(
    readonly config: McpConfig,
    private readonly options: McpPoolOptions,
  ) {
    this.hasRunServers = Object.values(config.servers).some(usesWorkspace);
  }

  /** Begins to connect the shared servers. */
  start(): void {
    if (!this.closed) this.shared ??= this.open();
  }

  /** Gives the same Tool objects for as long as their server's list is unchanged. With no run, only the shared ones. */
  async tools(run?: { runKey: string; workspace: string }): Promise<Tool[]> {
    if (this.closed) return [];
    const groups = [(this.shared ??= this.open()), ...(run && this.hasRunServers ? [this.groupOf(run)] : [])];
    await Promise.all(groups.map((group) => group.ready));
    return groups.flatMap((group) => group.servers.flatMap((server) => server.tools));
  }

  /** Closes the servers of one run. A later `tools` with its `runKey` starts them anew. */
  async release(runKey: string): Promise<void> {
    const groups = [...(this.runs.get(runKey)?.values() ?? [])];
    this.runs.delete(runKey);
    await this.closeGroups(groups);
  }

  async close(): Promise<void> {
    this.closed = true;
    const releases = [...this.runs.keys()].map((runKey) => this.release(runKey));
    await Promise.all([...releases, this.closeGroups(this.shared ? [this.shared] : []), ...this.closing]);
  }

  private groupOf({ runKey, workspace }: { runKey: string; workspace: string }): Group {
    const groups = this.runs.get(runKey) ?? new Map<string, Group>();
    const group = groups.get(workspace) ?? this.open(workspace);
    this.runs.set(runKey, groups.set(workspace, group));
    return group;
  }

  /** Starts the servers of a workspace, or without one the shared servers. */
  private open(workspaceFolder?: string): Group {
    const { warn, firstConnectWaitMs = FIRST_CONNECT_WAIT_MS } = this.options;
    const servers = createServers(this.config, { workspaceFolder, onProblem: warn }).filter(
      (server) => usesWorkspace(server.config) === (workspaceFolder !== undefined),
    );
    return { servers, ready: within(firstConnectWaitMs, Promise.all(servers.map((server) => server.connect()))) };
  }

  private async closeGroups(groups: Group[]): Promise<void> {
    const closing = Promise.all(groups.flatMap((group) => group.servers.map((server) => server.close())));
    this.closing.add(closing);
    await closing.finally(() => this.closing.delete(closing));
  }
}
