import { readdirSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { attempt, existingPaths, isWithin } from '../support/paths';

export interface Mount {
  access: 'none' | 'read' | 'write';
  path: string;
  /** Default: `path`. */
  source?: string;
}

/** Real paths, all of them. */
export interface Layout {
  workspace: string;
  privateDir: string;
  readable: readonly string[];
  /** Beside the workspace. */
  writable?: readonly string[];
  /** Read-only, though they lie in a writable place. */
  guarded?: readonly string[];
  hidden: readonly string[];
  /** What shows in the place of a hidden or guarded path. */
  standIns?: ReadonlyMap<string, string>;
  workspaceRoots: readonly string[];
  toolchains: readonly string[];
  userHome: string;
}

const SYSTEM = /^\/(usr|bin|sbin|lib\w*|etc|opt|var|nix|gnu|snap|sys|proc|dev|tmp)?$/;
const SOCKET_FOLDERS = ['/run', '/var/run', '/var/tmp', '/var/snap'];
/** These often lead into /run. */
const SYSTEM_LINKS = ['/etc/resolv.conf', '/etc/hosts'];

/** What to mount over a read-only view of the host, outermost first. The innermost mount decides for a path. */
export function planMounts(layout: Layout): Mount[] {
  const { workspace, privateDir, hidden } = layout;
  if (workspace === '/') throw new Error('The sandbox cannot confine a command to /. Use a folder as the workspace.');
  const tmp: Mount = { access: 'write', path: '/tmp', source: join(privateDir, 'tmp') };
  const covered = coveredPaths(layout).filter((path) => !isWithin(path, workspace));
  const toolchains = [...layout.toolchains, ...existingPaths(SYSTEM_LINKS)].filter(
    (path) =>
      !isWithin(path, workspace) &&
      !hidden.some((secret) => isWithin(path, secret)) &&
      ![...covered, tmp.path, layout.userHome].some((cover) => isWithin(cover, path) && !isDotEntry(cover, layout)),
  );
  // Of two mounts at one path, the later wins.
  const wanted: Mount[] = [
    tmp,
    ...covered.map(mount('none')),
    ...[...toolchains, ...layout.readable].map(mount('read')),
    ...[workspace, ...(layout.writable ?? []), join(privateDir, 'home'), join(privateDir, 'tmp')].map(mount('write')),
    ...(layout.guarded ?? []).map(mount('read')),
    ...existingPaths([...hidden, privateDir]).map(mount('none')),
  ];
  const byPath = new Map(wanted.map((each) => [each.path, each]));

  const plan: Mount[] = [];
  for (const next of [...byPath.values()].sort((a, b) => a.path.length - b.path.length)) {
    const outer = plan.findLast(({ path }) => isWithin(next.path, path)) ?? { access: 'read', path: '/' };
    const redundant = outer === tmp ? next.access === 'none' : next.access === outer.access && !next.source;
    if (!redundant) plan.push(...pins(outer, next.path), next);
  }
  return plan.flatMap((each) => withStandIn(each, layout.standIns?.get(each.path), plan));
}

/** A folder that holds other mounts stays an empty one, in which they can be made, and gets its entries one by one. */
function withStandIn(hidden: Mount, source: string | undefined, plan: readonly Mount[]): Mount[] {
  if (!source || hidden.access === 'write') return [hidden];
  const isFree = ({ path }: Mount) => !plan.some((other) => other !== hidden && isWithin(other.path, path));
  if (isFree(hidden)) return [{ access: 'read', path: hidden.path, source }];
  const inside = entries(source).map((each): Mount => ({
    access: 'read',
    path: join(hidden.path, basename(each)),
    source: each,
  }));
  return [hidden, ...inside.filter(isFree)];
}

const mount =
  (access: Mount['access']) =>
  (path: string): Mount => ({ access, path });

/** Places that hold other people's things, within which a toolchain may still show through. */
function coveredPaths({ workspace, workspaceRoots, userHome }: Layout): string[] {
  // Hiding a root such as `/` whole would leave no program to run.
  const roots = workspaceRoots.flatMap((root) => {
    if (!SYSTEM.test(root)) return [root];
    const neighbours = isWithin(workspace, root) ? [dirname(workspace)] : [];
    return [...(root === '/' ? entries(root) : []), ...neighbours].filter((path) => !SYSTEM.test(path));
  });
  // No list of credentials is complete, but nearly all are kept in dotfiles.
  const dotfiles = entries(userHome).filter((path) => isDotEntry(path, { userHome }));
  return existingPaths([...SOCKET_FOLDERS, ...roots, ...dotfiles]);
}

function isDotEntry(path: string, { userHome }: { userHome: string }): boolean {
  return dirname(path) === userHome && relative(userHome, path).startsWith('.');
}

function entries(folder: string): string[] {
  const found = attempt(() => readdirSync(folder, { withFileTypes: true })) ?? [];
  return found.filter((entry) => !entry.isSymbolicLink()).map((entry) => join(folder, entry.name));
}

/**
 * A command could rename a writable folder that leads to a mount, and so uncover a hidden file for the next command,
 * or put a symlink in its way. A folder that is itself a mount cannot be renamed.
 */
function pins(outer: Mount, path: string): Mount[] {
  if (outer.access !== 'write') return [];
  const between: string[] = [];
  for (let folder = dirname(path); folder !== outer.path; folder = dirname(folder)) between.unshift(folder);
  return outer.source ? between.slice(0, 1).map(mount('none')) : between.map(mount('write'));
}
