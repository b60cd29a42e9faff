// The nightly suite has the other ways in which a branch moves.
import { git } from '../checkpoints/fixtures';
import { branch, changed, touched } from '../job/branch';

test('a follow-up builds on a push of others, and is joined and checked again after one during the run', async () => {
  const { repo, first, next, commit, log, client } = await touched();
  const one = await first('echo two > a.txt', { check: 'test -f a.txt' });
  commit(branch, 'echo b > b.txt');
  const two = await next(one, 'cp b.txt c.txt', () => commit(branch, 'echo d > d.txt'));

  expect(two).toMatchObject({ status: 'completed', published: { commit: git(repo, 'rev-parse', branch) } });
  expect(two.inspection.checked).toBe(two.published.commit);
  expect([log(), changed(two)]).toEqual([
    ['Task A', 'Theirs', 'Theirs', 'Task B'],
    ['a.txt', 'c.txt'],
  ]);
  const steps = [];
  for await (const event of client.attach(two.id).events()) if (event.type === 'stepEnd') steps.push(event.step);
  expect(steps).toEqual(['look', 'check', 'publish', 'join', 'look', 'check', 'publish']);
});

test('a ticket’s run resolves a conflict with the base in a real merge, and markers are never pushed', async () => {
  const { repo, ofTicket, commit, file, told } = await touched();
  const one = await ofTicket('echo mine > a.txt');
  commit('trunk', 'echo theirs > a.txt; mkdir -p .github/workflows; echo "on: push" > .github/workflows/ci.yml');
  const careless = await ofTicket('git commit -am Merged', { mergeBase: true }, { from: { id: one.id } });
  expect(careless).toMatchObject({ status: 'failed', error: expect.stringContaining('conflict in a.txt') });
  expect(told()).toContain('There are conflicts in a.txt');

  const from = { id: careless.id };
  const merged = await ofTicket('grep "<<<<<<< HEAD" a.txt && echo both > a.txt', { mergeBase: true }, { from });
  expect([merged.error, changed(merged), file('a.txt')]).toEqual([undefined, ['a.txt'], 'both']);
  expect(git(repo, 'log', '-1', '--format=%P', branch)).toBe(
    `${one.published.commit} ${git(repo, 'rev-parse', 'trunk')}`,
  );
});
