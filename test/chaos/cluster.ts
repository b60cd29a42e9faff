import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { temporalBinary } from '../../dist/workers/embedded/binary';
import { freePort, startDevServer } from '../../dist/workers/embedded/dev-server';
import { checkoutsIn, spawnPod } from '../fleet/pods';
import { folder } from '../support/files';

/** A Temporal server with a database, and three worker processes that share nothing else but a checkpoint remote. */
export async function startCluster(config, defer) {
  const options = { binary: await temporalBinary(), port: await freePort(), database: join(folder(), 'temporal.db') };
  let server = await startDevServer(options);
  defer(() => server.stop('SIGKILL'));
  const connection = Connection.lazy({
    address: server.address,
    channelArgs: { 'grpc.max_reconnect_backoff_ms': 500 },
  });
  defer(() => connection.close());

  const taskQueue = 'chaos';
  const remote = join(folder(), 'remote.git');
  const env = { TEMPORAL_ADDRESS: server.address, CYBERINE_CHECKPOINT_REMOTE: remote };
  const homes = [folder(), folder(), folder()];
  const pods = [];
  const problems = [];
  const start = (number) => (pods[number] = spawnPod({ config, taskQueue, env, home: homes[number] })).ready;
  defer(() => Promise.all(pods.map((pod) => pod.end('SIGKILL'))));
  await Promise.all([...homes.keys()].map(start));

  async function drain(number) {
    const pod = pods[number];
    const overdue = setTimeout(() => pod.kill('SIGKILL'), 90_000);
    const { code, stderr } = await pod.end('SIGTERM');
    clearTimeout(overdue);
    if (code !== 0) problems.push(`A worker did not drain, and exited with ${code}: ${stderr.slice(-1000)}`);
  }

  /** Each does its harm, waits, and mends it. */
  const faults = {
    async kill(number, ms) {
      const { signal, stderr } = await pods[number].end('SIGKILL');
      if (signal !== 'SIGKILL') problems.push(`A worker had died by itself: ${stderr.slice(-1000)}`);
      await sleep(ms);
      await start(number);
    },
    async freeze(number, ms) {
      pods[number].kill('SIGSTOP');
      await sleep(ms);
      pods[number].kill('SIGCONT');
    },
    async drain(number, ms) {
      await drain(number);
      await sleep(ms);
      await start(number);
    },
    async restart(_, ms) {
      await server.stop('SIGKILL');
      await sleep(ms);
      server = await startDevServer(options);
    },
  };

  const load = (number) => checkoutsIn(homes[number]).length;
  return {
    client: new Client({ connection }),
    taskQueue,
    remote,
    homes,
    problems,
    /** Strikes the busiest pod. */
    inflict: (fault, ms) => faults[fault]([...homes.keys()].sort((a, b) => load(b) - load(a))[0], ms),
    drainAll: () => Promise.all([...homes.keys()].map(drain)),
  };
}
