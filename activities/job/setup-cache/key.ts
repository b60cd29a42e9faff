import { createHash } from 'node:crypto';
import { realpath, stat } from 'node:fs/promises';
import which from 'which';
import { filesReadBy, type Setup } from './dependencies';

/** What is installed may be built for, or linked to, the one of these that the pod has. */
const TOOLCHAINS = ['node', 'npm', 'pnpm', 'yarn', 'bun', 'python3', 'uv', 'ruby', 'go', 'cargo', 'java', 'cc'];

export interface SetupKeyParts extends Setup {
  repo: string;
  /** The id of the starting commit. */
  commit: string;
  /** JSON for all else that sets two setups apart, such as an agent that gives its own the network and secrets. */
  extra?: unknown;
}

/** Two setups with one key leave the same files. Call it before the setup, while the work tree is clean. */
export async function setupFingerprint(parts: SetupKeyParts): Promise<string> {
  const { repo, subdir = '', command, extra, commit, blobs } = parts;
  const inputs = (await filesReadBy(parts))?.sort().map((path) => [path, blobs.get(path)]) ?? commit;
  const platform = [process.platform, process.arch, await Promise.all(TOOLCHAINS.map(identify))];
  return createHash('sha256')
    .update(JSON.stringify([repo, subdir, command, extra, platform, inputs]))
    .digest('hex');
}

async function identify(program: string): Promise<unknown> {
  const path = await which(program, { nothrow: true });
  if (path === null) return null;
  const { size, mtimeMs } = await stat(path);
  return [await realpath(path), size, mtimeMs];
}
