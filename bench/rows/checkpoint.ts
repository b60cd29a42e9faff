import { randomUUID } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Checkout, CheckpointStore } from '../../activities/workspaces/checkout';
import { takeCheckpoint } from '../../activities/workspaces/checkpoint';
import { openAtSource } from '../../activities/workspaces/open';
import { median, timed } from '../support/measure';
import { figure, type Finding, spread } from '../support/report';
import { git, makeRepo, pathOf } from '../support/repos';
import type { Stage } from '../support/stage';

const SAMPLES = 15;

/** The store's own checkpoint call, push included, with a remote on the same disk. Temporal has no part in it. */
export async function checkpoint({ root, quick }: Stage): Promise<Finding[]> {
  const files = quick ? 500 : 20_000;
  const { signal } = new AbortController();
  const repo = join(root, 'source');
  makeRepo(repo, files);
  const store = new CheckpointStore({ cacheDir: join(root, 'cache'), remote: join(root, 'remote.git') });
  const checkout = new Checkout(store, { key: randomUUID(), dir: join(root, 'run'), repo });
  await openAtSource(checkout, undefined, signal);
  // Git reads every file that is as new as its index, which would slow the baseline down.
  await sleep(1100);

  const statuses: number[] = [];
  const checkpoints: number[] = [];
  for (let sample = 0; sample < SAMPLES; sample++) {
    appendFileSync(join(checkout.files.path, pathOf(sample)), '// edited\n');
    statuses.push(await timed(() => git(checkout.files.path, 'status')));
    checkpoints.push(await timed(() => takeCheckpoint(checkout, signal)));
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
