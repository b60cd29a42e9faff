import { lstatSync, readFileSync, readlinkSync, realpathSync } from 'node:fs';
import { basename, dirname, join, resolve, sep } from 'node:path';

const MAX_LINKS = 40;
const MAX_FILE_BYTES = 1_000_000;

/** Whether `path` is `folder` or lies below it. Both are absolute and normalised. */
export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

/** Where a write to `path` would land: every symlink is followed, even one whose target does not exist yet. */
export function realPath(path: string): string {
  let links = 0;
  const follow = (absolute: string): string => {
    const existing = attempt(() => realpathSync.native(absolute));
    if (existing !== undefined) return existing;
    const parent = follow(dirname(absolute));
    const entry = join(parent, basename(absolute));
    const target = linkTarget(entry);
    if (target === undefined) return entry;
    if (++links > MAX_LINKS) throw Object.assign(new Error(`${path} is a loop of symlinks.`), { code: 'ELOOP' });
    return follow(resolve(parent, target));
  };
  return follow(resolve(path));
}

/**
 * All that decides what `path` names: each symlink on the way, in order, and last where they lead. Unlike `realPath`, it
 * does not correct the case of names where the file system ignores it.
 */
export function hops(path: string): string[] {
  const links: string[] = [];
  const ahead = path.split(sep);
  let at: string = sep;
  for (let name = ahead.shift(); name !== undefined && links.length < MAX_LINKS; name = ahead.shift()) {
    const next = join(at, name);
    const target = entryAt(next)?.isSymbolicLink() && linkTarget(next);
    if (target) {
      links.push(next);
      ahead.unshift(...target.split(sep));
      if (target.startsWith(sep)) at = sep;
    } else at = next;
  }
  return ahead.length > 0 ? links : [...links, at];
}

/** What a symlink points to. Undefined for anything else. */
export const linkTarget = (path: string) => attempt(() => readlinkSync(path));

/** What is at `path` itself, which may be a symlink. Undefined if nothing is. */
export const entryAt = (path: string) => attempt(() => lstatSync(path, { throwIfNoEntry: false }));

/** The text of a file that the model may have made. Undefined for a symlink, and for what could hang or fill memory. */
export function smallFile(path: string, encoding: BufferEncoding = 'utf8', maxBytes = MAX_FILE_BYTES) {
  const stats = entryAt(path);
  return stats?.isFile() && stats.size < maxBytes ? attempt(() => readFileSync(path, encoding)) : undefined;
}

/** The real paths of those that exist, each once. */
export function existingPaths(paths: readonly string[]): string[] {
  return [...new Set(paths.flatMap((path) => attempt(() => realpathSync.native(path)) ?? []))];
}

/** The result of a look at the system, or undefined if that throws. */
export function attempt<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}
