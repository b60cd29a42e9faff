let secrets;
// The registry lasts as long as its module.
beforeEach(() => jest.isolateModulesAsync(async () => (secrets = await import('../../activities/support/secrets'))));

function redacted(name, value, text) {
  secrets.addSetting(name, value, 'server');
  return secrets.scrub(text, 'server');
}

test.each([
  ['TRACKER_HOST', 'tracker.example'],
  ['AUTH_HOST', 'login.tracker.example'],
  ['SITE', 'a1b2c3d4e5f6a7b8c9d0e1.tracker.example'],
  ['TOKEN_URL', 'https://tracker.example/a-rather-long-name-of-a-project'],
  ['GIT_AUTHOR_NAME', 'The Release Team'],
  ['KEYCLOAK_REALM', 'engineering-staging'],
  ['EMAIL', 'release-team@tracker.example'],
  ['BUCKET', 'build-artifacts-eu-west-1'],
  ['PROJECT', 'CustomerPortal2026'],
  ['GIT_CONFIG_KEY_0', 'safe.directory'],
  ['KEY_FILE', '/usr/Zk3pQ9vLx2Rt7Wm4/not-there-yet'],
  ['X-Workspace-Id', '3f2b8c1e-9a4d-4e7f-b6a0-5c1d2e3f4a5b'],
])('%s=%s stays readable', (name, value) => {
  expect(redacted(name, value, `${value}/browse/WEB-7`)).toBe(`${value}/browse/WEB-7`);
});

test.each([
  ['DB_PWD', 'correct-horse'],
  ['TRACKER_PAT', 'plainwords'],
  ['X-Api-Key', 'tracker.example'],
  ['WEBHOOK_URL', 'https://hooks.example/a/b'],
  ['VALUE', 'sk-test-not-a-real-one'],
  ['VALUE', '0a1b2c3d4e5f6071'],
  ['VALUE', 'Xk9$mP2!vL8#'],
  ['VALUE', 'qzjxkvbwmfhdtrplngsycaeiouqzjxkv'],
  ['VALUE', '3f2b8c1e-9a4d-4e7f-b6a0-5c1d2e3f4a5b'],
  ['X-Custom', 'Bearer plainwords', 'plainwords'],
  ['GIT_CONFIG_VALUE_0', 'Authorization: Basic bWU6cHc=', 'bWU6cHc='],
  ['REMOTES', 'https://a:first-one@a.example\nhttps://b:second-one@b.example', 'second-one'],
  ['DATABASE', 'Server=db;Password=plain words;Pooling=true', 'plain words'],
  ['DATABASE', 'host=db password=plainwords port=1', 'plainwords'],
  ['HEADERS', '{"Authorization": "Bearer plainwords"}', 'plainwords'],
  ['BASE_URL', 'https://tracker.example/s/Zk3pQ9vLx2Rt7Wm4/mcp', 'Zk3pQ9vLx2Rt7Wm4'],
  ['BASE_URL', 'https://tracker.example/?sig=plainwords', 'plainwords'],
])('%s=%s is hidden', (...[name, value, secret = value]) => {
  expect(redacted(name, value, `Got ${secret}.`)).toBe('Got [redacted].');
});

test('a key is hidden in every spelling, and before a shorter one that it holds', () => {
  const key = 'sk/0123"4567\\89';
  for (const each of ['0123"4567', key]) secrets.addSecret(each, 'provider');
  secrets.addUrl('http://me:p%40ss-w0rd@proxy.example');
  const spellings = [key, JSON.stringify(key).slice(1, -1), encodeURIComponent(key)];
  spellings.push('p@ss-w0rd', 'p%40ss-w0rd', btoa('me:p@ss-w0rd'));
  expect(spellings.map((text) => secrets.scrub(`<${text}>`))).toEqual(spellings.map(() => '<[redacted]>'));
});

test.each(['x', 'EMPTY', 'ollama', 'anything', 'placeholder'])(
  "the key %s is hidden only in its own server's words",
  (key) => {
    secrets.addSecret(key, 'local');
    const text = `An example says ${key}.`;
    expect([secrets.scrub(text), secrets.scrub(text, 'other')]).toEqual([text, text]);
    expect(secrets.scrub(text, 'local')).toBe('An example says [redacted].');
  },
);

test("a setting that only may be a secret is hidden in the log, but not in the model's files", () => {
  const settings = { DB_PASSWORD: 'postgres', AUTH_PROVIDER: 'google-oauth', RELEASE: '0a1b2c3d4e5f6071' };
  for (const [name, value] of Object.entries(settings)) secrets.addSetting(name, value);
  const text = Object.values(settings).join(' ');
  expect([secrets.scrub(text), secrets.scrubLog(text)]).toEqual([text, '[redacted] [redacted] [redacted]']);
});

test.each([
  ['DATABASE_URL', 'postgres://blog_app:blog_app@localhost/blog_app', 'from blog_app import models'],
  ['JWT_PUBLIC_KEY_PATH', 'config/rs256/public.pem'],
  ['AUTH0_AUDIENCE', 'https://api2.example.com'],
  ['SESSION_ENGINE', 'django.contrib.sessions.backends.cache'],
])("a project's own %s garbles none of its files", (name, value, text = value) => {
  secrets.addSetting(name, value);
  expect(secrets.scrub(text)).toBe(text);
});
