import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect, createServer as createTcpServer } from 'node:net';
import { networkInterfaces } from 'node:os';
import { dirname, join } from 'node:path';
import which from 'which';
import { findRoute, parseEntry, parseTarget } from '../../activities/sandbox/network/hosts';
import { withEnv } from '../checkpoints/fixtures';
import { folder } from '../support/files';
import { hasSandbox, toolsIn } from '../tools/harness';

const cleanups = [];
afterEach(() => Promise.all(cleanups.splice(0).map((cleanup) => cleanup())));

/** A server on the worker's side that says what it was asked. */
async function listener(host = '127.0.0.1', server = createServer()) {
  const seen = [];
  server.on('connection', (socket) => cleanups.push(() => socket.destroy()));
  server.on('request', async (asked, answer) => {
    seen.push(asked.headers);
    answer.end(`${asked.method} ${asked.url} at ${asked.headers.host} ${(await asked.toArray()).join('')}\n`);
  });
  await once(server.listen(0, host), 'listening');
  cleanups.push(() => server.close());
  const { port } = server.address();
  return { server, port, seen, name: `${host}:${port}` };
}

async function tree(network = [], options = {}) {
  const tools = await toolsIn(options.workspace ?? folder(), { mode: 'required', network, ...options });
  const { background, network: own } = tools.context.confinement;
  cleanups.push(() => background.stopAll().then(() => own.close()));
  return { ...tools, network: own };
}

const VIA_PROXY = 'curl -sS --noproxy ""';

describe('what an entry opens', () => {
  const temporal = { host: '127.0.0.1', port: 7233 };
  // Only addresses and localhost are judged here, so nothing is looked up or dialled.
  const opens = async (entry, target, server = temporal) =>
    (await findRoute(parseTarget(target), [parseEntry(entry)], { temporal: server })) !== undefined;
  const own = Object.values(networkInterfaces())
    .flat()
    .flatMap(({ address, family }) => (family === 'IPv4' ? address : `[${address}]`));

  test.each([
    ...['127.0.0.2', 'localhost', 'a.localhost', '0.0.0.0', '0', '0x7f.1', '2130706433', '[::1]', '[::]'],
    ...['[::ffff:127.0.0.1]', '[::127.0.0.1]', '[64:ff9b::7f00:1]', '169.254.169.254', '[::ffff:a9fe:a9fe]'],
    ...['[64:ff9b::169.254.169.254]', '[fe80::1]', '[fd00:ec2::254]', '100.100.100.200', '168.63.129.16'],
  ])('* does not open %s', async (host) => {
    expect([await opens('*', `${host}:80`), await opens('*:80', `${host}:80`)]).toEqual([false, false]);
  });

  test("* opens other addresses, but none of the worker's own or of its Temporal server", async () => {
    expect(await opens('*', '198.51.100.7:80')).toBe(true);
    expect(await opens('*', '198.51.100.7:8233', { host: '198.51.100.7', port: 7233 })).toBe(false);
    expect(await opens('*', '198.51.100.8:7233', { host: '198.51.100.7', port: 7233 })).toBe(false);
    expect(await opens('*', '198.51.100.8:443', { host: '198.51.100.7', port: 443 })).toBe(true);
    for (const host of own) expect(await opens('*', `${host}:80`)).toBe(false);
  });

  test.each([
    ['localhost:5432', '127.0.0.1:5432', true],
    ['localhost:5432', 'localhost:5433', false],
    ['LocalHost.', 'localhost:80', true],
    ['localhost', 'localhost:7233', false],
    ['127.0.0.1', '127.0.0.1:7233', false],
    ['*.localhost:7233', 'a.localhost:7233', false],
    ['127.0.0.1:7233', '127.0.0.1:7233', true],
    ['*.a.localhost', 'b.c.a.localhost:80', true],
    ['*.a.localhost', 'a.localhost:80', false],
    ['*.a.localhost', 'ba.localhost:80', false],
    ['a.localhost', 'b.a.localhost:80', false],
  ])('%s and %s: %s', async (entry, target, expected) => {
    expect(await opens(entry, target)).toBe(expected);
  });

  test.each(['', 'https://a.test', 'a.test/x', 'a\0.b.test', 'a b', 'a.*', '*a.test', 'a:0', 'a:65536', 'u@a', '$(x)'])(
    '%j is no entry',
    (text) => expect(parseEntry(text)).toBeUndefined(),
  );
});

(hasSandbox ? describe : describe.skip)("a tree's network", () => {
  test('reaches no service of the worker, and tells the model and the worker which flag allows it', async () => {
    const [direct, proxied] = [await listener(), await listener('127.0.0.2')];
    const warn = jest.fn();
    const { bash, network } = await tree([], { warn });

    expect(await bash(`curl -s http://${direct.name}`)).toContain(`--allow-host ${direct.name}`);
    expect(await bash(`curl -so /dev/null -w '%{http_code}' http://${proxied.name}`)).toMatch(
      new RegExp(`^403\\n\\[.*--allow-host ${proxied.name}`),
    );
    expect(await bash(`curl -sS https://${proxied.name} https://nowhere.invalid`)).toMatch(
      /403[^]*nowhere.invalid:443/,
    );
    expect(await bash(`echo ${direct.name}`)).toBe(`${direct.name}\n`);
    expect([...direct.seen, ...proxied.seen]).toEqual([]);
    expect(network.takeBlocked()).toEqual([direct.name, proxied.name, 'nowhere.invalid:443']);
    expect(network.takeBlocked()).toBeUndefined();
    expect(warn).toHaveBeenCalledTimes(3);
  });

  test('has no interface but loopback, and so no DNS, and reaches no Unix socket of the host', async () => {
    const outside = folder();
    const names = [`\0cyberine-test-${process.pid}`, join(outside, 'service.sock')];
    const servers = names.map((name) => createTcpServer((socket) => socket.end('hello')).listen(name));
    await Promise.all(servers.map((server) => once(server, 'listening')));
    cleanups.push(() => servers.forEach((server) => server.close()));
    const { bash } = await tree([], { readable: [outside] });
    const dial = `for (const name of ${JSON.stringify(names)}) net.connect(name).on("data", () => console.log("reached")).on("error", () => console.log("no"))`;

    expect(await bash(`node -e '${dial}'`)).toBe('no\nno\n');
    expect(await bash('tail -n +2 /proc/net/route; cut -d: -sf1 /proc/net/dev | grep -cE "eth|en|wl"; :')).toBe('0\n');
  });

  test('lets through what is listed, by HTTP, by tunnel and as a plain connection', async () => {
    const [web, named] = [await listener(), await listener()];
    const echo = await listener('127.0.0.1', createTcpServer({ allowHalfOpen: true }));
    echo.server.on('connection', async (socket) => socket.on('data', () => {}).on('end', () => socket.end('heard')));
    const { bash, network } = await tree([web.name, `*.test.localhost:${named.port}`, `localhost:${echo.port}`]);

    expect(await bash(`curl -sS http://${web.name}/a`)).toBe(`GET /a at ${web.name} \n`);
    expect(await bash(`${VIA_PROXY} -p http://${web.name}/b`)).toBe(`GET /b at ${web.name} \n`);
    const host = `a.test.localhost:${named.port}`;
    expect(await bash(`echo body | ${VIA_PROXY} -T - -H 'Host: other.test' 'http://${host}/c?d'`)).toBe(
      `PUT /c?d at ${host} body\n\n`,
    );
    expect(await bash(`node -e 'net.connect(${echo.port}).end("x").pipe(process.stdout)'`)).toBe('heard');
    expect(network.takeBlocked()).toBeUndefined();
  });

  test('judges each request on a connection, and refuses what is no plain host', async () => {
    const [allowed, other] = [await listener(), await listener()];
    const { bash } = await tree([allowed.name, '*.test.localhost']);
    const statuses = `${VIA_PROXY} -w '%{http_code} ' -o /dev/null -o /dev/null`;
    expect(await bash(`${statuses} http://${allowed.name} http://${other.name}`)).toMatch(/^200 403 /);
    for (const host of ['127.0.0.1\\0.test.localhost', '127.0.0.1%%00.test.localhost', 'a.test.localhost@127.0.0.1']) {
      const raw = `exec 3<>/dev/tcp/127.0.0.1/\${http_proxy##*:}; printf 'CONNECT ${host}:${other.port} HTTP/1.1\\r\\n\\r\\n' >&3`;
      expect(await bash(`${raw}; head -1 <&3`)).toMatch(/^HTTP\/1.1 40[03]/);
    }
    expect(other.seen).toEqual([]);
  });

  test("passes a large download and upload unchanged, and a sloppy server's reply as it is", async () => {
    const bytes = randomBytes(30e6);
    const files = await listener('127.0.0.2', createServer());
    files.server.removeAllListeners('request').on('request', async (asked, answer) => {
      answer.end(asked.method === 'PUT' ? String(bytes.equals(Buffer.concat(await asked.toArray()))) : bytes);
    });
    const sloppy = await listener('127.0.0.2', createTcpServer());
    sloppy.server.on('connection', (socket) => socket.resume().end('HTTP/1.1 204 None\r\n\r\nmore'));
    const { bash } = await tree([files.name, sloppy.name]);

    // The pause fills the buffers on the way.
    for (const tunnel of ['', '-p'])
      expect(await bash(`curl -s ${tunnel} ${files.name} | { sleep 0.2; cat; } | curl -sT - ${files.name}/a`)).toBe(
        'true',
      );
    expect(await bash(`curl -si ${sloppy.name}`)).toMatch(/^HTTP.1.1 204 None\nConnection: close\n/);
  });

  test('says 502 of an allowed host that does not answer, and calls it no refusal', async () => {
    const { server, name } = await listener();
    server.close();
    const { bash, network } = await tree([name]);
    expect(await bash(`${VIA_PROXY} -i http://${name}`)).toMatch(/502[^]*ECONNREFUSED/);
    expect(network.takeBlocked()).toBeUndefined();
  });

  test('is its own: two trees use one port, which the worker uses too, and each reaches its own server', async () => {
    const { port, seen } = await listener();
    const trees = [await tree(), await tree(), await tree()];
    const serve = (word) => `node -e 'http.createServer((_, answer) => answer.end("${word}")).listen(${port})'`;
    await Promise.all(
      ['one', 'two'].map((word, index) => trees[index].call('run_bash', { command: serve(word), background: true })),
    );
    const ask = `until curl -s localhost:${port}; do sleep 0.1; done`;

    expect([await trees[0].bash(ask), await trees[1].bash(ask)]).toEqual(['one', 'two']);
    expect(await trees[2].bash(`curl -s localhost:${port}`)).toContain('Exit code 7');
    expect(await trees[2].bash(`${serve('three')} & ${ask}; kill %1`)).toBe('three');
    expect(seen).toEqual([]);
  });

  test("opens the registries that the worker's package managers are set to, and passes on no credentials", async () => {
    const [scoped, index, asked] = [await listener(), await listener(), await listener('127.0.0.2')];
    const HOME = folder({
      '.npmrc': `\ufeff@team:registry=http://user:leak@${scoped.name}/\r\n//${scoped.name}/:_authToken=leak\r\n`,
      '.pip/pip.conf': '[global]\nextra-index-url = http://127.0.0.4:9/k3Jx9Qw2Lm8Zp5Rt7Vb1/simple\npassword = leak',
      'bin/npm': `#!/bin/sh\necho http://${asked.name}/`,
    });
    const workspace = folder({ 'bin/npm': '#!/bin/sh\necho http://127.0.0.3:9/' });
    for (const dir of [HOME, workspace]) chmodSync(join(dir, 'bin/npm'), 0o755);
    const PATH = `${workspace}/bin:${HOME}/bin:${dirname(which.sync('bwrap'))}:/usr/bin:/bin`;
    const { bash } = await tree([], {
      workspace,
      env: { HOME, PATH, PIP_INDEX_URL: `http://me:leak@${index.name}/simple` },
    });

    expect(await bash('cat ~/.npmrc')).toBe(`@team:registry=http://${scoped.name}/\n`);
    expect(await bash('echo $PIP_INDEX_URL; cat ~/.pip/pip.conf')).toBe(
      `http://${index.name}/simple\n[global]\nextra-index-url = http://127.0.0.4:9/[redacted]/simple\n`,
    );
    for (const { name } of [scoped, index, asked]) expect(await bash(`curl -s ${name}`)).toBe(`GET / at ${name} \n`);
    expect(await bash('curl -s 127.0.0.3:9')).toContain('refused');
  });

  test("goes through the worker's own proxy, whose password no command sees", async () => {
    const [upstream, site] = [await listener(), await listener()];
    const tunnels = [];
    upstream.server.on('connect', ({ url, headers }, socket) => {
      tunnels.push([url, headers['proxy-authorization']]);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      socket.pipe(connect(site.port).on('error', () => {})).pipe(socket);
    });
    const env = { http_proxy: `http://me:p%40ss@${upstream.name}`, https_proxy: '', no_proxy: '' };
    // An address for documentation, which only the test's proxy is told of.
    const { bash } = await tree(['198.51.100.7', site.name], { env });
    const basic = `Basic ${btoa('me:p@ss')}`;

    await withEnv(env, async () => {
      expect(await bash('curl -sS 198.51.100.7/a')).toBe('GET http://198.51.100.7/a at 198.51.100.7 \n');
      expect(await bash('curl -sSp 198.51.100.7/b')).toBe('GET /b at 198.51.100.7 \n');
      expect(await bash(`${VIA_PROXY} ${site.name}/c`)).toBe(`GET /c at ${site.name} \n`);
      expect(await bash('curl -s 198.51.100.8; env')).not.toMatch(/p%40ss|GET/);
    });
    expect(upstream.seen).toMatchObject([{ 'proxy-authorization': basic }]);
    expect(tunnels).toEqual([['198.51.100.7:80', basic]]);
  });

  test('with the network off, has a loopback and no proxy', async () => {
    const { bash } = await tree(false, { env: { http_proxy: 'http://proxy.invalid', GONOPROXY: 'kept' } });
    expect(await bash('env | grep -i proxy')).toBe('GONOPROXY=kept\n');
  });

  test('under auto, a network that was turned off is not opened for want of nsenter', async () => {
    const bin = folder();
    symlinkSync(which.sync('bwrap'), join(bin, 'bwrap'));
    const { bash } = await toolsIn(folder(), { mode: 'auto', network: false, env: { PATH: bin } });
    expect(await bash(':')).toMatch(/No command may run.*nsenter/);
  });
});
