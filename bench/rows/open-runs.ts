import { setTimeout as sleep } from 'node:timers/promises';
import { makeMemoryCap } from '../../test/support/memory-cap';
import { barrier, together } from '../support/measure';
import { forOthers, startOther, unlessOutOfMemory } from '../support/others';
import { startOurs } from '../support/ours';
import { bytes, type Finding, MB } from '../support/report';
import { reader, readingTask } from '../support/script';
import type { Stage } from '../support/stage';

/**
 * Each run has three slow turns, with reads between them, and none ends before all have begun. Nothing is at fault
 * here, so every time-out is a false one.
 */
export async function openRuns(stage: Stage): Promise<Finding[]> {
  const cap = makeMemoryCap();
  stage.cgroup = cap?.members;
  try {
    return await measure(stage, cap ? 'under a limit of 1 GB' : 'with no limit, as no cgroup could be made');
  } finally {
    stage.cgroup = undefined;
    if (cap) stage.cleanups.push(cap.remove);
  }
}

async function measure(stage: Stage, limit: string): Promise<Finding[]> {
  const [runs, turnSeconds] = stage.quick ? [20, 2] : [2000, 20];
  function playSlowly() {
    const allOpen = barrier(runs);
    let opened: Promise<void> | undefined;
    const count = { calls: 0 };
    stage.script = async (request) => {
      count.calls++;
      if (request.turn === 1) opened = allOpen();
      await sleep(turnSeconds * 1000);
      if (request.turn === 3) await opened;
      return reader(request);
    };
    return count;
  }

  const count = playSlowly();
  const ours = await startOurs(stage, { flags: ['--max-runs', String(runs)] });
  const results = await together(runs, async () => (await ours.start(readingTask(2))).result());
  const { peak } = ours.worker.memory();
  await ours.worker.stop();

  const events = [];
  for (const { id } of results)
    events.push(...((await stage.client.workflow.getHandle(id).fetchHistory()).events ?? []));
  const activities = events.filter((event) => event.activityTaskTimedOutEventAttributes).length;
  const tasks = events.flatMap((event) => event.workflowTaskTimedOutEventAttributes ?? []);
  const queued = tasks.filter(({ startedEventId }) => !Number(startedEventId)).length;
  const finished = results.filter(({ status }) => status === 'completed').length;

  const others = await forOthers(stage, async (name) => {
    playSlowly();
    const other = await startOther(stage, name, { SLOTS: `${runs}`, TURN_MS: `${turnSeconds * 1000}` });
    return unlessOutOfMemory(stage, other, async () => {
      await other.runMany(runs, 2);
      return bytes(other.worker.memory().peak);
    });
  });
  return [
    {
      measure: `${runs} runs open at once on one worker, model taking ${turnSeconds} s a turn`,
      ours: `${finished} finished, with ${count.calls} model calls`,
      target: 'all finish, with 3 calls each',
      met: finished === runs && count.calls === 3 * runs,
    },
    {
      measure: `Worker's peak memory in that test, ${limit}`,
      ours: bytes(peak),
      ...others,
      target: '< 1 GB',
      met: peak < 1024 * MB,
    },
    {
      measure: 'Time-outs in that test',
      ours: `${activities} activities, ${tasks.length - queued} workflow tasks at work, ${queued} in the queue`,
      target: 'none',
      met: activities + tasks.length === 0,
    },
  ];
}
