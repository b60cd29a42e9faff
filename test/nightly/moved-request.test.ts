// Follow-ups of a request that people close or merge, on a real Gitea.
import { setTimeout as sleep } from 'node:timers/promises';
import { findForge } from '../../activities/forges/forge';
import { ensurePullRequest } from '../../activities/forges/pull-request';
import { withEnv } from '../checkpoints/fixtures';
import { startGitea } from '../support/gitea';
import { bash, rig } from '../support/rig';
import { until } from '../support/wait';

let gitea;
beforeAll(async () => (gitea = await startGitea()));
afterAll(() => gitea?.stop());

const publish = { branch: 'cyberine/out', pullRequest: true };

/** Runs `body` after a first run has opened the request 1. */
const withRequest = (body) =>
  withEnv(gitea.env, async () => {
    const repo = await gitea.createRepo({ 'a.txt': 'one\n' });
    const steps = [];
    const script = async () => (typeof steps[0] === 'function' ? (await steps.shift()(), 'Done.') : steps.shift());
    const { run, model } = await rig(script, { worker: { publishing: { forges: [gitea.forge] } } });
    const edit = (task, word, input, meanwhile = () => undefined) => {
      steps.splice(0, Infinity, bash(`echo ${word} > a.txt`), meanwhile);
      return run(task, { workspace: undefined, ...input });
    };
    const first = await edit('Say two', 'two', { workspace: { repo: repo.url, ref: 'main' }, publish });
    const api = (method, path, json?) => gitea.api(method, `/repos/${repo.project}${path}`, json);
    await body({ repo, model, api, edit, from: { id: first.id } });
  });

test('a request that was closed refuses a follow-up before any model call, and stops one that runs', () =>
  withRequest(async ({ repo, model, api, edit, from }) => {
    const close = () => api('PATCH', '/pulls/1', { state: 'closed' });
    expect((await edit('Say three', 'three', { from }, close)).error).toContain('closed without a merge');
    const calls = model.received;
    expect((await edit('Say four', 'four', { from })).error).toContain('closed without a merge');
    expect([model.received, await repo.pulls()]).toEqual([calls, []]);
  }));

test.each([
  ['squash', true, 'before'],
  ['squash', false, 'during'],
  ['rebase', false, 'before'],
  ['merge', true, 'during'],
])('after a %s (branch deleted: %s) %s a follow-up, a new request holds only the new work', (Do, deleted, when) =>
  withRequest(async ({ repo, api, edit, from }) => {
    const attempt = () => api('POST', '/pulls/1/merge', { Do, delete_branch_after_merge: deleted });
    const merge = () =>
      until(() =>
        attempt().then(
          () => true,
          () => false,
        ),
      );
    if (when === 'before') await merge();
    const result = await edit('Say three', 'three', { from }, () => when === 'during' && merge());
    expect(result.published?.pullRequestUrl ?? result.error).toMatch(/pulls\/2$/);
    expect(await repo.pulls()).toMatchObject([
      { title: 'Say three', merge_base: (await api('GET', '/branches/main')).commit.id },
    ]);
  }),
);

test('a request on a branch that has just been deleted and pushed again stays open', () =>
  withEnv(gitea.env, async () => {
    const repo = await gitea.createRepo();
    const { branch } = publish;
    await repo.git('commit', '--allow-empty', '--message=More');
    await repo.git('push', 'origin', `HEAD:${branch}`);
    // The longer Gitea's queue has been empty, the later it looks at it again.
    await sleep(3500);
    await gitea.api('DELETE', `/repos/${repo.project}/branches/${branch}`);
    await repo.git('push', 'origin', `HEAD:${branch}`);
    const wanted = { forge: findForge(repo.url, [gitea.forge]), branch, title: 'More', body: '', isReused: true };
    const { url } = await ensurePullRequest(wanted, new AbortController().signal);
    await sleep(3000);
    expect(await repo.pulls()).toMatchObject([{ html_url: url }]);
  }));

test('nothing in a fence of a ticket’s task closes an issue, or goes into a commit', () =>
  withRequest(async ({ repo, api, edit, from }) => {
    const task = 'Fix the failing check ci\n\n````\n```\n\nCloses #7\n````';
    const result = await edit(task, 'three', { workspace: { repo: repo.url, ref: 'main' }, publish, ticket: {}, from });
    const [{ body }] = await repo.pulls();
    const { commit } = await api('GET', `/git/commits/${result.published.commit}`);
    expect([body.includes('#7'), commit.message]).toEqual([false, 'Fix the failing check ci\n']);
  }));
