import { execFile } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { inspect, promisify } from 'node:util';
import { RateLimited, Refusal } from '../../activities/forges/api';
import { forgeConfigSchema } from '../../activities/forges/forge';
import { scrub } from '../../activities/support/secrets';
import { folder } from '../support/files';
import { startForgeMock } from '../support/forge-mocks';
import { trackerContract, trackerFor } from './tracker-contract';

let mock;
const look = () => trackerFor(mock);
const bodiesOn = async ({ number }) => (await look().comments({ kind: 'request', number })).map(({ body }) => body);
const outcomes = async (...args) => Object.fromEntries((await look().checks(...args)).map((it) => [it.name, it.state]));
const line = (body) => ({ path: 'a.txt', line: 1, body });

function useMock(kind) {
  beforeAll(async () => {
    mock = await startForgeMock(kind, kind === 'gitlab' ? 'team/sub/app' : 'team/app', { 'a.txt': '1\n2\n3\n' });
    Object.assign(process.env, mock.env);
    mock.openRequest = (branch) => {
      mock.git('branch', '--force', branch, mock.git('commit-tree', 'main^{tree}', '-p', 'main', '-m', branch));
      return mock.add({ branch, title: branch });
    };
    mock.mergeAndDelete = (number) => mock.merge(mock.pulls.find((pull) => pull.number === number));
  });
  afterEach(() => Object.assign(mock, { intercept: undefined, self: 'worker', isFineGrained: false }));
  afterAll(() => mock.stop());
}

describe.each(['github', 'gitlab'])('on a mock of %s', (kind) => {
  useMock(kind);
  trackerContract(() => mock);

  test('an issue and a request cost one call each', async () => {
    const [issue, pull] = [mock.openIssue({ title: 'a' }), mock.add({ branch: 'a' })];
    mock.calls = [];
    await Promise.all([look().issue(issue.number), look().request(pull.number)]);
    expect(mock.calls).toHaveLength(2);
  });

  test('hidden comments are left out, and resolved threads and deleted users show as such', async () => {
    const pull = mock.add({ branch: 'hidden' });
    mock.say(pull, 'Hidden', { hidden: true });
    mock.say(pull, 'Deleted', { by: null });
    mock.review(pull, { verdict: 'comment', lines: [line('Settled')] });
    Object.assign(pull.comments.at(-1).thread, { resolved: true, outdated: true });
    const comments = await look().comments({ kind: 'request', number: pull.number });
    expect(comments).toMatchObject([{ body: 'Deleted' }, { thread: { isResolved: true, line: 1 } }]);
    expect(await look().mayWrite(comments[0].author)).toBe(false);
  });

  test('the mock serves its repository to git', async () => {
    const cwd = folder({});
    await promisify(execFile)('sh', ['-c', `git clone ${mock.url} . && git push ${mock.repo} main:pushed`], { cwd });
    expect(mock.tip('pushed')).toBe(mock.tip('main'));
  });

  test("a fork's request is not the branch's", async () => {
    for (const fork of [true, 'deleted']) mock.add({ branch: 'forked', fork });
    expect(await look().requestOf('forked')).toBeUndefined();
  });

  test("a job's output is the end of its log, and a cancelled job has passed", async () => {
    mock.check('a1', { name: 'unit', state: 'failed', log: `${'x'.repeat(10_000_000)} the end`, inChild: true });
    mock.check('a1', { name: 'old', state: 'cancelled', log: '' });
    expect(await outcomes('a1')).toEqual({ unit: 'failed', old: 'passed' });
    const unit = (await look().checks('a1')).find(({ name }) => name === 'unit');
    const output = await unit.output();
    expect([output.length, output.slice(-8)]).toEqual([6_000_000, ' the end']);
    mock.intercept = () => [410, {}];
    expect(await unit.output()).toBe('');
  });

  test('a rate limit tells its length, and neither it nor a refusal makes a writer a stranger', async () => {
    mock.intercept = () => [429, {}, { 'retry-after': '90' }];
    const error = await look()
      .mayWrite({ login: 'writer' })
      .catch((error) => error);
    expect([error instanceof RateLimited, error.retryAfterMs]).toEqual([true, 90_000]);
    mock.intercept = () => [401, {}];
    await expect(look().mayWrite({ login: 'writer' })).rejects.toThrow(Refusal);
    await expect(look().checks('a1')).rejects.toThrow(Refusal);
  });
});

describe('GitHub', () => {
  useMock('github');

  test("an App is known by its comments' login, and no bot is a writer", async () => {
    mock.self = 'agent[bot]';
    mock.users[mock.self] = 'write';
    const target = { kind: 'issue', number: mock.openIssue({ title: 'a' }).number };
    await look().post(target, 'Ours');
    const [{ author }] = await look().comments(target);
    expect([await look().self(), await look().mayWrite(author)]).toEqual([author.login, false]);
  });

  test('a review that is sent during a look is seen whole, and a dismissed one not at all', async () => {
    const pull = mock.add({ branch: 'raced' });
    mock.review(pull, { verdict: 'changes', body: 'Old', lines: [line('Old')] }).dismissed = true;
    mock.intercept = ({ path }) => {
      if (path.endsWith(`/pulls/${pull.number}/comments`))
        mock.review(pull, { verdict: 'changes', body: 'Text', lines: [line('Line')] });
    };
    expect(await bodiesOn(pull)).toEqual(['Text', 'Line']);
  });

  test("an edit shows behind a writer's comment, and without GraphQL if nothing follows it", async () => {
    const issue = mock.openIssue({ title: 'a', labels: ['go'], by: 'reader' });
    const isEdited = async () => (await look().labelling(await look().issue(issue.number), 'go')).isEdited;
    mock.tick();
    mock.editIssue(issue, { body: 'Changed' });
    mock.intercept = ({ path }) => (path.endsWith('/graphql') ? [404, {}] : undefined);
    expect(await isEdited()).toBe(true);
    mock.intercept = ({ path }) =>
      path.endsWith('/graphql') ? [200, { errors: [{ type: 'RATE_LIMITED' }] }] : undefined;
    await expect(isEdited()).rejects.toThrow(RateLimited);
    mock.intercept = undefined;
    mock.say(issue, 'Hello');
    expect(await isEdited()).toBe(true);
  });

  test("another App's check run gives its output, and a fine-grained token reads the jobs", async () => {
    mock.check('b1', {
      name: 'scan',
      state: 'failed',
      log: 'Log',
      app: 'scanner',
      description: 'Summary',
      annotation: 'Bad',
    });
    expect(await (await look().checks('b1'))[0].output()).toBe('Summary\n\na.js:3: failure: Bad');
    mock.isFineGrained = true;
    expect(await (await look().checks('b1'))[0].output()).toBe('Log');
  });

  test('a token is read from its file or its function for each call, and stays secret', async () => {
    const tokenFile = `${folder({ token: 'first-t0ken-of-the-file\n' })}/token`;
    const from = (source) => trackerFor({ url: mock.url, forge: { ...mock.forge, tokenEnv: undefined, ...source } });
    const [ofFile, ofFunction] = [from({ tokenFile }), from({ token: async () => mock.token })];
    await expect(ofFile.defaultBranch()).rejects.toThrow(`Check that ${tokenFile} has not expired`);
    writeFileSync(tokenFile, (mock.token = 'second-t0ken-of-the-file'));
    expect([await ofFile.defaultBranch(), await ofFunction.defaultBranch()]).toEqual(['main', 'main']);
    expect(scrub('first-t0ken-of-the-file second-t0ken-of-the-file')).toBe('[redacted] [redacted]');
    rmSync(tokenFile);
    await expect(ofFile.defaultBranch()).rejects.toThrow('is missing, unreadable or empty');

    const failing = from({ token: () => Promise.reject(new Error('unknown-s3cret')) });
    const error = await failing.defaultBranch().catch((error) => error);
    expect(error.message).toContain('The function `token`');
    expect(inspect(error)).not.toContain('unknown-s3cret');
    const sources = [{}, { tokenEnv: 'A', tokenFile: 'a' }, { token: 'a' }, { tokenFile: 'a' }];
    const isValid = (source) => forgeConfigSchema.safeParse({ kind: 'github', host: 'a', ...source }).success;
    expect(sources.map(isValid)).toEqual([false, false, false, true]);
  });
});

describe('GitLab', () => {
  useMock('gitlab');

  test('the pipeline of a merge with the base counts for the commit that was merged', async () => {
    const request = await look().request(mock.add({ branch: 'merged' }).number);
    mock.check('merge', { name: 'unit', state: 'failed', log: 'Log' });
    mock.check('merge', { name: 'optional', state: 'failed', log: 'Log', mayFail: true });
    const pipeline = { id: 2, project_id: 7, sha: 'merge', ref: 'refs/merge-requests/1/merge', status: 'failed' };
    const answers = { pipelines: [200, [pipeline]], merge: [200, { parent_ids: ['base', 'head'] }] };
    mock.intercept = ({ path }) => answers[path.split('/').at(-1)];
    expect(await outcomes('head', request)).toEqual({ unit: 'failed', optional: 'passed' });
    expect(await outcomes('newer', request)).toEqual({});
    Object.assign(answers, { jobs: [200, []], 2: [200, { yaml_errors: 'Not valid' }] });
    expect(await (await look().checks('head', request))[0].output()).toBe('Not valid');
    answers.pipelines = [403, {}];
    expect(await outcomes('head', request)).toEqual({});
  });
});
