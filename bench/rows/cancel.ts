import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../test/support/wait';
import { freePort } from '../../workers/embedded/dev-server';
import { median, timed } from '../support/measure';
import { startOurs } from '../support/ours';
import { type Finding, spread } from '../support/report';
import { call } from '../support/script';
import type { Stage } from '../support/stage';

/**
 * From just before the client's cancel call on the root until the grandchild's `sleep` is dead, looked for every 2 ms.
 * The cancels are spread evenly over a second, so that they meet every phase of the heartbeat.
 */
export async function cancel(stage: Stage): Promise<Finding[]> {
  const command = `sleep 9${randomInt(1e6, 1e7)}`;
  const steps: Record<string, unknown> = {
    root: call('delegate_subtask', { task: 'child', tools: ['delegate_subtask', 'run_bash'] }),
    child: call('delegate_subtask', { task: 'grandchild', tools: ['run_bash'] }),
    grandchild: call('run_bash', { command }),
  };
  stage.script = ({ task }) => steps[task];
  const metricsPort = await freePort();
  const ours = await startOurs(stage, { flags: ['--metrics-port', String(metricsPort)] });

  async function cancelAfter(wait: () => Promise<unknown>): Promise<number> {
    const run = await ours.start('root');
    const pid: string = await until(() => readdirSync('/proc').find((entry) => commandOf(entry) === command));
    await wait();
    const death = async () => {
      while (commandOf(pid) === command) await sleep(2);
    };
    const [ms] = await Promise.all([timed(death), run.cancel()]);
    assert.equal((await run.result()).status, 'cancelled');
    return ms;
  }

  // The run that warms the worker up also shows the heartbeats, since its command is the only activity in flight.
  const seconds = stage.quick ? 2 : 5;
  let heartbeats = 0;
  await cancelAfter(async () => {
    await sleep(1000);
    const before = await heartbeatsSent(metricsPort);
    await sleep(seconds * 1000);
    heartbeats = (await heartbeatsSent(metricsPort)) - before;
  });
  assert.ok(heartbeats > 0, "The worker's metrics show no heartbeat.");

  const samples = stage.repeats ?? (stage.quick ? 2 : 7);
  const times: number[] = [];
  while (times.length < samples) times.push(await cancelAfter(() => sleep((1000 * (times.length + 0.5)) / samples)));
  return [
    {
      measure: "Cancel at the root until a grandchild's command is dead",
      ours: spread(times, ' ms'),
      target: 'median ≤ 300 ms',
      met: median(times) <= 300,
    },
    {
      measure: "Heartbeats of that command's activity",
      ours: `${heartbeats} in ${seconds} s`,
      target: '≤ 1 a second',
      met: heartbeats <= seconds,
    },
  ];
}

/** Empty for a process that has died, reaped or not. */
function commandOf(pid: string): string {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ').trim();
  } catch {
    return '';
  }
}

async function heartbeatsSent(port: number): Promise<number> {
  const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  const counters = metrics.matchAll(/^temporal_request(?:_total)?\{.*"RecordActivityTaskHeartbeat".*\} (\d+)$/gm);
  return [...counters].reduce((sum, [, count]) => sum + Number(count), 0);
}
