import { basename, join } from 'node:path';
import { openAsClone, writeCommit } from '../../activities/workspaces/open';
import { folder } from '../support/files';
import {
  begun,
  checkoutIn,
  commitFiles,
  contents,
  git,
  refs,
  shell,
  signal,
  sourceRepo,
  withSubmodule,
} from '../checkpoints/fixtures';

const namesIn = (work) => git(work, 'for-each-ref', '--format=%(refname:lstrip=1)').split('\n');

test('the starting and the default branch are named as in a clone, and their history is pushed once', async () => {
  const repo = sourceRepo();
  const base = git(repo, 'rev-parse', 'HEAD');
  git(repo, 'branch', 'team/é');
  git(repo, 'branch', 'other');
  const tip = commitFiles(repo, { 'a.txt': 'two\n' });
  const shared = { repo, cacheDir: folder(), remote: join(folder(), 'remote.git') };
  const run = await begun({ ...shared, ref: 'team/é' });
  const moved = await run.moved(await run.edit('git commit --allow-empty -m Mine'));
  const ask =
    'git rev-parse origin/HEAD origin/trunk trunk origin/team/é; git symbolic-ref refs/remotes/origin/HEAD; git branch --show-current; git fsck --no-dangling';
  expect(shell(moved, ask)).toBe(`${tip}\n${tip}\n${tip}\n${base}\nrefs/remotes/origin/trunk\nmain\n`);
  // A later push leaves out whatever a ref of the remote leads to, if the pod has that ref's commit.
  expect(refs(run.remote).map((ref) => git(run.remote, 'rev-parse', ref))).toContain(tip);

  git(repo, 'branch', '-m', 'trunk', 'main');
  const [onBranch, onCommit] = await Promise.all(['other', base].map((ref) => begun({ ...shared, ref })));
  expect(shell(onBranch.work, 'git branch --show-current; git rev-parse main')).toBe(`other\n${tip}\n`);
  expect(shell(onCommit.work, 'git rev-parse HEAD origin/main')).toBe(`${base}\n${tip}\n`);
});

test("a commit is checked out as a clone has it, with the source's refs and none of the model's", async () => {
  const inner = sourceRepo();
  const repo = withSubmodule(inner);
  shell(
    repo,
    `echo '*.bat eol=crlf' > .gitattributes; echo 1 | tee run.bat > kept; git add .gitattributes run.bat kept`,
  );
  git(repo, 'commit', '-m', 'More');
  git(repo, 'tag', '-am', 'Release', 'v1');
  const run = await begun({ repo });
  const checkpoint = await run.edit(`git tag -d v1; git tag mine; git branch side; git branch -rd origin/trunk
    printf '2\\r\\n' > run.bat; git config -f .gitmodules submodule.lib.url ../${basename(sourceRepo({ b: '' }))}
    git rm a.txt; git commit -am Mine; echo 3 > kept; git stash`);
  const commit = git(run.work, 'rev-parse', 'HEAD');
  const revision = { base: run.base, commit: checkpoint };
  const clone = checkoutIn(run.checkout.store, { key: run.key, dir: folder(), repo, lender: run.checkout.files });

  await openAsClone(clone, revision, commit, signal);
  expect(shell(clone.workTree, 'git rev-parse HEAD main; git status --short')).toBe(`${commit}\n${run.base}\n`);
  const names = 'heads/cyberine-check heads/main heads/trunk remotes/origin/HEAD remotes/origin/trunk tags/v1';
  expect(namesIn(clone.workTree).join(' ')).toBe(names);
  const files = contents(clone.workTree);
  expect(files).toEqual({ ...contents(run.work), 'run.bat': '2\r\n', 'lib/a.txt': 'one\n' });

  await openAsClone(clone, revision, run.base, signal);
  shell(clone.workTree, 'echo setup | tee kept a.txt run.bat > new');
  await writeCommit(clone, revision, commit, signal, run.base);
  expect(contents(clone.workTree)).toEqual({ ...files, kept: 'setup\n', new: 'setup\n' });
});
