import { setTimeout as sleep } from 'node:timers/promises';
import { type Contender, startContenders } from '../support/contenders';
import { median, rotated, timed, together } from '../support/measure';
import { bytes, figure, type Finding, spread } from '../support/report';
import { reader } from '../support/script';
import type { Stage } from '../support/stage';

/** Our time limits are this short. The server looks at each when it falls due, though its activity has long ended. */
const AFTERMATH_MS = 11_000;

type Sample = Awaited<ReturnType<typeof takeSample>>;

/** All runs start at once, and the clock stops at the last result. Memory is the peak of the worker's whole life. */
export async function throughput(stage: Stage): Promise<Finding[]> {
  const [runs, rounds] = stage.quick ? [10, 3] : [100, 10];
  stage.script = reader;
  const contenders = await startContenders(stage);

  const samples = { ours: [] as Sample[], floor: [] as Sample[], peer: [] as Sample[] };
  const fixed = { ours: [] as number[], floor: [] as number[], peer: [] as number[] };
  for (let repeat = 0; repeat < (stage.repeats ?? (stage.quick ? 1 : 7)); repeat++) {
    for (const contender of rotated(contenders, repeat)) {
      samples[contender.name].push(await takeSample(stage, contender, runs, rounds));
      if (repeat % 3 === 0) fixed[contender.name].push((await takeSample(stage, contender, runs, 0)).cpu);
    }
  }

  const all = (name: Contender['name'], key: keyof Sample) => samples[name].map((sample) => sample[key]);
  const ratio = (key: keyof Sample, other: Contender['name']) => median(all('ours', key)) / median(all(other, key));
  const cells = (show: (name: Contender['name']) => string) => ({
    ours: show('ours'),
    floor: show('floor'),
    peer: stage.skipPeer ? undefined : show('peer'),
  });
  const middle = (name: Contender['name'], key: keyof Sample) => figure(median(all(name, key)));
  const peak = (name: Contender['name']) => Math.max(...all(name, 'peak'));
  const share = peak('ours') / peak('peer');
  return [
    {
      measure: `CPU time per round, worker and server, ${runs} runs × ${rounds} rounds`,
      ...cells((name) => spread(all(name, 'cpu'), ' ms')),
      ratio: `${figure(ratio('cpu', 'floor'))} × floor`,
      target: '≤ 1.2 × floor',
      met: ratio('cpu', 'floor') <= 1.2,
    },
    {
      measure: 'Of that, worker + server',
      ...cells((name) => `${middle(name, 'worker')} + ${middle(name, 'server')} ms`),
      target: '',
    },
    {
      measure: 'CPU time of a run with no round, and of each further round',
      ...cells((name) => {
        const once = median(fixed[name]);
        return `${figure(once)} ms, and ${figure(median(all(name, 'cpu')) - once / rounds)} ms`;
      }),
      target: '',
    },
    {
      measure: 'Describe calls + heartbeats per round',
      ...cells((name) => `${middle(name, 'describes')} + ${middle(name, 'heartbeats')}`),
      target: '',
    },
    {
      measure: 'Rounds per second in that test',
      ...cells((name) => spread(all(name, 'rate'))),
      target: '≥ 3 × peer',
      ...(!stage.skipPeer && { ratio: `${figure(ratio('rate', 'peer'))} × peer`, met: ratio('rate', 'peer') >= 3 }),
    },
    {
      measure: "Worker's peak memory in that test",
      ...cells((name) => bytes(peak(name))),
      target: "≤ ⅓ of the peer's",
      ...(!stage.skipPeer && { ratio: `${figure(share)} × peer`, met: share <= 1 / 3 }),
    },
  ];
}

async function takeSample(stage: Stage, { run, worker }: Contender, runs: number, rounds: number) {
  const perRound = (total = 0) => total / (runs * Math.max(rounds, 1));
  let [ms, workerCpu, serverCpu] = [0, 0, 0];
  const calls = await stage.server.during('service_requests', async () => {
    [workerCpu, serverCpu] = [-worker.cpu(), -stage.server.cpu()];
    ms = await timed(() => together(runs, () => run(rounds)));
    await sleep(stage.quick ? 0 : AFTERMATH_MS);
    workerCpu += worker.cpu();
    serverCpu += stage.server.cpu();
  });
  return {
    rate: 1000 / perRound(ms),
    cpu: perRound(workerCpu + serverCpu),
    worker: perRound(workerCpu),
    server: perRound(serverCpu),
    describes: perRound(calls.DescribeWorkflowExecution),
    heartbeats: perRound(calls.RecordActivityTaskHeartbeat),
    peak: worker.memory().peak,
  };
}
