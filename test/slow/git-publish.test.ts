import { spawnSync } from 'node:child_process';
import { chmodSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { RunFault } from '../../activities/support/failures';
import { CheckpointStore } from '../../activities/workspaces/checkout';
import { readable } from '../../activities/workspaces/git/objects';
import { changesIn, filesOf } from '../../activities/workspaces/publish';
import { folder } from '../support/files';
import { until } from '../support/wait';
import {
  begun,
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

const author = { name: 'Agent', email: 'agent@example.com' };
const branch = 'cyberine/fix';

const touched = async ({ start, commit }, options) =>
  (await changesIn([commit, `^${start}`], options)).map(({ status, path }) => `${status} ${readable(path)}`);

function publisher(repo, { key, base, remote }) {
  const at = (checkpoint, more, holdBack) =>
    publish({ remote, author, key, repo, base, checkpoint, branch, message: 'Leftovers', ...more }, holdBack);
  return { publish: at, paths: (checkpoint) => at(checkpoint, {}, touched) };
}

const history = (repo) => git(repo, 'log', '--format=%an: %s', '--name-only', `trunk..${branch}`).replace(/\n+/g, ' ');

test('the model’s commits and one more are pushed, and a repeat changes nothing', async () => {
  const repo = sourceRepo();
  const run = await begun({ repo, author });
  const { publish, paths } = publisher(repo, run);
  expect(await publish(run.commit)).toEqual({ kind: 'unchanged' });
  await run.edit('echo 1 > cï.yml; git add .; git commit -m Add');
  const checkpoint = await run.edit('git rm cï.yml; git commit -m Remove; echo two > a.txt');
  expect(await paths(checkpoint)).toEqual(['M a.txt', 'D cï.yml', 'A cï.yml']);
  expect(git(repo, 'branch', '--list', branch)).toBe('');

  const published = await publish(checkpoint);
  expect(published).toEqual({ kind: 'pushed', commit: git(repo, 'rev-parse', branch) });
  expect(history(repo)).toMatch(/^Agent: Leftovers a.txt Agent: Remove \S+ Agent: Add \S+$/);
  expect(git(repo, 'rev-parse', `${branch}^`)).toBe(git(run.work, 'rev-parse', 'HEAD'));
  expect(await publish(checkpoint, { message: 'Other words' })).toEqual(published);
  expect(await publish(checkpoint, { branch: 'again' })).toEqual(published);

  const clean = await run.edit('git commit -am All');
  expect(await publish(clean, { branch: 'clean' })).toEqual({
    kind: 'pushed',
    commit: git(run.work, 'rev-parse', 'HEAD'),
  });
  await publish(await run.edit('git checkout --orphan lone; git commit -m Lone'), { branch: 'lone' });
  expect(git(repo, 'log', '--format=%s', 'lone')).toBe('Leftovers\nChange');
});

test('follow-ups add to the branch, and a push never goes over a commit of others', async () => {
  const repo = sourceRepo();
  let run = await begun({ repo, author });
  let checkpoint = run.commit;
  let previous;
  const followUp = async (script) => {
    run = await begun({ repo, author, remote: run.remote, from: { key: run.key, base: run.base, commit: checkpoint } });
    checkpoint = await run.edit(script);
    return publisher(repo, run).publish(checkpoint, { previous });
  };
  for (const n of [1, 2, 3]) {
    previous = (await followUp(`echo ${n} | tee a.txt left${n}; git commit -m Step${n} a.txt`)).commit;
  }
  const steps = [3, 2, 1].map((n) => `Agent: Leftovers left${n} Agent: Step${n} a.txt`);
  expect(history(repo)).toBe(steps.join(' '));
  expect(await followUp('true')).toEqual({ kind: 'unchanged' });

  git(repo, 'checkout', branch);
  const theirs = commitFiles(repo, { theirs: '1' });
  git(repo, 'checkout', 'trunk');
  await expect(followUp('echo 4 > a.txt')).rejects.toThrow(`deleted the branch ${branch}`);
  await expect(publisher(repo, run).publish(checkpoint)).rejects.toThrow(RunFault);
  expect(git(repo, 'rev-parse', branch)).toBe(theirs);
});

test('a refused push is permanent and in git’s words, and a checked-out branch is never moved', async () => {
  const repo = sourceRepo();
  git(repo, 'config', 'receive.denyCurrentBranch', 'updateInstead');
  const run = await begun({ repo });
  const checkpoint = await run.edit({ 'a.txt': 'two\n' });
  const refusal = (branch) =>
    publisher(repo, run)
      .publish(checkpoint, { branch })
      .catch((error) => error);
  const errors = [await refusal('trunk'), await refusal('a:b'), await refusal('trunk/below')];
  write(repo, { '.git/hooks/update': '#!/bin/sh\necho Protected without _workflow_ scope; exit 1\n' });
  chmodSync(join(repo, '.git/hooks/update'), 0o755);
  errors.push(await refusal(branch));

  const words = ['checked out', 'not the name', 'exists; cannot create', 'Protected'];
  expect(errors[3].message).toContain("Give the worker's git the workflow scope");
  expect(errors).toMatchObject(words.map((text) => ({ message: expect.stringContaining(text) })));
  for (const error of errors) expect(error).toBeInstanceOf(RunFault);
  expect(shell(repo, 'git rev-parse --branches; git status --short')).toBe(`${run.base}\n`);
});

test('what would be pushed can be held back, after a look at the files of the base', async () => {
  const repo = sourceRepo({ 'ci/ü.yml': 'é\n' });
  const run = await begun({ repo });
  const look = async ({ base }, options) => {
    const files = await filesOf(base, options);
    return [[...files.keys()], await files.get('ci/ü.yml')()];
  };
  const checkpoint = await run.edit({ 'ci/ü.yml': 'changed', new: '' });
  expect(await publisher(repo, run).publish(checkpoint, {}, look)).toEqual([['ci/ü.yml'], 'é\n']);
  expect(git(repo, 'branch', '--list', branch)).toBe('');
});

test.each([
  ['a path', (path) => path, true],
  ['an ssh URL', (path) => `ssh://git@host.invalid${path}`, true],
  ['a host that gives out no commit by its id', (path) => `ssh://git@host.invalid${path}`, false],
])('publishing from %s fetches no more than it must', (_, address, byId) =>
  overSsh(async () => {
    const [repo, path] = [sourceRepo(), folder()];
    git(path, 'init', '--bare');
    const run = await begun({ repo, author, remote: address(path) });
    await run.edit('head -c 2000000 /dev/urandom > large');
    await run.edit('rm large; echo two > a.txt; git commit -am Mine');
    const checkpoint = await run.edit('echo more > b.txt');
    let fetchedKb;
    const measure = async (_, { gitDir }) => void (fetchedKb = Number.parseInt(shell(gitDir, 'du -sk')));
    const HOME = folder({ '.gitconfig': `[protocol]\nversion = ${byId ? 2 : 0}\n` });
    await withEnv({ HOME, GIT_SSH_VARIANT: 'ssh' }, () => publisher(repo, run).publish(checkpoint, {}, measure));
    expect(history(repo)).toBe('Agent: Leftovers b.txt Agent: Mine a.txt');
    expect(fetchedKb < 1000).toBe(byId);
  }),
);

test('a command that is killed leaves no scratch repository', async () => {
  const TMPDIR = folder();
  const directory = JSON.stringify(join(__dirname, '../../dist/activities/workspaces/git/directory'));
  const script = `require(${directory}).withScratchRepository(undefined, [], (dir) => {
    require('fs').writeSync(1, dir); process.kill(process.pid, 'SIGKILL'); })`;
  expect(String(spawnSync(process.execPath, ['-e', script], { env: { ...process.env, TMPDIR } }).stdout)).toContain(
    TMPDIR,
  );
  await until(() => readdirSync(TMPDIR).length === 0);
});

test('the source says which branch a ref stands for', async () => {
  const repo = sourceRepo();
  shell(repo, 'git branch team/x; git tag v1; git branch both; git tag both');
  const source = new CheckpointStore({ cacheDir: folder(), remote: folder() }).source(repo);
  const refs = ['HEAD', 'team/x', 'refs/heads/team/x', 'v1', 'both', git(repo, 'rev-parse', 'HEAD')];
  const branches = ['trunk', 'team/x', 'team/x', undefined, undefined, undefined];
  expect(await Promise.all(refs.map((ref) => source.branchOf(ref, signal)))).toEqual(branches);
});
