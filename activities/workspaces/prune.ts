import { withScratchRepository } from './git/directory';
import { parseLine, refsOf, Remote } from './git/remote';
import { git, type GitOptions, gitText } from './git/run';

/** Keeps a command line well within the system's limit. */
const REFS_PER_PUSH = 200;

/** Deletes the refs of the runs, other than `keep`, whose newest checkpoint is older than that. Returns their keys. */
export async function pruneCheckpoints(request: {
  remote: string;
  olderThanMs: number;
  keep: ReadonlySet<string>;
}): Promise<string[]> {
  const remote = new Remote(request.remote);
  const { gitDir, isLocal } = remote;
  if (isLocal && gitDir === undefined) return [];
  const cutoff = Date.now() - request.olderThanMs;
  const pruned = await withScratchRepository(undefined, [gitDir], async (scratch) => {
    const options = { gitDir: scratch };
    const lines = (await remote.list('refs/cyberine/*', options)).flatMap((ref) => parseLine(ref) ?? []);
    const candidates = keysAllBefore(cutoff, lines).filter((key) => !request.keep.has(key));
    if (candidates.length === 0) return [];
    // A ref's name says only when its line began. Its last commit says when it ended.
    await remote.fetch(candidates.map(refsOf), options, isLocal ? undefined : '--depth=1');
    const tips = await readTips(options);
    const keys = new Set(keysAllBefore(cutoff, tips));
    const expired = tips.filter(({ key }) => keys.has(key));
    while (expired.length > 0) {
      const batch = expired.splice(0, REFS_PER_PUSH);
      const deletions = batch.map(({ ref }) => `:${ref}`);
      // The lease spares a ref that has moved since it was read.
      const leases = batch.map(({ ref, commit }) => `--force-with-lease=${ref}:${commit}`);
      await remote.push(deletions, options, leases);
    }
    return [...keys];
  });
  // The delay protects the objects of pushes in flight.
  if (gitDir !== undefined && pruned.length > 0) await git(['gc', '--quiet', '--prune=1.hour.ago'], { gitDir });
  return pruned;
}

async function readTips(options: GitOptions) {
  const listing = await gitText(['for-each-ref', '--format=%(refname) %(objectname) %(committerdate:unix)'], options);
  return listing.split('\n').flatMap((row) => {
    const [ref = '', commit = '', seconds] = row.split(' ');
    const line = parseLine(ref);
    return line ? { ref, commit, key: line.key, time: Math.max(line.time, Number(seconds) * 1000) } : [];
  });
}

function keysAllBefore(cutoff: number, lines: { key: string; time: number }[]): string[] {
  const keys = new Set(lines.map(({ key }) => key));
  for (const { key, time } of lines) if (!(time <= cutoff)) keys.delete(key);
  return [...keys];
}
