import { execFile } from 'node:child_process';
import { lstatSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { promisify } from 'node:util';

/** Removes a file or folder, even if a build tool has left read-only folders in it. */
export async function remove(path: string): Promise<void> {
  try {
    await rm(path, { recursive: true, force: true });
  } catch {
    if (lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) {
      // It also fails on files that vanish meanwhile, so the removal has the last word.
      await promisify(execFile)('chmod', ['-R', 'u+rwX', path]).catch(() => undefined);
    }
    await rm(path, { recursive: true, force: true, maxRetries: 3 });
  }
}
