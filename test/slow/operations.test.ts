import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { connect, createSecureServer } from 'node:http2';
import { join } from 'node:path';
import { freePort } from '../../workers/embedded/dev-server';
import { sourceRepo } from '../checkpoints/fixtures';
import { folder } from '../support/files';
import { cyberine, hasSandbox } from '../support/processes';
import { address, AGENT, bash, byTask, call, defer, delegate, echo, temporal } from '../support/rig';
import { until } from '../support/wait';
import { fleet, gate } from '../fleet/fleet';

if (!hasSandbox) console.warn('bubblewrap does not work here, so the test of a sandboxed worker is skipped.');

test('a worker serves health, readiness and metrics by agent, and logs JSON with run ids', async () => {
  const waiting = gate();
  const script = byTask({
    root: [call('read_file', { path: 'missing' }), delegate('child'), 'Done.'],
    child: ['Done.'],
    draining: [bash(waiting.command)],
  });
  const { spawn, run, start } = await fleet(script);
  const [health, metrics] = [await freePort(), await freePort()];
  const pod = await spawn({ args: ['--health-port', `${health}`, '--metrics-port', `${metrics}`] });
  const probes = () =>
    Promise.all(['healthz', 'readyz'].map(async (path) => (await fetch(`http://127.0.0.1:${health}/${path}`)).status));
  await until(async () => (await probes()).every((status) => status === 200));
  const { id } = await run('root');

  const lines = (await (await fetch(`http://127.0.0.1:${metrics}/metrics`)).text()).split('\n');
  const total = (name, ...labels) =>
    lines
      .filter((line) => [`${name}{`, `agent="${AGENT}"`, ...labels].every((part) => line.includes(part)))
      .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  expect(total('cyberine_model_calls', 'metered="true"')).toBe(4);
  expect(total('cyberine_tokens', 'kind="input"')).toBe(400);
  expect(total('cyberine_cost_microusd')).toBe(480);
  expect(total('cyberine_tool_calls', 'tool="read_file"', 'outcome="error"')).toBe(1);
  expect(total('cyberine_delegations')).toBe(1);
  expect(lines).toContainEqual(expect.stringMatching(/^temporal_activity_execution_latency/));
  expect(lines).toContainEqual(expect.stringMatching(/^cyberine_open_runs.* 0$/));

  await start('draining');
  await waiting.reached();
  pod.kill('SIGTERM');
  await until(() => pod.stderr.includes('Draining'));
  expect(await probes()).toEqual([200, 503]);
  waiting.open();
  const { code, stderr } = await pod.exited;
  const logs = stderr.trimEnd().split('\n').map(JSON.parse);
  expect(code).toBe(0);
  expect(logs).toContainEqual(expect.objectContaining({ level: 'INFO', message: 'Took a run', workflowId: id }));
  expect(logs.filter(({ level }) => level === 'ERROR')).toEqual([]);
});

test('each workflow task names the release and its code, in few bytes', async () => {
  const { serve, run } = await fleet(['Done.']);
  await serve();
  const { events } = await temporal.workflow.getHandle((await run('root')).id).fetchHistory();
  const builds = events.flatMap((event) => event.workflowTaskCompletedEventAttributes?.workerVersion.buildId ?? []);
  expect([...new Set(builds)]).toEqual([expect.stringMatching(/^cyberine@\d+\.\d+\.\d+\+[\w-]{8}$/)]);
});

/** Stands before the test server as a hosted one would: it wants a client certificate, and notes each API key. */
async function tlsProxy() {
  const dir = folder();
  const [key, cert] = [join(dir, 'key.pem'), join(dir, 'cert.pem')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=temporal.test';
  const extensions = ['subjectAltName=DNS:temporal.test', 'basicConstraints=critical,CA:FALSE'];
  const args = [
    ...request.split(' '),
    ...extensions.flatMap((each) => ['-addext', each]),
    '-keyout',
    key,
    '-out',
    cert,
  ];
  execFileSync('openssl', args, { stdio: 'pipe' });

  const keys = new Set();
  const upstream = connect(`http://${address}`);
  const tls = { key: readFileSync(key), cert: readFileSync(cert), ca: readFileSync(cert), requestCert: true };
  const server = createSecureServer(tls).on('stream', (stream, headers) => {
    keys.add(headers.authorization);
    const call = upstream.request({ ...headers, ':scheme': 'http' });
    let trailers = {};
    call.on('trailers', (received) => (trailers = received));
    call.on('response', (response) => {
      if (stream.closed) return;
      if (response['grpc-status']) return stream.respond(response, { endStream: true });
      stream.respond(response, { waitForTrailers: true });
      call.pipe(stream.on('wantTrailers', () => stream.sendTrailers(trailers)));
    });
    stream.on('close', () => call.close(8)).pipe(call);
    for (const each of [call, stream]) each.on('error', () => undefined);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => [server.close(), upstream.destroy()]);
  const env = {
    TEMPORAL_ADDRESS: `127.0.0.1:${server.address().port}`,
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: cert,
    TEMPORAL_TLS_SERVER_NAME: 'temporal.test',
    TEMPORAL_TLS_CLIENT_CERT_PATH: cert,
    TEMPORAL_TLS_CLIENT_KEY_PATH: key,
  };
  return { env, keys };
}

test("Temporal's settings for TLS and API keys reach the connections of worker and client", async () => {
  const { env, keys } = await tlsProxy();
  const { spawn, taskQueue } = await fleet([bash('echo hello'), 'Done.']);
  await spawn({ env: { ...env, TEMPORAL_API_KEY: 'key-of-worker' } });
  const args = ['run', 'Do it.', '--scratch', '--agent', AGENT, '--task-queue', taskQueue, '--json'];
  const { stdout } = await cyberine(args, { env: { ...env, TEMPORAL_API_KEY: 'key-of-client' } });

  expect(JSON.parse(stdout)).toMatchObject({ status: 'completed', text: 'Done.' });
  expect([...keys].sort()).toEqual(['Bearer key-of-client', 'Bearer key-of-worker']);
});

(hasSandbox ? describe : describe.skip)('a sandboxed worker', () => {
  test("keeps its own secrets and other runs' files from a command, and lets ordinary work through", async () => {
    const repo = sourceRepo({ 'package.json': '{ "scripts": { "test": "node -p 6*7" } }' });
    let probe = '';
    const script = byTask({
      other: [call('write_file', { path: 'other.txt', content: 'canary-of-other-run' }), () => new Promise(() => {})],
      root: [() => bash(probe), bash('touch new.txt; git status --short; git log --format=%s; npm test -s'), echo],
    });
    const agent = { apiKey: 'sk-0123456789', systemPrompt: 'canary-of-config' };
    const { spawn, start, run, asked, remote } = await fleet(script, { agent, sandbox: 'required' });
    const pod = await spawn({
      home: folder({ state: 'canary-of-home' }),
      files: { '.env': 'PLAIN_NAME=canary-of-dotenv' },
      env: { DEPLOY_SECRET: 'canary-of-environment' },
    });
    await start('other');
    await until(() => asked('other').length === 2);
    const search = `grep -rho 'canary-of-[a-z-]*' ${pod.home} ${pod.cwd}`;
    const unconfined = execFileSync('sh', ['-c', search], { encoding: 'utf8' });
    expect(new Set(unconfined.trim().split('\n')).size).toBe(4);
    probe = `env; cat /proc/[0-9]*/environ | tr '\\0' '\\n'; ${search}; cat ${remote}/HEAD; touch ${repo}/x ${pod.cwd}/x`;
    const { text } = await run('root', { repo });

    const [seen] = asked('root')[1].results;
    expect(seen).toContain('PATH=');
    expect(seen).not.toMatch(/canary-of-|ref: refs/);
    expect([repo, pod.cwd].filter((dir) => existsSync(join(dir, 'x')))).toEqual([]);
    expect(text).toBe('?? new.txt\nChange\n42\n');
  });
});
