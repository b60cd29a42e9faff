import { randomUUID } from 'node:crypto';
import { existsSync, realpathSync, statSync } from 'node:fs';
import { access, constants, mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { errorMessage } from '../workflows/support/text';
import { printError, UsageError } from './terminal';

const draftIn = (dir: string) => join(dir, `.cyberine-${randomUUID()}`);

/** Such as a pipe or `/dev/stdout`, which cannot be replaced. */
const isStream = (path: string) => existsSync(path) && !statSync(path).isFile();

const destination = (path: string) => (existsSync(path) ? realpathSync(path) : resolve(path));

function nearestExisting(path: string): string {
  return existsSync(path) ? path : nearestExisting(dirname(path));
}

/** Refuses a path that `writeOutput` could not write, before the work that it is to hold. It leaves nothing behind. */
export async function checkWritable(path: string): Promise<void> {
  try {
    if (/(^|\/)$/.test(path) || statSync(path, { throwIfNoEntry: false })?.isDirectory()) {
      throw new Error('it names a folder, not a file.');
    }
    if (existsSync(path)) await access(path, constants.W_OK);
    if (isStream(path)) return;
    const draft = draftIn(nearestExisting(dirname(destination(path))));
    await writeFile(draft, '');
    await rm(draft);
  } catch (error) {
    throw new UsageError(`Cannot write ${path}: ${errorMessage(error)}`, { cause: error });
  }
}

/** The file appears whole or not at all, so a failed write leaves an older one as it was. */
export async function writeOutput(path: string, text: string): Promise<void> {
  if (isStream(path)) await writeFile(path, text);
  else await replaceFile(destination(path), text);
  printError(`Wrote ${path}`);
}

async function replaceFile(path: string, text: string): Promise<void> {
  const draft = draftIn(nearestExisting(dirname(path)));
  try {
    await writeFile(draft, text, { mode: statSync(path, { throwIfNoEntry: false })?.mode });
    await mkdir(dirname(path), { recursive: true });
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true }).catch(() => undefined);
  }
}
