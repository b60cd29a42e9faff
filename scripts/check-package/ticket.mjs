import assert from 'node:assert/strict';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { createJiti } from 'jiti';
import { CHECKOUT } from './install.mjs';

const jiti = createJiti(import.meta.url);
const support = (name) => jiti.import(`../../test/support/${name}.ts`);
const demoFile = (name) => [name, readFileSync(join(CHECKOUT, 'examples/demo/project', name), 'utf8')];
const edit = (old_text, new_text) => ({ calls: [['edit_file', { path: 'cart.js', old_text, new_text }]] });

/** The check can pass only if the setup has run and the cart is mended. */
const FILES = {
  ...Object.fromEntries(['cart.js', 'cart.test.js', 'package.json'].map(demoFile)),
  '.cyberine.yml': 'setup: touch ready\ncheck: test -e ready && npm test\n',
};
const ISSUE = 'The total ignores quantities';
const REMARK = 'Say in the comment that the price is rounded.';
const ANSWER = 'The comment now says so.';
const SCRIPT = [
  edit('item.cents,', 'item.cents * item.quantity,'),
  'The total now counts every unit.',
  edit('The price', 'The rounded price'),
  ANSWER,
];

/** Has the installed `cyberine tend` take an issue on a real Gitea to its merge. The model and the writer are scripted. */
export async function tendsTicket({ run }) {
  const gitea = await (await support('gitea')).startGitea();
  const model = await (await support('scripted-model')).startScriptedModel(SCRIPT);
  const stop = new AbortController();
  let repo;
  try {
    repo = await gitea.createRepo(FILES);
    const env = { ...gitea.env, GITEA_HOST: gitea.forge.host, SCRIPTED_URL: model.baseURL };
    // Not through npx, so that the signal reaches the command itself.
    const command = ['node_modules/.bin/cyberine', 'tend', '--max-cost', '1', '--poll', '1', '--json'];
    await playWriter(gitea, repo, model, (url) => run([...command, url], env, stop.signal));
  } finally {
    stop.abort();
    await Promise.all([model.close(), gitea.stop()]);
    if (repo) rmSync(repo.dir, { recursive: true, force: true });
  }
}

async function playWriter(gitea, repo, model, tend) {
  const { until } = await support('wait');
  const { user, api } = await gitea.addUser('writer');
  await gitea.api('PUT', `/repos/${repo.project}/collaborators/${user}`, { permission: 'write' });
  const writer = (method, path, body) => api(method, `/repos/${repo.project}${path}`, body);
  const issue = await writer('POST', '/issues', { title: ISSUE });

  // It rejects for any exit code but 0.
  const tending = tend(issue.html_url);
  let early;
  tending.then(
    (output) => (early = new Error(`The command ended before the merge: ${output}`)),
    (error) => (early = error),
  );
  const eventually = (what, probe) =>
    until(() => (early ? Promise.reject(early) : probe()), 120_000).catch(async (error) => {
      if (error === early) throw error;
      const comments = (await writer('GET', '/issues/comments')).map(({ body }) => body);
      throw new Error([`Waited in vain for ${what}. ${error.message}`, ...comments].join('\n'));
    });

  const first = await eventually('the pull request', async () => (await repo.pulls())[0]);
  const pull = `/pulls/${first.number}`;
  assertChecked(first);

  const comments = [{ path: 'cart.js', new_position: 1, body: REMARK }];
  await writer('POST', `${pull}/reviews`, { event: 'REQUEST_CHANGES', body: 'One thing.', comments });
  const [reply] = await eventually('the answer', async () => {
    const own = (await writer('GET', `${pull}/reviews`)).find((review) => review.user.login === gitea.user);
    return own && writer('GET', `${pull}/reviews/${own.id}/comments`);
  });
  assert.ok(reply.body.includes(ANSWER), reply.body);
  const second = await eventually('the second push', async () =>
    (await repo.pulls()).find(({ head }) => head.sha !== first.head.sha),
  );
  assertChecked(second);

  // Gitea refuses a merge until it has tested the new commit for conflicts.
  const merged = () => writer('POST', `${pull}/merge`, { Do: 'merge' }).then(() => true);
  await eventually('the merge', () => merged().catch((error) => assert.match(error.message, /: 405 /)));
  const { status, requestUrl, runs, tally } = JSON.parse(await tending);
  assert.deepEqual([status, requestUrl], ['merged', first.html_url]);
  assert.deepEqual(
    runs.map((run) => run.status),
    ['completed', 'completed'],
  );
  assert.equal(tally.usage.inputTokens, model.billed.inputTokens);
  assert.ok(model.requests[0].task.includes(ISSUE) && model.requests[2].raw.includes(REMARK));

  await repo.git('pull', 'origin', 'main');
  assert.equal(await repo.git('diff', '--name-only', 'HEAD^', 'HEAD'), 'cart.js');
  assert.match(await repo.git('show', 'HEAD:cart.js'), /The rounded price.*item\.cents \* item\.quantity/s);
  assert.equal((await writer('GET', `/issues/${issue.number}`)).state, 'closed');
}

/** Earlier states are folded away below the present one, and must not vouch for it. */
function assertChecked({ body, head }) {
  const [present] = body.split('<details>');
  assert.ok(present.includes('The check passed') && present.includes(head.sha.slice(0, 7)), body);
}
