import { setTimeout as sleep } from 'node:timers/promises';
import { trackerContract, trackerFor } from '../forges/tracker-contract';
import { startGitea } from '../support/gitea';
import { until } from '../support/wait';

const REPO = '/repos/team/app';
const EVENTS = { changes: 'REQUEST_CHANGES', approval: 'APPROVED', comment: 'COMMENT' };
const STATES = { failed: 'failure', passed: 'success', running: 'pending' };
const encoded = (text) => Buffer.from(text).toString('base64');
let gitea, world;
const users = {};
const as = (by, method, path, body) => users[by].api(method, REPO + path, body);
const look = () => trackerFor(world);

// The token's owner is only a collaborator, and the writer is one only through a team.
beforeAll(async () => {
  gitea = await startGitea();
  const { api } = gitea;
  const addUser = async (name) => {
    const account = { username: name, email: `${name}@example.com`, password: 'a-long-passw0rd' };
    await api('POST', '/admin/users', { ...account, must_change_password: false });
    return { api: (method, path, body) => api(method, `${path}?sudo=${name}`, body) };
  };
  for (const name of ['writer', 'reader', 'stranger', 'leaver']) users[name] = await addUser(name);
  users.bot = await gitea.addUser('bot');
  await api('POST', '/orgs', { username: 'team' });
  await api('POST', '/orgs/team/repos', { name: 'app', private: true, auto_init: true, default_branch: 'main' });
  const units_map = { 'repo.code': 'write', 'repo.issues': 'write', 'repo.pulls': 'write' };
  const team = await api('POST', '/orgs/team/teams', {
    name: 'writers',
    permission: 'write',
    units_map,
    includes_all_repositories: true,
  });
  await api('PUT', `/teams/${team.id}/members/writer`);
  for (const [name, permission] of [
    ['bot', 'write'],
    ['leaver', 'write'],
    ['reader', 'read'],
  ])
    await api('PUT', `${REPO}/collaborators/${name}`, { permission });
  const labels = {};
  for (const name of ['go', 'other', 'listed'])
    labels[name] = (await as('writer', 'POST', '/labels', { name, color: '#000000' })).id;
  const file = await as('writer', 'POST', '/contents/a.txt', { content: encoded('1\n2\n3\n') });
  await as('writer', 'POST', '/branches', { new_branch_name: 'start' });

  const item = ({ number, html_url, user }) => ({ number, url: html_url, by: user.login });
  const branches = new Set();
  world = {
    url: `${gitea.url}/team/app`,
    forge: { kind: 'gitea', host: gitea.forge.host, token: () => users.bot.token },
    self: 'bot',
    // Gitea's times are whole seconds.
    tick: () => sleep(1010 - (Date.now() % 1000)),
    openIssue: async ({ by = 'writer', labels: names = [], ...fields }) =>
      item(await as(by, 'POST', '/issues', { ...fields, labels: names.map((name) => labels[name]) })),
    label: ({ number }, name, { isOn = true } = {}) =>
      isOn
        ? as('writer', 'POST', `/issues/${number}/labels`, { labels: [labels[name]] })
        : as('writer', 'DELETE', `/issues/${number}/labels/${labels[name]}`),
    editIssue: ({ number, by }, fields) => as(by, 'PATCH', `/issues/${number}`, fields),
    say: ({ number }, body, { by = 'writer' } = {}) => as(by, 'POST', `/issues/${number}/comments`, { body }),
    close: ({ number }) => as('writer', 'PATCH', `/issues/${number}`, { state: 'closed' }),
    async openRequest(branch) {
      const change = {
        branch: 'start',
        new_branch: branch,
        sha: file.content.sha,
        content: encoded(`1\n${branch}\n3\n`),
      };
      if (!branches.has(branch)) await as('writer', 'PUT', '/contents/a.txt', change);
      branches.add(branch);
      return item(await as('bot', 'POST', '/pulls', { head: branch, base: 'main', title: branch }));
    },
    review: ({ number }, { by = 'writer', verdict, body, lines = [], pending }) =>
      as(by, 'POST', `/pulls/${number}/reviews`, {
        event: pending ? 'PENDING' : EVENTS[verdict],
        body,
        comments: lines.map(({ line, ...rest }) => ({ new_position: line, ...rest })),
      }),
    // Gitea refuses until it has worked out that there is no conflict.
    mergeAndDelete: (number) =>
      until(() =>
        as('writer', 'POST', `/pulls/${number}/merge`, { Do: 'merge', delete_branch_after_merge: true }).then(
          () => true,
          () => false,
        ),
      ),
    tip: async (branch) => (await as('writer', 'GET', `/branches/${branch}`)).commit.id,
    check: (commit, { name, state, description }) =>
      as('writer', 'POST', `/statuses/${commit}`, { context: name, state: STATES[state], description }),
  };
});
afterAll(() => gitea?.stop());

trackerContract(() => world);

test('a thread on a removed line keeps its id after a push, and only a dismissal takes a review away', async () => {
  const pull = await world.openRequest('pushed');
  const target = { kind: 'request', number: pull.number };
  const bodies = async () => (await look().comments(target)).map(({ body }) => body);
  await world.review(pull, {
    verdict: 'changes',
    body: 'First',
    lines: [{ path: 'a.txt', old_position: 2, body: 'Old' }],
  });
  const { thread } = (await look().comments(target)).at(-1);
  const { sha } = await gitea.api('GET', `${REPO}/contents/a.txt?ref=pushed`);
  await as('writer', 'PUT', '/contents/a.txt', { branch: 'pushed', sha, content: encoded('0\n1\n3\n') });
  await look().post(target, 'Reply', thread);
  const second = await world.review(pull, { verdict: 'changes', body: 'Second' });
  expect(await look().comments(target)).toMatchObject([{ body: 'First' }, { thread }, { thread }, { body: 'Second' }]);
  await gitea.api('POST', `${REPO}/pulls/${pull.number}/reviews/${second.id}/dismissals`, { message: 'No' });
  expect(await bodies()).toEqual(['Reply']);
});

test('a deleted user is no writer', async () => {
  const pull = await world.openRequest('left');
  await world.say(pull, 'Said', { by: 'leaver' });
  await world.review(pull, {
    by: 'leaver',
    verdict: 'changes',
    body: 'Reviewed',
    lines: [{ path: 'a.txt', line: 1, body: 'Line' }],
  });
  await gitea.api('DELETE', '/admin/users/leaver');
  const comments = await look().comments({ kind: 'request', number: pull.number });
  expect(await Promise.all(comments.map(({ author }) => look().mayWrite(author)))).toEqual([false, false, false]);
});

test("in a public repository, even a writer's comment hides no edit, and a stranger's is none", async () => {
  await gitea.api('PATCH', REPO, { private: false });
  const issues = [];
  for (const title of ['edited', 'not edited'])
    issues.push(await world.openIssue({ title, body: 'Text', by: 'stranger' }));
  for (const issue of issues) await world.label(issue, 'go');
  await world.editIssue(issues[0], { body: 'Changed' });
  await world.tick();
  await world.say(issues[0], 'Hello');
  await world.say(issues[1], 'Hello', { by: 'stranger' });
  const isEdited = async ({ number }) => (await look().labelling(await look().issue(number), 'go')).isEdited;
  expect(await Promise.all(issues.map(isEdited))).toEqual([true, false]);
});
