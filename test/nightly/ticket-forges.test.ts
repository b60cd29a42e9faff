// A whole ticket on the mocks of GitHub and GitLab.
import { AgentClient } from '../../client';
import { fleet } from '../fleet/fleet';
import { startForgeMock } from '../support/forge-mocks';
import { AGENT, bash, defer, temporal } from '../support/rig';
import { until } from '../support/wait';

test.each(['github', 'gitlab'])('on %s, an issue goes through red CI and a review to its merge', async (kind) => {
  const mock = await startForgeMock(kind, 'team/app', { 'a.txt': 'one\n' });
  defer(() => mock.stop());
  Object.assign(process.env, mock.env);
  const steps = [bash('echo two >> a.txt'), 'Added.', bash('echo b > b.txt'), 'Mended.', 'It is right.'];
  const pods = await fleet(steps, { publishing: { forges: [mock.forge] } });
  await pods.serve();
  const client = new AgentClient(temporal, { taskQueue: pods.taskQueue });

  // A label that no writer has set starts nothing.
  mock.openIssue({ title: 'STRANGE', body: '', labels: ['cyberine'], by: 'reader' });
  const issue = mock.openIssue({ title: 'Count further', body: 'Add a number.', labels: ['cyberine'] });
  const tender = await client.tend(AGENT, mock.url, { maxCostUsd: 1, pollSeconds: 0.5 });
  defer(() => tender.cancel().then(() => tender.result()));
  const ticket = await until(() => client.findTicket(issue.url));
  const waitsAfter = (count) =>
    until(async () => {
      const { status, runs } = await ticket.report();
      return status === 'waiting' && runs.length === count;
    }, 120_000);
  await waitsAfter(1);
  const [pull] = mock.pulls;

  mock.check(mock.tip(pull.branch), { name: 'test', state: 'failed', log: 'ok 1\nError: b.txt is missing\n' });
  await waitsAfter(2);
  mock.say(pull, 'STRANGE @worker', { by: 'stranger' });
  mock.review(pull, { verdict: 'changes', lines: [{ path: 'a.txt', line: 2, body: 'Is this right?' }] });
  await waitsAfter(3);
  mock.merge(pull);

  expect(await ticket.result()).toMatchObject({ status: 'merged', requestUrl: pull.url });
  const told = JSON.stringify(pods.model.requests.at(-1).messages);
  expect(told).toMatch(/Add a number.*b\.txt is missing.*Thread 1, on a\.txt line 2.*Is this right/);
  expect(told).not.toContain('STRANGE');
  expect(pull.comments.filter(({ by }) => by === 'worker').map(({ body, thread }) => [body, thread?.line])).toEqual([
    [expect.stringContaining('is merged'), undefined],
    [expect.stringContaining('> It is right.'), 2],
  ]);
  expect([mock.pulls.length, issue.open, await client.findTicket(mock.issues[0].url)]).toEqual([1, false, undefined]);
});
