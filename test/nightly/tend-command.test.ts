// Tickets as an operator meets them: through the command, on a real Gitea.
import { createHmac } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { AgentClient } from '../../client';
import { placeOf } from '../../workflows/contract/ticket';
import { folder } from '../support/files';
import { ROOT } from '../support/markdown';
import { cyberine, spawnCli } from '../support/processes';
import { address, AGENT, defer, temporal } from '../support/rig';
import { until } from '../support/wait';
import { onGitea } from '../tickets/story';

const story = onGitea();
const write = (path, content = 'new\n') => ({ calls: [['write_file', { path, content }]] });
const PACE = ['--poll', '0.5'];

/** Fails with the command's output if the text does not come. */
async function says(command, text) {
  await until(() => command.stderr.includes(text) || command.child.exitCode !== null, 120_000).catch(() => undefined);
  expect(command.stderr).toContain(text);
}

async function operate(options) {
  const s = await story(options);
  const { taskQueue, env } = s.pods;
  const cli = (...args) => cyberine([...args, '--task-queue', taskQueue], { env });
  const spawn = (...args) => spawnCli([...args, '--task-queue', taskQueue], { env });
  const json = async (...args) => JSON.parse((await cli(...args, '--json')).stdout);
  return { ...s, cli, spawn, json, agents: new AgentClient(temporal, { taskQueue }) };
}

test("an issue's ticket is amended, steered, listed and billed by its request's address", async () => {
  const s = await operate();
  const issue = await s.issue('=1+1 \u001b[2Jwipe');
  s.will(write('b.txt'), 'Done.', write('c.txt'), 'Done too.');
  const flags = ['--agent', AGENT, '--max-cost', '1', '--label', 'team=web', '--check', 'true', ...PACE];
  const following = s.spawn('tend', issue.url, ...flags);
  const ticket = s.attach(issue.url);
  const { requestUrl } = await ticket.reaches('waiting', 1);
  await says(following, 'Waiting for');
  following.kill('SIGINT');
  expect(await following.exited).toMatchObject({
    code: 130,
    stderr: expect.stringContaining('cyberine cancel ticket:'),
  });

  const { id } = placeOf(issue.url);
  expect(await s.json('tend', requestUrl, '--max-cost', '2', '--label', 'area=cart', '--detach')).toMatchObject({
    id,
    plan: {
      agent: AGENT,
      maxCostUsd: 2,
      pollSeconds: 0.5,
      defaults: { check: 'true', labels: { team: 'web', area: 'cart' } },
    },
  });
  expect((await s.cli('steer', requestUrl, 'Add c.txt.')).code).toBe(0);
  await ticket.reaches('waiting', 2);
  expect((await s.cli('approve', id)).stderr).toContain(`No request of "${id}.run-2" is waiting`);
  expect((await s.cli('diff', id)).stderr).toContain('not a run');

  await s.merge(placeOf(requestUrl).number);
  expect(await s.cli('watch', requestUrl)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('status:  merged'),
  });
  await until(async () => (await s.json('list')).some(({ isOpen }) => isOpen === false));
  expect((await s.json('list')).map(({ kind }) => kind)).toEqual([undefined, undefined, 'ticket']);
  for (const args of [['list'], ['show', id], ['costs']])
    expect((await s.cli(...args)).stdout).toMatch(/=1\+1 (\\u001b\[2J)?wipe/);

  const { groups, total } = await s.json('costs', '--by', 'repo');
  const costUsd = expect.closeTo(total.usage.costUsd, 9);
  expect(total.usage.costUsd).toBeGreaterThan(0);
  const tickets = { count: 1, mergedShare: 1, costPerMergedUsd: costUsd, requests: [{ url: requestUrl, costUsd }] };
  expect(groups).toMatchObject([{ key: s.repo.project, runs: 2, tickets }]);
  expect(parse((await s.cli('costs', '--by', 'team', '--csv')).stdout, { columns: true })).toMatchObject([
    { team: 'web', merged: '1', mergedRequests: `${requestUrl} ${total.usage.costUsd.toFixed(6)}` },
  ]);
});

test("a run's request is found with no ticket, and its ticket has the run's settings", async () => {
  const s = await operate();
  s.will(write('b.txt'), 'Done.');
  const job = ['--agent', AGENT, '--repo', s.repo.url, '--check', 'test -e b.txt', '--label', 'team=web', '--pr'];
  const { id, published } = await s.json('run', 'Add b.', ...job);
  const url = published.pullRequestUrl;
  await until(async () => (await s.cli('show', `${url}/files`)).stdout.includes(id));

  const { plan } = await s.json('tend', url, '--agent', AGENT, '--max-cost', '1', '--detach', ...PACE);
  expect(plan.defaults).toEqual({ check: 'test -e b.txt', labels: { team: 'web' }, workspace: { repo: s.repo.url } });
  expect(await s.json('show', url)).toMatchObject({ kind: 'ticket', runs: [], otherRuns: [{ id }] });
  await s.attach(url).handle.terminate();
  expect(await s.json('show', url)).toMatchObject({ status: 'terminated', isOpen: false });
});

test('run --tend follows the ticket, whose bill has the run once', async () => {
  const s = await operate();
  s.will(write('b.txt'), 'Done.');
  const job = ['--agent', AGENT, '--repo', s.repo.url, '--pr', '--tend', '--max-cost', '1', '--json', ...PACE];
  const following = s.spawn('run', 'Add b.', ...job);
  await says(following, 'Waiting for');
  await s.merge(1);
  const { code, stdout } = await following.exited;
  const { status, runs, tally } = JSON.parse(stdout);
  expect([code, status, runs.length]).toEqual([0, 'merged', 1]);
  expect(await s.json('show', runs[0].id)).toMatchObject({ status: 'completed', children: [] });
  await until(async () => (await s.json('costs')).total.tickets?.merged === 1);
  const { costUsd } = tally.usage;
  expect((await s.json('costs', '--by', 'repo')).groups).toMatchObject([{ usage: { costUsd }, tickets: { costUsd } }]);
});

test('what cannot be tended is refused with its cause, also with --detach', async () => {
  const s = await operate();
  const refusals = [
    [[`${s.web}/issues/99`], 1, 'status:  failed'],
    [[s.web.replace('//', '//user:hunter2hunter2@')], 2, 'no credentials'],
    [[s.web, '--repo', s.web.replace('//', '//user:hunter2hunter2@')], 2, 'holds credentials'],
    [[s.web, '--max-cost', '0'], 2, 'budget above 0'],
    [[s.web, '--dir', '.'], 2, 'checkout of its repository'],
    [[`${s.web}/pulls/1`, '--branch', 'other'], 2, 'has its branch'],
  ];
  for (const [args, exitCode, cause] of refusals) {
    const { code, stdout, stderr } = await s.cli('tend', '--agent', AGENT, '--max-cost', '1', '--detach', ...args);
    expect([code, stdout + stderr]).toEqual([exitCode, expect.stringContaining(cause)]);
    expect(stdout + stderr).not.toContain('hunter2');
  }
});

test('on the embedded server a tender brings its worker, and goes on after a kill', async () => {
  const s = await story();
  const cwd = folder();
  writeFileSync(join(cwd, 'cyberine.config.mjs'), `export default ${JSON.stringify(s.pods.config)};`);
  const env = { CYBERINE_HOME: folder(), TEMPORAL_ADDRESS: '' };
  const start = (args, from = cwd) => {
    const command = spawnCli(args, { cwd: from, env });
    defer(() => command.kill());
    return command;
  };
  const tend = ['tend', s.web, '--max-cost', '1', ...PACE];
  expect(await start([...tend, '--detach']).exited).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('cyberine dev'),
  });

  const first = start(tend);
  await says(first, 'Watching for the label');
  first.kill();
  await first.exited;
  const issue = await s.issue('Add b');
  s.will(write('b.txt'), 'Done.');
  const second = start(['resume', s.web], folder());
  await says(second, 'Waiting for a review');
  second.kill('SIGINT');
  expect((await second.exited).code).toBe(130);

  expect((await start(['cancel', s.web], folder()).exited).code).toBe(0);
  expect((await start(['show', issue.url]).exited).stdout).toContain('status:  cancelled');
  expect((await s.comments(2)).status).toEqual([expect.stringContaining('cancelled')]);
});

test('the example passes signed webhooks on, and no others', async () => {
  const s = await operate();
  const secret = 'a-shared-secret';
  const env = { WEBHOOK_SECRET: secret, PORT: '0', TEMPORAL_ADDRESS: address, TASK_QUEUE: s.pods.taskQueue };
  const receiver = spawnCli([], { main: join(ROOT, 'examples/webhook/receiver.mjs'), env });
  defer(() => receiver.kill());
  const url = `http://127.0.0.1:${await until(() => /port (\d+)/.exec(receiver.stdout)?.[1])}/`;
  const events = ['issues', 'issue_label', 'pull_request', 'status'];
  const hook = { type: 'gitea', active: true, events, config: { url, secret, content_type: 'json' } };
  const headers = { authorization: `token ${process.env.GITEA_TOKEN}`, 'content-type': 'application/json' };
  const hooks = `${new URL(s.web).origin}/api/v1/repos/${s.repo.project}/hooks`;
  expect((await fetch(hooks, { method: 'POST', headers, body: JSON.stringify(hook) })).status).toBe(201);

  // At this pace, only a poke makes them look again.
  await s.agents.tend(AGENT, s.web, { maxCostUsd: 1, pollSeconds: 3600 });
  await s.attach(s.web).reaches('waiting');
  s.will(write('b.txt'), 'Done.', write('c.txt'), 'Mended.');
  const issue = await s.issue('Add b');
  const ticket = s.attach(issue.url);
  await ticket.reaches('waiting', 1);
  await s.report(await s.tip('cyberine/issue-1'), 'lint', 'failure');
  const { requestUrl } = await ticket.reaches('waiting', 2);
  await s.merge(2);
  await ticket.reaches('merged');

  const body = JSON.stringify({ project: { web_url: s.web }, object_attributes: { url: requestUrl } });
  const signature = `sha256=${createHmac('sha256', secret).update(body).digest('hex')}`;
  const post = async (signed, text = body) =>
    (await fetch(url, { method: 'POST', headers: { 'content-type': 'application/json', ...signed }, body: text }))
      .status;
  expect([
    await post({ 'x-hub-signature-256': signature }),
    await post({ 'x-gitlab-token': secret }),
    await post({ 'x-hub-signature-256': signature }, `${body} `),
    await post({ 'x-gitlab-token': 'another' }),
    await post({}),
    await post({}, 'x'.repeat(5_000_001)),
  ]).toEqual([204, 204, 401, 401, 401, 413]);
});
