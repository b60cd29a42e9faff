import { findForge } from '../../activities/forges/forge';
import { ensurePullRequest, withSection } from '../../activities/forges/pull-request';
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
    expect(pull).toMatchObject({ url, title: 'Theirs', body: expect.stringMatching(/Above.*Edited.*Below.*Second/s) });
    expect(mock.pulls).toHaveLength(6);
  });

  test('a lost race counts as found', async () => {
    mock.intercept = ({ method }) => void (method === 'POST' && mock.add({ branch, body: 'Theirs' }));
    expect(await ensure()).toEqual({ url: mock.pulls[0].url });
    expect(mock.pulls).toMatchObject([{ body: expect.stringMatching(/Theirs.*First/s) }]);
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

  test('a short rate limit is waited out, and a long one is left to the workflow', async () => {
    mock.intercept = () => [429, {}, { 'retry-after': '3000' }];
    const error = await failure();
    expect(error.message).toMatch('ends in 3000 s');
    expect(error).not.toBeInstanceOf(RunFault);
    mock.intercept = () => (writes().length === 1 ? [429, {}, { 'retry-after': '0' }] : undefined);
    expect(await ensure()).toEqual({ url: mock.pulls[0].url });
  });
});

test('a full body loses our oldest sections that nobody has edited, and nothing else', () => {
  const [a, b, c, d] = [...'wxyz'].map((letter) => letter.repeat(100));
  const full = [a, b, c].reduce((body, text) => withSection(body, text, 1000), 'Mine');
  const edited = full.replace(a, `${a} note`).replaceAll('\n', '\r\n');
  const next = withSection(edited, d, edited.length + 10);
  expect(['Mine', `${a} note`, b, c, d].map((text) => next.includes(text))).toEqual([true, true, false, true, true]);
  expect(withSection('Mine', d, 50)).toBe('Mine');
});
