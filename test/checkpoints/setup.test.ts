import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { RunFault } from '../../activities/support/failures';
import { folder } from '../support/files';
import { commitFiles, contents, git, opened, shell, signal, sourceRepo } from './fixtures';

const files = { 'a.txt': 'one\n', lock: 'v1\n', '.gitignore': 'deps/\n*.log\n' };

test('a new checkout is prepared at the starting commit, and only ignored files stay of that', async () => {
  const repo = sourceRepo(files);
  const seen = [];
  const prepareBase = async (workspace) => {
    const script = `git rev-parse HEAD; git status --short; cat a.txt
      mkdir -p deps/x out; echo 1 > deps/x/y; echo 2 > out/z.log; echo v2 > lock; echo stray | tee stray > new; rm a.txt`;
    const blobs = await workspace.baseBlobs(signal);
    seen.push([shell(workspace.root, script), await workspace.ignoredPaths(signal), blobs.get('lock')]);
  };
  const { workspace, work, base, commit, reopen } = await opened({ repo });
  await workspace.restore(commit, work, () => prepareBase(workspace), true);
  const prepared = { ...files, 'deps/x/y': '1\n', 'out/z.log': '2\n' };
  expect(contents(workspace.root)).toEqual(prepared);
  expect(await workspace.write(commit, work, async () => ({}))).toEqual({});
  const edit = async () => void shell(workspace.root, 'echo two > a.txt; echo mine > new');
  const { checkpoint } = await workspace.write(commit, work, edit);
  await workspace.restore(commit, work, () => prepareBase(workspace));
  expect(seen).toHaveLength(1);

  const moved = await reopen();
  await expect(moved.restore(checkpoint, work, () => Promise.reject(new Error('No luck')))).rejects.toThrow('No luck');
  await moved.restore(checkpoint, work, () => prepareBase(moved));
  expect(contents(moved.root)).toEqual({ ...prepared, 'a.txt': 'two\n', new: 'mine\n' });
  const each = [`${base}\none\n`, ['deps', 'out/z.log'], git(repo, 'rev-parse', 'HEAD:lock')];
  expect(seen).toEqual([each, each]);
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
