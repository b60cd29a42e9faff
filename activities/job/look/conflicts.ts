import { type GitState, pathOfConflict } from '../../workspaces/git/checkpoint-format';
import { entriesOf, mergeCommits } from '../../workspaces/git/objects';
import { git, type GitOptions, gitText, unlessNoneFound } from '../../workspaces/git/run';
import { UNPUBLISHED } from '../../workspaces/sync';

/**
 * The files in which a conflict is not resolved, whether or not the model has run `git add` or committed. Markers count
 * only in a file that has had a conflict, and only if none of the commits `before` has them too.
 */
export async function findConflicts(
  { commit, state }: { commit: string; state?: GitState },
  before: string[],
  options: GitOptions,
) {
  const unmerged = state?.conflicts ?? [];
  const suspects = new Set(unmerged.map(pathOfConflict));
  const merges = await gitText(['rev-list', '--merges', '--parents', commit, '--not', ...before, '--'], options);
  for (const [, ours = '', theirs = ''] of merges.matchAll(/^\w+ (\w+) (\w+)/gm)) {
    for (const path of (await mergeCommits(ours, theirs, options)).conflicts) suspects.add(path);
  }
  const markersIn = async (commits: string[]) => {
    const args = ['grep', '-zIE', '^(<{7}|>{7}) ', ...commits, '--'];
    const listing = (await git(args, options).catch(unlessNoneFound))?.toString('latin1') ?? '';
    return [...listing.matchAll(/\w{40}:([^\0]+)\0(.*)\r?\n/g)].map(([, path = '', line = '']) => ({ path, line }));
  };
  const found = (await markersIn([commit])).filter(
    ({ path, line }) => suspects.has(path) || line.startsWith(`>>>>>>> ${UNPUBLISHED}`),
  );
  const old = found.length > 0 ? await markersIn(before) : [];
  const marked = found.filter(({ path, line }) => !old.some((each) => each.path === path && each.line === line));
  return [...marked.map(({ path }) => path), ...(await untouched(unmerged, commit, options))];
}

/** A conflict that is not between two texts has no markers. It stands for as long as the file is as git has left it. */
async function untouched(unmerged: string[], commit: string, options: GitOptions): Promise<string[]> {
  const entries = unmerged.length > 0 ? await entriesOf(commit, options) : undefined;
  const paths = [];
  for (const path of new Set(unmerged.map(pathOfConflict))) {
    const [ours, theirs] = [2, 3].map((stage) =>
      unmerged.find((row) => row.slice(48) === `${stage}\t${path}`)?.slice(0, 47),
    );
    if (entries?.get(path) !== (ours ?? theirs)) continue;
    const blobs = [ours, theirs].flatMap((entry) => (entry?.startsWith('100') ? entry.slice(7) : []));
    if (blobs.length < 2 || (await gitText(['diff', '--numstat', ...blobs], options)).startsWith('-')) paths.push(path);
  }
  return paths;
}
