import { RunFault } from '../../activities/support/failures';
import { resolveAddress } from '../../activities/workspaces/git/submodules';
import { begun, commitFiles, contents, git, shell, signal, sourceRepo, withSubmodule } from '../checkpoints/fixtures';

test('submodules are checked out at every depth, and an edit inside one is undone with a warning', async () => {
  const run = await begun({ repo: withSubmodule(withSubmodule(sourceRepo())) });
  const files = contents(run.work);
  expect(files).toMatchObject({ 'lib/a.txt': 'one\n', 'lib/lib/a.txt': 'one\n' });
  expect(shell(run.work, 'git status --short; git submodule status --recursive | cut -c1')).toBe(' \n \n');

  const commit = await run.edit({ 'a.txt': 'kept', 'lib/new': '1', 'lib/lib/a.txt': '2', 'lib/lib/build/out': '3' });
  expect(run.checkout.takeWarnings()).toEqual([
    expect.stringMatching(/submodule lib\/lib cannot be kept.*lib\/lib\/a.txt/),
    expect.stringMatching(/submodule lib cannot be kept.*lib\/new/),
  ]);
  expect(contents(run.work)).toEqual({ ...files, 'a.txt': 'kept', 'lib/lib/build/out': '3' });
  expect(await run.checkout.ignoredPaths(signal)).toEqual(['lib/lib/build']);
  expect(await run.elsewhere(commit)).toEqual({ ...files, 'a.txt': 'kept' });

  expect(await run.edit('cd lib; echo 2 > a.txt; git commit -am Mine')).toBe(commit);
  expect(run.checkout.takeWarnings()).toEqual([expect.stringContaining('lib/a.txt')]);
  await run.edit('touch lib/a.txt');
  expect(run.checkout.takeWarnings()).toEqual([]);
});

test('moving a submodule to another commit of its source is kept, and so is removing it', async () => {
  const inner = sourceRepo();
  const run = await begun({ repo: withSubmodule(inner) });
  const newer = commitFiles(inner, { 'a.txt': 'two\n' });
  const bumped = await run.edit(`cd lib; git fetch ${inner}; git checkout FETCH_HEAD`);
  expect(git(run.remote, 'rev-parse', `${bumped}:lib`)).toBe(newer);
  expect(await run.elsewhere(bumped)).toMatchObject({ 'lib/a.txt': 'two\n' });

  expect(git(run.remote, 'ls-tree', await run.edit('rm -r lib'), 'lib')).toBe('');
  expect(git(run.remote, 'ls-tree', await run.edit('git checkout -- lib'), 'lib')).toContain('160000');
  expect(contents(run.work)).toMatchObject({ 'lib/a.txt': 'one\n' });
  expect(run.checkout.takeWarnings()).toEqual([]);
  await run.checkout.restore({ base: run.base, commit: bumped });
  expect(contents(run.work)).toMatchObject({ 'lib/a.txt': 'two\n' });
});

test('a submodule that is not to be checked out stays empty, and a write there gets a warning', async () => {
  const run = await begun({ repo: withSubmodule(sourceRepo(), '../none', 'update = none') });
  expect(await run.edit({ 'lib/u.py': '1' })).toBe(run.commit);
  expect(run.checkout.takeWarnings()).toEqual([expect.stringContaining('not kept')]);
});

test('a submodule’s address is held to the rules for a repo', async () => {
  const inner = sourceRepo();
  for (const [url, reason] of [
    ['ext::true', 'transport helper'],
    ['https://me:secret@example.invalid/a', 'credentials'],
    ['../none', 'no git repository'],
  ]) {
    const error = await begun({ repo: withSubmodule(inner, url) }).catch((error) => error);
    expect(error).toBeInstanceOf(RunFault);
    expect(error.message).toMatch(new RegExp(`submodule lib .*${reason}`));
    expect(error.message).not.toContain('secret');
  }
});

test.each([
  ['../b.git', 'https://example.com/team/a.git/', 'https://example.com/team/b.git'],
  ['../../x/b', 'git@example.com:team/a.git', 'git@example.com:x/b'],
  ['../../../b', 'ssh://git@example.com:22/a', 'ssh://git@example.com:22/b'],
  ['./b', '/srv/a', '/srv/a/b'],
  ['../b', 'file:///srv/a', 'file:///srv/b'],
])('%s in %s is %s', (address, around, resolved) => {
  expect(resolveAddress(address, around)).toBe(resolved);
});
