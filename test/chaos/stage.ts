import { AgentClient } from '../../dist/client';
import { startCluster, TASK_QUEUE } from './cluster';
import { APIS, startProvider } from './provider';
import { startRemote } from './remote';
import { startServer } from './server';

/** Each release adds an agent for each API. */
export const agentId = (release, api) => `loop-${api}${release > 1 ? `-release${release}` : ''}-build`;

/**
 * Starts the provider, which plays `model`, the checkpoint remote, the server and the pods. `sources` has the `config`
 * and the `env` that let a pod reach the repos. `settings` go into the pods' config, and `agent` into each of its agents.
 */
export async function setStage({ seed, paceMs, settings, agent, pods, model, sources }, defer) {
  const provider = await startProvider({ seed, paceMs, ...model });
  defer(provider.close);
  const remote = await startRemote();
  defer(remote.stop);
  const server = await startServer(defer);

  const configOf = (release) => {
    const systemPrompt = `This is release ${release}.`;
    const agentsOf = (_, index) =>
      APIS.map((api) => provider.agentOn(api, { id: agentId(index + 1, api), systemPrompt, ...agent }));
    const agents = Array.from({ length: release }, agentsOf).flat();
    return { agents, ...sources.config, ...settings };
  };
  const env = { ...sources.env, TEMPORAL_ADDRESS: server.address, CYBERINE_CHECKPOINT_REMOTE: remote.url };
  const cluster = await startCluster({ size: pods, configOf, env, keys: provider.keys }, defer);
  const client = new AgentClient(server.client, { taskQueue: TASK_QUEUE });
  return { provider, remote, server, cluster, client };
}

/** Gives `body` a `defer`, and runs what it has deferred at its end, last first. */
export async function withCleanups(body) {
  const cleanups = [];
  try {
    return await body((cleanup) => cleanups.unshift(cleanup));
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
}
