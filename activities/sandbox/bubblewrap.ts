import { execFile } from 'node:child_process';
import { statSync } from 'node:fs';
import { promisify } from 'node:util';
import which from 'which';
import { errorMessage, oneLine } from '../../workflows/contract/text';
import type { Mount } from './mounts';
import { attempt } from './paths';

function isolation(network: boolean): string[] {
  // No --new-session: the caller's session has no terminal, and a kill must reach the sandbox's init by its group.
  return [
    ...['--unshare-all', ...(network ? ['--share-net'] : []), '--die-with-parent', '--cap-drop', 'ALL'],
    ...['--ro-bind', '/', '/', '--dev', '/dev', '--proc', '/proc'],
    // User 0 may change kernel settings even with no capabilities.
    ...['--ro-bind', '/proc/sys', '/proc/sys'],
  ];
}

/** Finds bubblewrap and tries it, since containers and AppArmor often forbid the namespaces that it needs. */
export async function probeBubblewrap(
  network: boolean,
  env: NodeJS.ProcessEnv,
): Promise<{ path: string } | { problem: string }> {
  const path = await which('bwrap', { nothrow: true, path: env.PATH });
  if (!path) return { problem: 'bubblewrap (bwrap, for Linux) is not on PATH' };
  try {
    await promisify(execFile)(path, [...isolation(network), '/bin/sh', '-c', ':'], { env: {}, timeout: 30_000 });
    return { path };
  } catch (error) {
    const reason = (error as { stderr?: string }).stderr?.trim() || errorMessage(error);
    return { problem: `bubblewrap does not work here (${oneLine(reason, 300)})` };
  }
}

/** The arguments that go before the command. A hidden file shows as `emptyFile`, and a hidden folder as empty. */
export function bubblewrapArguments(options: {
  mounts: readonly Mount[];
  network: boolean;
  cwd: string;
  emptyFile: string;
}): string[] {
  const args = isolation(options.network);
  const readOnlyAtLast: string[] = [];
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
