import { findForge } from '../../activities/forges/forge';
import { ensurePullRequest } from '../../activities/forges/pull-request';
import { commitMessage, pullRequestBody, pullRequestTitle } from '../../activities/forges/text';
import { RunFault } from '../../activities/support/failures';
import { emptyUsage } from '../../workflows/contract/usage';
import { activeTexts } from '../forges/active-texts';
import { startGitea } from '../support/gitea';
import { until } from '../support/wait';

let gitea, ann;
beforeAll(async () => {
  gitea = await startGitea();
  ann = await gitea.addUser('ann');
  process.env.GITEA_TOKEN = gitea.token;
});
afterAll(() => gitea?.stop());

async function sharedRepo() {
  const repo = await gitea.createRepo();
  await gitea.api('PUT', `/repos/${repo.project}/collaborators/ann`, { permission: 'write' });
  const push = async (branch, message = 'Change') => {
    await repo.git('commit', '--allow-empty', '--message', message);
    await repo.git('push', 'origin', `HEAD:refs/heads/${branch}`);
  };
  const forge = findForge(repo.url, [gitea.forge]);
  const ensure = (fields) =>
    ensurePullRequest({ forge, title: 'Fix it', body: 'First', ...fields }, new AbortController().signal);
  return { ...repo, path: `/repos/${repo.project}`, push, ensure };
}

test("a branch has one request, which is not a fork's, and a follow-up keeps what people wrote", async () => {
  const { path, push, ensure, pulls } = await sharedRepo();
  const branch = 'cyberine/fix';
  await push(branch);
  await ann.api('POST', `${path}/forks`, {});
  await ann.api('POST', `${path}/pulls`, { head: `ann:${branch}`, base: 'main', title: 'From a fork' });
  const { url } = await ensure({ branch, draft: true });
  const [own] = await pulls();
  expect(own).toMatchObject({ number: 2, html_url: url, draft: true, base: { ref: 'main' } });

  await ann.api('PATCH', `${path}/pulls/2`, { title: 'Theirs', body: `A note\r\n${own.body}` });
  for (let time = 0; time < 2; time++) expect(await ensure({ branch, body: 'Second' })).toEqual({ url });
  const [updated, fork] = await pulls();
  expect([updated.title, fork.body]).toEqual(['Theirs', '']);
  expect(updated.body.match(/A note|First|Second/g)).toEqual(['A note', 'First', 'Second']);

  const refusal = await ensure({ branch: 'unpushed' }).catch((error) => error);
  expect(refusal).toBeInstanceOf(RunFault);
  expect(refusal.message).toMatch('refused to open a pull request');
});

test('attempts at the same moment leave one request open', async () => {
  const { push, ensure, pulls } = await sharedRepo();
  await push('race');
  const results = await Promise.all([1, 2, 3].map(() => ensure({ branch: 'race', base: 'main' })));
  const open = await pulls();
  expect(open).toHaveLength(1);
  expect(results).toEqual(Array(3).fill({ url: open[0].html_url }));
});

test("the model's text mentions nobody and touches no issue, as the same text does when it is left as it is", async () => {
  const { path, push, ensure } = await sharedRepo();
  const issue = await gitea.api('POST', `${path}/issues`, { title: 'Stays open' });
  const texts = activeTexts('ann', issue.html_url);
  await push('main', texts.map(commitMessage).join('\n\n'));
  await push('inert');
  const title = pullRequestTitle(texts[0]);
  const bodies = texts.map((text) => {
    const check = { command: text, passed: true, output: text };
    return pullRequestBody({ report: text, check, usage: emptyUsage(), runId: 'run' });
  });
  await ensure({ branch: 'inert', title, body: bodies.join('\n\n') });

  const control = await gitea.api('POST', `${path}/issues`, { title: 'Is closed' });
  await push('main', `Fixes #${control.number}`);
  await push('active');
  await ensure({ branch: 'active', title: 'Active', body: `@ann see #${control.number}` });
  const events = async ({ number }) =>
    ((await gitea.api('GET', `${path}/issues/${number}/timeline`)) ?? []).map(({ type }) => type).sort();
  await until(async () => (await events(control)).join() === 'close,commit_ref,pull_ref');
  expect(await events(issue)).toEqual([]);
  const mentions = await gitea.api('GET', `${path}/issues?state=all&mentioned_by=ann`);
  expect(mentions.map(({ title }) => title)).toEqual(['Active']);
});
