import { randomUUID } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AgentClient } from '../../client';
import { folder } from '../support/files';
import { address, AGENT, agentOn, defer, scripted, serve, temporal } from '../support/rig';
import { until } from '../support/wait';
import { spawnPod } from './pods';

/** A scripted model, a task queue and a checkpoint remote, for which a test starts as many pods as it needs. */
export async function fleet(script, { provider, agent, server = { address, client: temporal }, ...settings } = {}) {
  const model = await scripted(script, provider);
  const taskQueue = `q-${randomUUID()}`;
  const remote = join(folder(), 'remote.git');
  const env = { TEMPORAL_ADDRESS: server.address, CYBERINE_CHECKPOINT_REMOTE: remote };
  const config = {
    agents: [agentOn(model, agent)],
    workspaceRoots: [process.env.CYBERINE_TEST_TMP],
    sandbox: 'off',
    ...settings,
  };
  const client = new AgentClient(server.client, { taskQueue });
  const start = (task, workspace) => client.start(AGENT, { task, workspace });
  return {
    model,
    taskQueue,
    remote,
    env,
    config,
    start,
    run: async (task, workspace) => (await start(task, workspace)).result(),
    asked: (task) => model.requests.filter((request) => request.task === task),
    /** A pod in this process. */
    async serve(options = {}) {
      const home = folder();
      const worker = await serve({
        ...config,
        taskQueue,
        home,
        temporal: { address: server.address },
        env,
        ...options,
      });
      return { ...worker, home };
    },
    /** A pod that can be killed. */
    async spawn(options = {}) {
      const pod = spawnPod({ config, taskQueue, ...options, env: { ...env, ...options.env } });
      defer(() => pod.end());
      await pod.ready;
      return pod;
    },
  };
}

/** A command that runs until the test opens the gate. */
export function gate() {
  const dir = folder();
  const [reached, opened] = [join(dir, 'reached'), join(dir, 'opened')];
  return {
    command: `touch ${reached}; until [ -e ${opened} ]; do sleep 0.1; done`,
    reached: () => until(() => existsSync(reached)),
    open: () => writeFileSync(opened, ''),
  };
}

/** A step that the model holds back until the test releases it. */
export function held(step) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  return Object.assign(() => released.then(() => step), { release });
}

/** The notices of a move that a request holds. */
export const moveNotices = ({ messages }) =>
  messages.filter(({ role, content }) => role === 'user' && content.includes('Files that git ignores'));
