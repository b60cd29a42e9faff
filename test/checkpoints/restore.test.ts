import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { RunFault } from '../../activities/support/failures';
import { begun, contents, git, opened, shell, sourceRepo, withEnv, write } from './fixtures';

test('another pod restores from the remote alone, with the work showing as uncommitted', async () => {
  const repo = sourceRepo();
  const run = await begun({ repo });
  const commit = await run.edit({ 'a.txt': 'two\n', 'new.txt': 'new', 'build/out': 'ignored' });
  for (const path of [repo, run.dir, run.cacheDir]) rmSync(path, { recursive: true });

  const other = run.otherPod();
  expect(await other.restore({ base: run.base, commit })).toEqual({ fresh: true });
  expect(contents(other.workTree)).toEqual({ '.gitignore': 'build/\n', 'a.txt': 'two\n', 'new.txt': 'new' });
  expect(git(other.workTree, 'rev-parse', 'HEAD')).toBe(run.base);
  expect(git(other.workTree, 'status', '--short')).toBe(' M a.txt\n?? new.txt');
});

test('restoring the checkpoint that the files are at runs no git, and a writer needs the files restored', async () => {
  const { workspace, work, commit } = await opened();
  const { checkpoint } = await workspace.write(commit, work, async () => write(workspace.root, { a: '1' }));
  await withEnv({ PATH: '/none' }, () => workspace.restore(checkpoint, work));
  await workspace.asWriter(checkpoint, work, async () => write(workspace.root, { a: '2' }));
  await expect(workspace.write(checkpoint, work, async () => ({}))).rejects.toThrow('written to the checkout');
  await workspace.restore(checkpoint, work);
  expect(contents(workspace.root)).toEqual({ a: '1' });
});

test('a checkout whose index has converted entries, as 4854d15 left them, gets its exact bytes back', async () => {
  const run = await begun({ repo: sourceRepo({ '.gitattributes': '* text\n', a: 'one\n' }) });
  write(run.dir, { 'work/a': 'one\r\n', 'git/converted': 'a\0' });
  shell(run.work, 'touch -d yesterday a; GIT_INDEX_FILE=$PWD/../git/index git update-index a');
  expect(await run.open().restore(run)).toEqual({ fresh: false });
  expect(contents(run.work).a).toBe('one\n');
});

test('a restore rolls back unrecorded edits and keeps the files that the checkpoint ignores', async () => {
  const run = await begun({ repo: sourceRepo() });
  const commit = await run.edit({ 'kept.txt': 'kept', 'build/out': 'ignored' });
  const before = contents(run.work);
  shell(
    run.work,
    `echo two > a.txt; rm kept.txt; echo hidden > .gitignore; echo x > hidden; git commit -am mine
    mkdir sub; echo x > sub/.gitignore; echo x > sub/x; git init nested; echo x > nested/x`,
  );
  expect(await run.checkout.restore({ base: run.base, commit })).toEqual({ fresh: false });
  expect(contents(run.work)).toEqual(before);
  expect(git(run.work, 'rev-parse', 'HEAD')).toBe(run.base);
});

test('a new process takes over a checkout that has stale locks', async () => {
  const run = await begun({ repo: sourceRepo() });
  const commit = await run.edit({ 'a.txt': 'two\n', 'build/out': 'ignored' });
  write(run.dir, { 'git/index.lock': '', 'work/.git/index.lock': '', 'work/a.txt': 'half' });
  expect(await run.open().restore({ base: run.base, commit })).toEqual({ fresh: false });
  expect(contents(run.work)).toMatchObject({ 'a.txt': 'two\n', 'build/out': 'ignored' });
  git(run.work, 'commit', '-am', 'Works');
});

test.each([
  ['a corrupt index', (run) => write(run.dir, { 'git/index': 'junk' })],
  ['half a git directory', (run) => rmSync(join(run.dir, 'git/HEAD'))],
  ['no work tree', (run) => rmSync(run.work, { recursive: true })],
  ['no cache', (run) => rmSync(run.cacheDir, { recursive: true })],
])('a checkout with %s is made anew, and the rest of its folder is left alone', async (_, damage) => {
  const run = await begun({ repo: sourceRepo() });
  const commit = await run.edit({ 'a.txt': 'two\n' });
  write(run.dir, { 'run.json': '{}' });
  damage(run);
  expect(await run.open().restore({ base: run.base, commit })).toEqual({ fresh: true });
  expect(contents(run.work)).toEqual({ '.gitignore': 'build/\n', 'a.txt': 'two\n' });
  expect(readFileSync(join(run.dir, 'run.json'), 'utf8')).toBe('{}');
});

test('a pod that comes back cannot overwrite newer work, and can catch up with it', async () => {
  const run = await begun();
  const shared = await run.edit({ a: 'shared' });
  const successor = run.otherPod();
  await successor.restore({ base: run.base, commit: shared });
  write(successor.workTree, { a: 'newer' });
  const newer = await successor.checkpoint();

  await run.edit({ a: 'stale', b: 'stale' });
  expect(await run.elsewhere(newer)).toEqual({ a: 'newer' });
  expect(await run.checkout.restore({ base: run.base, commit: newer })).toEqual({ fresh: false });
  expect(contents(run.work)).toEqual({ a: 'newer' });
});

test('a checkpoint that the remote lacks is a permanent failure', async () => {
  const run = await begun();
  await expect(run.elsewhere('a'.repeat(40))).rejects.toThrow(RunFault);
});
