import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { appendFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { CheckpointStore } from '../../activities/workspaces/git';
import { median, timed } from '../support/measure';
import { figure, type Finding, spread } from '../support/report';
import type { Stage } from '../support/stage';

const SAMPLES = 15;

const pathOf = (index: number) => `package-${index % 20}/module-${index % 1000}/file-${index}.ts`;

function git(cwd: string, ...args: string[]): void {
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
  const settings = ['user.name=Bench', 'user.email=bench@example.com', 'gc.auto=0', 'maintenance.auto=false'];
  execFileSync('git', [...settings.flatMap((setting) => ['-c', setting]), ...args], { cwd, env, stdio: 'ignore' });
}

function makeRepo(repo: string, files: number): void {
  for (let index = 0; index < files; index++) {
    const file = join(repo, pathOf(index));
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, `export const value = ${index};\n`);
  }
  git(repo, 'init');
  git(repo, 'add', '--all');
  git(repo, 'commit', '-m', 'Start');
}

/** The store's own checkpoint call, push included, with a remote on the same disk. Temporal has no part in it. */
export async function checkpoint({ root, quick }: Stage): Promise<Finding[]> {
  const files = quick ? 500 : 20_000;
  const { signal } = new AbortController();
  const repo = join(root, 'source');
  makeRepo(repo, files);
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
  const allowed = 3 * median(statuses) + 50;
  return [
    {
      measure: `Checkpoint after a one-line edit, ${files} files`,
      ours: spread(checkpoints, ' ms'),
      floor: spread(statuses, ' ms'),
      ratio: `${figure(median(checkpoints) / median(statuses))} × git status`,
      target: `≤ 3 × git status + 50 ms, so ${figure(allowed)} ms`,
      met: median(checkpoints) <= allowed,
    },
  ];
}
