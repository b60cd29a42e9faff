import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { commitWork } from '../../activities/job/commits';
import { Checkout, CheckpointStore } from '../../activities/workspaces/checkout';
import { takeCheckpoint } from '../../activities/workspaces/checkpoint';
import { newLine } from '../../activities/workspaces/git/remote';
import { mergeCheckpoints } from '../../activities/workspaces/merge';
import { openAtOtherRun, openAtSource, rebuild, rollBack } from '../../activities/workspaces/open';
import { publishBranch } from '../../activities/workspaces/publish';
import { RunWorkspace } from '../../activities/workspaces/workspace';
import { folder, programs } from '../support/files';

export const signal = new AbortController().signal;

const env = () => ({ PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' });
const identity = ['-c', 'user.name=Test', '-c', 'user.email=test@example.com'];

export const git = (cwd, ...args) =>
  execFileSync('git', [...identity, ...args], { cwd, env: env(), encoding: 'utf8', stdio: 'pipe' }).trimEnd();

export const shell = (cwd, script) =>
  execFileSync('sh', ['-ec', script], { cwd, env: env(), stdio: 'pipe' }).toString();

export function write(dir, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
}

export function commitFiles(repo, files) {
  write(repo, files);
  git(repo, 'add', '--all', '--force');
  git(repo, 'commit', '-m', 'Change');
  return git(repo, 'rev-parse', 'HEAD');
}

export function sourceRepo(files = { 'a.txt': 'one\n', '.gitignore': 'build/\n' }) {
  const repo = folder();
  git(repo, 'init', '-b', 'trunk');
  commitFiles(repo, files);
  return repo;
}

/** A repo whose `lib` is `inner` at its HEAD. */
export function withSubmodule(inner, url = `../${basename(inner)}`, more = '') {
  const repo = sourceRepo({ 'a.txt': 'one\n', '.gitmodules': `[submodule "lib"]\npath = lib\nurl = ${url}\n${more}` });
  git(repo, 'update-index', '--add', '--cacheinfo', `160000,${git(inner, 'rev-parse', 'HEAD')},lib`);
  git(repo, 'commit', '-m', 'Add lib');
  return repo;
}

/** Every file below `dir`, outside .git folders, with marks for links and executables. */
export function contents(dir, prefix = '') {
  const found = {};
  for (const name of readdirSync(dir).filter((name) => name !== '.git')) {
    const path = join(dir, name);
    const entry = lstatSync(path);
    if (entry.isDirectory()) Object.assign(found, contents(path, `${prefix}${name}/`));
    else if (entry.isSymbolicLink()) found[prefix + name] = `-> ${readlinkSync(path)}`;
    else if (entry.isFile()) found[prefix + name] = (entry.mode & 0o100 ? '+x ' : '') + readFileSync(path, 'latin1');
  }
  return found;
}

export const refs = (remote) => git(remote, 'for-each-ref', '--format=%(refname)').split('\n').filter(Boolean);

/** A checkout with its operations, each tried once, so that a test sees their errors. */
export function checkoutIn(store, run) {
  const checkout = new Checkout(store, run);
  return Object.assign(checkout, {
    workTree: checkout.files.path,
    begin: ({ ref, from }) => (from ? openAtOtherRun(checkout, from, signal) : openAtSource(checkout, ref, signal)),
    checkpoint: (abort = signal) => takeCheckpoint(checkout, abort),
    async restore(revision) {
      const fresh = !(await rollBack(checkout, revision, signal));
      if (fresh) await rebuild(checkout, revision, signal);
      return { fresh };
    },
  });
}

/** Runs an operation on a pod that has nothing but the remote. */
function onNewPod({ remote, repo, author }, operation) {
  const store = new CheckpointStore({ cacheDir: folder(), remote, author });
  return store.withScratchRepository({ repo, folder: folder(), signal }, (options) => operation(store, options));
}

export const merge = (request) => onNewPod(request, (store, options) => mergeCheckpoints(store, request, options));

function commitsOf(store, { repo, branch, message, previous, earlier = [], commit, ...work }, options) {
  const plan = branch && { repo, branch, message, previous: previous && { branch, commit: previous } };
  return commitWork(store, { repo, work: { task: '', ...work }, plan, earlier, commit }, options);
}

/** Makes the commits and keeps them on the remote, as a look does. */
export const commitAndKeep = (request) =>
  onNewPod(request, async (store, options) => {
    const { commit } = await commitsOf(store, request, options);
    await store.remote.push([`${commit}:${newLine(request.key)}`], options);
    return commit;
  });

export const publish = (request, holdBack = async () => undefined) =>
  onNewPod(request, async (store, options) => {
    const publication = { ...request, ...(await commitsOf(store, request, options)) };
    return publishBranch(store, publication, () => holdBack(publication, options), options);
  });

/** Runs `action` with an `ssh` that runs its command on this machine. */
export function overSsh(action) {
  const ssh = join(programs({ ssh: '#!/bin/sh\nfor last; do :; done; exec sh -c "$last"\n' }), 'ssh');
  return withEnv({ GIT_SSH_COMMAND: ssh }, action);
}

/** A run that has begun. `otherPod()` gives its checkout on a pod that shares only the remote. */
export async function begun({
  repo,
  ref,
  from,
  remote = join(folder(), 'remote.git'),
  cacheDir = folder(),
  author,
} = {}) {
  const key = randomUUID();
  const dir = join(folder(), 'run');
  const open = () => checkoutIn(new CheckpointStore({ cacheDir, remote, author }), { key, dir, repo });
  const otherPod = () => checkoutIn(new CheckpointStore({ cacheDir: folder(), remote }), { key, dir: folder(), repo });
  const checkout = open();
  const { base, commit } = await checkout.begin({ ref, from });
  const work = checkout.workTree;

  /** Changes files, by a script or as `{ path: content }`, and takes a checkpoint. */
  const edit = (change) => {
    if (typeof change === 'string') shell(work, change);
    else write(work, change);
    return checkout.checkpoint();
  };
  /** The work tree of another pod that has restored `commit`. */
  const moved = async (commit) => {
    const other = otherPod();
    await other.restore({ base, commit });
    return other.workTree;
  };
  const elsewhere = async (commit) => contents(await moved(commit));
  return { key, dir, remote, cacheDir, checkout, work, base, commit, open, otherPod, edit, moved, elsewhere };
}

export async function withEnv(variables, action) {
  const before = { ...process.env };
  Object.assign(process.env, variables);
  try {
    return await action();
  } finally {
    for (const name of Object.keys(variables)) delete process.env[name];
    Object.assign(process.env, before);
  }
}

/** A run that has begun, as the activities see it, with no sandbox. `reopen()` gives it on another pod. */
export async function opened({ repo, subdir, remote = join(folder(), 'remote.git') } = {}) {
  const key = randomUUID();
  const reopen = (base) =>
    RunWorkspace.open({ key, rootId: 'root', workspace: { kind: 'checkout', repo, subdir, base } }, folder(), {
      checkpoints: new CheckpointStore({ cacheDir: folder(), remote }),
      sandbox: { confine: (places) => places },
      workspaceRoots: [dirname(folder())],
      podsDir: folder(),
    });
  const workspace = await reopen();
  const { base, commit } = await workspace.begin({}, signal);
  const work = { signal, confirm: async () => undefined };
  return { key, remote, workspace, work, base, commit, reopen: () => reopen(base) };
}
