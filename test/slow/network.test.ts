import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import which from 'which';
import { git, shell, sourceRepo, write } from '../checkpoints/fixtures';
import { AgentClient } from '../../client';
import { fleet, held } from '../fleet/fleet';
import { folder } from '../support/files';
import { startGitea } from '../support/gitea';
import { cyberine, hasSandbox, spawnCli } from '../support/processes';
import { AGENT, bash, byTask, defer, echo, scripted, temporal } from '../support/rig';
import { until } from '../support/wait';
import { toolsIn } from '../tools/harness';

/** Serves a folder, by default at an address that is not in NO_PROXY, so that programs ask the proxy for it. */
async function serveFiles(dir, address = '127.0.0.2') {
  const asked = [];
  const server = createServer(({ url }, answer) => {
    asked.push(url);
    const path = url.replace(/\?.*/, '').replace(/\/$/, '/index.html');
    answer.setHeader('content-type', path.endsWith('.html') ? 'text/html' : 'application/octet-stream');
    createReadStream(join(dir, path))
      .on('error', () => answer.writeHead(404).end())
      .pipe(answer);
  });
  await once(server.listen(0, address), 'listening');
  defer(() => server.close().closeAllConnections());
  const host = `${address}:${server.address().port}`;
  return { host, url: `http://${host}`, port: server.address().port, asked };
}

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

async function commands(network, env) {
  const { bash, context } = await toolsIn(folder(), { mode: 'required', network, env });
  defer(() => context.confinement.network.close());
  return bash;
}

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
    const run = await commands([], { HOME, PYENV_ROOT });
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
    const run = await commands([], { HOME: folder({ '.condarc': `channels:\n  - ${url}\n` }) });
    expect(await run('micromamba create -qy -p ./env tiny && cat env/hello')).toMatch(/installed$/);
  });
});

withProgram('git')('git', () => {
  test('git clones from a host that is allowed', async () => {
    const repo = sourceRepo();
    git(repo, 'update-server-info');
    const { host, url } = await serveFiles(repo);
    expect(await (await commands([host]))(`git clone -q ${url}/.git copy && cat copy/a.txt`)).toBe('one\n');
    expect(await (await commands([]))(`git clone -q ${url}/.git copy`)).toContain(`--allow-host ${host}`);
  });
});

withProgram('javac')('javac', () => {
  test('a JVM finds the proxy', async () => {
    // A JVM asks no proxy for an address of loopback.
    const { port } = await serveFiles(folder({ a: 'fetched' }), '127.0.0.1');
    const [host, url] = [`*.test.localhost:${port}`, `http://a.test.localhost:${port}`];
    const main = `System.out.print(new String(new java.net.URI("${url}/a").toURL().openStream().readAllBytes()));`;
    const program = `class A { public static void main(String[] a) throws Exception { ${main} } }`;
    expect(await (await commands([host]))(`echo '${program}' >A.java; java A.java`)).toMatch(/fetched$/);
  });
});

(hasSandbox ? describe : describe.skip)('cyberine run, with no config', () => {
  test('installs, lets the model add a package, and opens a checked request that names what was refused', async () => {
    const [registry, listener, gitea] = [
      await npmRegistry('one', 'two'),
      await serveFiles(folder(), '127.0.0.1'),
      await startGitea(),
    ];
    defer(() => gitea.stop());
    const repo = await gitea.createRepo({
      '.gitignore': 'node_modules/\n',
      'package.json': '{ "dependencies": { "one": "1.0.0" } }',
    });
    const ports = {};
    const knock = () => bash(`curl -s 127.0.0.1:${ports.temporal}; curl -s localhost:${listener.port}`);
    const model = await scripted(byTask({ 'Add two.': [bash('npm install two'), knock, echo] }));
    const env = { CYBERINE_HOME: folder(), npm_config_registry: registry.url, npm_config_audit: 'false', ...gitea.env };
    const dev = spawnCli(['dev'], { env });
    defer(() => dev.kill('SIGTERM') && dev.exited);
    ports.temporal = await until(() => /Temporal: .*:(\d+)/.exec(dev.stdout)?.[1]);
    // The one setting says which kind of forge this is.
    const cwd = folder({
      'cyberine.config.json': JSON.stringify({ agents: [], publishing: { forges: [gitea.forge] } }),
    });
    const job = ['--repo', repo.url, '--setup', 'npm install', '--check', 'node -r one -r two -e 0', '--pr', '--json'];
    const endpoint = ['--base-url', model.baseURL, '--model', 'scripted'];
    const { stdout, stderr } = await cyberine(['run', 'Add two.', ...job, ...endpoint], { cwd, env });

    const blockedHosts = [`127.0.0.1:${ports.temporal}`, `localhost:${listener.port}`];
    expect(JSON.parse(stdout)).toMatchObject({ status: 'completed', check: { passed: true }, blockedHosts });
    expect(listener.asked).toEqual([]);
    const [{ body }] = await repo.pulls();
    for (const host of blockedHosts) {
      expect(body).toContain(`--allow-host ${host}`);
      expect(stderr.split(`refused ${host}.`)).toHaveLength(2);
    }
  });

  test('tells of a refusal while the command still runs, and --allow-host lifts it', async () => {
    const { host } = await serveFiles(folder({ a: 'fetched' }));
    const cwd = folder();
    const steps = [bash(`curl -sf ${host}/a; until [ -e opened ]; do sleep 0.1; done`), echo];
    const model = await scripted(byTask({ 'Fetch.': steps }));
    const args = ['run', 'Fetch.', '--base-url', model.baseURL, '--model', 'scripted'];
    const options = { cwd, env: { CYBERINE_HOME: folder() } };
    const run = spawnCli(args, options);
    defer(() => run.kill());
    await until(() => run.stderr.includes(`--allow-host ${host}`));
    write(cwd, { opened: '' });

    expect((await run.exited).stdout).toContain(`network: The sandbox refused ${host}`);
    expect((await cyberine([...args, '--allow-host', host], options)).stdout).toMatch(/^\nfetched\n\nstatus/);
  });
});

(hasSandbox ? describe : describe.skip)('after kill -9 of its pod', () => {
  test.each([
    ['on another', false],
    ['on that pod, restarted', true],
  ])('a run still reaches the hosts of its setup %s, and keeps its refusals', async (_, sameHome) => {
    // The worker's own proxy stands for the internet, and answers for addresses that exist only in documentation.
    const outside = createServer((_, answer) => answer.end('reached')).listen(0, '127.0.0.1');
    await once(outside, 'listening');
    defer(() => outside.close());
    const env = { http_proxy: `http://127.0.0.1:${outside.address().port}`, no_proxy: '127.0.0.1' };
    const later = held(bash('curl -sf 198.51.100.1'));
    const script = byTask({ task: [bash('curl -sf 198.51.100.2'), later, echo] });
    const { spawn, asked, taskQueue } = await fleet(script, { sandbox: undefined, podTimeoutSeconds: 3 });
    const first = await spawn({ env });
    const job = { task: 'task', workspace: { repo: sourceRepo() }, setup: 'curl -sf 198.51.100.1' };
    const run = await new AgentClient(temporal, { taskQueue }).start(AGENT, job);
    await until(() => asked('task').length === 2);
    await first.end('SIGKILL');
    await spawn({ env, home: sameHome ? first.home : undefined });
    later.release();

    expect(await run.result()).toMatchObject({ text: 'reached', blockedHosts: ['198.51.100.2:80'] });
  });
});
