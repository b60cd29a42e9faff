/* eslint-disable jest/no-export -- The tests of three forges, in two suites, share these. */
import { ForgeApi } from '../../activities/forges/api';
import { findForge } from '../../activities/forges/forge';
import { trackerOf } from '../../activities/forges/trackers';

export const trackerFor = ({ url, forge }) =>
  trackerOf(new ForgeApi(findForge(url, [forge]), new AbortController().signal));

/**
 * What every tracker does. `world()` gives a project with the token's owner `self` and the users `writer`, `reader` and `stranger`, on
 * which people act as on a mock of test/support/forge-mocks.ts. Its `openRequest(branch)` changes line 2 of `a.txt`.
 */
export function trackerContract(world) {
  const look = () => trackerFor(world());

  test('only those who may write are writers', async () => {
    const tracker = look();
    const logins = ['writer', 'reader', 'stranger', 'nobody', ''];
    expect(await Promise.all(logins.map((login) => tracker.mayWrite({ login })))).toEqual([
      true,
      false,
      false,
      false,
      false,
    ]);
    expect([await tracker.self(), await tracker.defaultBranch()]).toEqual([world().self, 'main']);
  });

  test('the labelled issues are the open ones with that label, oldest first', async () => {
    const issues = [];
    for (const title of ['a', 'b', 'c', 'closed'])
      issues.push(await world().openIssue({ title, body: 'Text', labels: ['listed'] }));
    await world().close(issues.pop());
    await world().openIssue({ title: 'plain' });
    const found = await look().labelled('listed');
    expect(found.map(({ title }) => title)).toEqual(['a', 'b', 'c']);
    expect(found[0]).toMatchObject({
      body: 'Text',
      url: issues[0].url,
      author: { login: 'writer' },
      isOpen: true,
      isRequest: false,
    });
    expect(await look().labelled('no-such-label')).toEqual([]);
    expect(await look().changedSince(found[2].updatedAt)).toContainEqual(
      expect.objectContaining({ url: issues[2].url }),
    );
    expect(await look().changedSince('2999-01-01T00:00:00.000Z')).toEqual([]);
  });

  test('an edit after the label shows, and ordinary life does not', async () => {
    const { openIssue, label, editIssue, say, tick, self } = world();
    const edit = (it) => editIssue(it, { body: 'Changed' });
    const cases = {
      nothing: ['reader', false, () => undefined],
      body: ['reader', true, edit],
      "a writer's body": ['writer', true, () => undefined, edit],
      title: ['reader', true, (it) => editIssue(it, { title: 'Changed' })],
      'body, behind a comment': ['reader', true, edit, (it) => say(it, 'Hello', { by: 'reader' })],
      'body, behind our comment': ['reader', true, edit, (it) => say(it, '<!-- cyberine status -->', { by: self })],
      'body, labelled anew': ['reader', false, edit, (it) => label(it, 'go', { isOn: false }), (it) => label(it, 'go')],
      "anyone's comment": ['writer', false, (it) => say(it, 'Hello', { by: 'reader' })],
      'our comment': ['writer', false, (it) => say(it, '<!-- cyberine status -->', { by: self })],
      "a writer's comment": ['reader', false, (it) => say(it, 'Hello')],
      'another label': ['reader', false, (it) => label(it, 'other')],
    };
    const issues = {};
    for (const [name, [by]] of Object.entries(cases))
      await label((issues[name] = await openIssue({ title: name, body: 'Text', by })), 'go');
    for (const step of [2, 3, 4]) {
      if (step < 4) await tick();
      for (const [name, steps] of Object.entries(cases)) await steps[step]?.(issues[name]);
    }
    for (const [name, [, isEdited]] of Object.entries(cases)) {
      const labelling = await look().labelling(await look().issue(issues[name].number), 'go');
      expect({ name, ...labelling }).toMatchObject({ name, by: { login: 'writer' }, isEdited });
    }
    expect(await look().labelling(await look().issue(issues.nothing.number), 'other')).toBeUndefined();
  });

  test('a comment is posted, edited and removed', async () => {
    const issue = await world().openIssue({ title: 'Talk' });
    const target = { kind: 'issue', number: issue.number };
    for (const body of ['one', 'two']) await world().say(issue, body);
    await look().post(target, 'ours');
    const ours = (await look().comments(target)).at(-1);
    expect(ours).toMatchObject({ author: { login: await look().self() }, at: expect.stringMatching(/\.\d{3}Z$/) });
    await look().edit(target, ours, 'edited');
    expect((await look().comments(target)).map(({ body }) => body)).toEqual(['one', 'two', 'edited']);
    await look().remove(target, ours);
    await look().remove(target, ours);
    expect(await look().comments(target)).toHaveLength(2);
  });

  test('a review is read whole, and a reply joins its thread', async () => {
    const pull = await world().openRequest('reviewed');
    const target = { kind: 'request', number: pull.number };
    const lines = [1, 2, 3].map((line) => ({ path: 'a.txt', line, body: `Line ${line}` }));
    await world().review(pull, { verdict: 'changes', body: 'Not yet', lines });
    await world().review(pull, { by: 'reader', verdict: 'comment', body: 'Draft', lines, pending: true });
    const comments = await look().comments(target);
    expect(
      comments
        .filter(({ body }) => body)
        .map(({ body, verdict, thread }) => [body, verdict, thread?.path, thread?.line])
        .sort(),
    ).toEqual([
      ...lines.map(({ body, path, line }) => [body, 'changes', path, line]),
      ['Not yet', 'changes', undefined, undefined],
    ]);
    expect(new Set(comments.map(({ id }) => /^[\w-]+$/.exec(id)[0])).size).toBe(comments.length);

    const { thread } = comments.find(({ body }) => body === 'Line 2');
    await look().post(target, 'Done', thread);
    await world().review(pull, { verdict: 'approval' });
    const later = await look().comments(target);
    const inThread = later.filter((it) => it.thread?.id === thread.id);
    expect(inThread.map(({ body }) => body)).toEqual(['Line 2', 'Done']);
    expect(later.at(-1)).toMatchObject({ verdict: 'approval', author: { login: 'writer' } });
    await look().remove(target, inThread[1]);
    expect(await look().comments(target)).toHaveLength(later.length - 1);
  });

  test("a branch's request is the open one, or else the latest", async () => {
    expect(await look().requestOf('work')).toBeUndefined();
    const first = await world().openRequest('work');
    await world().close(first);
    expect(await look().requestOf('work')).toMatchObject({ number: first.number, state: 'closed' });
    const { number, url } = await world().openRequest('work');
    const fields = { number, url, branch: 'work', base: 'main', fromFork: false };
    expect(await look().requestOf('work')).toMatchObject({ ...fields, state: 'open' });
    await world().mergeAndDelete(number);
    expect(await look().requestOf('work')).toMatchObject({ ...fields, state: 'merged' });
    expect(await look().request(number)).toMatchObject({ ...fields, state: 'merged', closedAt: expect.any(String) });
  });

  test('each check has its latest outcome', async () => {
    const request = await look().request((await world().openRequest('checked')).number);
    const commit = await world().tip('checked');
    expect(await look().checks(commit, request)).toEqual([]);
    const posted = [
      ['lint', 'failed'],
      ['lint', 'passed'],
      ['slow', 'running'],
      ['unit', 'failed'],
    ];
    for (const [name, state] of posted) await world().check(commit, { name, state, description: `${name} says` });
    for (const checks of [await look().checks(commit, request), await look().checks(commit)]) {
      expect(checks.map(({ name, state }) => [name, state]).sort()).toEqual(posted.slice(1));
      expect(await checks.find(({ name }) => name === 'unit').output()).toBe('unit says');
    }
  });
}
