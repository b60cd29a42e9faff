import { execFileSync } from 'node:child_process';
import { delimiter, dirname, join } from 'node:path';
import which from 'which';
import { cached } from './cache';

/** The path of a program: from `PATH`, or else from a conda-forge package that is fetched once. */
export async function program(name, packageName = name) {
  const installed = await which(name, { nothrow: true });
  if (installed) return installed;
  const prefix = await cached(packageName, async (dir) => {
    const manager = (await which('micromamba', { nothrow: true })) ?? (await which('conda', { nothrow: true }));
    if (!manager) throw new Error(`This test needs ${name} on PATH, or micromamba or conda to fetch it.`);
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    execFileSync(manager, ['create', '--yes', '--quiet', '--prefix', dir, ...channel, packageName]);
  });
  return join(prefix, 'bin', name);
}

/** On Linux, puts conda-forge's bubblewrap on `PATH` if the machine has none. Resolves with whether there is one. */
export async function provideBubblewrap() {
  if (process.platform !== 'linux') return false;
  const path = await program('bwrap', 'bubblewrap').catch(() => undefined);
  if (path && !which.sync('bwrap', { nothrow: true })) process.env.PATH += `${delimiter}${dirname(path)}`;
  return path !== undefined;
}
