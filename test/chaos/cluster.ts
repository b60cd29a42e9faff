import { appendFileSync, existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkoutsIn, spawnPod } from '../fleet/pods';
import { folder } from '../support/files';

export const TASK_QUEUE = 'chaos';
/** For a pod to start or to drain, on a machine that the runs keep busy. */
const PATIENCE_MS = 180_000;

/** `size` worker processes, each with its own home, config and key file. `configOf(release)` is what they run. */
export async function startCluster({ size, configOf, env, keys }, defer) {
  const slots = Array.from({ length: size }, (_, slot) => slot);
  const traps = folder();
  const interceptors = `require(${JSON.stringify(join(__dirname, 'traps.fixture.js'))})(${JSON.stringify(traps)})`;
  const pods = [];
  const homes = [];
  const problems = [];
  const cluster = {
    release: 1,
    slots,
    pods,
    homes,
    traps,
    problems,
    start,
    replace,
    kill,
    drain,
    giveKey,
    busiest,
    lost,
  };

  function start(slot, home = pods[slot].home) {
    const config = `module.exports = { ...${JSON.stringify(configOf(cluster.release))}, interceptors: ${interceptors} };`;
    const files = { key: keys.current };
    const pod = (pods[slot] = spawnPod({ config, taskQueue: TASK_QUEUE, env, home, files, startMs: PATIENCE_MS }));
    void pod.exited.then(({ stderr }) => appendFileSync(`${home}.log`, stderr));
    return pod.ready;
  }

  /** Starts a pod that has nothing of the one before it. */
  function replace(slot) {
    homes.push(folder());
    return start(slot, homes.at(-1));
  }

  async function kill(slot) {
    const { signal, stderr } = await pods[slot].end('SIGKILL');
    if (signal !== 'SIGKILL') problems.push(`A worker had died by itself: ${stderr.slice(-1000)}`);
  }

  async function drain(slot) {
    const pod = pods[slot];
    const overdue = setTimeout(() => pod.kill('SIGKILL'), PATIENCE_MS);
    const { code, stderr } = await pod.end('SIGTERM');
    clearTimeout(overdue);
    if (code !== 0) problems.push(`A worker did not drain, and exited with ${code}: ${stderr.slice(-1000)}`);
  }

  function giveKey(slot) {
    const file = join(pods[slot].cwd, 'key');
    writeFileSync(`${file}.new`, keys.current);
    renameSync(`${file}.new`, file);
  }

  function busiest() {
    const loads = pods.map(({ home }) => checkoutsIn(home).length);
    return loads.indexOf(Math.max(...loads));
  }

  /** How many results of each step the traps have taken, as `STEPLost`. */
  function lost() {
    const struck = join(traps, 'struck');
    const counts = {};
    for (const step of existsSync(struck) ? readFileSync(struck, 'utf8').match(/.+/g) : [])
      counts[`${step}Lost`] = (counts[`${step}Lost`] ?? 0) + 1;
    return counts;
  }

  defer(() => Promise.all(pods.map((pod) => pod.end('SIGKILL'))));
  await Promise.all(slots.map(replace));
  return cluster;
}
