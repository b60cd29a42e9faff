import { Monitor } from '../../activities/pod/monitor';
import { bash, call, defer, temporal } from '../support/rig';
import { AgentClient } from '../../client';
import { BACKLOG_MEMO } from '../../workflows/contract/batch';
import { onGitea } from '../tickets/story';

const story = onGitea();

test('an issue goes through a question, red CI, a review, a push and a conflict to its merge', async () => {
  const counted = jest.spyOn(Monitor.prototype, 'count');
  defer(() => counted.mockRestore());
  const s = await story({ files: { 'a.txt': 'one\n', '.cyberine.yml': 'check: "! grep -r ^===== *.txt"\n' } });
  const issue = await s.issue('Count further', 'Add a number.<!-- HIDDEN -->');
  await s.say('stranger', issue.number, 'STRANGE');
  await s.say('colleague', issue.number, 'Use English.');
  s.will(call('report_blocked', { reason: 'Which number, @writer?' }));
  const tender = await s.tend(s.web);
  const ticket = s.attach(issue.url);
  await ticket.reaches('blocked');
  expect(s.told()[0]).toMatch(/Count further.*Add a number.*Use English/);

  s.will(bash('echo two >> a.txt'), 'Added.');
  await s.say('writer', issue.number, 'The second.');
  const { requestUrl } = await ticket.reaches('waiting', 2);
  const [{ number, html_url, head }] = await s.repo.pulls();
  expect(requestUrl).toBe(html_url);

  s.will(bash('echo lint > b.txt'), 'Mended.');
  await s.report(head.sha, 'never ends', 'pending');
  await s.report(head.sha, 'lint', 'failure', 'b.txt is missing');
  await ticket.reaches('waiting', 3);
  expect(s.told().at(-2)).toContain('b.txt is missing');

  const theirs = await s.push(head.ref, 'c.txt', 'theirs\n');
  s.will(bash('cat c.txt >> b.txt'), 'Thread 1: Done.\n\n**Thread 2:** It is right as it is.');
  await s.review('writer', number, 'REQUEST_CHANGES', 'Two things.', [
    { path: 'a.txt', new_position: 2, body: 'Is this spelled right?' },
    { path: 'b.txt', new_position: 1, body: 'Add what c.txt has.' },
  ]);
  await ticket.reaches('waiting', 4);
  const [, first] = /Thread 1, on (\S+) line \d/.exec(s.told().at(-2));
  const replies = await s.replies(number);
  expect(replies.map(({ path, body }) => [path === first, /> (.*)/.exec(body)[1]])).toEqual([
    [true, 'Done.'],
    [false, 'It is right as it is.'],
  ]);

  s.will(bash('grep -c ^===== a.txt; printf "one\\ntwo\\nthree\\n" > a.txt'), 'Resolved.');
  const main = await s.push('main', 'a.txt', 'one\nthree\n');
  await ticket.reaches('waiting', 5);
  await s.merge(number);
  const end = await ticket.handle.result();

  expect(end).toMatchObject({ status: 'merged', tally: { usage: { inputTokens: s.model.billed.inputTokens } } });
  expect([await s.file('main', 'a.txt'), await s.file('main', 'b.txt')]).toEqual(['one\ntwo\nthree', 'lint\ntheirs']);
  expect((await s.repo.git('rev-list', 'origin/main')).split('\n')).toEqual(expect.arrayContaining([theirs, main]));
  expect((await s.get(`/issues/${issue.number}`)).state).toBe('closed');
  expect(await s.comments(issue.number)).toEqual({
    status: [expect.stringContaining(`The work is in #${number}`)],
    others: [expect.stringContaining('Which number, @\u200bwriter?')],
  });
  expect(await s.comments(number)).toEqual({ status: [expect.stringContaining('is merged')], others: [] });
  expect(s.told().join()).not.toMatch(/HIDDEN|STRANGE/);
  const countsOf = (metric) => counted.mock.calls.filter(([name]) => name === metric).map(([, , tags]) => tags);
  expect(countsOf('pull_requests')).toEqual([{ event: 'opened' }, { event: 'merged' }]);
  expect(countsOf('checks')).toEqual(Array(4).fill({ outcome: 'passed' }));
  const memos = await Promise.all(
    end.runs.map(async ({ id }) => (await temporal.workflow.getHandle(id).describe()).memo),
  );
  // A person waits for the runs that follow an answer and a review.
  expect(memos.map((memo) => BACKLOG_MEMO in memo)).toEqual([true, false, true, false, true]);
  const listed = await new AgentClient(temporal, { taskQueue: s.pods.taskQueue }).list({ status: 'completed' });
  expect(listed.at(-1)).toMatchObject({ repo: s.repo.url, pullRequestUrl: html_url });
  await tender.handle.cancel();
  await expect(temporal.workflow.getHandle(tender.handle.workflowId).result()).rejects.toThrow(/cancelled/);
});
