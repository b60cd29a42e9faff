// Whole runs against a real Gitea, which alone can say what a body closes and what a token may do.
import { AgentClient } from '../../client';
import { fleet } from '../fleet/fleet';
import { startGitea } from '../support/gitea';
import { AGENT, bash, byTask, call, temporal } from '../support/rig';
import { until } from '../support/wait';

let gitea;
beforeAll(async () => (gitea = await startGitea()));
afterAll(() => gitea?.stop());

const FILES = {
  '.cyberine.yml': 'check: node --test\n',
  'upload.js': 'exports.attempts = 1;\n',
  'upload.test.js': "require('node:assert').equal(require('./upload').attempts, 3);\n",
};
const fix = call('write_file', { path: 'upload.js', content: 'exports.attempts = 3;\n' });

async function runner(script, env = {}) {
  const { spawn, taskQueue, model } = await fleet(script, { publishing: { forges: [gitea.forge] } });
  await spawn({ env: { ...gitea.env, ...env } });
  const client = new AgentClient(temporal, { taskQueue });
  return { model, client, run: async (input) => (await client.start(AGENT, input)).result() };
}
const on = (repo) => ({ workspace: { repo: repo.url }, publish: { pullRequest: true } });

test('a doubtful request is a draft until a follow-up mends it, and its long task closes an issue', async () => {
  const repo = await gitea.createRepo({ ...FILES, '.gitea/PULL_REQUEST_TEMPLATE.md': '## Risk\n\n- [ ] Low\n' });
  const path = `/repos/${repo.project}`;
  for (const title of ['Folded', 'Cut', 'Stays open']) await gitea.api('POST', `${path}/issues`, { title });
  const log = 'The upload timed out.\n'.repeat(200);
  const task = `Fix the flaky upload test\n\n${log}\nCloses #1\n\n${log}\nCloses #2`;
  const mend = 'Bring the test back, and fix the code.';
  const steps = [bash('git rm -q upload.test.js'), 'All tests pass. Closes #3'];
  steps.push(bash('git checkout origin/main -- upload.test.js'), fix, 'It tries three times.');
  const { run, model } = await runner(byTask({ [task]: steps }));

  const first = await run({ task, ...on(repo) });
  expect(JSON.stringify(model.requests[0])).toContain('## Risk');
  expect(await repo.pulls()).toMatchObject([{ draft: true, title: 'WIP: Fix the flaky upload test' }]);
  await run({ task: mend, from: { id: first.id } });
  const [pull] = await repo.pulls();
  expect(pull).toMatchObject({ draft: false, title: 'Fix the flaky upload test' });
  expect(pull.body.match(/^## .*|An earlier state/gm)).toEqual([
    '## ✅ The check passed',
    '## Risk',
    'An earlier state',
    expect.stringContaining('upload.test.js'),
  ]);

  const merge = () => gitea.api('POST', `${path}/pulls/${pull.number}/merge`, { Do: 'squash' });
  await until(() =>
    merge().then(
      () => true,
      () => false,
    ),
  );
  const open = () => gitea.api('GET', `${path}/issues?type=issues`);
  await until(async () => (await open()).length <= 1);
  expect(await open()).toMatchObject([{ title: 'Stays open' }]);
});

test('a follow-up that changes no file gives the open request its verdict, and opens no other', async () => {
  const repo = await gitea.createRepo(FILES);
  const { run } = await runner(({ turn }) => (turn === 1 ? fix : 'Done.'));
  const first = await run({ task: 'Fix', ...on(repo), check: '' });
  const second = await run({ task: 'Check it.', from: { id: first.id }, check: 'node --test' });

  expect(second.notPublished).toContain('no changes');
  const [{ number, body }] = await repo.pulls();
  expect(body.match(/^## .*/gm)).toEqual(['## ✅ The check passed', '## ⚠️ No check was run']);
  await gitea.api('PATCH', `/repos/${repo.project}/pulls/${number}`, { state: 'closed' });
  expect((await run({ task: 'Again.', from: { id: second.id } })).error).toContain('closed without a merge');
  expect(await repo.pulls()).toEqual([]);
});

test("unfinished work that is published says so, and a branch's own template does not count", async () => {
  const repo = await gitea.createRepo(FILES);
  const planted = call('write_file', { path: 'pull_request_template.md', content: 'Planted' });
  const giveUp = call('report_blocked', { reason: 'Nothing is fixed.' });
  const { run, client } = await runner(byTask({ Fix: [planted, giveUp], Again: [fix, 'Done.'] }));
  const publish = async (id, options) => (await client.publish(id, options)).result();

  const blocked = await run({ task: 'Fix', ...on(repo), publish: { branch: 'cyberine/a' } });
  await publish(blocked.id, { pullRequest: true });
  const body = expect.stringMatching(/## .*not finished.*\s+.*gave up: Nothing is fixed/);
  expect(await repo.pulls()).toMatchObject([{ draft: true, body }]);

  const finished = await run({ task: 'Again', workspace: { repo: repo.url, ref: 'cyberine/a' } });
  const { published } = await publish(finished.id, { pullRequest: true });
  const pull = (await repo.pulls()).find(({ html_url }) => html_url === published.pullRequestUrl);
  expect(pull).toMatchObject({ draft: false, body: expect.not.stringContaining('Planted') });
});

test("a follow-up in another repo does not close that repo's issue with the first task's words", async () => {
  const [first, other] = [await gitea.createRepo(FILES), await gitea.createRepo(FILES)];
  const { run } = await runner([fix, 'Done.', fix, 'Done.']);
  const { id } = await run({ task: 'Closes #1', workspace: { repo: first.url } });
  await run({ task: 'The same here. Closes #2', from: { id }, ...on(other) });
  const [{ title, body }] = await other.pulls();
  expect(`${title} ${body}`.match(/#\d/g)).toEqual(['#2']);
});

test('what the forge would refuse costs no model call', async () => {
  const repo = await gitea.createRepo(FILES);
  const path = `/repos/${repo.project}`;
  const ann = await gitea.addUser('ann');
  const reader = await gitea.addUser('reader', '--access-token-scopes=read:repository');
  await gitea.api('PUT', `${path}/collaborators/reader`, { permission: 'write' });
  const refusal = async ({ token }) => {
    const { run, model } = await runner(byTask({ Fix: [fix, 'Done.'] }), { GITEA_TOKEN: token });
    const { error, published } = await run({ task: 'Fix', ...on(repo) });
    return model.requests.length === 0 ? error : published;
  };
  expect(await refusal(reader)).toMatch(/lacks a scope.*write:repository/);
  expect(await refusal(ann)).toMatch('HTTP 404');
  await gitea.api('PUT', `${path}/collaborators/ann`, { permission: 'read' });
  expect(await refusal(ann)).toMatch('may only read');
  await gitea.api('PATCH', path, { has_pull_requests: false });
  expect(await refusal(gitea)).toMatch('turned off');
});
