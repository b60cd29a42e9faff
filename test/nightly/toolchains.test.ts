// Real package managers and runtimes, behind the sandbox's proxy and in the setup cache.
import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import which from 'which';
import { SetupCache } from '../../activities/job/setup-cache';
import { shell } from '../checkpoints/fixtures';
import { sandboxedBash, serveFiles } from '../slow/helpers';
import { program } from '../support/conda';
import { folder } from '../support/files';
import { hasSandbox } from '../support/processes';

const signal = new AbortController().signal;
const sh = (cwd, script) => execFileSync('sh', ['-ec', script], { cwd, encoding: 'utf8' });
const withProgram = (name) => (hasSandbox && which.sync(name, { nothrow: true }) ? describe : describe.skip);

withProgram('pip3')('pip3', () => {
  test("pip installs from the index in the user's pip.conf", async () => {
    const info = 'tiny-1.0.dist-info';
    const dir = folder({
      'simple/tiny/index.html': '<a href="/tiny-1.0-py3-none-any.whl">tiny</a>',
      'tiny.py': 'print("imported")',
      [`${info}/METADATA`]: 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n',
      [`${info}/WHEEL`]: 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n',
      [`${info}/RECORD`]: '',
    });
    execFileSync('python3', ['-m', 'zipfile', '-c', 'tiny-1.0-py3-none-any.whl', 'tiny.py', info], { cwd: dir });
    const { url } = await serveFiles(dir);
    const HOME = folder({
      '.config/pip/pip.conf': `[global]\nindex-url = ${url}/simple\n`,
    });
    const PYENV_ROOT = process.env.PYENV_ROOT ?? join(process.env.HOME, '.pyenv');
    const run = await sandboxedBash([], { HOME, PYENV_ROOT });
    expect(await run('pip3 install -q --disable-pip-version-check --target . tiny; python3 -c "import tiny"')).toMatch(
      /imported\n$/,
    );
  });
});

withProgram('micromamba')('micromamba', () => {
  test("conda installs from the channel in the user's .condarc", async () => {
    const index = { name: 'tiny', version: '1.0', build: '0', build_number: 0, depends: [], noarch: 'generic' };
    const paths = { paths: [{ _path: 'hello', path_type: 'hardlink', size_in_bytes: 9 }], paths_version: 1 };
    const dir = folder({
      'info/index.json': JSON.stringify(index),
      'info/paths.json': JSON.stringify(paths),
      hello: 'installed',
      'noarch/repodata.json': JSON.stringify({ packages: { 'tiny-1.0-0.tar.bz2': index } }),
    });
    shell(dir, 'tar -cjf noarch/tiny-1.0-0.tar.bz2 info hello');
    const { url } = await serveFiles(dir);
    const run = await sandboxedBash([], { HOME: folder({ '.condarc': `channels:\n  - ${url}\n` }) });
    expect(await run('micromamba create -qy -p ./env tiny && cat env/hello')).toMatch(/installed$/);
  });
});

withProgram('javac')('javac', () => {
  test('a JVM finds the proxy', async () => {
    // A JVM asks no proxy for an address of loopback.
    const { port } = await serveFiles(folder({ a: 'fetched' }), '127.0.0.1');
    const [host, url] = [`*.test.localhost:${port}`, `http://a.test.localhost:${port}`];
    const main = `System.out.print(new String(new java.net.URI("${url}/a").toURL().openStream().readAllBytes()));`;
    const program = `class A { public static void main(String[] a) throws Exception { ${main} } }`;
    expect(await (await sandboxedBash([host]))(`echo '${program}' >A.java; java A.java`)).toMatch(/fetched$/);
  });
});

test("a virtualenv works in another checkout, and runs that checkout's code", async () => {
  const cache = new SetupCache({ dir: folder(), maxBytes: 1e9 });
  const old = folder();
  sh(old, `'${await program('python3', 'python')}' -m venv .venv`);
  sh(old, 'cd .venv/lib/python*/site-packages; echo "$OLDPWD" > project.pth');
  await cache.save('k', { workTree: old }, ['.venv/'], signal);
  rmSync(old, { recursive: true });
  const workTree = join(folder({ 'longer/app.py': 'print("new")' }), 'longer');
  expect(await cache.restore('k', { workTree }, signal)).toBeDefined();
  expect(sh(workTree, '.venv/bin/pip --version')).toMatch(`${workTree}/.venv/`);
  expect(sh(workTree, '. .venv/bin/activate; cd /; python -c "import app"')).toBe('new\n');
});
