import { createReadStream, statSync } from 'node:fs';
import type { Concern } from '../../../workflows/contract/job';
import { oneLine } from '../../../workflows/support/text';
import { REDACTED, scrub } from '../../support/secrets';
import type { CheckpointStore } from '../../workspaces/checkout';
import type { GitState } from '../../workspaces/git/checkpoint-format';
import { fetchLfsFiles } from '../../workspaces/git/lfs';
import { bytes, isAncestor, lines, list, readable } from '../../workspaces/git/objects';
import { git, type GitOptions, gitText } from '../../workspaces/git/run';
import type { Source } from '../../workspaces/git/source';
import { changesIn } from '../../workspaces/publish';
import { findConflicts } from './conflicts';
import { findGenerated } from './generated';
import { type Hit, LARGE_BYTES, scan, sizeOf, type Stream, streamOfObjects } from './scan';

/** The commits after `start`, up to `commit`, with what their checkpoint says of the model's checkout. */
export interface Commits {
  base: string;
  start: string;
  commit: string;
  /** The tips of the base and of the default branch. What they lead to is on the source already, and is other people's. */
  upstream: string[];
  baseTip: string;
  state?: GitState;
  uses?: string;
  source: Source;
}

export type Finding = Concern & { paths: string[] };

const MAX_OF_A_KIND = 5;
const MAX_PATHS = 50;
const MAX_PATH_LENGTH = 200;
const NAMES = "a file's name";
const MESSAGES = "a commit's message or author";

/** Git leaves REBASE_HEAD, MERGE_MSG and their like behind when it has finished, so those are no sign. */
const OPERATIONS = [
  [/^rebase-apply\/applying$/, 'am'],
  [/^rebase-(merge|apply)\//, 'rebase'],
  [/^MERGE_HEAD$/, 'merge'],
  [/^REVERT_HEAD$/, 'revert'],
  [/^(CHERRY_PICK_HEAD|sequencer\/todo)$/, 'cherry-pick'],
] as const;
/** Files that hold secrets in a form that no rule knows. */
const SECRETS_FILE =
  /(^|\/)(\.env(\.[\w.-]+)?|id_(rsa|dsa|ecdsa|ed25519)|\.(netrc|pypirc|pgpass|git-credentials)|[^/]+\.(p12|pfx|jks|ppk))$/;
const SAMPLE_FILE = /\.(example|sample|template|tmpl|dist|defaults?|schema)(\.\w+)?$|\.env\.test$/;

/** What speaks against pushing these commits. It needs no checkout. */
export async function concernsOfCommits(store: CheckpointStore, commits: Commits, options: GitOptions) {
  const { base, start, commit, upstream } = commits;
  const before = [...new Set([base, start, ...upstream])];
  const found = commit === start ? [] : await concernsSince(before, store, commits, options);
  return [...(await stoppedOperation(commits, before, options)), ...found];
}

async function concernsSince(before: string[], store: CheckpointStore, commits: Commits, options: GitOptions) {
  const { start, commit, uses } = commits;
  const range = [commit, ...before.map((id) => `^${id}`)];
  const input = await git(['rev-list', '--objects', '--no-object-names', ...range, '--'], options);
  const rows = (await gitText(['cat-file', '--batch-check'], { ...options, input })).split('\n');
  const objects = rows.filter((row) => / (commit|blob) /.test(row));
  const files = await changesIn(range, options);
  const old = new Set<string>();
  for (const each of files.some(({ status }) => status === 'A') ? before : []) {
    for (const path of await list(['ls-tree', '-r', '-t', '-z', '--name-only', each], options)) old.add(path);
  }
  const atNewPaths = files.filter(({ path, status }) => status === 'A' && !old.has(path));
  const names = [...new Set(atNewPaths.map(({ path }) => path))];
  // A file of the source that has only moved is nothing new.
  const moved = new Set(files.flatMap(({ path, status, id }) => (status === 'D' && old.has(path) ? id : [])));
  for (const row of objects) moved.delete(row.slice(0, 40));
  const added = [...new Set(atNewPaths.flatMap(({ path, id }) => (moved.has(id) ? [] : path)))];
  const large = objects.filter((row) => sizeOf(row) > LARGE_BYTES);

  async function* streams(): AsyncGenerator<Stream> {
    const small = objects.filter((row) => sizeOf(row) <= LARGE_BYTES);
    yield await streamOfObjects(small, options);
    if (large.length > 0) yield { ...(await streamOfObjects(large, options)), isLarge: true };
    yield { chunks: [bytes(lines(names))], parts: [{ id: NAMES, offset: 0 }] };
    if (!uses?.includes('lfs')) return;
    for (const [id, file] of await fetchLfsFiles(range, await store.remote.reach(), options)) {
      yield { chunks: createReadStream(file), parts: [{ id, offset: 0 }], isLarge: statSync(file).size > LARGE_BYTES };
    }
  }
  const hits = await scan(streams(), before, options);

  const pathsOf = (ids: Set<string>) => files.flatMap(({ path, id }) => (ids.has(id) ? path : []));
  const idsOf = (kind: Hit['kind']) => new Set(hits.flatMap((hit) => (hit.kind === kind ? hit.id : [])));
  const placesOf = (kind: Hit['kind']) => {
    const ids = idsOf(kind);
    const inCommit = objects.some((row) => row.includes(' commit ') && ids.has(row.slice(0, 40)));
    return [...pathsOf(ids), ...(ids.has(NAMES) ? [NAMES] : []), ...(inCommit ? [MESSAGES] : [])];
  };
  const { made, doubtful } = findGenerated(added, old, new Set(placesOf('compiled')));
  const inNames = hits.filter(({ id, value }) => id === NAMES && value);
  const hide = (path: string) => inNames.reduce((rest, { value }) => rest.replaceAll(value, REDACTED), path);
  const shown = (paths: string[]) => paths.map((path) => readable(hide(made.get(path) ?? path)));

  const known = placesOf('known');
  const byName = added.filter((path) => SECRETS_FILE.test(path) && !SAMPLE_FILE.test(path));
  const likely = [...placesOf('likely'), ...byName].filter((path) => !known.includes(path));
  const tooLarge = pathsOf(new Set(large.map((row) => row.slice(0, 40))));
  const rewrite =
    'If you have committed it, a further commit does not help, since every commit is pushed: ' +
    `first run "git reset ${start.slice(0, 12)}", which undoes your commits and keeps your files.`;
  const [takeOut, remove] = [`Take it out. ${rewrite}`, `Delete it, or name it in .gitignore. ${rewrite}`];
  const generated = shown([...made.keys()]);
  return [
    ...findings('never', "The commits hold a secret of the worker's in", shown(known), takeOut),
    ...findings('approval', 'The commits seem to hold a key, a token or a password in', shown(likely), takeOut),
    ...findings('approval', 'The commits hold a file of more than 50 MiB:', shown(tooLarge), remove),
    ...findings('approval', 'The commits add what a tool has installed, cached, built or dumped:', generated, remove),
    ...findings('note', 'The commits add a folder that may hold packages or build output:', shown(doubtful), remove),
  ];
}

/** One for each of the first few paths, and one for all the rest. A path ends the sentence that `words` begin. */
export function findings(weight: Concern['weight'], words: string, found: string[], advice: string): Finding[] {
  const all = [...new Set(found)].sort();
  const paths = all.slice(0, MAX_PATHS).map((path) => oneLine(scrub(path), MAX_PATH_LENGTH));
  return paths.slice(0, MAX_OF_A_KIND).map((path, at) => {
    const more = at === MAX_OF_A_KIND - 1 ? all.length - MAX_OF_A_KIND : 0;
    const text = `${words} ${path}${more > 0 ? ` and ${more} more` : ''}.`;
    return { weight, text, advice, paths: paths.slice(at, at + 1 + more) };
  });
}

/** A conflict of `stash pop`, `merge --squash` or `apply --3way` shows only in the index. */
async function stoppedOperation(commits: Commits, before: string[], options: GitOptions): Promise<Finding[]> {
  const { files = {} } = commits.state ?? {};
  // A `revert --no-commit` that has done all that it was asked leaves its REVERT_HEAD too.
  const names = Object.keys(files).filter((name) => name !== 'REVERT_HEAD' || files.MERGE_MSG?.includes('Conflicts:'));
  const operation = OPERATIONS.find(([file]) => names.some((name) => file.test(name)))?.[1];
  const resolve = 'Resolve each conflict that "git status" lists, and "git add" the file.';
  // The commits conclude a merge of the base, so only its conflicts speak against them.
  const merging = /^[\da-f]{40}(?=\s*$)/.exec(files.MERGE_HEAD ?? '')?.[0];
  const mergesBase = operation === 'merge' && merging && (await isAncestor(merging, commits.baseTip, options));
  if (!operation || mergesBase) {
    const paths = (await findConflicts(commits, before, options)).map(readable);
    return findings('never', 'Git has stopped on a conflict in', paths, `Leave no conflict marker. ${resolve}`);
  }
  const name = files['sequencer/todo']?.startsWith('revert') ? 'revert' : operation;
  const advice = `${resolve} Then run "GIT_EDITOR=true git ${name} --continue". Or undo it with "git ${name} --abort".`;
  return [{ weight: 'never', text: `A "git ${name}" has stopped, and is not finished.`, advice, paths: [] }];
}
