import { together } from './measure';
import { otherNames, startOther } from './others';
import { startOurs } from './ours';
import { readingTask } from './script';
import type { Stage } from './stage';
import type { WorkerProcess } from './worker-process';

export interface Contender {
  name: 'ours' | 'floor' | 'peer';
  worker: WorkerProcess;
  /** One run from its start to its result: so many rounds, then the answer. Gives the workflow id. */
  run(rounds: number): Promise<string>;
}

/** A new worker process for each, all warmed up with the same work. The endpoint must be playing `reader`. */
export async function startContenders(stage: Stage): Promise<Contender[]> {
  const ours = await startOurs(stage);
  const contenders: Contender[] = [
    { name: 'ours', worker: ours.worker, run: async (rounds) => (await ours.run(readingTask(rounds))).id },
  ];
  for (const name of otherNames(stage)) contenders.push(await startOther(stage, name));
  for (const { run } of contenders) await together(stage.quick ? 2 : 10, () => run(stage.quick ? 2 : 10));
  return contenders;
}
