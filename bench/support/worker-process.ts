import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { spawnTethered } from '../../activities/support/programs';
import { cpuOf } from './measure';
import { KB } from './report';
import type { Stage } from './stage';

export interface WorkerProcess {
  pid: number | undefined;
  /** Resident bytes, as Linux counts them: the most since the process began, and those of this moment. */
  memory(): { peak: number; now: number };
  /** In milliseconds, since the process began. */
  cpu(): number;
  /** Rejects if the worker dies by itself. */
  exited: Promise<void>;
  stop(signal?: NodeJS.Signals): Promise<void>;
}

/** Resolves when the worker is ready. It is stopped at the end of the row, and sees none of the user's settings. */
export async function spawnWorker(stage: Stage, args: string[], env: NodeJS.ProcessEnv = {}): Promise<WorkerProcess> {
  // It joins before Node starts, as in a container.
  const script = '[ -z "$0" ] || echo $$ >"$0" && exec "$@"';
  const { child, kill } = spawnTethered('sh', ['-c', script, stage.cgroup ?? '', process.execPath, ...args], {
    cwd: stage.workspace,
    env: { PATH: process.env.PATH, HOME: stage.root, TEMPORAL_ADDRESS: stage.address, ...env },
  });
  let log = '';
  let stopping = false;
  const exited = once(child, 'close').then(([, signal]) => {
    // Unless a row handles this, it ends the benchmark, whose runs would otherwise wait for ever.
    if (!stopping) throw new Error(`A worker died${signal ? ` by ${signal}` : ''}: ${args.join(' ')}\n${log}`);
  });
  child.stdout.resume();
  await new Promise<void>((resolve) => {
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      log = log.slice(-4000) + text;
      if (log.includes('The worker is ready')) resolve();
    });
  });

  const worker: WorkerProcess = {
    pid: child.pid,
    memory() {
      const status = readFileSync(`/proc/${child.pid}/status`, 'utf8');
      const field = (name: string) => Number(new RegExp(`${name}:\\s+(\\d+)`).exec(status)?.[1]) * KB;
      return { peak: field('VmHWM'), now: field('VmRSS') };
    },
    cpu: () => cpuOf(child.pid),
    exited,
    async stop(signal = 'SIGTERM') {
      stopping = true;
      const force = setTimeout(kill, 30_000);
      child.kill(signal);
      await exited.catch(() => undefined);
      clearTimeout(force);
    },
  };
  stage.cleanups.push(() => worker.stop());
  return worker;
}
