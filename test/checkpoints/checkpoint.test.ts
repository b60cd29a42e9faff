import { existsSync, readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { folder, programs } from '../support/files';
import { until } from '../support/wait';
import { begun, contents, git, refs, shell, sourceRepo, withEnv, write } from './fixtures';

test('checkpoints form a line on one ref, and an unchanged tree needs no remote', async () => {
  const run = await begun({ repo: sourceRepo() });
  expect(await run.edit({})).toBe(run.commit);
  const first = await run.edit({ 'a.txt': 'two\n' });
  const second = await run.edit({ 'a.txt': 'six\n' });
  expect(git(run.remote, 'rev-list', '--first-parent', second).split('\n')).toEqual([
    second,
    first,
    run.commit,
    run.base,
  ]);
  expect(refs(run.remote)).toHaveLength(2);

  renameSync(run.remote, `${run.remote}.away`);
  expect(await run.edit({ 'a.txt': 'six\n', 'build/out': 'ignored' })).toBe(second);
  expect(run.checkout.at).toBe(second);
  expect(existsSync(run.remote)).toBe(false);
});

test('bytes, modes and names survive attributes and the user’s configuration', async () => {
  const home = folder({
    '.gitconfig': '[core]\nautocrlf = true\nfileMode = false\nsymlinks = false\n[push]\ngpgSign = true\n',
    '.config/git/ignore': '*.txt\n',
  });
  await withEnv({ HOME: home, GIT_INDEX_FILE: join(home, 'index'), GIT_NAMESPACE: 'other' }, async () => {
    const run = await begun({ repo: sourceRepo() });
    await run.edit({
      '.gitattributes': '* text eol=crlf ident\n*.u working-tree-encoding=UTF-16\n',
      'mixed.txt': 'a\r\nb\nc\r$Id: kept $',
      'odd.u': 'abc',
      'with space/файл 名前 🙂': Buffer.from([0, 255, 13, 10]),
      '-dash\n"*\\': 'x',
      'git~1/file': 'x',
    });
    const commit = await run.edit('chmod +x mixed.txt; ln -s /no/where link');
    expect(await run.elsewhere(commit)).toEqual(contents(run.work));
  });
});

test('files, folders and links may take each other’s place', async () => {
  const run = await begun({ repo: sourceRepo({ a: '1', 'b/in': '2', 'c/in': '3', d: '4', e: '5', f: '6' }) });
  const outside = folder({ in: 'outside' });
  await run.edit(`rm -r a b c d e f; mkdir a; echo 1 > a/in; echo 2 > b; ln -s ${outside} c; mkfifo d
    git init e; cd e; echo 5 > in; git add in; git -c user.name=m -c user.email=m@m commit -m in`);
  const commit = await run.edit({ g: '7' });
  expect(await run.elsewhere(commit)).toEqual({ 'a/in': '1\n', b: '2\n', c: `-> ${outside}`, 'e/in': '5\n', g: '7' });
});

test('files in nested repositories are plain files', async () => {
  const run = await begun({ repo: sourceRepo() });
  const commit = await run.edit(`git init app; git init app/lib; git init empty; mkdir app/build
    echo 1 > app/one; echo 2 > app/lib/two; echo 3 > app/build/out`);
  expect(Object.keys(await run.elsewhere(commit))).toEqual(['.gitignore', 'a.txt', 'app/lib/two', 'app/one']);
  expect(await run.edit({})).toBe(commit);
});

test('a new file drops out once it is ignored, but a file of the base never does', async () => {
  const run = await begun({ repo: sourceRepo({ '.gitignore': 'dist/\n', 'dist/app': 'old' }) });
  await run.edit({ 'deps/big': 'x' });
  await run.edit({ '.gitignore': 'dist/\ndeps/\n' });
  await run.edit('rm -r dist');
  const commit = await run.edit({ 'dist/app': 'new', 'dist/extra': 'x' });
  expect(await run.elsewhere(commit)).toEqual({ '.gitignore': 'dist/\ndeps/\n', 'dist/app': 'new' });
});

test('no hook, filter or configuration in the work tree is run', async () => {
  const repo = sourceRepo();
  git(repo, 'update-index', '--add', '--cacheinfo', `160000,${'1'.repeat(40)},module`);
  git(repo, 'commit', '-m', 'Add a submodule');
  const run = await begun({ repo });
  const marks = folder();
  const script = join(programs({ mark: `#!/bin/sh\ntouch ${marks}/ran\n` }), 'mark');

  const commit = await run.edit(`echo '[broken' > .gitmodules.new
    for repo in nested module .; do (
      git init $repo; cd $repo; echo 1 > file; git add file; git -c user.name=m -c user.email=m@m commit -m file
      echo 2 > file; echo '* filter=mark' > .gitattributes; mkdir -p .git/hooks
      for hook in pre-push post-index-change reference-transaction; do cp ${script} .git/hooks/$hook; done
      for key in core.fsmonitor filter.mark.clean filter.mark.smudge; do git config $key ${script}; done
    ) done; mv .gitmodules.new .gitmodules`);
  await run.edit({ 'nested/file': '3', 'module/file': '3' });
  expect(await run.checkout.restore({ base: run.base, commit })).toEqual({ fresh: false });
  expect(readdirSync(marks)).toEqual([]);
  expect(await run.elsewhere(commit)).toMatchObject({ file: '2\n', 'nested/file': '2\n' });
});

test('a deleted or replaced .git does not matter, and a restore makes a new one', async () => {
  const run = await begun({ repo: sourceRepo() });
  const outside = folder({ mine: 'kept' });
  await run.edit('rm -rf .git; echo 1 > one');
  const commit = await run.edit(`ln -s ${outside} .git; echo 2 > two`);
  await run.checkout.restore({ base: run.base, commit });
  expect(git(run.work, 'status', '--short')).toBe('?? one\n?? two');
  expect(contents(outside)).toEqual({ mine: 'kept' });
});

test('a work tree that has become a link is not followed', async () => {
  const run = await begun({ repo: sourceRepo() });
  shell(run.dir, `rm -rf ${run.work}; ln -s ${folder({ private: 'x' })} ${run.work}`);
  expect(await run.elsewhere(await run.edit({}))).toEqual({});
});

test('a checkpoint that is cancelled after its push has landed can be taken again', async () => {
  const run = await begun();
  await run.edit({ a: '1' });
  const hook = join(run.remote, 'hooks', 'post-receive');
  write(run.remote, { 'hooks/post-receive': '#!/bin/sh\nrm "$0"; exec sleep 600\n' });
  shell(run.remote, `chmod +x ${hook}`);
  write(run.work, { a: '2' });
  const cancel = new AbortController();
  const attempt = run.checkout.checkpoint(cancel.signal);
  await until(() => !existsSync(hook));
  cancel.abort(new Error('Cancelled'));
  await expect(attempt).rejects.toThrow('Cancelled');
  expect(await run.elsewhere(await run.edit({ b: '3' }))).toEqual({ a: '2', b: '3' });
});

test('a file past the limit is left out with one warning, and stays on disk through a roll-back', async () => {
  const run = await begun({ repo: sourceRepo() });
  await run.edit({ 'grows [é].log': 'small' });
  const commit = await run.edit('truncate -s 500000001 core a.txt grows*; echo 1 > small');
  const warnings = run.checkout.takeWarnings().map((text) => text.replace(/ is larger than 500 MB.*/, ''));
  expect(warnings.sort()).toEqual(['a.txt', 'core', 'grows [é].log']);
  expect(await run.elsewhere(commit)).toEqual({ '.gitignore': 'build/\n', 'a.txt': 'one\n', small: '1\n' });
  expect([await run.edit({}), run.checkout.takeWarnings()]).toEqual([commit, []]);

  await run.open().restore({ base: run.base, commit });
  expect(shell(run.work, 'stat -c %s core grows* a.txt')).toBe('500000001\n500000001\n4\n');
  expect(await run.elsewhere(await run.edit('rm grows*; echo 2 > core'))).toMatchObject({ core: '2\n' });
});

test('a remote on this machine grows in step with a file that grows', async () => {
  const run = await begun({ repo: sourceRepo() });
  let commit;
  for (let edit = 0; edit < 12; edit++) commit = await run.edit('head -c 300000 /dev/urandom >> server.log');
  // The twelve versions have 23 MB together.
  expect(Number.parseInt(shell(run.remote, 'du -sk'))).toBeLessThan(3 * 3600);
  expect(await run.elsewhere(commit)).toEqual(contents(run.work));
  git(run.remote, 'fsck');
});
