import { createHash, randomUUID } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { pathToFileURL } from 'node:url';
import { shellWord } from '../../../workflows/support/text';
import { RunFault } from '../../support/failures';
import { localPath } from './addresses';
import { type Checkpoint, originTips } from './checkpoint-format';
import { setting } from './directory';
import type { ModelRepository } from './model-repository';
import { type Entries, idOf, isAttributesFile, lines, list, makeCommit, NOBODY, readable } from './objects';
import type { Remote } from './remote';
import { git, GitError, type GitOptions, gitOnline, gitText, isDiskFull, silenceSeconds } from './run';
import type { Source } from './source';

/*
 * Keeps Git LFS objects in step with commits. They lie in the `lfs` folder of a git directory. Git LFS itself moves
 * them between repositories, and turns files into pointers and back.
 */

/** A file in git that stands for an LFS object. */
interface Pointer {
  blob: string;
  oid: string;
}

const LARGEST_POINTER = 1023;
const POINTER =
  /^(\w{40}) blob \d+\nversion https:\/\/git-lfs\S+\r?\n(?:ext-.*\n)*oid sha256:([\da-f]{64})\r?\nsize [1-9]/gm;
/** Keeps a command line well within the system's limit. */
const OBJECTS_PER_PUSH = 1000;
const NO_SUCH_OBJECT = /\[404\]|missing object/;
const REFUSED =
  /credentials for|Authorization error|Authentication required|Repository or object not found|\[4(0[13]|13|22)\]|quota|budget|git-lfs-authenticate/i;

/** For the model's git. */
export const lfsFilter = (program = 'git-lfs') => `[filter "lfs"]
  process = ${setting(`${program} filter-process`)}
  required = true
`;

/** For the worker's git. Its settings outrank a .lfsconfig in the work tree, so the filter has no server to ask. */
export function offlineLfsFilter(gitDir: string): string {
  const settings = ['url=file:///dev/null', 'fetchInclude=', 'fetchExclude=', 'skipDownloadErrors=true'];
  const place = `--git-dir=${shellWord(gitDir)}`;
  return lfsFilter(`git ${place} ${settings.map((each) => `-c lfs.${each}`).join(' ')} lfs`);
}

/** Gets the LFS files of a new run's base, whose entries are `entries`. False if the run is to do without Git LFS. */
export async function fetchLfsOfBase(source: Source, base: string, entries: Entries, options: GitOptions) {
  const rules = [...entries].flatMap(([path, entry]) => (isAttributesFile(path) ? idOf(entry) : []));
  if (rules.length === 0 || /^(1|true|yes|on)$/i.test(process.env.GIT_LFS_SKIP_SMUDGE ?? '')) return false;
  const ruleText = await gitText(['cat-file', '--batch'], { ...options, input: lines(rules) });
  if (!/^[^#\n]*\sfilter=lfs\b/m.test(ruleText)) return false;

  await git(['read-tree', base], options);
  const paths = await list(['ls-files', '-z', ':(attr:filter=lfs)'], options);
  await rm(join(options.gitDir, 'index'));
  const pathOf = new Map(paths.map((path) => [idOf(entries.get(path) ?? ''), readable(path)]));
  const pointers = await pointersAmong([...pathOf.keys()], options);
  const refusal = (why: string) =>
    new RunFault(
      `The repo ${source.repo} ${why}. To work with pointers in the place of such files, set GIT_LFS_SKIP_SMUDGE=1 on the worker.`,
    );
  if (!(await isInstalled(options))) {
    if (pointers.length === 0) return false;
    throw refusal('has files in Git LFS, and the worker has no git-lfs');
  }
  // The pod's clone keeps them for later runs, and the checkout gets links to those.
  for (const gitDir of [source.clone, options.gitDir]) {
    await download(pointers, source.address, { gitDir, signal: options.signal });
  }
  const lost = pointers.find((pointer) => !has(pointer, options));
  if (lost) throw refusal(`lacks the Git LFS object of ${pathOf.get(lost.blob) ?? ''}`);
  return true;
}

/** Gets the LFS files of a checkpoint, of its base and of the model's commits. */
export async function fetchLfsOfCheckpoint(remote: Remote, checkpoint: Checkpoint, options: GitOptions) {
  const { base, tree, gitState, state } = checkpoint;
  if (!(await isInstalled(options)))
    throw new GitError('The run has files in Git LFS, and this worker has no git-lfs.');
  const pointers = [
    ...(await pointersIn([`${base}^{tree}`, tree], options)),
    ...(gitState ? await pointersIn([gitState, '--not', base, ...originTips(state)], options) : []),
  ];
  if (!pointers.every((pointer) => has(pointer, options))) await download(pointers, await remote.reach(), options);
}

/** Call it before the commits that `revisions` name are pushed. It takes what only the model's git has from there. */
export async function sendLfs(revisions: string[], from: ModelRepository, to: Remote, options: GitOptions) {
  const pointers = await pointersIn(revisions, options);
  for (const pointer of pointers) {
    const name = placeOf(pointer);
    if (has(pointer, options) || !from.filesAt(name).includes(name)) continue;
    const [draft, file] = [join(options.gitDir, 'lfs', randomUUID()), join(options.gitDir, name)];
    await from.copy(name, draft);
    // The model may have put anything under that name.
    const hash = createHash('sha256');
    await pipeline(createReadStream(draft), hash);
    await mkdir(dirname(file), { recursive: true });
    await (hash.digest('hex') === pointer.oid ? rename(draft, file) : rm(draft));
  }
  await upload(pointers, await to.reach(), options);
}

/** Copies the LFS files of the commits that `revisions` name from one address to another, by way of `options.gitDir`. */
export async function copyLfs(revisions: string[], from: string, to: string, options: GitOptions): Promise<void> {
  const pointers = await pointersIn(revisions, options);
  await download(pointers, from, options);
  await upload(pointers, to, options);
}

/** Gets the LFS files of the commits that `revisions` name. Gives the place of each on disk, by the blob of its pointer. */
export async function fetchLfsFiles(revisions: string[], from: string, options: GitOptions) {
  const pointers = await pointersIn(revisions, options);
  await download(pointers, from, options);
  return new Map(pointers.filter((it) => has(it, options)).map((it) => [it.blob, join(options.gitDir, placeOf(it))]));
}

const placeOf = ({ oid }: Pointer) => `lfs/objects/${oid.slice(0, 2)}/${oid.slice(2, 4)}/${oid}`;
const has = (pointer: Pointer, { gitDir }: GitOptions) => existsSync(join(gitDir, placeOf(pointer)));

/** Gets those of them that the repository at `address` has. */
async function download(pointers: Pointer[], address: string, options: GitOptions): Promise<void> {
  const blobs = new Set(pointers.filter((pointer) => !has(pointer, options)).map(({ blob }) => blob));
  if (blobs.size === 0) return;
  // Git LFS fetches by commit.
  const input = lines([...blobs].map((id) => `100644 blob ${id}\t${id}`));
  const tree = await gitText(['mktree'], { ...options, input });
  const commit = await makeCommit({ tree, parents: [], message: 'Pointers\n', author: NOBODY }, options);
  await exchange(['fetch', '--include=', '--exclude=', 'origin', commit], address, options).catch((error: unknown) => {
    if (!(error instanceof GitError && NO_SUCH_OBJECT.test(error.message))) throw error;
  });
}

/** Sends those of them that are here. */
async function upload(pointers: Pointer[], address: string, options: GitOptions): Promise<void> {
  const oids = [...new Set(pointers.filter((pointer) => has(pointer, options)).map(({ oid }) => oid))];
  while (oids.length > 0) {
    await exchange(['push', '--object-id', 'origin', ...oids.splice(0, OBJECTS_PER_PUSH)], address, options);
  }
}

async function exchange(args: string[], address: string, options: GitOptions): Promise<void> {
  const path = localPath(address);
  const settings = {
    'remote.origin.url': path === undefined ? address : pathToFileURL(path).href,
    'lfs.storage': 'lfs',
    'lfs.fetchRecentAlways': 'false',
    'lfs.locksVerify': 'false',
  };
  // Git LFS gives up on a silent HTTP connection by itself, but not on the ssh that it asks for a token.
  const env = { GIT_LFS_FORCE_PROGRESS: '1' };
  const silenceMs = path === undefined ? silenceSeconds() * 5000 : undefined;
  try {
    await gitOnline(['lfs', ...args], { ...options, settings, env }, silenceMs);
  } catch (error) {
    const isRefusal = error instanceof GitError && REFUSED.test(error.message) && !isDiskFull(error);
    throw isRefusal ? new RunFault(error.message) : error;
  }
}

function isInstalled(options: GitOptions): Promise<boolean> {
  return git(['lfs', 'version'], options).then(
    () => true,
    () => (options.signal?.throwIfAborted(), false),
  );
}

/** The pointers in the commits and trees that these arguments of `git rev-list` name. */
async function pointersIn(revisions: string[], options: GitOptions): Promise<Pointer[]> {
  const flags = ['--objects', '--no-object-names', `--filter=blob:limit=${LARGEST_POINTER + 1}`];
  return pointersAmong((await gitText(['rev-list', ...flags, ...revisions, '--'], options)).split('\n'), options);
}

async function pointersAmong(ids: string[], options: GitOptions): Promise<Pointer[]> {
  const sizes = await gitText(['cat-file', '--batch-check'], { ...options, input: lines(ids) });
  const small = [...sizes.matchAll(/^(\w+) blob (\d+)$/gm)].flatMap(([, id = '', size]) =>
    Number(size) <= LARGEST_POINTER ? id : [],
  );
  const texts = await gitText(['cat-file', '--batch'], { ...options, input: lines(small) });
  const isListed = new Set(small);
  return [...texts.matchAll(POINTER)].flatMap(([, blob = '', oid = '']) => (isListed.has(blob) ? { blob, oid } : []));
}
