import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { together } from './measure';
import { ANSWER, readingTask } from './script';
import type { Stage } from './stage';
import { spawnWorker } from './worker-process';

export type OtherName = 'floor' | 'peer';
export type Other = Awaited<ReturnType<typeof startOther>>;

const folderOf = (name: string) => join(__dirname, '..', name);

export const otherNames = ({ skipPeer }: Stage): OtherName[] => (skipPeer ? ['floor'] : ['floor', 'peer']);

/** The cells of the floor and the peer, measured one after the other. */
export async function forOthers<Cell>(stage: Stage, measure: (name: OtherName) => Promise<Cell>) {
  const cells: Partial<Record<OtherName, Cell>> = {};
  for (const name of otherNames(stage)) cells[name] = await measure(name);
  return cells;
}

/** A worker of the floor or the peer, on a queue of its own. */
export async function startOther(stage: Stage, name: OtherName, env?: NodeJS.ProcessEnv) {
  if (name === 'peer') installPeer();
  const program = join(folderOf(name), 'worker.js');
  const bundle = join(stage.root, `${name}-bundle.js`);
  // In a process of its own, so that webpack does not count towards the worker's memory.
  if (!existsSync(bundle)) execFileSync(process.execPath, [program, 'bundle', bundle], { stdio: 'pipe' });
  const taskQueue = `${name}-${randomUUID().slice(0, 6)}`;
  const spawn = () => spawnWorker(stage, [program, 'serve', bundle, taskQueue, stage.model.baseURL], env);
  const start = (type: string, input: object) =>
    stage.client.workflow.start(type, {
      workflowId: randomUUID(),
      taskQueue,
      args: [input],
      workflowExecutionTimeout: '20 minutes',
    });
  const startReading = (rounds: number) => start(name, { task: readingTask(rounds), rounds });
  return {
    name,
    taskQueue,
    worker: await spawn(),
    spawn,
    /** The floor runs `line` at that depth. The peer asks the endpoint what to do for `task`. */
    startCommand: (input: { task: string; line: string; depth: number }) => start('command', input),
    async run(rounds: number) {
      const handle = await startReading(rounds);
      assert.equal(await handle.result(), ANSWER);
      return handle.workflowId;
    },
    /** Waits for one result at a time, since the server refuses thousands of open polls. */
    async runMany(runs: number, rounds: number) {
      for (const handle of await together(runs, () => startReading(rounds)))
        assert.equal(await handle.result(), ANSWER);
    },
  };
}

/** What `measure` gives, or else that the worker ran out of memory. Either way the worker and its runs are then gone. */
export async function unlessOutOfMemory(stage: Stage, { worker, taskQueue }: Other, measure: () => Promise<string>) {
  const death = worker.exited.catch((error: Error) => {
    if (!/out of memory|by SIGKILL/i.test(error.message)) throw error;
  });
  const cell = await Promise.race([measure(), death.then(() => 'Its memory runs out')]);
  await worker.stop();
  const query = `TaskQueue = '${taskQueue}' AND ExecutionStatus = 'Running'`;
  for await (const { workflowId } of stage.client.workflow.list({ query })) {
    // The list lags behind runs that have ended.
    await stage.client.workflow
      .getHandle(workflowId)
      .terminate()
      .catch(() => undefined);
  }
  return cell;
}

function installPeer(): void {
  const cwd = folderOf('peer');
  // npm writes this file last.
  if (existsSync(join(cwd, 'node_modules/.package-lock.json'))) return;
  console.error('Installing the peer. This happens once.');
  execFileSync('npm', ['ci', '--no-audit', '--no-fund'], { cwd, stdio: 'pipe' });
}
