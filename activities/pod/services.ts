import type { Client } from '@temporalio/client';
import type { TreeSettings } from '../../workflows/contract/tree';
import type { ForgeConfig } from '../forges/forge';
import type { CheckpointStore } from '../workspaces/checkout';
import type { Roots } from '../workspaces/roots';
import type { Agent } from './agent';
import type { Conversations } from './conversations';
import type { Monitor } from './monitor';
import type { OpenRuns } from './open-runs';
import type { ServerWatch } from './server-watch';

/** Where and how a worker may publish. */
export interface PublishingOptions {
  /** Globs. Default: `cyberine/**`. */
  branches?: readonly string[];
  /** Default: the worker's git identity. */
  author?: { name: string; email: string };
  forges?: readonly ForgeConfig[];
  /** Publishes a change to CI files without an approval. */
  allowCiChanges?: boolean;
}

/** What a pod's activities work with. */
export interface Services {
  client: Client;
  agents: ReadonlyMap<string, Agent>;
  runs: OpenRuns;
  roots: Roots;
  checkpoints: CheckpointStore;
  publishing: PublishingOptions;
  server: ServerWatch;
  conversations: Conversations;
  monitor: Monitor;
  /** The pod's private task queue. */
  queue: string;
  sharedQueue: string;
  maxRuns: number;
  terms: Pick<TreeSettings, 'cap' | 'podTimeoutMs' | 'maxWaitMs' | 'historyGrowth'>;
  /** The checkpoint remote, without credentials. */
  remote: string;
  /** The address of the Temporal UI. */
  uiUrl?: string;
}
