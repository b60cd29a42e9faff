import { RunFault } from '../support/failures';
import type { CheckpointStore } from './checkout';
import { checkRef } from './git/addresses';
import { readSummary, type Revision } from './git/checkpoint-format';
import { withScratchRepository } from './git/directory';
import { copyLfs } from './git/lfs';
import { entriesOf, GITLINK, idOf, isAncestor, mergeCommits, outlineOf, readable } from './git/objects';
import { Remote } from './git/remote';
import { git, type GitOptions, gitText, outlasting } from './git/run';
import { hasMoved } from './sync';

/** The commits after `start`, up to `commit`. `start` is what the branch has of earlier runs, or else the run's base. */
export interface Publication {
  repo: string;
  branch: string;
  base: string;
  /** The name by which the base was asked for. */
  ref?: string;
  start: string;
  commit: string;
  /** The trailer of the work's checkpoint. */
  uses?: string;
}

/** The branch is not where the work started from. */
export class BranchMovedError extends RunFault {
  constructor({ repo, branch }: Pick<Publication, 'repo' | 'branch'>) {
    super(`Someone else has moved, merged or deleted the branch ${branch} of ${repo}. Nothing was pushed.`);
  }
}

/**
 * Pushes commits to a branch of the run's source. It is safe to repeat. If `holdBack` gives a value, nothing is pushed,
 * and that value is returned.
 */
export async function publishBranch<Held>(
  store: CheckpointStore,
  publication: Publication,
  holdBack: () => Promise<Held | undefined>,
  options: GitOptions,
) {
  const { repo, branch, start, commit, uses } = publication;
  checkRef(branch);
  if (commit === start) return { kind: 'unchanged' } as const;
  const source = store.source(repo);
  const ref = `refs/heads/${branch}`;
  const tip = await source.fetch(ref, options);
  if (tip !== undefined) {
    if (await isAncestor(commit, tip, options)) return { kind: 'pushed', commit } as const;
    // An earlier attempt may have made the same commits, but for their signatures, its pod's identity or the message.
    const [ours, theirs] = await Promise.all([commit, tip].map((id) => outlineOf(id, start, ['tree'], options)));
    if (ours === theirs) return { kind: 'pushed', commit: tip } as const;
  }
  if (await hasMoved(tip, publication, options)) throw new BranchMovedError(publication);

  const held = await holdBack();
  if (held !== undefined) return held;
  if (uses?.includes('lfs')) await copyLfs([commit, `^${start}`], await store.remote.reach(), source.address, options);
  options.signal?.throwIfAborted();
  // From here on the source may have taken the push, and the run's result must say so in spite of a cancel.
  const inSpiteOfCancel = () => ({ ...options, signal: outlasting(options.signal) });
  await source.push(commit, ref, tip, inSpiteOfCancel()).catch(async (error: unknown) => {
    const now = await source.fetch(ref, inSpiteOfCancel()).catch(() => tip);
    if (now === tip) throw error;
    if (!now || !(await isAncestor(commit, now, inSpiteOfCancel()))) throw new BranchMovedError(publication);
  });
  return { kind: 'pushed', commit } as const;
}

/** A checkpoint's work as a patch, which `git apply` takes on a clean checkout of `base`. */
export function diffCheckpoints(run: Revision & { remote: string; key: string }): Promise<Buffer> {
  const remote = new Remote(run.remote);
  return withScratchRepository(undefined, [remote.gitDir], async (gitDir) => {
    await obtainWork(remote, run.key, run, { gitDir });
    return git(['diff-tree', '--patch', '--binary', '--full-index', run.base, run.commit, '--'], { gitDir });
  });
}

/** Leaves the earlier checkpoints on the remote, since they hold every file that the run ever had. */
export async function obtainWork(remote: Remote, key: string, revision: Revision, options: GitOptions) {
  await remote.obtainOnly(key, revision.base, options);
  await remote.obtainOnly(key, revision.commit, options, '--depth=1');
  return readSummary(revision, options);
}

/**
 * What each of these commits does to each file. A merge does what git's own merge of its parents would not. `id` is the
 * file's blob afterwards, or before if it is deleted.
 */
export async function changesIn(range: string[], options: GitOptions) {
  const flags = ['--raw', '-r', '-z', '--no-abbrev', '--no-renames'];
  const outputs = [await git(['log', ...flags, '--no-merges', '--format=', ...range, '--'], options)];
  const merges = await gitText(['rev-list', '--merges', '--parents', ...range, '--'], options);
  for (const [, id = '', ours = '', theirs = ''] of merges.matchAll(/^(\w+) (\w+) (\w+)/gm)) {
    outputs.push(await git(['diff-tree', ...flags, (await mergeCommits(ours, theirs, options)).tree, id], options));
  }
  const listing = Buffer.concat(outputs).toString('latin1');
  const rows = [...listing.matchAll(/:\d+ \d+ (\w+) (\w+) (\w)\0([^\0]+)\0/g)];
  return rows.map(([, from = '', to = '', status, path = '']) => ({ path, status, id: status === 'D' ? from : to }));
}

/** A commit's files by path, each with a function that reads its text. */
export async function filesOf(commit: string, options: GitOptions) {
  const files = [...(await entriesOf(commit, options))].filter(([, entry]) => !entry.startsWith(GITLINK));
  return new Map(
    files.map(([path, entry]) => [readable(path), () => git(['cat-file', 'blob', idOf(entry)], options).then(String)]),
  );
}
