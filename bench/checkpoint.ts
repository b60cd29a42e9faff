import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { appendFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { CheckpointStore } from '../activities/workspaces/git';

const FILES = 20_000;
const SAMPLES = 15;

const pathOf = (index: number) => `package-${index % 20}/module-${index % 1000}/file-${index}.ts`;
const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1] ?? NaN;

function git(cwd: string, ...args: string[]): void {
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
  const settings = ['user.name=Bench', 'user.email=bench@example.com', 'gc.auto=0', 'maintenance.auto=false'];
  execFileSync('git', [...settings.flatMap((setting) => ['-c', setting]), ...args], { cwd, env, stdio: 'ignore' });
}

function makeRepo(repo: string): void {
  for (let index = 0; index < FILES; index++) {
    const file = join(repo, pathOf(index));
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, `export const value = ${index};\n`);
  }
  git(repo, 'init');
  git(repo, 'add', '--all');
  git(repo, 'commit', '-m', 'Start');
}

async function timed(action: () => unknown): Promise<number> {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/** Median times after a one-line edit in a repo of 20,000 files, with a checkpoint remote on the same disk. */
export async function benchCheckpoint(): Promise<{ gitStatusMs: number; checkpointMs: number }> {
  const root = mkdtempSync(join(tmpdir(), 'cyberine-bench-'));
  const { signal } = new AbortController();
  try {
    const repo = join(root, 'source');
    makeRepo(repo);
    const store = new CheckpointStore({ cacheDir: join(root, 'cache'), remote: join(root, 'remote.git') });
    const checkout = store.checkout({ key: randomUUID(), dir: join(root, 'run'), repo });
    await checkout.begin({}, signal);
    // Git reads every file that is as new as its index, which would slow the baseline down.
    await sleep(1100);

    const statuses: number[] = [];
    const checkpoints: number[] = [];
    for (let sample = 0; sample < SAMPLES; sample++) {
      checkout.touch();
      appendFileSync(join(checkout.workTree, pathOf(sample)), '// edited\n');
      statuses.push(await timed(() => git(checkout.workTree, 'status')));
      checkpoints.push(await timed(() => checkout.checkpoint(signal)));
    }
    return { gitStatusMs: median(statuses), checkpointMs: median(checkpoints) };
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}
