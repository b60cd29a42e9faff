import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { endless } from '../../test/support/processes';
import { until } from '../../test/support/wait';
import { median, timed } from '../support/measure';
import { forOthers, startOther } from '../support/others';
import { startOurs } from '../support/ours';
import { type Finding, spread } from '../support/report';
import { call } from '../support/script';
import type { Stage } from '../support/stage';

interface Started {
  cancel(): Promise<unknown>;
  ended(): Promise<void>;
}

/**
 * From just before the client's cancel call on the root until the grandchild's `sleep` is dead, looked for every 2 ms.
 * The cancels are spread evenly over the command's first second.
 */
export async function cancel(stage: Stage): Promise<Finding[]> {
  const { command } = endless();
  const line = `exec ${command}`;
  const steps: Record<string, unknown> = {
    root: call('delegate_subtask', { task: 'child', tools: ['delegate_subtask', 'run_bash'] }),
    child: call('delegate_subtask', { task: 'grandchild', tools: ['run_bash'] }),
    grandchild: call('run_bash', { command: line }),
  };
  stage.script = ({ task }) => steps[task];

  async function measure(start: () => Promise<Started>): Promise<number[]> {
    async function cancelAfter(waitMs: number): Promise<number> {
      const run = await start();
      const pid: string = await until(() => readdirSync('/proc').find((entry) => commandOf(entry) === command));
      await sleep(waitMs);
      const death = async () => {
        while (commandOf(pid) === command) await sleep(2);
      };
      const [ms] = await Promise.all([timed(death), run.cancel()]);
      await run.ended();
      return ms;
    }

    // This one only warms the worker up.
    await cancelAfter(0);
    const samples = stage.repeats ?? (stage.quick ? 2 : 7);
    const times: number[] = [];
    while (times.length < samples) times.push(await cancelAfter((1000 * (times.length + 0.5)) / samples));
    return times;
  }

  const ours = await startOurs(stage);
  const times = await measure(async () => {
    const run = await ours.start('root');
    return { cancel: () => run.cancel(), ended: async () => assert.equal((await run.result()).status, 'cancelled') };
  });
  const others = await forOthers(stage, async (name) => {
    const other = await startOther(stage, name);
    const start = async () => {
      const run = await other.startCommand({ task: 'root', line, depth: 2 });
      return { cancel: () => run.cancel(), ended: () => assert.rejects(run.result()) };
    };
    return spread(await measure(start), ' ms');
  });
  return [
    {
      measure: "Cancel at the root until a grandchild's command is dead",
      ours: spread(times, ' ms'),
      ...others,
      target: 'median ≤ 300 ms',
      met: median(times) <= 300,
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
