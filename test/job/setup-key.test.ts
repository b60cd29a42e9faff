import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setupFingerprint } from '../../activities/job/setup-cache';
import { folder } from '../support/files';

const json = JSON.stringify;
const prepare = json({ scripts: { prepare: 'tsc' } });

/** Whether a commit that changes or adds `path` gets another key. */
async function misses(command, files, path, { subdir, workTree = folder(files) } = {}) {
  const blobs = new Map(Object.keys(files).map((name) => [name, 'old']));
  const parts = { repo: 'repo', command, subdir, workTree };
  const before = await setupFingerprint({ ...parts, commit: 'a', blobs });
  return before !== (await setupFingerprint({ ...parts, commit: 'b', blobs: new Map([...blobs, [path, 'new']]) }));
}

test.each([
  ['npm ci', { 'package.json': `\ufeff${json({ main: 'src/a.js', scripts: { build: 'tsc', prepare: 'husky' } })}` }],
  ['npm ci', { 'package.json': '{}', 'examples/package.json': prepare }],
  ['CI=1 npm ci --ignore-scripts', { 'package.json': prepare }],
  ['cd web && corepack enable; pnpm install --frozen-lockfile\n', { 'web/package.json': '{}' }],
  ['npm ci --prefix apps/web && yarn --immutable', { 'package.json': json({ workspaces: ['apps/*'] }) }],
  ['python3 -m venv .venv && .venv/bin/pip install -r deps/dev.txt', { 'deps/dev.txt': 'a==1.0 # see a/b\n-r b.txt' }],
  ['uv sync --frozen', { 'pyproject.toml': '[build-system]\nbuild-backend = "hatchling.build"' }],
  ['go mod download && cargo fetch && bundle install', {}],
])('%j is not done again for a change to a source', async (command, files) => {
  expect(await misses(command, { ...files, 'src/a.js': '' }, 'src/a.js')).toBe(false);
});

test.each([
  ['npm ci', { 'package.json': prepare }],
  ['npm ci', { 'package.json': '{}', 'binding.gyp': '' }],
  ['npm ci', { 'package.json': json({ workspaces: ['*'] }), 'web/package.json': prepare }],
  ['npm ci', { 'package.json': '{ broken' }],
  ['yarn', { 'package.json': json({ devDependencies: { a: 'file:src' } }) }],
  ['cd web && npm ci', { 'web/package.json': prepare }],
  ['npm install ./src', {}],
  ['npm ci && npm run build', {}],
  ['npm ci $(cat src/a.js)', {}],
  ['yarn build', {}],
  ['sh setup.sh', { 'setup.sh': '' }],
  ['./tools/pip install a', { 'tools/pip': '' }],
  ['pip install .', {}],
  ['pip install -r a.txt', { 'a.txt': '-r b.txt', 'b.txt': './src' }],
  ['uv sync', { 'pyproject.toml': '[build-system]\nbuild-backend = "maturin"' }],
])('%j with %j may build, so any change counts', async (command, files) => {
  expect(await misses(command, files, 'src/a.js')).toBe(true);
});

test.each([
  ...['package.json', 'web/package.json', 'package-lock.json', 'yarn.lock', 'pnpm-lock.yaml', '.npmrc', '.nvmrc'],
  ...['.tool-versions', '.python-version', '.gitignore', 'patches/a.patch', '.yarn/releases/yarn.cjs'],
  ...['deps/a.txt', 'deps/b.txt', 'libs/module', 'db/schema.prisma'],
])('a change to %s counts for an installer', async (path) => {
  const files = { 'deps/a.txt': '-c b.txt', 'deps/b.txt': '', '.gitmodules': '\tpath = libs/module\n' };
  const command = 'npm ci && pip install --requirement=deps/a.txt';
  expect([await misses(command, files, path), await misses(command, files, 'a.js')]).toEqual([true, false]);
});

test("a subdir's own scripts count, and so does what a linked manifest leads to", async () => {
  expect(await misses('npm ci', { 'web/package.json': prepare }, 'a.js', { subdir: 'web' })).toBe(true);
  const workTree = folder({ version: '20' });
  symlinkSync('version', join(workTree, '.nvmrc'));
  expect(await misses('npm ci', { '.nvmrc': '', version: '' }, 'version', { workTree })).toBe(true);
});

test('each part of a key counts', async () => {
  const parts = { repo: 'a', command: 'npm ci', commit: 'a', workTree: folder(), blobs: new Map() };
  const changes = [{}, { repo: 'b' }, { command: 'npm i' }, { subdir: 'web' }, { extra: { agent: 'a' } }];
  expect(new Set(await Promise.all(changes.map((change) => setupFingerprint({ ...parts, ...change })))).size).toBe(5);
});
