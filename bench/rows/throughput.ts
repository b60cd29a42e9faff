import { startContenders } from '../support/contenders';
import { median, rotated, timed, together } from '../support/measure';
import { bytes, figure, type Finding, spread } from '../support/report';
import { reader } from '../support/script';
import type { Stage } from '../support/stage';

/** All runs start at once, and the clock stops at the last result. Memory is the peak of the worker's whole life. */
export async function throughput(stage: Stage): Promise<Finding[]> {
  const [runs, rounds] = stage.quick ? [10, 3] : [100, 10];
  stage.script = reader;
  const contenders = await startContenders(stage);

  const rates = { ours: [] as number[], floor: [] as number[], peer: [] as number[] };
  const peak = { ours: 0, floor: 0, peer: 0 };
  for (let repeat = 0; repeat < (stage.repeats ?? (stage.quick ? 1 : 3)); repeat++) {
    for (const { name, run, worker } of rotated(contenders, repeat)) {
      const ms = await timed(() => together(runs, () => run(rounds)));
      rates[name].push((runs * rounds * 1000) / ms);
      peak[name] = worker.memory().peak;
    }
  }

  const rate = { measure: `Rounds per second, ${runs} runs × ${rounds} rounds`, ours: spread(rates.ours) };
  const memory = { measure: "Worker's peak memory in that test", ours: bytes(peak.ours), floor: bytes(peak.floor) };
  const toFloor = median(rates.ours) / median(rates.floor);
  const toPeer = median(rates.ours) / median(rates.peer);
  const share = peak.ours / peak.peer;
  return [
    {
      ...rate,
      floor: spread(rates.floor),
      ratio: `${figure(toFloor)} × floor`,
      target: '≥ 0.85 × floor',
      met: toFloor >= 0.85,
    },
    {
      ...rate,
      target: '≥ 3 × peer',
      ...(!stage.skipPeer && { peer: spread(rates.peer), ratio: `${figure(toPeer)} × peer`, met: toPeer >= 3 }),
    },
    {
      ...memory,
      target: "≤ ⅓ of the peer's",
      ...(!stage.skipPeer && { peer: bytes(peak.peer), ratio: `${figure(share)} × peer`, met: share <= 1 / 3 }),
    },
  ];
}
