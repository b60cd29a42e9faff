import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { diffCheckpoints } from '../../activities/workspaces/publish';
import { folder } from '../support/files';
import { begun, commitFiles, contents, git, shell, sourceRepo, withEnv } from '../checkpoints/fixtures';

const REPORT = `git status; git ls-files --stage; git for-each-ref; git stash list; git log --all --format='%H %d'
  git fsck --no-dangling`;

const patchOf = async (run, commit) => (await diffCheckpoints({ ...run, commit })).toString();

test('HEAD, commits, branches, tags, stashes and the index survive a move and a roll-back', async () => {
  const run = await begun({ repo: sourceRepo() });
  await run.edit(`git checkout -b side; echo side > s; git add s; git commit -m side; git tag -am Note noted; git gc -q
    git checkout -b fix/ü main; echo fix > a.txt; git commit -am fix; git tag light; git branch -D main`);
  const commit = await run.edit(`for n in 1 2; do echo $n > a.txt; git stash; done
    echo staged > a.txt; git add a.txt; echo unstaged > a.txt; echo n > intended; git add -N intended`);
  const report = shell(run.work, REPORT);
  const moved = await run.moved(commit);
  expect(shell(moved, REPORT)).toBe(report);
  expect(shell(moved, 'git show :a.txt stash@{1}:a.txt side:s')).toBe('staged\n1\nside\n');
  expect(git(run.remote, 'ls-tree', '--name-only', commit)).toBe('.gitignore\na.txt\nintended');
  git(run.remote, 'fsck');

  await run.edit('git reset --hard; git checkout --detach side; git stash clear; git tag -d noted');
  await run.checkout.restore({ base: run.base, commit });
  expect(shell(run.work, REPORT)).toBe(report);
  expect(await run.edit('git status')).toBe(commit);
});

test.each(['merge', 'rebase', 'cherry-pick'])('a %s that stopped at a conflict goes on after a move', async (verb) => {
  const run = await begun({ repo: sourceRepo() });
  const commit = await run.edit(`git checkout -b side; echo side > a.txt; git commit -am side
    git checkout main; echo main > a.txt; git commit -am main; ! git ${verb} side`);
  const moved = await run.moved(commit);
  expect(shell(moved, REPORT)).toBe(shell(run.work, REPORT));
  const finish = `echo both > a.txt; git add a.txt; GIT_EDITOR=true git ${verb} --continue >&2; git log --format='%s %T'`;
  expect(shell(moved, `${finish} | sort`)).toBe(shell(run.work, `${finish} | sort`));
});

test('nothing is read through the links or alternates of the model’s .git, and a broken one is reported', async () => {
  const other = sourceRepo({ private: 'private' });
  const id = git(other, 'rev-parse', 'HEAD');
  const run = await begun({ repo: sourceRepo() });
  const good = await run.edit('git checkout -b mine');
  await run.edit(`echo ${other}/.git/objects >> .git/objects/info/alternates; git branch borrowed ${id}`);
  await run.edit(`ln -s ${other}/.git/objects/${id.slice(0, 2)} .git/objects/; ln -s ${other}/private .git/MERGE_MSG`);
  const commit = await run.edit('echo junk > .git/index; echo 1 > kept');
  expect(run.checkout.takeWarnings()).toEqual([expect.stringContaining('cannot be saved')]);

  const moved = await run.moved(commit);
  expect(shell(moved, 'git branch; git status --short')).toBe('  main\n* mine\n  trunk\n?? kept\n');
  expect(existsSync(join(moved, '.git/MERGE_MSG'))).toBe(false);
  expect(() => git(run.remote, 'cat-file', '-e', id)).toThrow();
  expect(good).not.toBe(run.base);
});

test('the source’s tags are there as they are now, also after a move', async () => {
  const repo = sourceRepo();
  shell(repo, 'git tag gone');
  git(repo, 'tag', '-am', 'First', 'v1');
  const { cacheDir } = await begun({ repo });
  commitFiles(repo, { 'a.txt': 'two\n' });
  git(repo, 'tag', '-d', 'gone');
  const run = await begun({ repo, cacheDir });
  const script = 'git describe; git tag';
  for (const work of [run.work, await run.moved(run.commit)]) expect(shell(work, script)).toBe(shell(repo, script));
  expect(await patchOf(run, run.commit)).toBe('');
});

test('an ignored file is part of the work for as long as the model tracks it', async () => {
  const run = await begun({ repo: sourceRepo({ '.gitignore': '*.lock\n', 'old.lock': '1' }) });
  const names = async (script) =>
    git(run.remote, 'ls-tree', '--name-only', await run.edit(script))
      .split('\n')
      .slice(1);
  expect(await names('echo 1 | tee deps.lock other.lock; git add -f deps.lock')).toEqual(['deps.lock', 'old.lock']);
  expect(await names('rm deps.lock; git rm --cached old.lock')).toEqual([]);
  expect(await names('echo 2 > deps.lock')).toEqual(['deps.lock']);
  expect(await names('git reset')).toEqual(['old.lock']);
});

test('under attributes the files are those of a clone, the patch is git’s, and the bytes survive a move', async () => {
  const repo = sourceRepo({
    '.gitattributes': '* text eol=crlf\n*.id ident\n*.u working-tree-encoding=UTF-16LE\n',
    'a.txt': 'one\ntwo\nthree\n',
    'b.txt': 'b\n',
    'c.txt': 'c\n',
    'x.id': '$Id$\n',
    'y.u': Buffer.from('é\n', 'utf16le'),
  });
  const clone = folder();
  git(clone, 'clone', repo, '.');
  const run = await begun({ repo });
  expect(contents(run.work)).toEqual(contents(clone));
  expect(await run.elsewhere(run.commit)).toEqual(contents(clone));

  await run.edit(String.raw`sed -i s/two/2/ a.txt; git stash; git stash pop; rm b.txt; git checkout -- b.txt`);
  const commit = await run.edit(String.raw`printf 'c\n' > c.txt; printf 'mixed\r\nends\n' > new; printf 'z\0' >> y.u`);
  const files = contents(run.work);
  expect(await run.elsewhere(commit)).toEqual(files);
  const own = shell(run.work, 'git add -A; git diff --cached --binary --full-index');
  expect(await patchOf(run, commit)).toBe(own);
  expect(own).toContain(' one\n-two\n+2\n three\n');

  await run.edit('rm c.txt; git checkout -- c.txt');
  await run.open().restore({ base: run.base, commit });
  expect(contents(run.work)).toEqual(files);
});

test('line ends that the model renormalises are part of the work', async () => {
  const run = await begun({ repo: sourceRepo({ 'a.txt': 'one\r\n' }) });
  await run.edit({ new: 'two\r\n' });
  await run.edit({ '.gitattributes': '* text=auto\n' });
  const commit = await run.edit('git add .; git add --renormalize .; git commit -m Normalise');
  expect(shell(run.work, `git show ${commit}:a.txt ${commit}:new`)).toBe('one\ntwo\n');
  expect(await run.elsewhere(commit)).toEqual(contents(run.work));
});

test('the worker’s core.ignoreCase changes nothing', async () => {
  const HOME = folder({ '.gitconfig': '[core]\nignoreCase = true\n' });
  await withEnv({ HOME }, async () => {
    const run = await begun({ repo: sourceRepo({ readme: '1', README: '2' }) });
    const commit = await run.edit(`echo 3 > ReadMe; HOME=${HOME} git add ReadMe`);
    expect(shell(await run.moved(commit), 'git ls-files; cat README ReadMe readme')).toBe(
      'README\nReadMe\nreadme\n23\n1',
    );
  });
});

test.each([
  [{ name: 'A "B" #1', email: 'a@example.com' }, '[user]\nname = W\nemail = w@example.com', 'A "B" #1 a@example.com'],
  [undefined, '[user]\nname = W\nemail = w@example.com', 'W w@example.com'],
  [undefined, '', 'cyberine noreply@cyberine.invalid'],
])('the author is the configured one, else the worker’s, else a neutral one', async (author, config, expected) => {
  const env = { HOME: folder({ '.gitconfig': config }), GIT_CONFIG_SYSTEM: '/dev/null' };
  const run = await withEnv(env, () => begun({ author }));
  const commit = await run.edit('git commit --allow-empty -m Mine');
  expect(shell(run.work, `git show -s --format='%an %ae' HEAD ${commit}`)).toBe(`${expected}\n${expected}\n`);
});
