import { chmodSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { OpenRuns } from '../../activities/pod/open-runs';
import { RunFault } from '../../activities/support/failures';
import { CheckpointStore } from '../../activities/workspaces/checkout';
import { diffCheckpoints } from '../../activities/workspaces/publish';
import { folder, programs } from '../support/files';
import { until } from '../support/wait';
import { begun, checkoutIn, commitFiles, git, opened, refs, sourceRepo, withEnv, write } from '../checkpoints/fixtures';

const away = { name: 'GitError', message: expect.stringContaining('is not there') };

function hook(remote, script) {
  write(remote, { 'hooks/pre-receive': `#!/bin/sh\n${script}\n` });
  chmodSync(join(remote, 'hooks/pre-receive'), 0o755);
}

test.each(['missing', 'an empty mount point'])('no pod replaces a remote that is %s for a while', async (kind) => {
  const run = await begun();
  const { base, remote, cacheDir } = run;
  const commit = await run.edit({ a: '1' });
  renameSync(remote, `${remote}.away`);
  if (kind !== 'missing') mkdirSync(remote);

  await expect(run.edit({ a: '2' })).rejects.toMatchObject(away);
  await expect(begun({ remote, cacheDir })).rejects.toMatchObject(away);
  await expect(begun({ remote, from: { key: run.key, base, commit } })).rejects.toMatchObject(away);
  await expect(diffCheckpoints({ ...run, commit })).rejects.toMatchObject(away);
  const successor = new CheckpointStore({ cacheDir: folder(), remote });
  const checkout = (key) => checkoutIn(successor, { key, dir: folder() });
  await expect(checkout(run.key).restore({ base, commit })).rejects.toMatchObject(away);
  await expect(checkout('new').begin({})).rejects.toMatchObject(away);
  expect(existsSync(remote) ? readdirSync(remote) : []).toEqual([]);

  renameSync(`${remote}.away`, remote);
  expect(await run.elsewhere(await run.edit({}))).toEqual({ a: '2' });
});

test('a stand-in that a new pod made gets no checkpoints of older pods, but a remote made by hand does', async () => {
  const run = await begun();
  rmSync(run.remote, { recursive: true });
  await begun({ remote: run.remote });
  await expect(run.edit({ a: '1' })).rejects.toThrow('is not the repository that was there before');
  expect(refs(run.remote).join()).not.toContain(run.key);

  rmSync(run.remote, { recursive: true });
  git(folder(), 'init', '--bare', run.remote);
  expect(await run.elsewhere(await run.edit({}))).toEqual({ a: '1' });
});

test('a call waits for a remote that is away, and says why', async () => {
  const { workspace, work, remote, commit } = await opened();
  renameSync(remote, `${remote}.away`);
  const call = workspace.write(commit, work, async () => write(workspace.path, { a: '1' }));
  expect(await until(() => work.waitingFor)).toContain(`${remote} is not there`);
  renameSync(`${remote}.away`, remote);
  expect(git(remote, 'show', `${(await call).checkpoint}:a`)).toBe('1');
  expect(work.waitingFor).toBeUndefined();
});

test('a full disk is reported at once, and waited out if undoing the call did not help', async () => {
  const { workspace, work, remote, commit } = await opened();
  const edit = async () => {
    await workspace.restore(commit, work);
    return workspace.write(commit, work, async () => write(workspace.path, { a: '1' }));
  };
  hook(remote, 'echo text | cat > /dev/full || { echo No space left on device; exit 1; }');
  await expect(edit()).rejects.toThrow(/undone.*No space left/s);
  const second = edit();
  expect(await until(() => work.waitingFor)).toContain('No space left');
  hook(remote, 'true');
  expect(await second).toHaveProperty('checkpoint');
});

test('what no retry can mend is a permanent failure, in git’s words', async () => {
  const origin = sourceRepo();
  commitFiles(origin, { 'a.txt': 'two\n' });
  git(origin, 'config', 'uploadpack.allowFilter', 'true');
  const place = folder();
  git(place, 'clone', '--filter=blob:none', '--no-checkout', `file://${origin}`, 'partial');
  git(place, 'clone', '--depth=1', `file://${origin}`, 'shallow');
  for (const name of ['plain', 'declining', 'hiding']) git(place, 'init', '--bare', name);
  hook(join(place, 'declining'), 'echo Not on a Friday; exit 1');
  git(join(place, 'hiding'), 'config', 'receive.hideRefs', 'refs/cyberine');
  // Only root could give a folder away, so git is told to take every repository for another user's.
  const real = git(place, '--exec-path');
  const path = programs({ git: `#!/bin/sh\nGIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec ${real}/git "$@"\n` });

  for (const [start, words, env = {}] of [
    [{ repo: join(place, 'partial') }, /promisor|lazy fetching/],
    [{ repo: join(place, 'shallow'), remote: join(place, 'plain') }, /shallow update not allowed/],
    [{ remote: join(place, 'declining') }, /Not on a Friday/],
    [{ remote: join(place, 'hiding') }, /hidden ref/],
    [{ repo: origin }, /dubious ownership/, { PATH: `${path}:${process.env.PATH}`, HOME: place }],
  ]) {
    const error = await withEnv(env, () => begun(start)).catch((error) => error);
    expect(error.message).toMatch(words);
    expect(error).toBeInstanceOf(RunFault);
  }
});

test('a run is released before its files are gone, and a pod that stops waits for them', async () => {
  const dir = folder();
  const gate = join(folder(), 'gate');
  const slow = programs({ rm: `#!/bin/sh\nuntil [ -e ${gate} ]; do sleep 0.05; done; exec /bin/rm "$@"\n` });
  const checkpoints = new CheckpointStore({ cacheDir: folder(), remote: folder() });
  const runs = new OpenRuns({ dir, checkpoints, onChange() {}, async onRelease() {} });
  const key = crypto.randomUUID();
  await runs.enter({ key, rootId: 'root', workspace: { kind: 'checkout' } });

  await withEnv({ PATH: `${slow}:${process.env.PATH}` }, () => runs.release(key));
  await runs.sweep();
  expect(readdirSync(dir)).toHaveLength(1);
  const stopped = runs.releaseAll();
  write('/', { [gate]: '' });
  await stopped;
  expect(existsSync(dir)).toBe(false);
});
