import { join } from 'node:path';
import { preflight } from '../../activities/job/preflight';
import { RunFault } from '../../activities/support/failures';
import { CheckpointStore } from '../../activities/workspaces/checkout';
import { GitError } from '../../activities/workspaces/git/run';
import { signingKeyFiles } from '../../activities/workspaces/git/signing';
import { folder, programs } from '../support/files';
import { temporal } from '../support/rig';
import {
  begun,
  commitAndKeep,
  commitFiles,
  git,
  overSsh,
  publish,
  shell,
  signal,
  sourceRepo,
  withEnv,
  write,
} from '../checkpoints/fixtures';

const branch = 'cyberine/fix';
const requestOf = (repo, { key, base, remote }) => ({ repo, key, base, remote, branch, task: 'Fix it. Closes #3' });
const signingWith = (key) => `[commit]\ngpgSign\n[gpg]\nformat = ssh\n[user]\nsigningKey = ${key}\n`;

test('the same work keeps its id, which any pod pushes, and only the model’s words are defused', async () => {
  const repo = sourceRepo();
  const author = { name: 'Agent', email: 'agent@example.com' };
  const run = await begun({ repo, author });
  const request = requestOf(repo, run);
  await run.edit('echo 1 > b; git add .; git commit -sm "Fixes #3"; seq 9 > b; git commit -am "Fixes #4"');
  const checkpoint = await run.edit({ 'a.txt': 'A\n' });
  const first = await commitAndKeep({ ...request, author, checkpoint });
  const other = await commitAndKeep({ ...request, author, checkpoint: await run.edit({ c: '' }), earlier: [first] });
  const back = await run.edit('rm c; git commit --amend --no-edit --date=2001-01-01T00:00:00');
  expect(other).not.toBe(first);
  expect(await commitAndKeep({ ...request, author, checkpoint: back, earlier: [run.base, other, first] })).toBe(first);

  expect(await publish({ ...request, checkpoint: back, commit: first })).toEqual({ kind: 'pushed', commit: first });
  expect(git(repo, 'log', '--format=%B', `trunk..${branch}`).split(/\n+/)).toEqual([
    'Update a.txt',
    'Fix it. Closes #3',
    'Fixes #\u200b4',
    'Fixes #3',
    'Signed-off-by: Agent <agent@example.com>',
  ]);
  expect(git(repo, 'rev-parse', `${branch}~2`)).toBe(git(run.work, 'rev-parse', 'HEAD^'));
});

test('every commit is signed as the worker’s git says, and neither a retry nor a follow-up repeats one', async () => {
  const repo = sourceRepo();
  const HOME = folder({
    '.gitconfig': `[includeIf "gitdir:${repo}/"]\npath = work\n`,
    work: `${signingWith('~/key.pub')}email = worker@example.com\n`,
  });
  // Unlike those of ed25519, these signatures differ each time.
  shell(HOME, 'ssh-keygen -q -t ecdsa -N "" -f key; echo "worker@example.com $(cat key.pub)" > signers');
  const log = (cwd, format, range) =>
    git(cwd, '-c', `gpg.ssh.allowedSignersFile=${HOME}/signers`, 'log', '--topo-order', `--format=${format}`, range);
  const merge = (name) =>
    `git checkout -b ${name}; echo 1 > ${name}; git add .; git commit -m ${name} --author "A <a@example.com>" ` +
    `--date 2001-01-01T00:00:00+0530; git checkout -; git merge --no-ff -m "Merge ${name}" ${name}`;
  const run = await begun({ repo });
  const request = { ...requestOf(repo, run), checkpoint: await run.edit(merge('one')) };
  const unsigned = await commitAndKeep(request);

  await withEnv({ HOME }, async () => {
    expect(await signingKeyFiles()).toEqual([join(HOME, 'key.pub'), join(HOME, 'key')]);
    const signed = await commitAndKeep({ ...request, earlier: [unsigned] });
    const published = await publish({ ...request, earlier: [signed] });
    expect(published.commit).toBe(signed);
    expect(await publish(request)).toEqual(published);
    const kept = '%T %an %ae %aI %cI %B';
    expect(log(repo, kept, branch)).toBe(log(run.work, kept, 'HEAD'));

    const checkpoint = await run.edit(`${merge('two')}; echo 1 > left`);
    await publish({ ...request, checkpoint, previous: published.commit, message: 'Rest' });
  });
  expect(log(repo, '%G? %ce %s', `trunk..${branch}`).split('\n')).toEqual(
    ['Rest', 'Merge two', 'two', 'Merge one', 'one'].map((subject) => `G worker@example.com ${subject}`),
  );
  expect(git(repo, 'rev-list', '--count', '--merges', branch)).toBe('2');
});

test('commits of the default branch that the model has merged stay as they are', async () => {
  const repo = sourceRepo();
  git(repo, 'branch', 'old');
  git(repo, 'commit', '--allow-empty', '-m', 'Fixes #7');
  const run = await begun({ repo, ref: 'old' });
  const checkpoint = await run.edit(`git fetch ${repo} trunk; git merge --no-ff -m "Fixes #8" FETCH_HEAD; echo 1 > b`);
  await publish({ ...requestOf(repo, run), checkpoint });
  expect(git(repo, 'log', '--format=%s', `trunk..${branch}^`)).toBe('Fixes #\u200b8');
});

test('what would refuse the push is found beforehand, and the source stays as it was', async () => {
  const repo = sourceRepo();
  shell(repo, 'git branch cyberine/a; git branch cyberine/b/c; git checkout -b cyberine/taken');
  commitFiles(repo, { theirs: '' });
  git(repo, 'checkout', '-b', 'cyberine/open', 'trunk');
  const cacheDir = folder();
  const { base, remote } = await begun({ repo, cacheDir });
  const services = {
    checkpoints: new CheckpointStore({ cacheDir, remote }),
    roots: { workspaceRoots: [repo], podsDir: folder() },
    publishing: {},
    client: temporal,
  };
  const before = shell(repo, 'git for-each-ref; git count-objects');
  const verdict = (name, more?, goesOn?) =>
    preflight(
      services,
      { repo, branch: `cyberine/${name}`, ...more },
      base,
      { signal, workflowId: 'none' },
      goesOn,
    ).then(
      () => 'fine',
      (error) => (error instanceof RunFault ? error.message : error),
    );

  const fine = [verdict('new'), verdict('a'), verdict('taken', undefined, true)];
  expect(await Promise.all(fine)).toEqual(Array(3).fill('fine'));
  expect(await verdict('a/fix')).toContain('has a branch cyberine/a:');
  expect(await verdict('b')).toContain('has a branch cyberine/b/c:');
  expect(await verdict('taken')).toContain('Someone else has pushed');
  expect(await verdict('open')).toContain('is checked out');
  const answering = (words) => {
    const script = `for last; do :; done; case "$last" in *receive*) echo "${words}" >&2; exit 1;; esac; sh -c "$last"`;
    const GIT_SSH_COMMAND = join(programs({ ssh: `#!/bin/sh\n${script}\n` }), 'ssh');
    return withEnv({ GIT_SSH_COMMAND }, () => verdict('new', { repo: `ssh://git@host.invalid${repo}` }));
  };
  expect(await answering('It is archived.')).toMatch(/It is archived.*the right to push/s);
  expect(await answering('Connection reset by peer')).toBeInstanceOf(GitError);
  const emptied = folder();
  git(emptied, 'init', '--bare');
  expect(await overSsh(() => verdict('new', { repo: `ssh://git@host.invalid${emptied}` }, true))).toBe('fine');
  const HOME = folder();
  write(HOME, { '.gitconfig': signingWith(join(HOME, 'lost')) });
  expect(await withEnv({ HOME }, () => verdict('new'))).toMatch(/set to sign commits, and cannot.*lost/s);
  expect(shell(repo, 'git for-each-ref; git count-objects')).toBe(before);
});
