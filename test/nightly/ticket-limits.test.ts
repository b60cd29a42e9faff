// What makes a ticket wait or stop.
import { AgentClient } from '../../client';
import { held } from '../fleet/fleet';
import { bash, statusOf, temporal } from '../support/rig';
import { until } from '../support/wait';
import { onGitea } from '../tickets/story';

const story = onGitea();
/** Of one call to the scripted model. */
const COST = 0.00012;

async function opened(plan) {
  const s = await story();
  const issue = await s.issue('Count further');
  s.will(bash('echo two >> a.txt'), 'Added.');
  const ticket = await s.tend(issue.url, plan);
  await ticket.reaches('waiting', 1);
  const [{ number, head }] = await s.repo.pulls();
  const fail = async (name = 'test') => s.report(await s.tip(head.ref), name, 'failure', 'It broke.');
  return { s, issue, ticket, number, branch: head.ref, fail };
}

test('CI is mended three times, and then again after a word', async () => {
  const { s, ticket, number, fail } = await opened();
  for (const runs of [2, 3, 4]) {
    s.will(bash('echo more >> a.txt'), 'Tried.');
    await fail();
    await ticket.reaches('waiting', runs);
  }
  await s.say('writer', number, 'This is taking a while.');
  await ticket.settles();
  await fail();
  await ticket.reaches('blocked');
  await s.say('stranger', number, 'Try again.');
  expect((await ticket.settles()).runs).toHaveLength(4);
  expect((await s.comments(number)).others).toEqual([expect.stringContaining('could not mend the check test')]);

  s.will('The runner is at fault.');
  await s.say('writer', number, 'Look at the runner.');
  await ticket.reaches('blocked', 5);
  expect(s.told().at(-1)).toMatch(/Look at the runner.*It broke/);
  expect((await ticket.settles()).runs).toHaveLength(5);
  expect((await s.comments(number)).others).toEqual([expect.anything(), expect.stringContaining('runner is at fault')]);

  s.will(bash('echo last >> a.txt'), 'Mended.');
  await ticket.amend({ word: 'The runner is new.' });
  await ticket.reaches('waiting', 6);
  expect(s.told().at(-2)).toContain('The runner is new.');
});

test('a check that the base fails is left alone until the base passes it, which is then merged in', async () => {
  const { s, ticket, branch, fail } = await opened();
  await s.report(await s.tip('main'), 'test', 'failure');
  await fail();
  expect(await ticket.settles()).toMatchObject({ runs: { length: 1 }, says: expect.stringContaining('base fails') });
  const mended = await s.push('main', 'fix.txt', 'fixed\n');
  expect((await ticket.settles()).runs).toHaveLength(1);

  s.will('The base has mended it.');
  await s.report(mended, 'test', 'success');
  await ticket.reaches('waiting', 2);
  expect(await s.file(branch, 'fix.txt')).toBe('fixed');
});

test('a spent budget is told once, and a higher one goes on with the work that was cut off', async () => {
  const { s, ticket, number, branch } = await opened({ maxCostUsd: 2.5 * COST });
  s.will(bash('echo three >> a.txt'));
  await s.review('writer', number, 'REQUEST_CHANGES', 'Add three and four.');
  await ticket.reaches('blocked', 2);
  await s.say('writer', number, `@${s.bot} go on.`);
  expect((await ticket.settles()).runs).toHaveLength(2);
  expect((await s.comments(number)).others).toEqual([expect.stringMatching(/budget.*\n\n`cyberine tend http/)]);

  s.will(bash('echo four >> a.txt'), 'Added both.');
  await ticket.amend({ plan: { maxCostUsd: 1 } });
  const { tally } = await ticket.reaches('waiting', 3);
  expect(await s.file(branch, 'a.txt')).toBe('one\ntwo\nthree\nfour');
  expect(tally.usage.costUsd).toBeCloseTo(s.model.billed.calls * COST, 10);
});

test.each([
  ['stopped', ({ issue }) => issue.unlabel()],
  ['closed', ({ s, issue }) => s.as('writer', 'PATCH', `/issues/${issue.number}`, { state: 'closed' })],
  ['cancelled', ({ ticket }) => ticket.handle.cancel()],
])('a ticket that is %s stops its run, books it, and is not started again', async (status, stop) => {
  const s = await story();
  const issue = await s.issue('Count further');
  s.will(bash('echo two >> a.txt'), held('Never.'));
  const tender = await s.tend(s.web);
  const ticket = s.attach(issue.url);
  await until(() => s.model.requests.length === 2);
  await stop({ s, issue, ticket });
  const { runs, tally } = await ticket.reaches(status);

  expect([await statusOf(runs[0].id), runs[0].status, tally.usage.costUsd]).toEqual(['CANCELLED', 'cancelled', COST]);
  await s.say('writer', issue.number, 'Stopped for now.');
  await tender.settles();
  expect((await ticket.memo()).status).toBe(status);
  expect(await s.repo.pulls()).toEqual([]);
  expect(await s.comments(issue.number)).toEqual({ status: [expect.not.stringContaining('At work')], others: [] });
});

test('a tender keeps to maxOpen, and its cancel stops its tickets, which a new tender takes up with their bills', async () => {
  const s = await story();
  const issues = [await s.issue('First'), await s.issue('Second')];
  const [first, second] = issues.map(({ url }) => s.attach(url));
  s.will(bash('echo two >> a.txt'), 'Added.');
  const tender = await s.tend(s.web, { maxOpen: 1 });
  await first.reaches('waiting', 1);
  expect([(await tender.settles()).says, await second.memo()]).toEqual([
    expect.stringContaining('in line: 1'),
    undefined,
  ]);

  await tender.handle.cancel();
  await Promise.all([first, tender].map((each) => each.reaches('cancelled')));
  await until(async () =>
    (await Promise.all([first, tender].map(({ handle }) => statusOf(handle.workflowId)))).every(
      (it) => it !== 'RUNNING',
    ),
  );
  await s.tend(s.web, { maxOpen: 1 });
  expect((await first.reaches('waiting', 1)).tally.usage.costUsd).toBe(2 * COST);
  s.will(bash('echo new > b.txt'), 'Added.');
  await s.merge((await s.repo.pulls())[0].number);
  await second.reaches('waiting', 1);
});

test('a ticket that is started again books the run that its terminated forerunner had left', async () => {
  const s = await story();
  const issue = await s.issue('Count further');
  s.will(bash('echo two >> a.txt'), held('Never.'), 'Added.');
  const first = await s.tend(issue.url);
  await until(async () => s.model.requests.length === 2 && (await first.memo()).runs.length === 1);
  await first.handle.terminate();
  await until(async () => (await statusOf(`${first.handle.workflowId}.run-1`)) === 'CANCELLED');
  const { runs, tally } = await (await s.tend(issue.url)).reaches('waiting', 2);
  expect([runs.map(({ status }) => status), tally.usage.costUsd]).toEqual([['cancelled', 'completed'], 2 * COST]);
  expect(await s.file(`cyberine/issue-${issue.number}`, 'a.txt')).toBe('one\ntwo');
});

test('an approval that waits is shown on the request', async () => {
  const { s, ticket, number, branch } = await opened();
  s.will(bash('mkdir -p .gitea/workflows; echo "on: push" > .gitea/workflows/ci.yml'), 'Added.');
  await s.review('writer', number, 'REQUEST_CHANGES', 'Add CI.');
  const { runs } = await ticket.reaches('blocked', 2);
  expect((await s.comments(number)).status).toEqual([expect.stringMatching(/approval.*ci\.yml[^]*cyberine approve/)]);
  await new AgentClient(temporal).attach(runs[1].id).approve();
  await ticket.reaches('waiting', 2);
  expect(await s.file(branch, '.gitea/workflows/ci.yml')).toBe('on: push');
});

test('an outage, a rate limit, an expired token and a lost answer lose nothing and repeat nothing', async () => {
  const s = await story();
  const issue = await s.issue('Count further');
  const report = held('Added.');
  s.will(bash('echo two >> a.txt'), report, 'It is.');
  s.proxy.fault = () => ({ status: 503 });
  const ticket = await s.tend(issue.url);
  const away = (words) => until(async () => (await ticket.memo())?.away?.includes(words));
  await away('503');
  s.proxy.fault = () => ({ status: 429, headers: { 'retry-after': '1' } });
  await away('rate limit');
  s.proxy.fault = undefined;

  await until(() => s.model.requests.length === 2);
  s.proxy.fault = () => ({ status: 401 });
  report.release();
  await until(async () => (await ticket.memo()).runs[0].status === 'failed');
  await away('401');
  s.proxy.fault = undefined;
  expect((await ticket.reaches('waiting')).away).toBeUndefined();
  expect(s.model.requests).toHaveLength(2);

  const [{ number }] = await s.repo.pulls();
  s.proxy.fault = ({ method }) => method === 'POST' && { status: 502, taken: true };
  await s.review('writer', number, 'COMMENT', '', [{ path: 'a.txt', new_position: 2, body: 'Is this right?' }]);
  await until(async () => (await s.replies(number)).length > 0);
  expect((await ticket.settles()).away).toBeUndefined();
  expect([(await s.replies(number)).length, await s.comments(number)]).toEqual([
    1,
    { status: [expect.anything()], others: [] },
  ]);
});

test('a careless model that leaves a conflict as it is pushes nothing, and the ticket says so once', async () => {
  const { s, ticket, number, branch } = await opened();
  const before = await s.tip(branch);
  s.will(...Array(6).fill('Resolved.'));
  await s.push('main', 'a.txt', 'one\nthree\n');
  await ticket.reaches('blocked', 2);
  await s.push('main', 'other.txt', 'moved\n');
  expect((await ticket.settles()).runs).toHaveLength(2);
  expect([await s.tip(branch), (await s.comments(number)).others.length]).toEqual([before, 1]);
});
