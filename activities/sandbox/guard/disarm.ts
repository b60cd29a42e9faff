import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { attempt, entryAt, hops, isWithin, smallFile, linkTarget } from '../../support/paths';
import { processOf } from '../processes';
import { type Obeyed, obeyedIn } from './obeyed';
import { openUp, type Repositories, RepositoryFinder, type Search } from './repositories';

/** How a folder was before the model's turn in it. It is stored as JSON, and its paths are absolute. */
export interface Watch extends Search {
  since: number;
  /** What the user's git settings lead to. */
  named: string[];
  /** What the worker would load. A folder of such a name is harmless: `.env` is often a Python environment. */
  files: string[];
  /** What is obeyed and exists, and is therefore read-only. */
  fixed: string[];
  /** A symlink cannot be made read-only, so its target is noted. */
  links: Record<string, string>;
  /** The text of what git must be able to change. */
  texts: Record<string, string>;
}

interface Planted {
  path: string;
  /** What takes its place. */
  text?: string;
  link?: string;
}

export function allObeyed({ named, files }: Watch, found: Repositories): Obeyed[] {
  const others = [...named, ...files.filter((path) => !entryAt(path)?.isDirectory())];
  return [...obeyedIn(found), ...others.map((path) => ({ path }))];
}

/** Whether a command can write there, once the watch's paths are read-only. */
export function isOpen(path: string, { places, hidden, fixed }: Watch): boolean {
  const place = places.find((each) => isWithin(path, each));
  const holds = (closed: string) => isWithin(path, closed);
  return !!place && !fixed.some(holds) && !hidden.some((each) => holds(each) && !isWithin(place, each));
}

/** A file's text, or a folder's names. */
export function contentOf(path: string): string | undefined {
  if (!entryAt(path)?.isDirectory()) return smallFile(path);
  return attempt(() => readdirSync(path).reduce((text, name) => `${text}${name}\n`, ''));
}

/** What has appeared or changed since the watch began, and could do harm. */
export function findPlanted(watch: Watch, found: Repositories): Planted[] {
  const isNewLink = (path: string) => entryAt(path)?.isSymbolicLink() && !(path in watch.links) && isOpen(path, watch);
  const planted: Planted[] = found.links.filter(isNewLink).map((path) => ({ path }));
  for (const [path, link] of Object.entries(watch.links)) {
    const folder = dirname(path);
    const hasPlace = hops(folder).length === 1 && entryAt(folder)?.isDirectory() && isOpen(path, watch);
    if (hasPlace && linkTarget(path) !== link) planted.push({ path, link });
  }
  for (const { path: obeyed, harmless, gitDir } of allObeyed(watch, found)) {
    const way = hops(obeyed);
    // Where the way leads through a link that the model made, the link is set aside, since its target may be the user's.
    const path = way.find((hop) => isNewLink(hop) || planted.some((each) => each.path === hop)) ?? way.at(-1) ?? '';
    if (!entryAt(path) || !isOpen(path, watch)) continue;
    const content = harmless && contentOf(path);
    const text = content === undefined ? undefined : harmless?.(content, watch.texts[path] ?? '');
    if (content !== undefined && text === content) continue;
    // In a plain folder that the model made a repository, `config` and `hooks` may be the user's code, so HEAD goes.
    const wasPlain = gitDir && !`${gitDir}/`.includes('.git/') && !watch.fixed.includes(join(gitDir, 'config'));
    planted.push(
      wasPlain ? { path: join(gitDir, 'HEAD') } : { path, text: entryAt(path)?.isFile() ? text : undefined },
    );
  }
  return planted.filter(({ path }, index) => planted.findIndex((each) => each.path === path) === index);
}

/** Moves each out of the workspace. None is deleted, since the user may have made it. Gives the folder that has them. */
function setAside(planted: readonly Planted[], home: string): string {
  const store = join(home, 'set-aside', `${new Date().toISOString().slice(0, 10)}-${randomUUID().slice(0, 8)}`);
  const moved = planted.flatMap(({ path, text, link }) => {
    const inert = join(dirname(path), `.${randomUUID()}.${basename(path).slice(0, 100)}.set-aside`);
    const exists = entryAt(path);
    [dirname(path), path].forEach(openUp);
    if (exists) renameSync(path, inert);
    if (link) symlinkSync(link, path);
    if (text) writeFileSync(path, text, { flag: 'wx' });
    return exists ? [[inert, join(store, path)] as const] : [];
  });
  // The renaming has made them harmless. One that cannot be moved, as to a full disk, stays under its new name.
  for (const [inert, kept] of moved) {
    attempt(() => mkdirSync(dirname(kept), { recursive: true, mode: 0o700 }));
    attempt(() => execFileSync('mv', [inert, kept], { stdio: 'ignore' }));
  }
  return store;
}

/** Sets aside until nothing is left, since to remove one thing may uncover another. Gives the paths. */
export async function disarm(watch: Watch, finder: RepositoryFinder, home: string, warn: (message: string) => void) {
  const paths: string[] = [];
  for (let round = 0; round < 10; round++) {
    const planted = findPlanted(watch, await finder.find(watch.since));
    if (planted.length === 0) return paths;
    const names = planted.map(({ path }) => path);
    const store = setAside(planted, home);
    warn(
      `${names.join(', ')} appeared or changed while the model could write there, and git or the worker would obey ` +
        `it outside the sandbox. It is set aside in ${store}. If it is yours, move it back.`,
    );
    paths.push(...names);
  }
  throw new Error('Files that git or the worker would obey keep appearing in the workspace.');
}

/** Tells a process from a later one that has its id. Undefined once it has ended. */
function identityOf(pid: number): string | undefined {
  return attempt(() => process.kill(pid, 0)) && `${pid}-${processOf(pid)?.startedAt ?? 0}-`;
}

/** Stores a watch for `disarmLeftovers`. Gives what removes it. */
export function leaveNote(watch: Watch, home: string): () => void {
  const file = join(home, 'watches', `${identityOf(process.pid) ?? ''}${randomUUID()}.json`);
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  writeFileSync(file, JSON.stringify(watch));
  return () => rmSync(file, { force: true });
}

/**
 * Disarms for workers that were killed in the middle of a command. Gives the watches of those that live, whose
 * commands may be planting at this moment.
 */
export async function disarmLeftovers(home: string, warn: (message: string) => void): Promise<Watch[]> {
  const going: Watch[] = [];
  for (const name of attempt(() => readdirSync(join(home, 'watches'))) ?? []) {
    const file = join(home, 'watches', name);
    // A note that does not parse was cut short before its command began, so there is nothing to disarm.
    const watch = attempt(() => JSON.parse(smallFile(file, 'utf8', Infinity) ?? '') as Watch);
    if (name.startsWith(identityOf(parseInt(name)) ?? '/')) {
      if (watch) going.push(watch);
      continue;
    }
    if (watch) await disarm(watch, new RepositoryFinder(watch), home, warn);
    rmSync(file, { force: true });
  }
  return going;
}

/** Whether a file of the worker's is there now, and may be the work of a command that is still running. */
export function isSuspect(path: string, going: readonly Watch[]): boolean {
  const [first = path] = hops(path);
  return going.some(
    (watch) =>
      watch.files.some((file) => hops(file)[0] === first) &&
      hops(path).some(
        (hop) =>
          entryAt(hop)?.isDirectory() === false && isOpen(hop, watch) && watch.links[hop] !== (linkTarget(hop) ?? ''),
      ),
  );
}
