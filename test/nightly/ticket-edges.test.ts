// Where a ticket's rules meet each other, or a race with people.
import { setTimeout as sleep } from 'node:timers/promises';
import { hasUnexplainedChange } from '../../activities/forges/trackers/github-like';
import { held } from '../fleet/fleet';
import { bash, call } from '../support/rig';
import { until } from '../support/wait';
import { onGitea } from '../tickets/story';

const story = onGitea();
/** Of one call to the scripted model. */
const COST = 0.00012;

async function opened(plan) {
  const s = await story();
  const issue = await s.issue('Count further');
  s.will(bash('seq 2 30 >> a.txt; echo b > b.txt'), 'Added.');
  const ticket = await s.tend(issue.url, plan);
  await ticket.reaches('waiting', 1);
  const [{ number, html_url: url, head }] = await s.repo.pulls();
  return { s, issue, ticket, number, url, branch: head.ref };
}

test.each([
  ['writer', '10:00:01', false],
  ['writer', '10:00:02', true],
  ['stranger', '10:00:01', true],
])("a %s's issue that is labelled at 10:00:00 and stamped at %s counts as edited: %s", async (login, time, is) => {
  const at = '2026-01-01T10:00:00.000Z';
  const issue = { author: { login }, updatedAt: `2026-01-01T${time}.000Z` };
  const events = [{ author: { login: 'writer' }, body: '1', at }];
  expect(await hasUnexplainedChange(issue, at, events, async (person) => person.login === 'writer')).toBe(is);
});

test('an order with thanks is no praise, and a thread whose line is gone has its answer', async () => {
  const { s, ticket, number } = await opened();
  await s.review('writer', number, 'COMMENT', '', [{ path: 'a.txt', new_position: 2, body: 'Thanks for the fix!' }]);
  expect((await ticket.settles()).runs).toHaveLength(1);
  s.will(bash('rm b.txt; echo short > a.txt'), 'Removed.');
  await s.review('writer', number, 'COMMENT', '', [
    { path: 'a.txt', new_position: 25, body: 'Change this, thanks.' },
    { path: 'b.txt', new_position: 1, body: 'Good, now fix this.' },
  ]);
  await ticket.reaches('waiting', 2);
  expect((await s.replies(number)).map(({ position }) => position).sort()).toEqual([1, 25]);
});

test('talk on the issue makes no review of a run for CI, and the limit of CI is told once across a conflict', async () => {
  const { s, issue, ticket, number, branch } = await opened();
  const fail = async () => s.report(await s.tip(branch), 'test', 'failure', 'It broke.');
  // The forge keeps times in whole seconds.
  await sleep(1000);
  await s.say('writer', issue.number, 'This came up again today.');
  for (const runs of [2, 3, 4]) {
    s.will(bash('echo more >> b.txt'), 'Tried.');
    await fail();
    await ticket.reaches('waiting', runs);
  }
  await fail();
  expect((await ticket.reaches('blocked')).runs[1].reason).toBe('Fix the failing check test');

  s.will(bash('echo both > a.txt'), 'Resolved.');
  await s.push('main', 'a.txt', 'one\nthree\n');
  await ticket.reaches('waiting', 5);
  await fail();
  await ticket.reaches('blocked', 5);
  expect((await s.comments(number)).others).toEqual([expect.stringContaining('could not mend the check test')]);
});

test('what rounding leaves of a budget pays for no call', async () => {
  const { s, ticket, number } = await opened({ maxCostUsd: 2 * COST + 1e-15 });
  await s.review('writer', number, 'REQUEST_CHANGES', 'Add more.');
  expect(await ticket.reaches('blocked')).toMatchObject({
    runs: { length: 1 },
    says: expect.stringMatching(/0.00048$/),
  });
});

test('a merge during a run opens no second request', async () => {
  const { s, ticket, number } = await opened({ pollSeconds: 1000 });
  const report = held('Added.');
  s.will(bash('echo c > c.txt'), report);
  await s.review('writer', number, 'REQUEST_CHANGES', 'Add c.');
  await ticket.handle.signal('poke');
  await until(() => s.model.requests.length === 4);
  await s.merge(number);
  report.release();
  await until(async () => (await ticket.memo()).runs[1].status);
  await ticket.handle.signal('poke').catch(() => undefined);
  expect((await ticket.reaches('merged', 2)).says).toContain('The last run published nothing.');
  expect(await s.repo.pulls()).toEqual([]);
});

test('the last word of a ticket whose run only asked claims no work', async () => {
  const s = await story();
  const issue = await s.issue('Count further');
  s.will(call('report_blocked', { reason: 'How far?' }));
  const ticket = await s.tend(issue.url);
  await ticket.reaches('blocked');
  await s.as('writer', 'PATCH', `/issues/${issue.number}`, { state: 'closed' });
  expect((await ticket.handle.result()).says).toMatch(/published nothing\. If it made changes, they are kept\.$/);
});

test('a request that is merged before the ticket knows it counts as merged', async () => {
  const s = await story();
  const issue = await s.issue('Count further');
  s.will(held('Never.'));
  const ticket = await s.tend(issue.url);
  await until(() => s.model.requests.length === 1);
  const head = `cyberine/issue-${issue.number}`;
  await s.push(head, 'a.txt', 'one\ntwo\n', 'main');
  const pull = await s.as('writer', 'POST', '/pulls', { title: 'Count', body: 'Closes #1', head, base: 'main' });
  await s.merge(pull.number);
  expect((await ticket.reaches('merged')).requestUrl).toBe(pull.html_url);
});

test('a tender leaves an issue alone while its request has a ticket of its own', async () => {
  const { s, ticket, url } = await opened();
  await ticket.handle.cancel();
  await ticket.handle.result().catch(() => undefined);
  const own = await s.tend(url);
  await own.reaches('waiting');
  await (await s.tend(s.web)).settles();
  expect((await ticket.memo()).status).toBe('cancelled');
  await own.handle.cancel();
  await ticket.reaches('waiting', 1);
});
