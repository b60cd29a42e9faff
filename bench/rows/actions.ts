import { type Contender, startContenders } from '../support/contenders';
import { figure, type Finding } from '../support/report';
import { ANSWER, call, reader, roundsIn, type Script } from '../support/script';
import type { Stage } from '../support/stage';

const writer: Script = ({ task, turn }) =>
  turn > roundsIn(task) ? ANSWER : call('write_file', { path: 'written.txt', content: String(turn) });

/**
 * The server's own count of actions, for a run of one round and a longer one. Their difference gives a round's, and the
 * rest is the run's own. Our replies begin with text at once and end after the pause, which costs the most heartbeats.
 */
export async function actions(stage: Stage): Promise<Finding[]> {
  const [rounds, slowMs] = stage.quick ? [2, 1000] : [3, 20_000];
  stage.script = reader;
  const [ours, floor, peer] = (await startContenders(stage)) as [Contender, Contender, Contender?];

  async function count(contender: Contender, script: Script, pauseMs = slowMs) {
    const text = contender === ours ? 'One moment.' : '';
    stage.script = (request) => {
      const step = script(request);
      return typeof step === 'string' ? { text: step, pauseMs } : { ...(step as object), text, pauseMs };
    };
    const total = async (length: number) =>
      Object.values(await stage.server.during('action', () => contender.run(length))).reduce((a, b) => a + b, 0);
    const [short, long] = [await total(1), await total(rounds)];
    const perRound = (long - short) / (rounds - 1);
    return { perRound, perRun: short - perRound };
  }

  const [reading, writing] = [await count(ours, reader), await count(ours, writer)];
  const quick = await count(ours, reader, 0);
  const others = { floor: await count(floor, reader), peer: peer && (await count(peer, reader)) };
  const cells = (key: keyof typeof reading) => ({
    floor: figure(others.floor[key]),
    peer: others.peer && figure(others.peer[key]),
  });
  const row = (measure: string, own: number) => ({ measure, ours: figure(own), target: '≤ 6', met: own <= 6 });
  return [
    { ...row(`Actions per round, model taking ${slowMs / 1000} s`, reading.perRound), ...cells('perRound') },
    row('The same for a round that writes', writing.perRound),
    { ...row('Actions of a run beyond its rounds: start, last turn, end', reading.perRun), ...cells('perRun') },
    row('The same when the last turn is too short for a heartbeat', quick.perRun),
  ];
}
