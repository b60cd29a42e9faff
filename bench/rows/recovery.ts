import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { endless } from '../../test/support/processes';
import { until } from '../../test/support/wait';
import { timed } from '../support/measure';
import { forOthers, type OtherName, startOther } from '../support/others';
import { completed, startOurs } from '../support/ours';
import { type Finding, spread } from '../support/report';
import { ANSWER, call } from '../support/script';
import type { Stage } from '../support/stage';

/** How far into the command each kill comes. The last follows a heartbeat, which is the worst case. */
const delaysOn = ({ quick }: Stage) => (quick ? [0] : [0, 2000, 4000, 6000, 7500]);

/** From `kill -9` of a pod whose run is in mid-command until that run's next request, made by a second pod. */
export async function recovery(stage: Stage): Promise<Finding[]> {
  const { command, isRunning } = endless();
  const steps = [`echo kept > a.txt`, command, 'cat a.txt'].map((step) => call('run_bash', { command: step }));
  let resumedAt = 0;
  stage.script = ({ turn, results }) => {
    if (turn === 3) resumedAt = performance.now();
    if (turn === 4) assert.deepEqual(results, ['kept\n']);
    return steps[turn - 1] ?? ANSWER;
  };
  const ours = await startOurs(stage);

  const seconds: number[] = [];
  for (const delayMs of delaysOn(stage)) {
    const run = await ours.startInScratch('root');
    await until(isRunning);
    const killed = ours.worker;
    [ours.worker] = await Promise.all([ours.spawn(`home-${seconds.length}`), sleep(delayMs)]);
    const killedAt = performance.now();
    await killed.stop('SIGKILL');
    await completed(run);
    assert.ok(!isRunning(), "The dead pod's command still runs.");
    seconds.push((resumedAt - killedAt) / 1000);
  }
  return [
    {
      measure: 'From kill -9 until the run goes on at another pod',
      ours: spread(seconds, ' s'),
      ...(await forOthers(stage, (name) => recoveryOf(stage, name))),
      target: 'each ≤ 13 s',
      met: Math.max(...seconds) <= 13,
    },
  ];
}

/** Temporal runs their command again, which then ends at once. The time is until the result, one model call later. */
async function recoveryOf(stage: Stage, name: OtherName): Promise<string> {
  const { command, isRunning } = endless();
  const other = await startOther(stage, name);
  const seconds: number[] = [];
  for (const delayMs of delaysOn(stage)) {
    const line = `! mkdir ${stage.root}/${randomUUID()} || ${command}`;
    stage.script = ({ turn }) => (turn === 1 ? call('run_bash', { command: line }) : ANSWER);
    const run = await other.startCommand({ task: 'root', line, depth: 0 });
    await until(isRunning);
    const killed = other.worker;
    [other.worker] = await Promise.all([other.spawn(), sleep(delayMs)]);
    const ms = await timed(async () => {
      await killed.stop('SIGKILL');
      assert.equal(await run.result(), ANSWER);
    });
    seconds.push(ms / 1000);
  }
  return spread(seconds, ' s');
}
