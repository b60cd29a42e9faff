import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { together } from './measure';
import { startOurs } from './ours';
import { ANSWER, readingTask } from './script';
import type { Stage } from './stage';
import { spawnWorker, type WorkerProcess } from './worker-process';

export interface Contender {
  name: 'ours' | 'floor' | 'peer';
  worker: WorkerProcess;
  /** One run from its start to its result: so many rounds, then the answer. Gives the workflow id. */
  run(rounds: number): Promise<string>;
}

const folderOf = (name: string) => join(__dirname, '..', name);

/** A new worker process for each, all warmed up with the same work. The endpoint must be playing `reader`. */
export async function startContenders(stage: Stage): Promise<Contender[]> {
  const ours = await startOurs(stage);
  const contenders: Contender[] = [
    { name: 'ours', worker: ours.worker, run: async (rounds) => (await ours.run(readingTask(rounds))).id },
    await startOther(stage, 'floor'),
  ];
  if (!stage.skipPeer) {
    installPeer();
    contenders.push(await startOther(stage, 'peer'));
  }
  for (const { run } of contenders) await together(stage.quick ? 2 : 10, () => run(stage.quick ? 2 : 10));
  return contenders;
}

function installPeer(): void {
  const cwd = folderOf('peer');
  // npm writes this file last.
  if (existsSync(join(cwd, 'node_modules/.package-lock.json'))) return;
  console.error('Installing the peer. This happens once.');
  execFileSync('npm', ['ci', '--no-audit', '--no-fund'], { cwd, stdio: 'pipe' });
}

async function startOther(stage: Stage, name: 'floor' | 'peer'): Promise<Contender> {
  const program = join(folderOf(name), 'worker.js');
  const bundle = join(stage.root, `${name}-bundle.js`);
  // In a process of its own, so that webpack does not count towards the worker's memory.
  if (!existsSync(bundle)) execFileSync(process.execPath, [program, 'bundle', bundle], { stdio: 'pipe' });
  const taskQueue = `${name}-${stage.row}`;
  return {
    name,
    worker: await spawnWorker(stage, [program, 'serve', bundle, taskQueue, stage.model.baseURL]),
    async run(rounds) {
      const workflowId = randomUUID();
      const args = [{ task: readingTask(rounds), rounds }];
      const options = { workflowId, taskQueue, args, workflowExecutionTimeout: '10 minutes' };
      assert.equal(await stage.client.workflow.execute(name, options), ANSWER);
      return workflowId;
    },
  };
}
