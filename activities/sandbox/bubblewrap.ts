import { statSync } from 'node:fs';
import type { Mount } from './mounts';
import { attempt } from '../support/paths';

/** With `network`, the program shares that of its caller. */
export function isolation(network: boolean): string[] {
  // No --new-session: the caller's session has no terminal, and a kill must reach the sandbox's init by its group.
  return [
    ...['--unshare-all', ...(network ? ['--share-net'] : []), '--die-with-parent', '--cap-drop', 'ALL'],
    ...['--ro-bind', '/', '/', '--dev', '/dev', '--proc', '/proc'],
    // User 0 may change kernel settings even with no capabilities.
    ...['--ro-bind', '/proc/sys', '/proc/sys'],
  ];
}

/** The arguments that go before the command. A hidden file shows as `emptyFile`, and a hidden folder as empty. */
export function bubblewrapArguments(options: {
  mounts: readonly Mount[];
  network: boolean;
  cwd: string;
  emptyFile: string;
  /** A folder on disk. Files in memory belong to no process, so no command could be blamed for them. */
  shm: string;
}): string[] {
  const args = [...isolation(options.network), '--bind', options.shm, '/dev/shm'];
  const readOnlyAtLast = ['--remount-ro', '/dev'];
  for (const { access, path, source = path } of options.mounts) {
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
