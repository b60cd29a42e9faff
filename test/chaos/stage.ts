import { AgentClient } from '../../dist/client';
import { startCluster, TASK_QUEUE } from './cluster';
import { APIS, startProvider } from './provider';
import { startRemote } from './remote';
import { startServer } from './server';
import { startSources } from './sources';
import { startWitness } from './witness';
import { workload } from './workload';

/** Each release adds an agent for each API. */
export const agentId = (release, api) => `loop-${api}${release > 1 ? `-release${release}` : ''}-build`;

/** Starts all that the runs need. `settings` go into the pods' config, and `agent` into each of its agents. */
export async function setStage({ seed, paceMs, settings, agent }, defer) {
  const witness = await startWitness();
  defer(witness.close);
  const { callsOf, straggler } = workload({ seed, paceMs, witness });
  const provider = await startProvider({ seed, paceMs, callsOf });
  defer(provider.close);
  const remote = await startRemote();
  defer(remote.stop);
  const [server, sources] = await Promise.all([startServer(defer), startSources(defer)]);

  const configOf = (release) => {
    const systemPrompt = `This is release ${release}.`;
    const agentsOf = (_, index) =>
      APIS.map((api) => provider.agentOn(api, { id: agentId(index + 1, api), systemPrompt, ...agent }));
    const agents = Array.from({ length: release }, agentsOf).flat();
    // The witness must hear of a command even while its worker, and so the worker's proxy, is frozen.
    return { agents, sandboxNetwork: true, ...sources.config, ...settings };
  };
  const env = { ...sources.env, TEMPORAL_ADDRESS: server.address, CYBERINE_CHECKPOINT_REMOTE: remote.url };
  const cluster = await startCluster({ configOf, env, keys: provider.keys }, defer);
  const client = new AgentClient(server.client, { taskQueue: TASK_QUEUE });
  return { witness, straggler, provider, remote, server, sources, cluster, client };
}
