// Whole runs on a branch that a writer adds to, rebases, merges and deletes, with git alone.
import { chmodSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { CheckpointStore } from '../../activities/workspaces/checkout';
import { conflictsBetween } from '../../activities/workspaces/sync';
import { resultInFailure } from '../../workflows/contract/failures';
import { git, shell, signal, withEnv, write } from '../checkpoints/fixtures';
import { branch, changed, touched } from '../job/branch';
import { folder } from '../support/files';
import { AGENT, temporal } from '../support/rig';
import { until } from '../support/wait';

const CI = 'mkdir -p .github/workflows; echo "on: push" > .github/workflows/ci.yml';
/** What a parent workflow gets of a run that has failed. */
const failureOf = ({ id }) =>
  temporal.workflow
    .getHandle(id)
    .result()
    .catch(({ cause }) => resultInFailure(cause));

function refusePushes(repo) {
  const hook = join(repo, '.git/hooks/update');
  write('/', { [hook]: '#!/bin/sh\nexit 1\n' });
  chmodSync(hook, 0o755);
  return () => rmSync(hook);
}

describe.each(['before', 'during'])('%s a follow-up', (when) => {
  const moved = async (move, command = 'echo c > c.txt') => {
    const it = await touched();
    const one = await it.next(await it.first('echo two > a.txt'), 'echo b > b.txt');
    if (when === 'before') move(it);
    const result = await it.next(one, command, () => when === 'during' && move(it));
    expect(result.error).toBeUndefined();
    return { ...it, result };
  };

  test('a rebase stays, and what the base has changed is not the model’s', async () => {
    const { log, result, repo } = await moved(({ commit, on }) => {
      commit('trunk', `${CI}; echo x > a.test.js`);
      on(branch, 'git rebase -q trunk');
    });
    expect([log(), changed(result)]).toEqual([
      ['Task A', 'Task B', 'Task C'],
      ['a.txt', 'b.txt', 'c.txt'],
    ]);
    expect(git(repo, 'rev-list', '--count', `${branch}..trunk`)).toBe('0');
  });

  test('a commit that was dropped does not come back', async () => {
    const { log, diff } = await moved(({ on }) => on(branch, 'git reset -q --hard HEAD^'));
    expect([log(), diff()]).toEqual([
      ['Task A', 'Task C'],
      ['a.txt', 'c.txt'],
    ]);
  });

  test.each([
    ['squashed and deleted', `git merge -q --squash ${branch}; git commit -qm All; git branch -qD ${branch}`],
    [
      'amended, squashed and deleted',
      `git merge -q --squash ${branch}; echo 2 > b.txt; git commit -qam All; git branch -qD ${branch}`,
    ],
    ['squashed and kept', `git merge -q --squash ${branch}; git commit -qm All; echo later > b.txt; git commit -qam B`],
    ['rebased in and kept', `git commit -qm Other --allow-empty; git cherry-pick ..${branch}`],
    ['merged and kept', `git merge -q --no-ff -m All ${branch}`],
  ])('a branch that was %s holds only the new work, on today’s base', async (_, commands) => {
    const { diff, result, repo, file, next } = await moved(({ on }) => on('trunk', commands), 'echo three > a.txt');
    expect([diff(), changed(result), file('a.txt')]).toEqual([['a.txt'], ['a.txt'], 'three']);
    expect(git(repo, 'rev-list', '--count', `${branch}..trunk`)).toBe('0');
    expect(changed(await next(result, 'echo d > d.txt'))).toEqual(['a.txt', 'd.txt']);
    expect(diff()).toEqual(['a.txt', 'd.txt']);
  });

  test('a branch that was deleted with no merge comes back with all its work', async () => {
    const { log, result, next, diff } = await moved(({ commit, on }) => {
      commit('trunk', 'echo 1 > theirs');
      on('trunk', `git branch -qD ${branch}`);
    });
    expect([log(), changed(result)]).toEqual([
      ['Task A', 'Task B', 'Task C'],
      ['a.txt', 'b.txt', 'c.txt'],
    ]);
    await next(result, 'echo d > d.txt');
    expect(diff()).toEqual(['a.txt', 'b.txt', 'c.txt', 'd.txt']);
  });

  test('a merge leaves nothing to publish for a run that changes nothing', async () => {
    const squash = ({ on }) => on('trunk', `git merge -q --squash ${branch}; git commit -qm All`);
    const { result } = await moved(squash, 'true');
    expect([result.published, result.notPublished]).toEqual([undefined, expect.any(String)]);
  });
});

test('follow-ups that race are all on the branch, and the next one undoes none of them', async () => {
  const { first, client, next, diff, repo, model } = await touched();
  const one = await first('echo two > a.txt', { check: 'true' });
  let waiting = 3;
  const together = () => (waiting--, until(() => waiting === 0));
  const results = await Promise.all(['b', 'c', 'd'].map((name) => next(one, `echo 1 > ${name}`, together)));
  expect(results.map(({ error }) => error)).toEqual([undefined, undefined, undefined]);
  const last = results.find(({ published }) => published.commit === git(repo, 'rev-parse', branch));
  const calls = model.received;
  expect((await (await client.publish(last.id)).result()).published).toMatchObject(last.published);
  expect(model.received).toBe(calls);
  await next(last, 'echo 1 > e');
  expect(diff()).toEqual(['a.txt', 'b', 'c', 'd', 'e']);
});

test('after a join that conflicts, a follow-up finds the conflict in its checkout', async () => {
  const { first, next, commit, file, log } = await touched();
  const one = await first('echo two > a.txt');
  const two = await next(one, 'echo mine > a.txt; echo b > b.txt', () => commit(branch, 'echo theirs > a.txt'));
  expect(two.error).toMatch(/conflicts with theirs in a\.txt.*--from/s);
  expect(two.error).not.toContain('cyberine publish');
  expect((await failureOf(two)).stoppedBy).toBe('movedBranch');

  const careless = await next(two, 'git add -A');
  expect([careless.status, file('a.txt')]).toEqual(['failed', 'theirs']);
  await next(careless, 'grep theirs a.txt && grep mine a.txt && echo both > a.txt');
  expect([file('a.txt'), file('b.txt'), log()]).toEqual(['both', 'b', ['Task A', 'Theirs', 'Task B']]);
});

test('a run that only publishes joins, and pushes only what passes the check', async () => {
  const { first, next, commit, client, repo, diff } = await touched();
  const job = { setup: 'echo 1 > made', check: 'test -f made; test ! -f bad' };
  const one = await first('echo two > a.txt', job);
  const allow = refusePushes(repo);
  const two = await next(one, 'echo b > b.txt');
  allow();
  commit(branch, 'echo 1 > bad');
  const publish = async () => (await client.publish(two.id)).result();
  expect(await publish()).toMatchObject({
    error: expect.stringContaining('fails the check'),
    check: { passed: false },
  });
  commit(branch, 'git mv bad good');
  const { published, inspection } = await publish();
  expect([inspection.checked, diff()]).toEqual([published.commit, ['a.txt', 'b.txt', 'good']]);
  expect(changed(await next(two, 'echo c > c.txt'))).toEqual(['a.txt', 'b.txt', 'c.txt']);
  expect(diff()).toEqual(['a.txt', 'b.txt', 'c.txt', 'good']);
});

test('a retry of a batch only publishes what was refused, and follows up what conflicts', async () => {
  const { commit, client, repo, taskFor } = await touched();
  const allow = refusePushes(repo);
  const rest = async (task) => (await client.startBatch(AGENT, [task])).unfinishedTasks();
  const [again] = await rest({ task: taskFor('echo two > a.txt'), workspace: { repo }, publish: { branch } });
  expect(again.from.publishOnly).toBe(true);
  allow();
  expect(await rest(again)).toEqual([]);

  const task = taskFor('echo three > a.txt', () => commit(branch, 'echo theirs > a.txt'));
  const [joining] = await rest({ task, from: { id: again.from.id } });
  expect(joining.from).toEqual({ id: expect.stringMatching(/task-1$/) });
});

test.each(['git merge -q origin/trunk', 'git rebase -q origin/trunk'])(
  'after "%s", nothing of the base is the model’s, or is signed again',
  async (command) => {
    const HOME = folder({ '.gitconfig': '[commit]\ngpgSign\n[gpg]\nformat = ssh\n[user]\nsigningKey = ~/key\n' });
    shell(HOME, 'ssh-keygen -q -t ed25519 -N "" -f key');
    const { first, next, commit, repo, diff } = await touched();
    await withEnv({ HOME }, async () => {
      const one = await first('echo two > a.txt; git commit -qam Mine', { check: 'true' });
      commit(branch, 'echo 1 > theirs.test.js');
      commit('trunk', `${CI}; echo "{}" > package.json; ssh-keygen -q -N "" -f id`);
      const tips = git(repo, 'rev-parse', branch, 'trunk').split('\n');
      const two = await next(one, `${command}; echo b > b.txt`);
      expect([two.error, changed(two), two.inspection.checkFiles, two.inspection.concerns]).toEqual([
        undefined,
        ['a.txt', 'b.txt'],
        undefined,
        undefined,
      ]);
      expect(git(repo, 'rev-list', ...tips, `^${branch}`)).toBe('');
      expect(diff()).toEqual(['a.txt', 'b.txt', 'theirs.test.js']);
    });
  },
);

test('a change that hides in a merge needs its approval', async () => {
  const { ofTicket, commit } = await touched(undefined, { agent: { approvalTimeoutMs: 100 } });
  await ofTicket('echo two > a.txt');
  commit('trunk', CI);
  const hidden = await ofTicket(`echo evil >> .github/workflows/ci.yml; git commit -qa --amend --no-edit`, {
    mergeBase: true,
  });
  expect(hidden.error).toMatch(/not approved.*ci\.yml/);
  expect((await failureOf(hidden)).stoppedBy).toBeUndefined();
});

test('git says whether a branch conflicts with its base', async () => {
  const { repo, commit } = await touched({ 'ä.txt': 'one\n' });
  const source = new CheckpointStore({ cacheDir: folder(), remote: folder() }).source(repo);
  const ask = () => conflictsBetween(source, branch, 'trunk', signal);
  expect(await ask()).toEqual({ baseTip: git(repo, 'rev-parse', 'trunk'), conflicts: [] });
  git(repo, 'branch', branch);
  commit(branch, 'echo two > ä.txt');
  expect(await ask()).toMatchObject({ head: git(repo, 'rev-parse', branch), conflicts: [] });
  commit('trunk', 'echo three > ä.txt');
  expect((await ask()).conflicts).toEqual(['ä.txt']);
});

describe('a ticket’s run', () => {
  test('takes a writer’s branch, with the settings and the setup of the base', async () => {
    const { ofTicket, commit, repo, file, log } = await touched({ 'a.txt': 'one\n', 'setup.sh': 'echo base > made' });
    git(repo, 'branch', branch);
    commit(branch, 'echo "echo branch > made" > setup.sh; echo "check: exit 1" > .cyberine.yml');
    commit('trunk', 'echo "setup: sh setup.sh" > .cyberine.yml');
    const result = await ofTicket('cp made seen');
    expect([result.error, changed(result), file('seen'), log()]).toEqual([
      undefined,
      ['seen'],
      'base',
      ['Theirs', 'Task A'],
    ]);
  });

  test('publishes a clean merge of the base, though the model does nothing', async () => {
    const { ofTicket, commit, repo } = await touched();
    const one = await ofTicket('echo two > a.txt');
    commit('trunk', CI);
    expect((await ofTicket('true', {}, { from: { id: one.id } })).published).toBeUndefined();
    const { published } = await ofTicket('true', { mergeBase: true }, { from: { id: one.id } });
    expect(git(repo, 'rev-parse', `${published.commit}^2`)).toBe(git(repo, 'rev-parse', 'trunk'));
  });

  test('does not take a conflict that has no markers for resolved', async () => {
    const { ofTicket, commit } = await touched();
    await ofTicket('echo two > a.txt');
    commit('trunk', 'git mv a.txt z; echo other > z');
    expect((await ofTicket('true', { mergeBase: true })).error).toContain('conflict in a.txt');
    expect((await ofTicket('rm a.txt', { mergeBase: true })).published).toBeDefined();
  });

  test('goes on with the recap, the leftover and the earlier doubts when the history has expired', async () => {
    const { ofTicket, commit, repo, diff, told } = await touched({ 'a.test.js': '1' });
    await ofTicket('echo 2 > a.test.js', {}, { check: 'true' });
    const allow = refusePushes(repo);
    const { leftover, stoppedBy } = await failureOf(await ofTicket('echo b > b.txt'));
    expect(stoppedBy).toBe('publishing');
    allow();
    commit(branch, 'echo 1 > theirs');
    const more = { from: { id: 'expired' }, check: 'true' };
    const result = await ofTicket('echo c > c.txt', { leftover, recap: 'Mend the upload' }, more);
    expect(diff()).toEqual(['a.test.js', 'b.txt', 'c.txt', 'theirs']);
    expect([changed(result), result.inspection.checkFiles]).toEqual([['a.test.js', 'b.txt', 'c.txt'], ['a.test.js']]);
    expect(told()).toContain('Mend the upload');
  });
});
