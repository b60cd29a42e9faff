import { readlinkSync, realpathSync } from 'node:fs';
import { basename, dirname, join, resolve, sep } from 'node:path';

const MAX_LINKS = 40;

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
    const target = attempt(() => readlinkSync(entry));
    if (target === undefined) return entry;
    if (++links > MAX_LINKS) throw Object.assign(new Error(`${path} is a loop of symlinks.`), { code: 'ELOOP' });
    return follow(resolve(parent, target));
  };
  return follow(resolve(path));
}

/** The real paths of those that exist, each once. */
export function existingPaths(paths: readonly string[]): string[] {
  return [...new Set(paths.flatMap((path) => attempt(() => realpathSync.native(path)) ?? []))];
}

/** Undefined where the file system says no. */
export function attempt<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}
