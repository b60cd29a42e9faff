import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { RunFault } from '../../activities/support/failures';
import { addSecret } from '../../activities/support/secrets';
import { folder } from '../support/files';
import { commitFiles, contents, git, opened, shell, signal, sourceRepo } from './fixtures';

const files = { 'a.txt': 'one\n', lock: 'v1\n', '.gitignore': 'deps/\n*.log\n' };

test("a checkout is prepared at the starting commit, and the setup's new files stay, out of the work", async () => {
  const repo = sourceRepo(files);
  const seen = [];
  const prepareBase = async (workspace) => {
    const script = `git rev-parse HEAD; git status --short; git tag; cat a.txt; mkdir -p deps out/in empty
      echo 1 | tee deps/y out/in/z out/made new 'é [*] ' > 'line\nbreak'; echo v2 > lock; rm a.txt`;
    seen.push([shell(workspace.root, script), await workspace.changes(signal)]);
  };
  const { workspace, work, base, commit, remote, reopen } = await opened({ repo });
  const edit = (place, at, script) => place.write(at, work, async () => void shell(place.root, script));
  const added = (checkpoint) => git(remote, 'diff', '--name-only', '--diff-filter=A', base, checkpoint);
  await workspace.restore(commit, work, () => prepareBase(workspace), true);
  const left = ['deps/y', 'out/in/z', 'out/made', 'new', 'é [*] ', 'line\nbreak'].map((path) => [path, '1\n']);
  const prepared = { ...files, ...Object.fromEntries(left) };
  expect(await edit(workspace, commit, 'git add -A; git stash -u')).toEqual({});
  expect(contents(workspace.root)).toEqual(prepared);

  const mine = 'git tag mine; echo mine | tee new out/more > out/in/z; git add -A; git add -f new out/in/z';
  const { checkpoint } = await edit(workspace, commit, mine);
  expect(added(checkpoint)).toBe('new\nout/in/z');
  await workspace.restore(commit, work, () => prepareBase(workspace));
  expect([seen.length, contents(workspace.root)['out/made']]).toEqual([1, '1\n']);

  const moved = await reopen();
  await expect(moved.restore(checkpoint, work, () => Promise.reject(new Error('No luck')))).rejects.toThrow('No luck');
  await moved.restore(checkpoint, work, () => prepareBase(moved));
  expect(contents(moved.root)).toEqual({ ...prepared, new: 'mine\n', 'out/in/z': 'mine\n' });
  // A checkpoint's files stay in the work even where the index lacks them, as in one that had another setup.
  expect(added((await edit(moved, checkpoint, 'git reset; touch out/more out/in/more')).checkpoint)).toBe(
    'new\nout/in/z',
  );
  const paths = ['deps', 'empty', 'line\nbreak', 'new', 'out', 'é [*] '];
  const each = [`${base}\none\n`, { added: paths, edited: true }];
  expect(seen).toEqual([each, each]);
});

test("a setup's files stay out of the work against a rule with !, and none that git would see keeps a secret", async () => {
  const start = { '.gitignore': '*\n!*/\n!*.c\n!.npmrc\n', 'api/.npmrc': 'fund=false\n' };
  const { workspace, work, commit } = await opened({ repo: sourceRepo(start) });
  const setUp = async () => {
    shell(
      workspace.root,
      `mkdir out; touch out/id.c gen.c; echo ${addSecret('setup-0123456789')} | tee api/.npmrc > .npmrc`,
    );
    await workspace.undoSecrets(signal);
  };
  await workspace.restore(commit, work, setUp, true);
  expect(contents(workspace.root)).toEqual({ ...start, 'out/id.c': '', 'gen.c': '' });
  expect(await workspace.write(commit, work, async () => void shell(workspace.root, 'touch out/more.c'))).toEqual({});
});

test('a subdir is where the agent starts, for as long as it is a folder of the checkout', async () => {
  const repo = sourceRepo({ 'packages/api/a': '1' });
  const { workspace } = await opened({ repo, subdir: './packages/api/' });
  const { root } = workspace;
  expect(workspace.confinement).toMatchObject({ root, workspace: join(root, 'packages/api') });
  shell(root, `rm -r packages; ln -s ${folder({ 'api/a': '' })} packages`);
  expect([workspace.path, workspace.confinement.workspace]).toEqual([root, root]);

  symlinkSync(folder(), join(repo, 'out'));
  commitFiles(repo, {});
  for (const subdir of ['none', 'packages/api/a', 'out', '..', 'packages/../..', '/etc', '.git']) {
    const error = await opened({ repo, subdir }).catch((error) => error);
    expect(error).toBeInstanceOf(RunFault);
    expect(error.message).toContain(`subdir "${subdir}"`);
  }
});
