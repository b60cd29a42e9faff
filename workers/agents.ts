import type { Agent } from '../activities/pod/agent';
import { loadMcpConfig } from '../activities/mcp/config';
import { McpPool } from '../activities/mcp/pool';
import { findCassettes } from '../activities/vcr/agent-cassettes';
import { digest } from '../client/support/digests';
import { DEFAULT_RETRY } from '../workflows/contract/limits';
import type { LoopAgentAdapter, LoopAgentAdapterOptions } from './adapter';
import { resolveFallback, resolveModel, warnAbout } from './models';

/** Fills in each agent's defaults and makes its clients. Agents with the same MCP config share its servers. */
export async function resolveAgents(adapters: readonly LoopAgentAdapter[], warn: (message: string) => void) {
  const said = new Set<string>();
  const warnOnce = (message: string) => {
    if (!said.has(message)) warn(message);
    said.add(message);
  };
  const agents = new Map<string, Agent>();
  const pools = new Map<string, McpPool>();
  async function poolFor(paths: readonly string[]): Promise<McpPool> {
    const config = await loadMcpConfig([...paths]);
    const pool = pools.get(digest(config)) ?? new McpPool(config, { warn });
    pools.set(digest(config), pool);
    return pool;
  }

  for (const { id, options, tools } of adapters) {
    if (agents.has(id)) throw new Error(`Two agents have the id "${id}".`);
    const own = options.llm && findCassettes(options.llm, tools);
    const replays = own?.cassettes.replay() !== undefined;
    const fallbacks = replays ? [] : (options.fallbacks ?? []);
    for (const model of options.llm ? fallbacks : [options, ...fallbacks]) warnAbout(model, warnOnce);
    agents.set(id, {
      id,
      ...resolveModel(id, options, warnOnce, own?.llm),
      fallbacks: fallbacks.map((given, index) => {
        const fallback = resolveFallback(id, given, index + 1, warnOnce);
        return { ...fallback, llm: own?.alsoRecord(fallback.llm) ?? fallback.llm };
      }),
      cassettes: own?.cassettes,
      tools,
      mcp: options.mcp?.length && !replays ? await poolFor(options.mcp) : undefined,
      systemPrompt: options.systemPrompt,
      maxToolRounds: options.maxToolRounds ?? 200,
      maxSubagentRounds: options.maxSubagentRounds,
      maxTokens: options.maxTokens,
      retry: {
        maxAttempts: options.retry?.maxAttempts ?? DEFAULT_RETRY.maxAttempts,
        firstDelayMs: options.retry?.firstDelayMs ?? DEFAULT_RETRY.firstDelayMs,
      },
      setup: options.setup,
      setupPrivileges: setupPrivilegesOf(options),
      check: options.check,
      hooks: options.hooks ?? {},
      permissions: options.permissions ?? [],
      approvalTimeoutMs: options.approvalTimeoutMs ?? 24 * 3_600_000,
      budget: { ...options.budget, maxSubagents: options.budget?.maxSubagents ?? 50 },
    });
  }
  return agents;
}

function setupPrivilegesOf({ id, setup, setupAccess }: LoopAgentAdapterOptions): Agent['setupPrivileges'] {
  if (!setupAccess) return undefined;
  if (!setup) throw new Error(`The agent "${id}" has setupAccess, but no setup of its own to give it to.`);
  const entries = (setupAccess.secrets ?? []).map((name) => {
    const value = process.env[name];
    if (!value) throw new Error(`The setup of the agent "${id}" needs ${name}, which is not set on the worker.`);
    return [name, value] as const;
  });
  return { network: setupAccess.network, env: Object.fromEntries(entries) };
}
