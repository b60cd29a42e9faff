import { taskSummary, whereOf } from '../../workflows/contract/listing';

test.each([
  [{ repo: 'https://example.com/acme/api.git' }, 'acme/api: Go'],
  [{ repo: 'git@example.com:acme/api.git', subdir: 'web' }, 'acme/api/web: Go'],
  [{ repo: 'ssh://git@example.com:22/group/acme/api/' }, 'acme/api: Go'],
  [{ repo: '/srv/@acme/api/.git' }, '@acme/api: Go'],
  [{ dir: '/srv/acme/api' }, 'acme/api: Go'],
  [undefined, 'Go'],
])('a task in %j is named %s', (workspace, summary) => {
  expect(taskSummary({ task: 'Go', workspace })).toBe(summary);
});

test.each([
  'https://secret@example.com/api',
  'https://user:se/c#ret@example.com/api',
  'ssh://user:secret@example.com/api',
  'user:secret@example.com:api',
  'https://example.com/api?token=secret',
  'https://example.com/api#secret',
])('%s is never shown', (repo) => {
  const input = { task: 'Go', workspace: { repo } };
  expect([whereOf(input), taskSummary(input)]).toEqual([{}, 'Go']);
});

test.each([null, { workspace: 1 }, { workspace: { repo: 1 } }, { from: { id: {} } }])('%j names no place', (input) => {
  expect(whereOf(input)).toEqual({});
});
