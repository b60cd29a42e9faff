import { findForge, forgeConfigSchema } from '../../activities/forges/forge';
import { RunFault } from '../../activities/support/failures';

const forges = [
  { kind: 'github', host: 'GHE.example.com' },
  { kind: 'github', host: 'acme.ghe.com' },
  { kind: 'gitea', host: 'tea.example.com:3000' },
  { kind: 'gitea', host: 'http://plain.example.com/' },
  { kind: 'gitea', host: '127.0.0.1:3000' },
  { kind: 'gitea', host: 'example.com/tea' },
  { kind: 'gitlab', host: 'example.com' },
  { kind: 'gitlab', host: 'lab.example.com', apiUrl: 'https://lab.example.com:8443/lab/api/v4/' },
].map((forge) => forgeConfigSchema.parse({ ...forge, tokenEnv: 'FORGE_TOKEN' }));

beforeEach(() => Object.assign(process.env, { FORGE_TOKEN: 'a', GITHUB_TOKEN: 'b', GITLAB_TOKEN: 'c' }));

test.each([
  ['https://github.com/team/app', 'https://api.github.com', 'team/app'],
  ['https://www.GitHub.com:443/team/app.js.git/', 'https://api.github.com', 'team/app.js'],
  ['http://github.com/team/app', 'https://api.github.com', 'team/app'],
  ['git@GitHub.com:team/app.git', 'https://api.github.com', 'team/app'],
  ['ssh://git@ssh.github.com:443/team/.github.git', 'https://api.github.com', 'team/.github'],
  ['gitlab.com:/team/sub/app.git', 'https://gitlab.com/api/v4', 'team/sub/app'],
  ['git@ghe.example.com:123/app', 'https://ghe.example.com/api/v3', '123/app'],
  ['acme@acme.ghe.com:team/app.git', 'https://api.acme.ghe.com', 'team/app'],
  ['ssh://git@tea.example.com:2222/team/app.git', 'https://tea.example.com:3000/api/v1', 'team/app'],
  ['http://plain.example.com/team/app', 'http://plain.example.com/api/v1', 'team/app'],
  ['http://127.0.0.1:3000/team/app.git', 'http://127.0.0.1:3000/api/v1', 'team/app'],
  ['https://example.com/tea/team/app.git', 'https://example.com/tea/api/v1', 'team/app'],
  ['https://example.com/team/sub/app.git', 'https://example.com/api/v4', 'team/sub/app'],
  ['https://lab.example.com:8443/lab/a/b/c.git', 'https://lab.example.com:8443/lab/api/v4', 'a/b/c'],
  ['git@lab.example.com:lab/b/c.git', 'https://lab.example.com:8443/lab/api/v4', 'lab/b/c'],
])('%s is served by %s', (repo, apiUrl, project) => {
  expect(findForge(repo, forges)).toMatchObject({ apiUrl, project });
});

test.each([
  ['/srv/app.git', 'not by a path'],
  ['file:///srv/app.git', 'not by a path'],
  ['https://github.com.example.org/team/app', 'No forge is known'],
  ['https://github.com@example.org/team/app', 'No forge is known'],
  ['https://github.com:8443/team/app', 'No forge is known'],
  ['https://tea.example.com:3001/team/app', 'No forge is known'],
  ['http://tea.example.com:3000/team/app', 'plain HTTP'],
  ['git@example.com:team/app', 'several forges'],
  ['https://github.com/team/app/tree/main', 'not the path of a project'],
  ['https://gitlab.com/team/app/-/tree/main', 'not the path of a project'],
  ['https://github.com/team/..%2Fuser', 'not the path of a project'],
])("%s is the run's fault", (repo, message) => {
  expect(() => findForge(repo, forges)).toThrow(message);
  expect(() => findForge(repo, forges)).toThrow(RunFault);
});

test('an entry for a public forge replaces the default', () => {
  const own = { kind: 'github', host: 'github.com', tokenEnv: 'FORGE_TOKEN' };
  const forge = { kind: 'github', apiUrl: 'https://api.github.com', project: 'a/b' };
  expect(findForge('git@github.com:a/b', [own])).toEqual({ ...forge, tokenEnv: 'FORGE_TOKEN' });
  expect(findForge('git@github.com:a/b')).toEqual({ ...forge, tokenEnv: 'GITHUB_TOKEN' });
});

test.each([
  [' \n', 'GITLAB_TOKEN is not set'],
  ['two\nlines', /^GITLAB_TOKEN is not a token: [a-z ]+\.$/],
])("the token %j is the pod's fault", (token, message) => {
  process.env.GITLAB_TOKEN = token;
  expect(() => findForge('git@gitlab.com:a/b')).toThrow(message);
  expect(() => findForge('git@gitlab.com:a/b')).not.toThrow(RunFault);
});

test.each([{ host: '' }, { host: 'me:pw@example.com' }, { apiUrl: 'example.com/api' }, { tokenEnv: 'ghp_abc123' }])(
  'the config %j is refused',
  (fields) => {
    expect(forgeConfigSchema.safeParse({ ...forges[0], ...fields }).error.issues[0].path).toEqual(Object.keys(fields));
  },
);
