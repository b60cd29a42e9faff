import { readdirSync, readFileSync, statSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { attempt, existingPaths, isWithin } from '../support/paths';

interface Mount {
  access: 'none' | 'read' | 'write';
  path: string;
  /** Default: `path`. */
  source?: string;
}

/** The places of one command, as real paths. */
interface Layout {
  workspace: string;
  privateDir: string;
  readable: readonly string[];
  /** What a command may write besides the workspace. */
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

/** The files of the Unix sockets on which the host's services listen. No network namespace keeps a command from those. */
export function listeningSockets(): string[] {
  const table = attempt(() => readFileSync('/proc/net/unix', 'utf8')) ?? '';
  const paths = new Set(table.match(/(?<= \d+ )\/(?!run\/).*/g));
  return [...paths].filter((path) => attempt(() => statSync(path).isSocket() && canEnter(dirname(path))));
}

/** Whether a command, which has no capabilities, could get into a folder. In any other, a mount would fail. */
function canEnter(folder: string): boolean {
  const { uid, gid, mode } = statSync(folder);
  const bit = uid === process.getuid?.() ? 0o100 : process.getgroups?.().includes(gid) ? 0o010 : 0o001;
  return (mode & bit) !== 0 && (folder === '/' || canEnter(dirname(folder)));
}

/** The arguments that cut a program off from the host. With `sharesNetwork`, it keeps the network of its caller. */
export function isolation(sharesNetwork: boolean): string[] {
  // No --new-session: the caller's session has no terminal, and a kill must reach the sandbox's init by its group.
  return [
    ...['--unshare-all', ...(sharesNetwork ? ['--share-net'] : []), '--die-with-parent', '--cap-drop', 'ALL'],
    ...['--ro-bind', '/', '/', '--dev', '/dev', '--proc', '/proc'],
    // User 0 may change kernel settings even with no capabilities.
    ...['--ro-bind', '/proc/sys', '/proc/sys'],
  ];
}

/** The arguments that go before the command. A hidden file shows as `emptyFile`, and a hidden folder as empty. */
export function bubblewrapArguments(
  mounts: readonly Mount[],
  options: { sharesNetwork: boolean; cwd: string; emptyFile: string; shm: string; passwd: string },
): string[] {
  const args = [...isolation(options.sharesNetwork), '--bind', options.shm, '/dev/shm'];
  for (const path of existingPaths(['/etc/passwd'])) args.push('--ro-bind', options.passwd, path);
  const readOnlyAtLast = ['--remount-ro', '/dev'];
  for (const { access, path, source = path } of mounts) {
    if (access !== 'none') {
      args.push(access === 'write' ? '--bind' : '--ro-bind', source, path);
    } else if (attempt(() => statSync(path).isDirectory()) === false) {
      args.push('--ro-bind', options.emptyFile, path);
    } else {
      args.push('--tmpfs', path);
      readOnlyAtLast.push('--remount-ro', path);
    }
  }
  return [...args, ...readOnlyAtLast, '--chdir', options.cwd, '--'];
}
