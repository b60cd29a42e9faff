// All that needs a real forge is in this file, because Gitea takes seconds to start.
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { findForge } from '../../activities/forges/forge';
import { ensurePullRequest } from '../../activities/forges/pull-request';
import { inert } from '../../activities/forges/inert';
import { pullRequestBody } from '../../activities/forges/text';
import { RunFault } from '../../activities/support/failures';
import { write } from '../checkpoints/fixtures';
import { fleet } from '../fleet/fleet';
import { activeTexts, workThatSays } from '../forges/active-texts';
import { folder } from '../support/files';
import { startGitea } from '../support/gitea';
import { cyberine, hasSandbox } from '../support/processes';
import { AGENT, bash, byTask, call, echo, scripted } from '../support/rig';
import { until } from '../support/wait';
import { holdEmbeddedServer, serveFiles } from './helpers';

let gitea, ann;
beforeAll(async () => {
  gitea = await startGitea();
  ann = await gitea.addUser('ann');
  process.env.GITEA_TOKEN = gitea.token;
});
afterAll(() => gitea?.stop());

const TASK = 'Fix the flaky upload test';
const PROJECT = {
  '.gitignore': 'node_modules/\n',
  'package.json':
    '{ "name": "app", "scripts": { "test": "node upload.test.js" }, "dependencies": { "lib": "file:lib" } }',
  'package-lock.json': JSON.stringify({
    lockfileVersion: 3,
    packages: {
      '': { name: 'app', dependencies: { lib: 'file:lib' } },
      lib: {},
      'node_modules/lib': { resolved: 'lib', link: true },
    },
  }),
  'lib/package.json': '{}',
  'lib/index.js': 'exports.needed = 3;\n',
  'upload.js': 'exports.retries = 1;\n',
  'upload.test.js': "require('node:assert').equal(require('./upload').retries, require('lib').needed);\n",
};
const edit = (from, to) => call('edit_file', { path: 'upload.js', old_text: from, new_text: to });

test('a task gives one pull request that holds exactly the fix, though a pod is killed in each last step', async () => {
  const repo = await gitea.createRepo(PROJECT);
  const steps = [
    edit('1', '2'),
    'Done.',
    edit('2', '3'),
    'It retries now. Closes #1, says @admin.',
    call('write_file', { path: 'NOTES', content: 'x\n' }),
    'Noted.',
  ];
  const settings = { podTimeoutSeconds: 4, publishing: { forges: [gitea.forge] } };
  const { spawn, config, env, taskQueue } = await fleet(byTask({ [TASK]: steps }), settings);
  // The first pod to do the work of each of these steps dies before it can report it, so one pod of four is left.
  const marks = folder();
  const fatal = ['checkCommit', 'pushBranch', 'openPullRequest'];
  const killer = `require(${JSON.stringify(require.resolve('../job/stop-at.fixture.js'))})(${JSON.stringify(fatal)}, '${marks}')`;
  const pod = {
    config: `module.exports = { ...${JSON.stringify(config)}, interceptors: ${killer} };`,
    env: gitea.env,
  };
  await Promise.all([spawn(pod), spawn(pod), spawn(pod), spawn(pod)]);
  const cli = async (...args) =>
    JSON.parse((await cyberine([...args, '--task-queue', taskQueue, '--json'], { env })).stdout);

  const flags = ['--repo', repo.url, '--setup', 'npm ci', '--check', 'npm test', '--pr', '--label', 'team=web'];
  const result = await cli('run', TASK, '--agent', AGENT, ...flags);
  expect(result).toMatchObject({ status: 'completed', check: { passed: true } });
  expect(readdirSync(marks).sort()).toEqual(fatal.toSorted());
  const { branch, commit, pullRequestUrl } = result.published;
  const [pull, ...others] = await repo.pulls();
  expect(others).toEqual([]);
  expect(pull).toMatchObject({
    html_url: pullRequestUrl,
    title: TASK,
    head: { ref: branch, sha: commit },
    base: { ref: 'main' },
  });
  expect(pull.body).toMatch(/The check passed.*npm test.*\$0\.0005.*It retries now/s);
  expect(pull.body).not.toMatch(/#1|@admin/);
  await repo.git('fetch', 'origin');
  expect((await repo.git('diff', '--unified=0', 'origin/main', commit)).match(/^[+-].*/gm)).toEqual([
    '--- a/upload.js',
    '+++ b/upload.js',
    '-exports.retries = 1;',
    '+exports.retries = 3;',
  ]);

  expect((await cli('publish', result.id)).published).toEqual(result.published);
  expect((await cli('run', 'Add a note', '--from', result.id)).published).toMatchObject({ branch, pullRequestUrl });
  expect(await repo.pulls()).toMatchObject([{ body: expect.stringMatching(/Noted.*<details>.*It retries now/s) }]);
});

async function npmRegistry(...names) {
  const dir = folder();
  const served = await serveFiles(dir);
  for (const name of names) {
    const source = folder({
      'package/package.json': JSON.stringify({ name, version: '1.0.0' }),
      'package/index.js': '',
    });
    execFileSync('tar', ['-czf', join(dir, `${name}.tgz`), '-C', source, 'package']);
    const versions = { '1.0.0': { name, version: '1.0.0', dist: { tarball: `${served.url}/${name}.tgz` } } };
    write(dir, { [name]: JSON.stringify({ name, 'dist-tags': { latest: '1.0.0' }, versions }) });
  }
  return served;
}

(hasSandbox ? describe : describe.skip)('cyberine run, with no config', () => {
  const server = holdEmbeddedServer();

  test('installs, lets the model add a package, and opens a checked request that names what was refused', async () => {
    const registry = await npmRegistry('one', 'two');
    const listener = await serveFiles(folder(), '127.0.0.1');
    const repo = await gitea.createRepo({
      '.gitignore': 'node_modules/\n',
      'package.json': '{ "dependencies": { "one": "1.0.0" } }',
    });
    const knock = bash(`curl -s ${server.address}; curl -s localhost:${listener.port}`);
    const model = await scripted(byTask({ 'Add two.': [bash('npm install two'), knock, echo] }));
    const env = {
      CYBERINE_HOME: server.home,
      npm_config_registry: registry.url,
      npm_config_audit: 'false',
      ...gitea.env,
    };
    // The one setting says which kind of forge this is.
    const cwd = folder({
      'cyberine.config.json': JSON.stringify({ agents: [], publishing: { forges: [gitea.forge] } }),
    });
    const job = ['--repo', repo.url, '--setup', 'npm install', '--check', 'node -r one -r two -e 0', '--pr', '--json'];
    const endpoint = ['--base-url', model.baseURL, '--model', 'scripted'];
    const { stdout, stderr } = await cyberine(['run', 'Add two.', ...job, ...endpoint], { cwd, env });

    const blockedHosts = [server.address, `localhost:${listener.port}`];
    expect(JSON.parse(stdout)).toMatchObject({ status: 'completed', check: { passed: true }, blockedHosts });
    expect(listener.asked).toEqual([]);
    const [{ body }] = await repo.pulls();
    for (const host of blockedHosts) {
      expect(body).toContain(`--allow-host ${host}`);
      expect(stderr.split(`refused ${host}.`)).toHaveLength(2);
    }
  });
});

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
  expect(updated.body.match(/A note|First|Second/g)).toEqual(['Second', 'A note', 'First']);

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
  await push('main', texts.map(inert).join('\n\n'));
  await push('inert');
  const bodies = texts.map((text) => pullRequestBody(workThatSays(text)));
  await ensure({ branch: 'inert', body: bodies.join('\n\n') });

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
