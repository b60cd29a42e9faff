import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { smallFile } from '../../support/paths';
import { scrub } from '../../support/secrets';
import { writeWhole } from './directory';
import { bytes, lines, list, readable, records } from './objects';
import { git } from './run';
import type { WorkTree } from './work-tree';

/*
 * What a setup adds to a checkout stays there, and is no part of the work. Git is told to ignore it, so checkpoints,
 * roll-backs and the model's own git treat it like any ignored file, and `git add --force` makes one part of the work.
 */

/** In the worker's git directory. The model's .git gets a copy. */
export const EXCLUDE_FILE = 'info/exclude';

/** The top-most paths that are new since the files were written, ignored or not, and whether any other has changed. */
export async function changesIn(files: WorkTree, signal: AbortSignal): Promise<{ added: string[]; edited: boolean }> {
  const rows = await list(['ls-files', '-z', '-t', '--others', '--directory', '--modified'], files.exact(signal));
  const added = rows.flatMap((row) => /^\? (.+?)\/?$/s.exec(row)?.[1] ?? []);
  return { added, edited: added.length < rows.length };
}

/** Undoes each change that has put a known secret into a file that git does not ignore, such as a token in .npmrc. */
export async function undoSecrets(files: WorkTree, signal: AbortSignal): Promise<void> {
  const options = files.exact(signal);
  for (const row of await list(['ls-files', '-z', '-t', '--others', '--modified', '--exclude-standard'], options)) {
    const path = readable(row.slice(2));
    const text = smallFile(join(files.path, path)) ?? '';
    // A large install must not hold up the other runs.
    await setImmediate();
    if (scrub(text) === text) continue;
    await (row.startsWith('?') ? rm(join(files.path, path)) : git(['checkout-index', '-uf', '--', path], options));
  }
}

/** Has git ignore what is new. `kept` are files of the work, which remain so even at or below a path of the setup's. */
export async function ignoreSetupFiles(files: WorkTree, kept: string[], signal: AbortSignal): Promise<void> {
  const { gitDir } = files;
  const { added } = await changesIn(files, signal);
  if (added.length === 0) return;
  const rules = new Set(added.map(ruleFor));
  const isAdded = new Set(added);
  for (const file of kept) {
    const way = file.split('/').map((_, at, names) => names.slice(0, at + 1).join('/'));
    const top = way.findIndex((path) => isAdded.has(path));
    // Git does not look inside an ignored folder, so each on the way is opened, and its entries are ignored instead.
    for (const path of top < 0 ? [] : way.slice(top)) rules.add(`!${ruleFor(path)}`).add(`${ruleFor(path)}/*`);
  }
  await writeWhole(join(gitDir, EXCLUDE_FILE), bytes(lines([...rules])));
  // A rule with `!` in a .gitignore outranks that file, so the worker's git gets what is still seen as flags.
  const flags = ['-z', '--others', '--directory', '--no-empty-directory', '--exclude-standard'];
  const seen = await list(['ls-files', ...flags], files.exact(signal));
  await writeWhole(
    join(gitDir, 'spared'),
    records(seen.filter((path) => !rules.has(`!${ruleFor(path.replace(/\/$/, ''))}`))),
  );
}

/** A rule cannot hold a line break, so any character may stand for one. */
const ruleFor = (path: string) => `/${path.replace(/[\\*?[ ]/g, '\\$&').replace(/[\r\n]/g, '?')}`;
