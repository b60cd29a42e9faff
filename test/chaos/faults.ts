import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Each does its harm, calls `startRuns` so that new runs meet it too, waits `ms`, and mends it. `whileRunning(probe)`
 * waits until the probe holds or no run is left.
 */
export function faultsOf({ cluster, server, remote, keys, whileRunning }) {
  const { slots } = cluster;
  const outage = (harm, mend) => async (ms, startRuns) => {
    const slot = cluster.busiest();
    await harm(slot);
    startRuns();
    await sleep(ms);
    await mend(slot);
  };
  const signal = (name) => (slot) => cluster.pods[slot].kill(name);

  /** Gives false if no pod came to that step. */
  const killAfter = (step) => async (ms, startRuns) => {
    const trap = join(cluster.traps, step);
    const dead = () => slots.filter((slot) => cluster.pods[slot].child.signalCode === 'SIGKILL');
    writeFileSync(trap, '');
    await startRuns();
    await whileRunning(() => dead().length > 0);
    rmSync(trap, { force: true });
    await sleep(ms);
    const killed = dead();
    await Promise.all(killed.map((slot) => cluster.start(slot)));
    return killed.length > 0;
  };

  return {
    kill: outage(cluster.kill, cluster.start),
    freeze: outage(signal('SIGSTOP'), signal('SIGCONT')),
    drain: outage(cluster.drain, cluster.start),
    restart: outage(server.kill, server.start),
    remote: outage(remote.stop, remote.start),
    killAfterMerge: killAfter('mergeChildren'),
    killAfterPush: killAfter('pushBranch'),
    killAfterPullRequest: killAfter('openPullRequest'),
    killAfterAnswer: killAfter('postAnswers'),

    /** The new runs are of an agent that only the new release has. */
    async deploy(ms, startRuns) {
      cluster.release++;
      for (const slot of slots) {
        await cluster.drain(slot);
        await cluster.replace(slot);
        if (slot === 0) await startRuns();
        await sleep(ms / slots.length);
      }
    },

    /** The old key is revoked before any pod has the new one, which then reaches them one by one. */
    async key(ms, startRuns) {
      const { current, refusals } = keys;
      Object.assign(keys, { revoked: current, current: `${current}1` });
      await startRuns();
      await whileRunning(() => keys.refusals > refusals);
      for (const slot of slots) {
        await sleep(ms / slots.length);
        cluster.giveKey(slot);
      }
      keys.revoked = undefined;
    },
  };
}
