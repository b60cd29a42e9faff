import { lstatSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { resolve } from 'node:path';
import { runFromWarmShell } from './warm-shells';

/** Removes a file or folder, even if a build tool has left read-only folders in it. */
export async function remove(path: string): Promise<void> {
  if (lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) {
    // Node's own removal queues every file on the thread pool, where the work of all other runs would wait behind it.
    if ((await runFromWarmShell('rm', ['-rf', resolve(path)])).status === 0) return;
    await runFromWarmShell('chmod', ['-R', 'u+rwX', resolve(path)]);
  }
  await rm(path, { recursive: true, force: true, maxRetries: 3 });
}
