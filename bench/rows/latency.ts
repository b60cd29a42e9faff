import { startContenders } from '../support/contenders';
import { cpuOf, median, rotated, timed } from '../support/measure';
import { bytes, figure, type Finding, KB, spread } from '../support/report';
import { reader } from '../support/script';
import type { Stage } from '../support/stage';

/**
 * One run at a time, from the client's start call to its result, divided by the rounds. Opening and closing the run
 * and its final answer are in that time. "The messages" are the JSON of those in the run's last request.
 */
export async function latency(stage: Stage): Promise<Finding[]> {
  const rounds = stage.quick ? 5 : 50;
  let lastMessages: unknown;
  stage.script = (request) => {
    lastMessages = request.messages;
    return reader(request);
  };
  const contenders = await startContenders(stage);

  const times = { ours: [] as number[], floor: [] as number[], peer: [] as number[] };
  const history = { ours: 0, floor: 0, peer: 0 };
  const cpu = { ours: [] as number[][], floor: [] as number[][], peer: [] as number[][] };
  let messageBytes = 0;
  for (let repeat = 0; repeat < (stage.repeats ?? (stage.quick ? 1 : 7)); repeat++) {
    for (const { name, run, worker } of rotated(contenders, repeat)) {
      let id = '';
      const used = () => [worker.cpu(), stage.server.cpu(), cpuOf(process.pid)];
      const before = used();
      times[name].push((await timed(async () => (id = await run(rounds)))) / rounds);
      cpu[name].push(used().map((ms, at) => (ms - (before[at] ?? NaN)) / rounds));
      history[name] = (await stage.client.workflow.getHandle(id).describe()).historySize ?? NaN;
      if (name === 'ours') messageBytes = Buffer.byteLength(JSON.stringify(lastMessages));
    }
  }

  const ratio = median(times.ours) / median(times.floor);
  const overhead = (history.ours - messageBytes) / rounds;
  const split = (samples: number[][]) =>
    `${[0, 1, 2].map((at) => figure(median(samples.map((sample) => sample[at] ?? NaN)))).join(' + ')} ms`;
  return [
    {
      measure: `Time per round, one run of ${rounds} rounds`,
      ours: spread(times.ours, ' ms'),
      floor: spread(times.floor, ' ms'),
      peer: stage.skipPeer ? undefined : spread(times.peer, ' ms'),
      ratio: `${figure(ratio)} × floor`,
      target: '≤ 1.25 × floor',
      met: ratio <= 1.25,
    },
    {
      measure: 'CPU time of that round: worker + server + endpoint',
      ours: split(cpu.ours),
      floor: split(cpu.floor),
      peer: stage.skipPeer ? undefined : split(cpu.peer),
      target: '',
    },
    {
      measure: `History after ${rounds} rounds`,
      ours: bytes(history.ours),
      floor: bytes(history.floor),
      peer: stage.skipPeer ? undefined : bytes(history.peer),
      ratio: `${bytes(overhead)} per round`,
      target: '≤ 2.5 KB per round beyond the messages',
      met: overhead <= 2.5 * KB,
    },
  ];
}
