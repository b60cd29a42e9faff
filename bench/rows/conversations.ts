import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { barrier, together } from '../support/measure';
import { forOthers, type OtherName, startOther, unlessOutOfMemory } from '../support/others';
import { startOurs } from '../support/ours';
import { bytes, figure, type Finding, KB } from '../support/report';
import { ANSWER, call, FILE_TEXT, readStep } from '../support/script';
import type { Stage } from '../support/stage';
import type { WorkerProcess } from '../support/worker-process';

const PAGES = 12;
const PAGE = FILE_TEXT.repeat(8);

/**
 * Runs fill their conversations and wait for each other. Only the small rounds that they then all take are measured.
 * The floor has no conversation, and takes only those.
 */
export async function conversations(stage: Stage): Promise<Finding[]> {
  const [few, many, rounds] = stage.quick ? [2, 6, 2] : [50, 300, 8];
  for (let page = 1; page <= PAGES; page++) writeFileSync(join(stage.workspace, `${page}.txt`), PAGE);
  const cpuWith = (worker: WorkerProcess) => worker.cpu() + stage.server.cpu();

  async function cpuPerRound(
    runs: number,
    worker: WorkerProcess,
    run: () => Promise<unknown>,
    leastBytes = 400 * KB,
  ): Promise<number> {
    let [before, after] = [cpuWith(worker), undefined as number | undefined];
    const allFull = barrier(runs, () => (before = cpuWith(worker)));
    const allDone = barrier(runs, () => (after = cpuWith(worker)));
    stage.script = async ({ turn, raw }) => {
      if (turn <= PAGES) return call('read_file', { path: `${turn}.txt` });
      assert.ok(raw.length >= leastBytes, `A conversation has only ${bytes(raw.length)}.`);
      if (turn === PAGES + 1) await allFull();
      return turn <= PAGES + rounds ? readStep(turn) : allDone().then(() => ANSWER);
    };
    await together(runs, run);
    return ((after ?? cpuWith(worker)) - before) / (runs * rounds);
  }

  async function measureOurs(runs: number) {
    const ours = await startOurs(stage, { agent: { contextWindow: 1_000_000 } });
    const perRound = await cpuPerRound(runs, ours.worker, () => ours.run('Read the files.'));
    const { peak } = ours.worker.memory();
    await ours.worker.stop();
    return { perRound, peak };
  }

  async function measureOther(name: OtherName, runs: number): Promise<string> {
    const other = await startOther(stage, name, { SLOTS: `${runs}` });
    const run = () => other.run(name === 'floor' ? rounds : PAGES + rounds);
    // The peer adds no line numbers, so its conversation is little more than the pages.
    const measure = async () => `${figure(await cpuPerRound(runs, other.worker, run, PAGES * PAGE.length))} ms`;
    return unlessOutOfMemory(stage, other, measure);
  }

  const [small, large] = [await measureOurs(few), await measureOurs(many)];
  const ratio = large.perRound / small.perRound;
  const others = await forOthers(stage, async (name) => {
    const withFew = `${await measureOther(name, few)} with ${few} runs`;
    // With many, the peer's first runs wait so long for its last that their requests time out.
    return name === 'peer' ? withFew : `${await measureOther(name, many)}; ${withFew}`;
  });
  return [
    {
      measure: `CPU time per round, ${many} open runs with 400 KB of conversation each`,
      ours: `${figure(large.perRound)} ms; ${figure(small.perRound)} ms with ${few} runs`,
      ...others,
      ratio: `${figure(ratio)} ×`,
      target: `≤ 1.5 × that of ${few}`,
      met: ratio <= 1.5,
    },
    {
      measure: "Worker's peak memory in that test",
      ours: `${bytes(large.peak)}; ${bytes(small.peak)} with ${few} runs`,
      target: '',
    },
  ];
}
