import { existsSync } from 'node:fs';
import { mkdir, readdir, realpath } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage } from '../../../workflows/support/text';
import { entryAt } from '../../support/paths';
import { remove } from '../../support/remove';
import { bytesOf, copyPaths, findTies, relocate } from './copying';
import { type Entry, type Part, type SetupFacts, Store } from './store';

const LOCK_POLL_MS = 200;

interface SetupCacheOptions {
  /** No run's command may be able to write here. */
  dir: string;
  maxBytes: number;
  /** Hears why something was not saved or not restored. A fault of the cache never fails a run. */
  warn?: (message: string) => void;
}

/**
 * The folders that a setup writes to, by name. Of the checkout, only the new files are kept. Each of the others is
 * the run's own, such as its home, and is kept whole. No command may run in them while the cache copies.
 */
type SetupPlaces = Record<string, string> & { workTree: string };

interface SetupSteps {
  /**
   * Runs the setup, and gives the new files and folders, from the work tree's root. It gives nothing if a copy
   * could not stand for the setup, as after a failure.
   */
  run: () => Promise<string[] | undefined>;
  /** What is kept with its files. */
  facts?: () => SetupFacts;
  /** Hears the reason when a wait begins, and `undefined` when it ends. */
  onWait?: (reason: string | undefined) => void;
}

/** A pod's copies of what setups have left. Each run gets a copy of its own. */
export class SetupCache {
  private readonly store: Store;

  constructor(private readonly options: SetupCacheOptions) {
    this.store = new Store(resolve(options.dir));
  }

  /** Resolves with the entry if the files came from the cache. Of runs that start together, one does the setup. */
  async restoreOrRun(
    fingerprint: string,
    places: SetupPlaces,
    steps: SetupSteps,
    signal: AbortSignal,
  ): Promise<Entry | undefined> {
    const cached = await this.restore(fingerprint, places, signal);
    if (cached) return cached;
    const unlock = await this.attempt('locked', signal, () => this.leadOrWait(fingerprint, steps, signal));
    try {
      const savedMeanwhile = await this.restore(fingerprint, places, signal);
      if (savedMeanwhile) return savedMeanwhile;
      const added = await steps.run();
      if (added) await this.save(fingerprint, places, added, signal, steps.facts?.());
      return undefined;
    } finally {
      await unlock?.();
    }
  }

  /** Leaves no file behind unless it resolves with the entry. With `whole`, that must hold all that its setup did. */
  async restore(fingerprint: string, places: SetupPlaces, signal: AbortSignal, whole = false) {
    const entry = await this.store.read(fingerprint);
    if (!entry || (whole && entry.edited)) return undefined;
    return this.attempt('restored', signal, () => this.copyOut(fingerprint, entry, places, signal));
  }

  async save(
    fingerprint: string,
    places: SetupPlaces,
    added: string[],
    signal: AbortSignal,
    facts: SetupFacts = {},
  ): Promise<void> {
    await this.attempt('saved', signal, async () => {
      const sources = await sourcesOf(places, added);
      const roots = sources.map(({ root }) => root);
      const files = sources.flatMap(({ root, paths }) => paths.map((path) => join(root, path)));
      const expected = await bytesOf(files, signal);
      const { maxBytes } = this.options;
      if (expected > maxBytes) throw new Error(`they take ${expected} bytes, and the cache may hold ${maxBytes}`);
      await this.store.shrinkTo(maxBytes - expected);
      await this.store.add(fingerprint, async (folder) => {
        const parts: Part[] = [];
        for (const source of sources) {
          const copy = join(folder, source.place);
          await mkdir(copy);
          await copyPaths(source.root, copy, source.paths, signal);
          parts.push({ ...source, ties: await findTies(copy, roots, signal) });
        }
        return { ...facts, parts, bytes: await bytesOf([folder], signal) };
      });
      await this.store.shrinkTo(maxBytes);
    });
  }

  /** Takes the lock, or waits and then goes on without it, so that runs do not take turns at a setup that is never saved. */
  private async leadOrWait(fingerprint: string, { onWait }: SetupSteps, signal: AbortSignal) {
    let unlock = await this.store.tryLock(fingerprint);
    if (unlock) return unlock;
    onWait?.('Another run on this worker is doing the same setup.');
    try {
      while (!(unlock = await this.store.tryLock(fingerprint))) await sleep(LOCK_POLL_MS, undefined, { signal });
      await unlock();
      return undefined;
    } finally {
      onWait?.(undefined);
    }
  }

  private async copyOut(fingerprint: string, entry: Entry, places: SetupPlaces, signal: AbortSignal): Promise<Entry> {
    const parts = await Promise.all(entry.parts.map((part) => placed(part, places)));
    const moves = new Map(parts.map(({ root, to }) => [root, to]));
    const hasMoved = parts.some(({ root, to }) => root !== to);
    await this.store.markUsed(fingerprint);
    try {
      for (const { place, paths, ties, to } of parts) {
        const from = join(this.store.folderOf(fingerprint), place);
        await copyPaths(from, to, paths, signal);
        if (hasMoved) await relocate(from, to, ties.paths, moves);
      }
      if ((await this.store.read(fingerprint))?.id !== entry.id) throw new Error('they were evicted meanwhile');
      return entry;
    } catch (error) {
      for (const { paths, to } of parts) for (const path of paths) await remove(join(to, path));
      throw error;
    }
  }

  private async attempt<Value>(done: string, signal: AbortSignal, step: () => Promise<Value>) {
    try {
      return await step();
    } catch (error) {
      signal.throwIfAborted();
      this.options.warn?.(`A setup's files were not ${done}: ${errorMessage(error)}`);
      return undefined;
    }
  }
}

async function sourcesOf({ workTree, ...own }: SetupPlaces, added: string[]): Promise<Omit<Part, 'ties'>[]> {
  const listed = new Set(added.map((path) => path.replace(/\/$/, '')));
  const isCovered = (path: string): boolean =>
    dirname(path) !== path && (listed.has(dirname(path)) || isCovered(dirname(path)));
  const paths = [...listed].filter((path) => !isCovered(path));
  const root = await realpath(workTree);
  for (const path of listed) if (!(await staysWithin(root, path))) throw new Error(`${path} is not in the checkout`);
  const sources: Omit<Part, 'ties'>[] = [{ place: 'workTree', root, paths }];
  for (const [place, folder] of Object.entries(own)) {
    if (existsSync(folder)) sources.push({ place, root: await realpath(folder), paths: await readdir(folder) });
  }
  return sources;
}

/** A part with the real root that it goes to. Throws unless it fits there. */
async function placed(part: Part, places: SetupPlaces): Promise<Part & { to: string }> {
  const wanted = places[part.place];
  if (wanted === undefined) throw new Error(`the run has no ${part.place} folder`);
  const gone = part.ties.outside.find((path) => !existsSync(path));
  if (gone !== undefined) throw new Error(`they link to ${gone}, which is gone`);
  await mkdir(wanted, { recursive: true, mode: 0o700 });
  const to = await realpath(wanted);
  for (const path of part.paths) {
    const isFree = (await staysWithin(to, path)) && !entryAt(join(to, path));
    if (!isFree) throw new Error(`the run has something else at ${path}`);
  }
  return { ...part, to };
}

/** Whether the way from a real root to `path` has only folders on it, as far as it exists. */
async function staysWithin(root: string, path: string): Promise<boolean> {
  if (path.split('/').some((name) => ['', '.', '..'].includes(name))) return false;
  for (let folder = dirname(join(root, path)); folder !== root; folder = dirname(folder)) {
    const stats = entryAt(folder);
    if (stats) return stats.isDirectory() && (await realpath(folder)) === folder;
  }
  return true;
}
