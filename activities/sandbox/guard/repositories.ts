import { chmodSync, readdirSync, type Stats } from 'node:fs';
import { basename, join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { attempt, entryAt, smallFile } from '../../support/paths';

/** A folder that changed this lately may change again with no new timestamp. */
const SETTLED_MS = 2_000;
const MAX_INDEX_BYTES = 200e6;

export interface Search {
  /** Real paths of the folders that commands can write to. */
  places: readonly string[];
  hidden: readonly string[];
  /** The git directory of the work tree around the places. */
  outer?: string;
}

export interface Repositories {
  /** Folders with a `.git`. */
  trees: string[];
  /** Folders that git would take for a repository's own, whatever their name. */
  gitDirs: string[];
  /** Symlinks inside a `.git`, through which git would write. */
  links: string[];
}

interface Listing {
  stamp: string | undefined;
  folders: string[];
  links: string[];
  isTree: boolean;
  isGitDir: boolean;
}

/** Finds every repository in some folders. Of those that it has seen before, it reads only the ones that have changed. */
export class RepositoryFinder {
  private listings = new Map<string, Listing>();

  constructor(private readonly search: Search) {}

  /** How many folders the last search looked at. */
  get size(): number {
    return this.listings.size;
  }

  /** A folder that has been closed to its owner `since` that time is opened again. */
  async find(since = Infinity): Promise<Repositories> {
    const { places, hidden, outer } = this.search;
    const found: Repositories = { trees: [], gitDirs: [], links: [] };
    const listings = new Map<string, Listing>();
    const packages: string[] = [];
    const walk = async (folders: string[], skipsPackages: boolean) => {
      for (const folder of folders) {
        const stats = entryAt(folder);
        if (!stats?.isDirectory() || (hidden.includes(folder) && !places.includes(folder))) continue;
        if ((stats.mode & 0o500) !== 0o500 && stats.ctimeMs > since - SETTLED_MS) openUp(folder);
        const listing = list(folder, stats, this.listings.get(folder));
        const isInGit = isInDotGit(folder);
        if (listing.isTree) found.trees.push(folder);
        if (listing.isGitDir) found.gitDirs.push(folder);
        if (isInGit) found.links.push(...listing.links);
        for (const inner of listing.folders) {
          if (skipsPackages && !isInGit && inner.endsWith('/node_modules')) packages.push(inner);
          else if (!(isInGit && listing.isGitDir && inner.endsWith('/objects'))) folders.push(inner);
        }
        if (listings.set(folder, listing).size % 1_000 === 0) await nextTurn();
      }
    };
    await walk([...places], true);
    const gitDirs = [...found.gitDirs, ...(outer ? [outer] : [])];
    if (packages.length > 0 && gitDirs.some(mayLinkToPackage)) await walk(packages, false);
    this.listings = listings;
    return found;
  }
}

function list(folder: string, stats: Stats, earlier: Listing | undefined): Listing {
  const stamp = `${stats.ino} ${stats.ctimeMs}`;
  if (earlier?.stamp === stamp) return earlier;
  const entries = attempt(() => readdirSync(folder, { withFileTypes: true })) ?? [];
  const names = new Set(entries.map(({ name }) => name.toLowerCase()));
  const hasStore = names.has('commondir') || (names.has('objects') && names.has('refs'));
  return {
    stamp: stats.ctimeMs < Date.now() - SETTLED_MS ? stamp : undefined,
    folders: entries.filter((entry) => entry.isDirectory()).map(({ name }) => join(folder, name)),
    links: entries.filter((entry) => entry.isSymbolicLink()).map(({ name }) => join(folder, name)),
    isTree: names.has('.git'),
    isGitDir: basename(folder) === '.git' || (names.has('head') && hasStore),
  };
}

/** Whether a path is a `.git`, or lies in one. */
export const isInDotGit = (path: string) => `${path}/`.includes('/.git/');

/** Gives the owner of a folder all rights to it. */
export function openUp(folder: string): void {
  const stats = entryAt(folder);
  if (stats?.isDirectory() && (stats.mode & 0o700) !== 0o700) attempt(() => chmodSync(folder, stats.mode | 0o700));
}

/** An index, a character for each byte. Undefined for the forms that do not spell out each of their paths. */
export function indexText(gitDir: string): string | undefined {
  const file = join(gitDir, 'index');
  const isSplit = attempt(() => readdirSync(gitDir))?.some((name) => name.startsWith('sharedindex.'));
  const text = entryAt(file) ? smallFile(file, 'latin1', MAX_INDEX_BYTES) : '';
  return isSplit || text?.startsWith('DIRC\0\0\0\x04') ? undefined : text;
}

/** `git status` enters a repository in `node_modules` only if an index has it as a submodule, whose mode is 0160000. */
function mayLinkToPackage(gitDir: string): boolean {
  const text = indexText(gitDir);
  return text === undefined || (text.includes('node_modules') && text.includes('\0\0\xe0\0'));
}
