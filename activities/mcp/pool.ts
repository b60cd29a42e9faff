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

/** The servers of one workspace of a run, or else those that all runs share. */
interface Group {
  workspace?: string;
  servers: McpServer[];
  ready: Promise<void>;
}

/** The MCP servers of one config in a worker: those that all runs share, and those of each run's workspace. */
export class McpPool {
  /** By run key. The shared group stands under `undefined`. */
  private readonly groups = new Map<string | undefined, Group[]>();
  private readonly closing = new Set<Promise<unknown>>();
  private closed = false;

  constructor(
    readonly config: McpConfig,
    private readonly options: McpPoolOptions,
  ) {}

  /** Begins to connect the shared servers. */
  start(): void {
    if (!this.closed) this.groupOf();
  }

  /** Gives the same Tool objects for as long as their server's list is unchanged. With no run, only the shared ones. */
  async tools(run?: { runKey: string; workspace: string }): Promise<Tool[]> {
    if (this.closed) return [];
    const hasOwn = run && Object.values(this.config.servers).some(usesWorkspace);
    const groups = [this.groupOf(), ...(hasOwn ? [this.groupOf(run.runKey, run.workspace)] : [])];
    await Promise.all(groups.map((group) => group.ready));
    return groups.flatMap((group) => group.servers.flatMap((server) => server.tools));
  }

  /** Closes the servers of one run. A later `tools` with its `runKey` starts them anew. */
  async release(runKey: string | undefined): Promise<void> {
    const servers = this.groups.get(runKey)?.flatMap((group) => group.servers) ?? [];
    this.groups.delete(runKey);
    const closing = Promise.all(servers.map((server) => server.close()));
    this.closing.add(closing);
    await closing.finally(() => this.closing.delete(closing));
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([...this.closing, ...[...this.groups.keys()].map((runKey) => this.release(runKey))]);
  }

  /** Starts the group's servers the first time that it is asked for. */
  private groupOf(runKey?: string, workspace?: string): Group {
    const groups = this.groups.get(runKey) ?? [];
    const known = groups.find((group) => group.workspace === workspace);
    if (known) return known;
    const { warn, firstConnectWaitMs = FIRST_CONNECT_WAIT_MS } = this.options;
    const servers = createServers(this.config, { workspaceFolder: workspace, onProblem: warn }).filter(
      (server) => usesWorkspace(server.config) === (workspace !== undefined),
    );
    const ready = within(firstConnectWaitMs, Promise.all(servers.map((server) => server.connect())));
    const group = { workspace, servers, ready };
    this.groups.set(runKey, [...groups, group]);
    return group;
  }
}
