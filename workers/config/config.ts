import { dirname, resolve } from 'node:path';
import type { ClientInterceptors } from '@temporalio/client';
import type { DataConverter } from '@temporalio/common';
import type { WorkerInterceptors } from '@temporalio/worker';
import { z } from 'zod';
import { forgeConfigSchema } from '../../activities/forges/forge';
import type { PublishingOptions } from '../../activities/pod/services';
import { NOT_A_HOST, parseEntry } from '../../activities/sandbox/network/hosts';
import { parse } from '../../activities/support/schemas';
import { type AgentConfig, LoopAgentAdapter, type LoopAgentAdapterOptions, optionsOf } from '../adapter';

/** The default export of `cyberine.config.ts`. */
export interface CyberineConfig {
  agents: readonly AgentConfig[];
  /** The folders under which a run may name a `dir` or a local `repo`. Default: the worker's current folder. */
  workspaceRoots?: readonly string[];
  /** Default: `required`, by which no command runs without it. `auto` goes without where it does not work. */
  sandbox?: 'auto' | 'required' | 'off';
  /**
   * By default commands reach the package registries and the hosts that the setup used. A list adds hosts, as `host`,
   * `*.domain` or either with `:port`. `true` gives them the worker's whole network, and `false` none.
   */
  sandboxNetwork?: boolean | readonly string[];
  /** Variables of the worker that commands get, though they would be withheld as secrets. The model can read them. */
  sandboxEnv?: readonly string[];
  /** How many root runs one worker holds at a time. Default: 500. */
  maxRuns?: number;
  /** How long calls in flight get to finish when the worker stops. Default: 60. */
  drainSeconds?: number;
  /** How long a pod may be silent before its runs move. Default: 10. */
  podTimeoutSeconds?: number;
  /** How long a run waits for a pod that lacks its agent, a working key or the checkpoint remote. Default: 3,600. */
  maxWaitSeconds?: number;
  /** Makes the worker one of a Temporal worker deployment version. It gets work once that is current or ramping. */
  deployment?: { name: string; buildId: string; pinned?: boolean };
  publishing?: PublishingOptions;
  /** How much the worker keeps of what setups have left. Default: 10 GB. */
  setupCacheBytes?: number;
  /** By how much a history grows before its agent continues as new. Default: 4,000 events or 8 MB. */
  continueAsNew?: { events?: number; bytes?: number };
  dataConverter?: DataConverter;
  interceptors?: { worker?: WorkerInterceptors; client?: ClientInterceptors };
}

const identity = z.string().regex(/^[^<>\p{Cc}]+$/u, 'Expected one line without < or >');
const object = z.looseObject({});

export const configSchema = z.strictObject({
  /** Editors put it in JSON files. */
  $schema: z.string().optional(),
  agents: z.array(z.custom((agent) => typeof agent === 'object' && agent !== null, 'Expected an object')),
  workspaceRoots: z.array(z.string()).optional(),
  sandbox: z.enum(['auto', 'required', 'off']).optional(),
  sandboxNetwork: z
    .union([z.boolean(), z.array(z.string().refine(parseEntry, NOT_A_HOST))], 'Expected true, false or a list of hosts')
    .optional(),
  sandboxEnv: z.array(z.string().regex(/^[a-z_]\w*$/i, 'Expected the name of a variable')).optional(),
  maxRuns: z.int().positive().optional(),
  drainSeconds: z.number().nonnegative().optional(),
  podTimeoutSeconds: z.number().min(3).optional(),
  // A longer wait would fill a history.
  maxWaitSeconds: z.number().min(1).max(21_600).optional(),
  deployment: z
    .strictObject({
      name: z.string().regex(/^[^.]+$/, 'Expected a name without a dot'),
      buildId: z.string().min(1),
      pinned: z.boolean().optional(),
    })
    .optional(),
  publishing: z
    .strictObject({
      branches: z.array(z.string().min(1)),
      author: z.strictObject({ name: identity, email: identity }),
      forges: z.array(forgeConfigSchema),
      allowCiChanges: z.boolean(),
    })
    .partial()
    .optional(),
  setupCacheBytes: z.int().nonnegative().optional(),
  // Beyond these, one more round could reach the limits at which Temporal terminates a workflow.
  continueAsNew: z
    .strictObject({ events: z.int().positive().max(40_000), bytes: z.int().positive().max(20_000_000) })
    .partial()
    .optional(),
  dataConverter: object.optional(),
  interceptors: z.strictObject({ worker: object, client: object }).partial().optional(),
});

export const podTimeoutMs = ({ podTimeoutSeconds = 10 }: CyberineConfig) => Math.round(podTimeoutSeconds * 1000);

/** Checks what the config file at `path` has exported, and makes its relative paths start at that file's folder. */
export function checkedConfig(
  value: unknown,
  path: string,
): Omit<CyberineConfig, 'agents'> & { agents: LoopAgentAdapterOptions[] } {
  parse(configSchema, value, `${path} is not valid`);
  const config = value as CyberineConfig;
  const beside = (paths?: readonly string[]) => paths?.map((relative) => resolve(dirname(path), relative));
  const keyFile = ({ apiKeyFile }: { apiKeyFile?: string }) => apiKeyFile && resolve(dirname(path), apiKeyFile);
  const agents = config.agents
    .map((agent) => new LoopAgentAdapter(optionsOf(agent)).options)
    .map((agent) => ({
      ...agent,
      mcp: beside(agent.mcp),
      apiKeyFile: keyFile(agent),
      fallbacks: agent.fallbacks?.map((fallback) => ({ ...fallback, apiKeyFile: keyFile(fallback) })),
    }));
  const forges = config.publishing?.forges?.map((forge) => ({
    ...forge,
    tokenFile: forge.tokenFile && resolve(dirname(path), forge.tokenFile),
  }));
  const publishing = config.publishing && { ...config.publishing, forges };
  return { ...config, agents, publishing, workspaceRoots: beside(config.workspaceRoots) };
}
