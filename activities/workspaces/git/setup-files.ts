import { join } from 'node:path';
import { entryAt, smallFile } from '../../support/paths';
import { writeWhole } from './directory';
import { bytes, lines, readable, records } from './objects';

/*
 * What a setup adds to a checkout stays there, and is no part of the work. Git is told to ignore it, so checkpoints,
 * roll-backs and the model's own git treat it like any ignored file, and `git add --force` makes one part of the work.
 */

/** In the worker's git directory. The model's .git gets a copy. */
export const EXCLUDE_FILE = 'info/exclude';
const LIST_FILE = 'left-by-setup';

/** `added` are the setup's top-most paths. `kept` are files of the work, which remain so even at or below one of those. */
export async function ignoreSetupFiles(gitDir: string, added: string[], kept: string[]): Promise<void> {
  const rules = new Set(added.map(ruleFor));
  const isAdded = new Set(added);
  for (const file of kept) {
    const way = file.split('/').map((_, at, names) => names.slice(0, at + 1).join('/'));
    const top = way.findIndex((path) => isAdded.has(path));
    // Git does not look inside an ignored folder, so each on the way is opened, and its entries are ignored instead.
    for (const path of top < 0 ? [] : way.slice(top)) rules.add(`!${ruleFor(path)}`).add(`${ruleFor(path)}/*`);
  }
  await writeWhole(join(gitDir, EXCLUDE_FILE), bytes(lines([...rules])));
  await writeWhole(join(gitDir, LIST_FILE), records(added));
}

/** The top-most paths that the setup left. A file there whose ctime is after `at` has been written since. */
export function leftBySetup(gitDir: string): { paths: string[]; at: number } | undefined {
  const file = join(gitDir, LIST_FILE);
  const paths = smallFile(file, 'latin1', Infinity)?.split('\0').slice(0, -1).map(readable);
  return paths && { paths, at: entryAt(file)?.mtimeMs ?? 0 };
}

/** A rule cannot hold a line break, so any character may stand for one. */
const ruleFor = (path: string) => `/${path.replace(/[\\*?[ ]/g, '\\$&').replace(/[\r\n]/g, '?')}`;
