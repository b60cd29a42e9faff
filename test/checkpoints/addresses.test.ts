import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { RunFault } from '../../activities/support/failures';
import { checkRef, checkRepo, publicRemote } from '../../activities/workspaces/git/addresses';
import { folder } from '../support/files';
import { begun, git, sourceRepo, write } from './fixtures';

test.each([
  'https://example.com/team/app.git',
  'ssh://git@example.com:2222/app',
  'git@example.com:team/app.git',
  'git://[::1]/app',
])('%s is a remote repo', (repo) => {
  expect(checkRepo(repo)).toEqual({});
});

test.each([
  ['', /empty/],
  ['--upload-pack=x', /option/],
  ['ext::sh -c x', /helper/],
  ['fd::3', /helper/],
  ['s3://bucket/app', /scheme/],
  ['ssh://-oOption=x/app', /host/],
  ['ssh://%2doOption/app', /host/],
  ['ssh://-user@example.com/app', /user/],
  ['git@-oOption:app', /ssh address/],
  ['[-oOption]:app', /ssh address/],
  ['file://example.com/app', /file/],
  ['https://example.com/a\nb', /control/],
  ['https://me:secret@example.com/app', /credentials/],
  ['https://secret@example.com/app', /credentials/],
  ['https://example.com/app?token=secret', /credentials/],
  ['ssh://me:secret@example.com/app', /credentials/],
  ['me:secret@example.com:app', /credentials/],
])('the repo %j is refused, without being repeated', (repo, reason) => {
  expect(() => checkRepo(repo)).toThrow(reason);
  expect(() => checkRepo(repo)).not.toThrow(/secret/);
});

test('a local repo is reported as the git directory that would really be read', () => {
  const repo = sourceRepo();
  const root = folder({
    'gitfile/.git': `gitdir: ${repo}/.git\n`,
    'common/HEAD': '',
    'common/commondir': `${repo}/.git`,
  });
  symlinkSync(repo, join(root, 'link'));
  for (const address of [repo, `file://${repo}`, ...['gitfile', 'common', 'link'].map((name) => join(root, name))]) {
    expect(checkRepo(address)).toEqual({ local: join(repo, '.git') });
  }
  git(root, 'clone', '--shared', repo, 'borrower');
  expect(() => checkRepo(join(root, 'borrower'))).toThrow(/borrows/);
});

test('git does not guess its way from a local path to another', async () => {
  const root = folder();
  symlinkSync(sourceRepo(), join(root, 'app.git'));
  const repo = join(root, 'app');
  expect(checkRepo(repo)).toEqual({ local: repo });
  await expect(begun({ repo })).rejects.toThrow(RunFault);
  write(repo, { HEAD: 'junk', 'objects/x': '' });
  await expect(begun({ repo })).rejects.toThrow(RunFault);
});

test('a ref is a plain name', () => {
  for (const ref of ['main', 'team/ü-1', 'v1.2.3', 'refs/pull/1/head', 'HEAD', 'abc123']) checkRef(ref);
  for (const ref of ['', '--all', '+main', 'a:b', 'a*', 'main~1', '^main', 'a..b', 'a b', 'a\n', 'a@{1}']) {
    expect(() => checkRef(ref)).toThrow(RunFault);
  }
});

test.each([
  ['https://me:p@ss@example.com/a.git?token=x', 'https://example.com/a.git'],
  ['https://token@example.com/a.git', 'https://example.com/a.git'],
  ['ssh://git:pass@example.com/a.git', 'ssh://git@example.com/a.git'],
  ['git@example.com:a.git', 'git@example.com:a.git'],
  ['/srv/a@b.git', '/srv/a@b.git'],
])('%s is shown as %s', (remote, shown) => {
  expect(publicRemote(remote)).toBe(shown);
});
