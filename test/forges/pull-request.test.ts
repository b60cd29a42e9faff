import { checkAccess } from '../../activities/forges/access';
import { withState } from '../../activities/forges/body';
import { findForge } from '../../activities/forges/forge';
import { ensurePullRequest } from '../../activities/forges/pull-request';
import { RunFault } from '../../activities/support/failures';
import { startForgeMock } from '../support/forge-mocks';

const branch = 'cyberine/a+b&c#1';
const never = new AbortController().signal;

describe.each([
  ['github', 'team/app'],
  ['gitlab', 'team/sub/app'],
])('on a mock of %s', (kind, project) => {
  let mock;
  beforeEach(async () => {
    mock = await startForgeMock(kind, project);
    Object.assign(process.env, mock.env);
  });
  afterEach(() => mock.stop());

  function ensure(fields = {}, signal = never, onWait = undefined) {
    const forge = findForge(mock.repo, [mock.forge]);
    return ensurePullRequest({ forge, branch, title: 'Fix it', body: 'First', ...fields }, signal, onWait);
  }
  const failure = (fields) => ensure(fields).catch((error) => error);
  const writes = () => mock.calls.filter(({ method }) => method !== 'GET');

  test('a request is opened once, on the default branch', async () => {
    const results = [await ensure({ draft: true }), await ensure({ draft: true })];
    expect(mock.pulls).toMatchObject([{ branch, base: 'main', draft: true, body: expect.stringContaining('First') }]);
    expect(results).toEqual(Array(2).fill({ url: mock.pulls[0].url }));
    expect(writes()).toHaveLength(1);
  });

  test("a follow-up finds the request behind forks' pages, and keeps what people wrote", async () => {
    for (const fork of [true, 'deleted', true, true]) mock.add({ branch, fork });
    mock.add({ branch, open: false });
    const { url } = await ensure();
    const pull = mock.pulls[5];
    Object.assign(pull, {
      title: 'Theirs',
      base: 'next',
      body: `Above\r\n${pull.body.replace('First', 'Edited')}Below`,
    });
    const before = pull.body;
    await ensure();
    expect(pull.body).toBe(before);
    expect(await ensure({ base: 'main', body: 'Second' })).toEqual({ url });
    expect(pull).toMatchObject({
      url,
      title: 'Theirs',
      body: expect.stringMatching(/Second.*Above.*Below.*<details>.*Edited/s),
    });
    expect(mock.pulls).toHaveLength(6);
  });

  test('a lost race counts as found', async () => {
    mock.intercept = ({ method }) => void (method === 'POST' && mock.add({ branch, body: 'Theirs' }));
    expect(await ensure()).toEqual({ url: mock.pulls[0].url });
    expect(mock.pulls).toMatchObject([{ body: expect.stringMatching(/First.*Theirs/s) }]);
  });

  test("a list that lags, a server's error and a dead server are worth another try", async () => {
    mock.add({ branch });
    mock.intercept = ({ method }) => (method === 'GET' ? [200, []] : undefined);
    const lagging = await failure({ base: 'main' });
    mock.intercept = () => [502, 'Bad gateway'];
    const broken = await failure();
    mock.stop();
    const errors = [lagging, broken, await failure()];
    expect(errors.map(({ message }) => message).join()).toMatch(/already exists.*HTTP 502.*did not answer/);
    expect(errors.filter((error) => error instanceof RunFault)).toEqual([]);
  });

  test("a refusal has the forge's words, and never the token", async () => {
    const invalid = await failure({ base: 'gone' });
    mock.intercept = ({ headers }) => [403, { message: `No rights for ${headers.authorization}` }];
    const forbidden = await failure();
    expect([invalid, forbidden]).toEqual(Array(2).fill(expect.any(RunFault)));
    expect(invalid.message).toMatch(/HTTP 422: .*The branch gone does not exist/);
    expect(forbidden.message).toMatch(`No rights for Bearer [redacted]. Check that ${mock.forge.tokenEnv}`);
  });

  test('the token follows no redirect and no link', async () => {
    const other = await startForgeMock(kind, project);
    mock.intercept = () => [307, {}, { location: other.forge.apiUrl }];
    const redirected = await failure();
    mock.add({ branch });
    const link = `<${other.forge.apiUrl}>; rel="next"`;
    mock.intercept = () => (mock.calls.length === 2 ? [200, [], { link }] : undefined);
    await ensure();
    other.stop();
    expect(redirected).toEqual(expect.any(RunFault));
    expect(redirected.message).toMatch(other.forge.apiUrl);
    expect(other.calls).toEqual([]);
  });

  const date = new Date(1e12).toUTCString();
  test.each([
    [429, { 'retry-after': '7' }, 7],
    [403, { date, 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': 1e9 + 3600 }, 3600],
    [429, { date, 'retry-after': new Date(1e12 + 8000).toUTCString() }, 8],
    [403, { date, 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': 1e9 + 9 }, 9],
    [429, { date, 'ratelimit-remaining': '0', 'ratelimit-reset': 1e9 + 10 }, 10],
    [403, {}, 60],
  ])('a rate limit of %d with %j shows a wait of %d s, which a cancel ends', async (status, headers, seconds) => {
    mock.intercept = () => [status, { message: 'You have exceeded a rate limit' }, headers];
    const controller = new AbortController();
    const onWait = jest.fn(() => controller.abort());
    await expect(ensure({}, controller.signal, onWait)).rejects.toThrow('abort');
    expect(onWait.mock.calls).toEqual([[expect.stringContaining(`ends in ${seconds} s`)], [undefined]]);
  });

  test('a limit that outlasts an activity is left to the workflow', async () => {
    mock.intercept = () => [429, {}, { 'retry-after': '9000' }];
    const error = await failure();
    expect(error.message).toMatch('ends in 9000 s');
    expect(error).not.toBeInstanceOf(RunFault);
  });

  test('a write is sent again after a rate limit, or when the forge has not seen the branch yet', async () => {
    const refusal = {
      github: [429, {}, { 'retry-after': '0' }],
      gitlab: [400, { message: { source_branch: ['does not exist'] } }],
    }[kind];
    mock.intercept = () => (writes().length === 1 ? refusal : undefined);
    expect(await ensure()).toEqual({ url: mock.pulls[0].url });
  });

  test("a doubt makes a draft until it has gone, and a person's draft stays", async () => {
    const states = [];
    const step = async (inDoubt, fields) => {
      await ensure({
        body: `State ${states.length}`,
        template: { text: '## Risk', isFilledIn: false },
        inDoubt,
        ...fields,
      });
      states.push(mock.pulls[0].draft);
    };
    for (const inDoubt of [true, true, false, true, false]) await step(inDoubt);
    const [pull] = mock.pulls;
    expect(pull.title).toBe('Fix it');
    Object.assign(pull, { draft: true }, kind === 'gitlab' && { title: 'Draft: Theirs' });
    for (const inDoubt of [true, false]) await step(inDoubt);
    expect(states).toEqual([true, true, false, true, false, true, true]);
    expect(pull.body.match(/(?<=State )\d|Risk/g).join()).toBe('6,Risk,5,4,3,2,1,0');
    await step(false, { template: { text: '## Risk', isFilledIn: true } });
    expect(pull.body).not.toMatch('Risk');
  });

  test.each(['answers', 'fails'])(
    'a cancel while the forge opens the request, and then %s, gives its URL',
    async (end) => {
      const controller = new AbortController();
      mock.intercept = ({ method, input }) => {
        if (method !== 'POST') return undefined;
        controller.abort();
        return end === 'fails' && mock.add({ branch, body: input.body ?? input.description }) ? [504, {}] : undefined;
      };
      expect(await ensure({}, controller.signal)).toEqual({ url: mock.pulls[0].url });
      await expect(ensure({ branch: 'other' }, controller.signal)).rejects.toThrow('abort');
      expect(writes()).toHaveLength(1);
    },
  );

  test('a worker that stops in a wait does not report the request as brought up to date', async () => {
    await ensure();
    mock.intercept = ({ method }) => (method === 'GET' ? undefined : [429, {}]);
    const controller = new AbortController();
    const stopped = ensure({ body: 'Second', inDoubt: true }, controller.signal, () => controller.abort());
    await expect(stopped).rejects.toThrow('abort');
  });

  test('only a clear sign refuses a run beforehand', async () => {
    const verdict = (project, intercept) => {
      Object.assign(mock, { project, intercept });
      const refused = (error) => (error instanceof RunFault ? error.message : error);
      return checkAccess(findForge(mock.repo, [mock.forge]), never).then(() => 'fine', refused);
    };
    const scoped = (scopes) => () => [200, { private: true, scopes: [scopes] }, { 'x-oauth-scopes': scopes }];
    const reader =
      kind === 'github' ? { pull: true, push: false } : { project_access: { access_level: 20 }, group_access: null };
    expect(await verdict({ archived: true })).toMatch('archived');
    expect(
      await verdict(kind === 'github' ? { has_pull_requests: false } : { merge_requests_access_level: 'disabled' }),
    ).toMatch('turned off');
    expect(await verdict({ permissions: reader })).toMatch(/only read.*the scope (repo|api)/);
    expect(await verdict({}, () => [401, { message: 'Token is expired' }])).toMatch('Token is expired');
    expect(await verdict({}, scoped(kind === 'github' ? 'public_repo' : 'read_api'))).toMatch('lacks a scope');
    expect([
      await verdict({}),
      await verdict({ permissions: kind === 'github' ? { pull: false, push: false } : { project_access: null } }),
      await verdict({}, scoped(kind === 'github' ? 'gist, repo' : 'api')),
      await verdict({}, () => [503, {}]),
      await verdict({}, () => [403, {}, { 'retry-after': '3000' }]),
      await verdict({}, ({ path }) => (/(pulls|merge_requests)$/.test(path) ? undefined : [404, {}])),
    ]).toEqual(Array(6).fill('fine'));
    expect(writes()).toEqual([]);
  });

  if (kind !== 'github') return;
  test('a server that shows few fields is sent no write beyond those of the request', async () => {
    const open = { number: 1, html_url: 'url', head: { ref: branch } };
    mock.intercept = () => [200, [open]];
    await checkAccess({ ...findForge(mock.repo, [mock.forge]), kind: 'gitea' }, never);
    expect(await ensure({ inDoubt: true })).toHaveProperty('notice', expect.stringContaining('should be a draft'));
    expect(writes()).toMatchObject([{ method: 'PATCH', input: { title: '[Draft, in doubt] Fix it' } }]);
  });

  test('where there are no drafts, an ordinary request says so, and its title shows a doubt', async () => {
    const message = 'Draft pull requests are not supported in this repository.';
    mock.intercept = ({ path, input }) =>
      input.draft
        ? [422, { errors: [{ message }] }]
        : path === '/api/graphql'
          ? [200, { errors: [{ message }] }]
          : undefined;
    const titles = [];
    for (const [body, inDoubt] of [
      ['A', true],
      ['A', true],
      ['B', false],
      ['C', true],
    ]) {
      const { notice } = await ensure({ body, inDoubt });
      expect(/should be a draft/.test(notice)).toBe(inDoubt);
      expect(mock.pulls[0].body).toContain(notice ?? body);
      titles.push(mock.pulls[0].title.replace('Fix it', ''));
    }
    expect(titles).toEqual(['[Draft, in doubt] ', '[Draft, in doubt] ', '', '[Draft, in doubt] ']);
    expect(await ensure({ branch: 'asked', draft: true })).toHaveProperty('notice');
    expect(mock.pulls[1]).toMatchObject({ title: 'Fix it', draft: false });
  });
});

test('a full body loses the oldest states that nobody has edited, and then all but the verdict', () => {
  const [a, b, c, d] = [...'wxyz'].map((letter) => letter.repeat(300));
  const full = [a, b, c].reduce((body, text) => withState(body, text, false, 9000), 'Mine');
  const edited = full.replace(a, `${a} note`).replaceAll('\n', '\r\n');
  const next = withState(edited, d, false, edited.length + 10);
  expect(['Mine', `${a} note`, b, c, d].map((text) => next.includes(text))).toEqual([true, true, false, true, true]);
  expect(withState('Mine', `Verdict\n\n${d}`, false, 100)).toMatch(/Verdict\n\n<!--.*Mine$/s);
  expect(withState('Mine', d, false, 50)).toBeUndefined();
});

test('the sections that an older release has appended are folded, newest first', () => {
  const section = (text) => `<!-- cyberine 0123456789abcdef -->\n\n${text}\n\n<!-- cyberine end -->`;
  const body = withState(`${section('One')}\n\nMine\n\n${section('Two')}`, 'Three', false, 9000);
  const mixed = withState(`${body}\n\n${section('Four')}`, 'Five', false, 9000);
  expect(mixed.match(/One|Two|Three|Four|Five|Mine|<\/?details>/g).join(' ')).toBe(
    `Five Mine ${['Four', 'Three', 'Two', 'One'].map((text) => `<details> ${text} </details>`).join(' ')}`,
  );
});
