import { posix } from 'node:path';
import type { ActivityInput } from '../../../workflows/contract/activities';
import type { Look } from '../../../workflows/contract/job';
import { ignoredAmongWritten } from '../../pipeline/written-files';
import type { Services } from '../../pod/services';
import type { ActivityContext } from '../../support/activity-context';
import { scrub } from '../../support/secrets';
import { makeCommit, NOBODY, readable, show, treeOf } from '../../workspaces/git/objects';
import { git, type GitOptions } from '../../workspaces/git/run';
import type { RunWorkspace } from '../../workspaces/workspace';
import { commitWork } from '../commits';
import { checkFileTest } from './check-files';
import { concernsOfCommits, findings } from './concerns';
import { gitStream, windowsOf } from './scan';

const MAX_LISTED = 100;
/** Git takes a larger file for a binary one, and so does not read it whole to compare its lines. */
const LARGEST_DIFF = '8m';
const KINDS: Record<string, 'added' | 'deleted' | undefined> = { A: 'added', D: 'deleted' };

type Change = Awaited<ReturnType<typeof changesOf>>[number];

/** Makes the work's commits, keeps them on the checkpoint remote, and says what they hold. It is safe to repeat. */
export async function lookAtWork(
  { checkpoints, runs }: Services,
  input: ActivityInput<'lookAtWork'>,
  { signal }: ActivityContext,
): Promise<Look> {
  const { scope, repo, work, check, earlier } = input;
  const { base } = work;
  const workspace = await runs.enter(scope);
  return checkpoints.withScratchRepository({ repo, folder: workspace.folder, signal }, async (options) => {
    const made = await commitWork(checkpoints, input, options);
    const { commit, since } = made;
    const changes = await changesOf(since, commit, options);
    const concerns = [
      ...(await concernsOfCommits(checkpoints, made, options)),
      ...(await missingFiles(workspace, changes, made, { ...options, signal })),
    ];

    const subdir = scope.workspace.kind === 'checkout' ? scope.workspace.subdir : undefined;
    const isCheckFile = check && checkFileTest(check, subdir);
    const checkFiles = changes.filter(({ path, kind }) => isCheckFile?.(path, kind === 'added'));
    const withOldCheckFiles = checkFiles.length > 0 ? await without(checkFiles, made, options) : undefined;

    const unsaved = [commit, since, withOldCheckFiles ?? base].filter(
      (id) => id !== base && id !== work.since && !earlier.includes(id),
    );
    await checkpoints.remote.keep(work.key, unsaved, options);
    return {
      commit,
      since: since === base ? undefined : since,
      changes: changes.slice(0, MAX_LISTED).map(({ undo, ...change }) => ({ ...change, path: scrub(change.path) })),
      changedFiles: changes.length,
      concerns: concerns.map(({ paths, ...concern }) => concern),
      checkFiles: withOldCheckFiles ? checkFiles.slice(0, MAX_LISTED).map(({ path }) => scrub(path)) : undefined,
      withOldCheckFiles,
    };
  });
}

/** `undo` is the entry that puts a path back as it was. */
async function changesOf(base: string, commit: string, options: GitOptions) {
  const args = ['diff-tree', '-r', '-z', '--no-renames', '--raw', '--numstat', base, commit];
  const output = await git(args, { ...options, settings: { 'core.bigFileThreshold': LARGEST_DIFF } });
  const rows = [
    ...output.toString('latin1').matchAll(/:(\d+) \d+ (\w+) \w+ (\w)\0([^\0]+)\0|(\S+)\t(\S+)\t[^\0]+\0/gy),
  ];
  // The counts follow the entries, in the same order.
  const counts = rows.splice(rows.length / 2).map((row) => ({ added: Number(row[5]), removed: Number(row[6]) }));
  return rows.map(([, mode = '', id = '', status = '', name = ''], at) => ({
    path: readable(name),
    kind: KINDS[status] ?? ('modified' as const),
    ...(!Number.isNaN(counts[at]?.added) && counts[at]),
    undo: [name, `${mode} ${id}`] as const,
  }));
}

/** The work without some of its changes. The commit's id depends on nothing but its files and the base. */
async function without(changes: Change[], { base, commit }: { base: string; commit: string }, options: GitOptions) {
  const tree = await treeOf(new Map(changes.map(({ undo }) => undo)), options, commit);
  const [treeOfBase, time] = (await show('%T %ct', base, options)).split(' ');
  if (tree === treeOfBase) return base;
  const message = 'The work with the check files as they were\n';
  return makeCommit({ tree, parents: [base], message, author: NOBODY, time: Number(time) }, options);
}

/** What the model's checkout has and the commits lack. A pod that has no checkout finds none. */
async function missingFiles(
  workspace: RunWorkspace,
  changes: Change[],
  { since, commit }: { since: string; commit: string },
  options: GitOptions & { signal: AbortSignal },
) {
  const written = await ignoredAmongWritten(workspace, new Set(changes.map(({ path }) => path)), options.signal);
  const ignored = written.flatMap(([path, isSure]) => (isSure ? path : []));
  // What may be a program's output counts only if a new line of the work names it.
  const doubtful = written.flatMap(([path, isSure]) => (isSure ? [] : { path, mention: mentionOf(path) }));
  if (doubtful.length > 0) {
    const diff = ['diff-tree', '--patch', '--unified=0', since, commit, '--', ':!*.gitignore'];
    for await (const { text } of windowsOf(
      gitStream(['-c', `core.bigFileThreshold=${LARGEST_DIFF}`, ...diff], options),
    )) {
      const newLines = readable(text.match(/^\+(?!\+\+ ).*/gm)?.join('\n') ?? '');
      ignored.push(...doubtful.flatMap(({ path, mention }) => (mention.test(newLines) ? path : [])));
    }
  }
  const add =
    'If the work needs it, move it, mend .gitignore or use "git add -f". A change to an installed package belongs in ' +
    'a patch that the setup applies.';
  const shrink = 'If the work needs it, make it smaller, or have a script make it. Otherwise delete it.';
  return [
    ...findings('note', 'The commits lack a file that the agent wrote, because git ignores it:', ignored, add),
    ...findings('note', 'The commits lack a file that is too large to keep:', workspace.tooLargePaths, shrink),
  ];
}

/** Matches `util.sh`, and `lib/util` or `lib.util` as an import has it. A bare `util` may be any word. */
function mentionOf(path: string): RegExp {
  const { dir, name, ext } = posix.parse(path.replace(/[^\w/.-]/g, '.'));
  const folder = dir ? `${posix.basename(dir)}(\\W{1,2}| import )` : '\\./';
  return new RegExp(`(${folder}${name}${ext && `|\\b${name}\\${ext}`})\\b`);
}
