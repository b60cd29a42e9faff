import { symlinkSync } from 'node:fs';
import os from 'node:os';
import { join } from 'node:path';
import { setupFingerprint } from '../../activities/job/setup-cache/fingerprint';
import { folder } from '../support/files';

const json = JSON.stringify;
const prepare = json({ scripts: { prepare: 'tsc' } });

/** Whether a commit that changes or adds `path` gets another fingerprint. */
async function misses(command, files, path, { subdir, workTree = folder(files) } = {}) {
  const blobs = new Map(Object.keys(files).map((name) => [name, 'old']));
  const parts = { repo: 'repo', command, subdir, workTree, sandboxed: true };
  const before = await setupFingerprint({ ...parts, commit: 'a', blobs });
  return before !== (await setupFingerprint({ ...parts, commit: 'b', blobs: new Map([...blobs, [path, 'new']]) }));
}

test.each([
  ['npm ci', { 'package.json': `\ufeff${json({ main: 'src/a.js', scripts: { build: 'tsc', prepare: 'husky' } })}` }],
  ['npm ci --no-audit --ignore-scripts', { 'package.json': prepare }],
  ['pnpm install --frozen-lockfile\n', { 'package.json': json({ dependencies: { a: '1' }, main: './a.js' }) }],
  ['yarn --immutable', { 'package.json': json({ workspaces: ['apps/*'] }) }],
  ['python3 -m venv .venv && .venv/bin/pip install -r requirements.txt', { 'requirements.txt': 'a==1.0 # see a/b' }],
  ['uv sync --frozen', { 'pyproject.toml': '[build-system]\nbuild-backend = "hatchling.build"' }],
  ['go mod download && cargo fetch && bundle install', {}],
])('%j is not done again for a change to a source', async (command, files) => {
  expect(await misses(command, { ...files, 'src/a.js': '' }, 'src/a.js')).toBe(false);
});

test.each([
  ['npm ci', { 'package.json': prepare }],
  ['npm ci', { 'package.json': '{}', 'binding.gyp': '' }],
  ['npm ci', { 'package.json': json({ workspaces: ['*'] }), 'web/package.json': prepare }],
  ['yarn', { 'package.json': json({ devDependencies: { a: 'file:src' } }) }],
  ['yarn', { 'package.json': json({ dependencies: { a: '1', b: '../b' } }) }],
  ['npm ci', { 'package.json': '{}', '.gitmodules': '' }],
  ['pip install -r requirements.txt', { 'requirements.txt': '-r b.txt', 'b.txt': 'a' }],
  ['pip install -r requirements.txt', { 'requirements.txt': 'a\n./src' }],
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
  ...['requirements.txt', 'db/schema.prisma'],
])('a change to %s counts for an installer', async (path) => {
  const [command, files] = ['npm ci && pip install -r requirements.txt', { [path]: '' }];
  expect([await misses(command, files, path), await misses(command, files, 'a.js')]).toEqual([true, false]);
});

test('a Python project needs its README and its package, whatever they hold', async () => {
  const files = { 'README.md': '', 'a/__init__.py': '' };
  const missed = (path) => misses('uv sync && . .venv/bin/activate', files, path);
  expect(await Promise.all(['README.md', 'a/__init__.py', 'b/__init__.py'].map(missed))).toEqual([false, false, true]);
});

test("a subdir's own scripts count, and so does what a linked manifest leads to", async () => {
  expect(await misses('npm ci', { 'web/package.json': prepare }, 'a.js', { subdir: 'web' })).toBe(true);
  const workTree = folder({ version: '20' });
  symlinkSync('version', join(workTree, '.nvmrc'));
  expect(await misses('npm ci', { '.nvmrc': '', version: '' }, 'version', { workTree })).toBe(true);
});

test('each part of a fingerprint counts', async () => {
  const parts = { repo: 'a', command: 'npm ci', commit: 'a', workTree: folder(), blobs: new Map(), sandboxed: true };
  const changes = [
    {},
    { repo: 'b' },
    { command: 'npm i' },
    { subdir: 'web' },
    { extra: { agent: 'a' } },
    { sandboxed: false },
  ];
  expect(new Set(await Promise.all(changes.map((change) => setupFingerprint({ ...parts, ...change })))).size).toBe(6);
});

test.each([
  [true, true],
  [false, false],
])('with sandboxed: %s, another machine shares the entry: %s', async (sandboxed, isShared) => {
  const parts = { repo: 'a', command: 'make', commit: 'a', workTree: folder(), blobs: new Map(), sandboxed };
  const here = await setupFingerprint(parts);
  const hostname = jest.spyOn(os, 'hostname').mockReturnValue('another-pod');
  const there = await setupFingerprint(parts).finally(() => hostname.mockRestore());
  expect(there === here).toBe(isShared);
});
