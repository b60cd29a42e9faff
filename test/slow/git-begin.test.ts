import { existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { RunFault } from '../../activities/support/failures';
import { folder } from '../support/files';
import { begun, commitFiles, contents, git, refs, shell, sourceRepo } from '../checkpoints/fixtures';

test('a scratch workspace starts empty, with a repository that works', async () => {
  const run = await begun();
  expect(contents(run.work)).toEqual({});
  expect(await run.elsewhere(run.commit)).toEqual({});
  shell(run.work, 'git status; git log; echo hi > a; git add a; git commit -m first; git fsck');
  expect(git(run.work, 'rev-parse', 'HEAD^')).toBe(run.base);
  git(run.remote, 'fsck');
});

test('a ref is a branch, a tag or a commit, and by default the source’s HEAD as it is now', async () => {
  const repo = sourceRepo();
  const first = git(repo, 'rev-parse', 'HEAD');
  git(repo, 'tag', '-a', 'v1', '-m', 'v1');
  git(repo, 'branch', 'team/old');
  const second = commitFiles(repo, { 'a.txt': 'two\n' });
  const cacheDir = folder();
  const starts = [undefined, 'v1', 'team/old', first, first.slice(0, 9)];
  const runs = await Promise.all(starts.map((ref) => begun({ repo, ref, cacheDir })));
  expect(runs.map((run) => run.base)).toEqual([second, first, first, first, first]);

  const third = commitFiles(repo, { 'a.txt': 'three\n' });
  expect((await begun({ repo, cacheDir })).base).toBe(third);
  expect(readdirSync(cacheDir)).toHaveLength(1);
});

test('every kind of ref serves again, at once, and after it has moved, been rewritten or been deleted', async () => {
  const repo = sourceRepo();
  const first = git(repo, 'rev-parse', 'HEAD');
  const point = (commit) => {
    git(repo, 'reset', '--hard', commit);
    git(repo, 'branch', '-f', 'team/topic');
    git(repo, 'tag', '-f', 'light');
    git(repo, 'tag', '-fam', 'Release', 'v1');
    git(repo, 'update-ref', 'refs/pull/1/head', commit);
  };
  const names = ['team/topic', 'heads/team/topic', 'refs/heads/team/topic', 'light', 'v1', 'pull/1/head'];
  const shared = { repo, cacheDir: folder(), remote: join(folder(), 'remote.git') };
  const bases = async (refs) =>
    new Set(await Promise.all(refs.map(async (ref) => (await begun({ ...shared, ref })).base)));

  point(first);
  const all = [...names, 'HEAD', first, first.slice(0, 8)];
  expect(await bases([...all, ...all])).toEqual(new Set([first]));
  const second = commitFiles(repo, { 'a.txt': 'two\n' });
  point(second);
  expect(await bases(['team/topic', 'v1'])).toEqual(new Set([second]));
  git(repo, 'commit', '--amend', '-m', 'Rewritten');
  point('HEAD');
  expect(await bases([...names, 'HEAD'])).toEqual(new Set([git(repo, 'rev-parse', 'HEAD')]));

  git(repo, 'branch', '-m', 'team/topic', 'team');
  git(repo, 'tag', '-d', 'v1');
  for (const ref of ['team/topic', 'v1']) await expect(bases([ref])).rejects.toThrow(`has no commit at ${ref}`);
  expect(await bases(['team'])).toEqual(new Set([git(repo, 'rev-parse', 'HEAD')]));
});

test('a repo, ref or checkpoint that does not exist is a permanent failure', async () => {
  const repo = sourceRepo();
  const absent = 'a'.repeat(40);
  for (const start of [
    { repo: join(folder(), 'none') },
    { repo, ref: 'none' },
    { repo, ref: absent },
    { remote: (await begun()).remote, from: { key: 'other', base: absent, commit: absent } },
    { remote: folder({ 'notes.txt': 'mine' }) },
  ]) {
    await expect(begun(start)).rejects.toThrow(RunFault);
  }
});

test('runs that race to make the remote all get their checkpoint onto it', async () => {
  const remote = join(folder(), 'deep', 'remote.git');
  await Promise.all(Array.from({ length: 6 }, () => begun({ remote })));
  expect(refs(remote)).toHaveLength(6);
});

test('a fork starts from any checkpoint of another run, and outlives that run’s refs and source', async () => {
  const repo = sourceRepo();
  const parent = await begun({ repo });
  const commit = await parent.edit({ 'a.txt': 'early' });
  await parent.edit({ 'a.txt': 'late' });
  rmSync(repo, { recursive: true });

  const fork = await begun({ repo, remote: parent.remote, from: { key: parent.key, base: parent.base, commit } });
  for (const ref of refs(parent.remote).filter((ref) => ref.includes(parent.key))) {
    git(parent.remote, 'update-ref', '-d', ref);
  }
  expect(fork).toMatchObject({ base: parent.base, commit });
  expect(git(fork.work, 'status', '--short')).toBe(' M a.txt');
  expect(await fork.elsewhere(commit)).toMatchObject({ 'a.txt': 'early' });
});

test('a shallow clone and a linked work tree serve as sources', async () => {
  const origin = sourceRepo();
  commitFiles(origin, { 'a.txt': 'two\n' });
  const place = folder();
  git(place, 'clone', '--depth=1', `file://${origin}`, 'shallow');
  git(origin, 'worktree', 'add', '--detach', join(place, 'linked'), 'HEAD^');

  const shallow = await begun({ repo: join(place, 'shallow') });
  expect(git(shallow.work, 'log', '--format=%H')).toBe(shallow.base);
  expect(await shallow.elsewhere(await shallow.edit({ b: 'new' }))).toMatchObject({ 'a.txt': 'two\n', b: 'new' });
  expect(contents((await begun({ repo: join(place, 'linked') })).work)).toMatchObject({ 'a.txt': 'one\n' });
});

test('neither the run nor the model’s git changes the source or the cache', async () => {
  const repo = sourceRepo();
  const source = contents(join(repo, '.git'));
  const run = await begun({ repo });
  const cache = contents(run.cacheDir);
  await run.edit('echo x > a.txt; git commit -am x; git gc --prune=now; git push || true');
  expect(contents(join(repo, '.git'))).toEqual(source);
  expect(contents(run.cacheDir)).toEqual(cache);
  expect(run.checkout.readable.every((path) => existsSync(path))).toBe(true);
});
