import { chmodSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { RunFault } from '../../activities/support/failures';
import { openAsClone } from '../../activities/workspaces/open';
import {
  begun,
  checkoutIn,
  contents,
  git,
  publish as publishAnywhere,
  shell,
  signal,
  sourceRepo,
  withEnv,
  write,
} from '../checkpoints/fixtures';
import { branch, changed, touched } from '../job/branch';
import { program } from '../support/conda';
import { folder, programs } from '../support/files';
import { startGitea } from '../support/gitea';

const RULES = { '.gitattributes': '*.bin filter=lfs diff=lfs merge=lfs -text\n' };
const COMMIT = 'git -c user.name=Test -c user.email=test@example.com commit';

beforeAll(async () => {
  process.env.PATH = `${dirname(await program('git-lfs'))}:${process.env.PATH}`;
});

/** Its history has a version of the file that its HEAD has not. */
function lfsRepo() {
  const repo = sourceRepo(RULES);
  shell(repo, `git lfs install --local; for v in old new; do echo $v > a.bin; git add .; ${COMMIT} -m $v; done`);
  return repo;
}

const publish = ({ key, base, remote }, repo, checkpoint, previous) =>
  publishAnywhere({ remote, key, repo, base, checkpoint, branch: 'fix', message: 'Fix', previous });

test('LFS files are real files, are stored as pointers, and come back from the remote alone', async () => {
  const repo = lfsRepo();
  const run = await begun({ repo });
  expect(shell(run.work, 'git status --short; cat a.bin; rm a.bin; git checkout -- a.bin; cat a.bin')).toBe(
    'new\nnew\n',
  );
  await run.edit('echo first > b.bin; git add .; git commit -m b; echo second > b.bin; echo "[broken" > .lfsconfig');
  const commit = await run.edit('echo edited > a.bin; rm .lfsconfig');
  expect(git(run.remote, 'show', `${commit}:a.bin`)).toMatch(/^version https:\/\/git-lfs/);

  await publish(run, repo, commit);
  expect(shell(repo, 'git checkout -q fix; cat a.bin b.bin; git checkout -q fix^; cat b.bin')).toBe(
    'edited\nsecond\nfirst\n',
  );
  rmSync(repo, { recursive: true });
  const moved = await run.moved(commit);
  expect(contents(moved)).toEqual(contents(run.work));
  expect(shell(moved, 'git status --short; git stash -q; cat a.bin b.bin')).toBe(' M a.bin\n M b.bin\nnew\nfirst\n');
});

test("a check's checkout has real files, also where the default branch has objects that the remote lacks", async () => {
  const repo = lfsRepo();
  git(repo, 'branch', 'older', 'HEAD^');
  const run = await begun({ repo, ref: 'older' });
  const commit = await run.edit('echo mine > b.bin; git add .; git commit -m b');
  const clone = checkoutIn(run.checkout.store, { key: run.key, dir: folder(), repo, lender: run.checkout.files });
  await openAsClone(clone, { base: run.base, commit }, git(run.work, 'rev-parse', 'HEAD'), signal);
  expect(shell(clone.workTree, 'git status --short; cat a.bin b.bin')).toBe('old\nmine\n');
});

test('a host that wants the object of every pointer that it gets takes the checkpoints', async () => {
  const remote = folder();
  git(remote, 'init', '--bare');
  write(remote, {
    'hooks/pre-receive': String.raw`#!/bin/sh
      read old new ref
      for oid in $(git rev-list --objects --no-object-names $new | git cat-file --batch | sed -n 's/^oid sha256://p'); do
        find lfs -name $oid | grep -q . || { echo LFS objects are missing; exit 1; }
      done`,
  });
  chmodSync(join(remote, 'hooks/pre-receive'), 0o755);
  const run = await begun({ repo: lfsRepo(), remote });
  const commit = await run.edit(
    'echo 1 > b.bin; git add .; git commit -m b; echo 2 > b.bin; git add .; echo 3 > b.bin',
  );
  expect(await run.elsewhere(commit)).toMatchObject({ 'b.bin': '3\n' });
});

test('a lost object, or a worker without git-lfs, is named, unless pointers are asked for', async () => {
  const repo = lfsRepo();
  const PATH = `${programs({ 'git-lfs': '#!/bin/sh\nexit 127\n' })}:${process.env.PATH}`;
  await expect(withEnv({ PATH }, () => begun({ repo }))).rejects.toThrow('the worker has no git-lfs');
  rmSync(join(repo, '.git/lfs/objects'), { recursive: true });
  await expect(begun({ repo })).rejects.toThrow('lacks the Git LFS object of a.bin');
  const run = await withEnv({ GIT_LFS_SKIP_SMUDGE: '1' }, () => begun({ repo }));
  expect(readFileSync(join(run.work, 'a.bin'), 'utf8')).toMatch(/^version /);
});

test('with Gitea as the source and the remote, LFS files move and are published', async () => {
  const gitea = await startGitea();
  try {
    const [source, checkpoints] = [await gitea.createRepo(RULES), await gitea.createRepo()];
    await source.git('lfs', 'install', '--local');
    write(source.dir, { 'a.bin': 'new\n' });
    for (const args of [
      ['add', '.'],
      ['commit', '-m', 'Add'],
      ['push', 'origin', 'main'],
    ])
      await source.git(...args);
    await withEnv(gitea.env, async () => {
      const run = await begun({ repo: source.url, remote: checkpoints.url });
      const commit = await run.edit('git checkout -b mine; git tag -am Mine v1; echo more >> a.bin');
      expect(await run.elsewhere(commit)).toMatchObject({ 'a.bin': 'new\nmore\n' });
      const published = await publish(run, source.url, commit);
      expect(await publish(run, source.url, commit)).toEqual(published);

      await gitea.api('POST', `/repos/${source.project}/branch_protections`, { rule_name: 'fix' });
      const refused = publish(run, source.url, await run.edit({ other: '1' }), published.commit);
      await expect(refused).rejects.toThrow(RunFault);
      await expect(refused).rejects.toThrow('protected');
    });
    await source.git('pull', 'origin', 'fix');
    expect(readFileSync(join(source.dir, 'a.bin'), 'utf8')).toBe('new\nmore\n');
  } finally {
    await gitea.stop();
  }
});

test('the LFS files that others push are real files for a follow-up, and for the check of a join', async () => {
  const { repo, first, next, commit } = await touched({ ...RULES, 'a.txt': 'one\n' });
  shell(repo, 'git lfs install --local');
  const one = await first('echo 1 > mine.bin', { check: 'cat *.bin > all; test "$(grep -c oid all)" = 0' });
  commit(branch, 'echo before > before.bin');
  const two = await next(one, 'grep before before.bin > seen', () => commit(branch, 'echo during > during.bin'));
  expect([two.error, changed(two), git(repo, 'show', `${branch}:seen`)]).toEqual([
    undefined,
    ['mine.bin', 'seen'],
    'before',
  ]);
});
