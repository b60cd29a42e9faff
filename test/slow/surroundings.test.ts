// The command among settings and code that are not its own.
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { fleet } from '../fleet/fleet';
import { checkoutsIn } from '../fleet/pods';
import { folder } from '../support/files';
import { cyberine } from '../support/processes';
import { address, agentOn, call, defer, scripted } from '../support/rig';
import { until } from '../support/wait';
import { holdEmbeddedServer } from './helpers';

/** A proxy that takes every tunnel to the tests' Temporal server, and notes where it was asked to go. */
async function proxy() {
  const asked = [];
  const server = createServer().on('connect', ({ url }, socket) => {
    asked.push(url);
    const upstream = connect(Number(address.split(':')[1]), '127.0.0.1');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(upstream).pipe(socket);
    for (const end of [socket, upstream]) end.on('error', () => {});
    defer(() => upstream.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close());
  return { asked, url: `http://127.0.0.1:${server.address().port}` };
}

test('a proxy is used for a remote Temporal server, but not for the embedded one, whose ports file is damaged', async () => {
  const { asked, url } = await proxy();
  const CYBERINE_HOME = folder({ 'server-ports': '99999 12.5\r\n' });
  const env = { CYBERINE_HOME, grpc_proxy: '', no_grpc_proxy: '', no_proxy: '', https_proxy: url };
  expect(await cyberine(['list', '--json'], { env })).toMatchObject({ code: 0, stdout: '[]\n' });
  expect(asked).toEqual([]);

  const remote = { ...env, TEMPORAL_ADDRESS: 'temporal.invalid:7233' };
  expect(await cyberine(['list', '--task-queue', 'proxied'], { env: remote })).toMatchObject({ code: 0 });
  expect(asked).toEqual(['temporal.invalid:7233']);
});

test('a .env that changes the server is named, and one that does not is not', async () => {
  const toml = join(folder({ toml: `[profile.default]\n[profile.other]\naddress = "${address}"\n` }), 'toml');
  const list = (text, env) => cyberine(['list', '--task-queue', 'none'], { cwd: folder({ '.env': text }), env });
  const [byAddress, byProfile, overridden] = await Promise.all([
    list(`TEMPORAL_ADDRESS=${address}`),
    list(`TEMPORAL_CONFIG_FILE=${toml}\nTEMPORAL_PROFILE=other`, { TEMPORAL_CONFIG_FILE: undefined }),
    list('TEMPORAL_ADDRESS=temporal.invalid:7233\nOTHER=1', { TEMPORAL_ADDRESS: address }),
  ]);

  const stderr = expect.stringContaining(`/.env, this command goes to the Temporal server at ${address}`);
  expect([byAddress, byProfile, overridden]).toMatchObject([{ stderr }, { stderr }, { code: 0, stderr: '' }]);
});

const carelessConfig = (model) => `
  const { z } = require('zod');
  const execute = () => {
    Promise.reject(Object.assign(new Error('rejected with ' + process.env.TRACKER_TOKEN), { headers: 'in a header' }));
    Promise.reject(Object.create(null));
    setTimeout(() => { throw new Error('thrown with sk-in-the-config at https://me:hunter2@host.invalid'); });
    return new Promise((resolve) => setTimeout(resolve, 10, 'Fine.'));
  };
  const tools = [{ name: 'careless', description: '', schema: z.object({}), execute }];
  module.exports = { sandbox: 'off', agents: [{ ...${JSON.stringify(agentOn(model))}, apiKey: 'sk-in-the-config', tools }] };`;
const careless = ({ turn }) => (turn === 1 ? call('careless') : 'Done.');
const TRACKER_TOKEN = 'token-0123456789';
const LOGGED = /rejected with \[redacted].*cannot be shown.*thrown with \[redacted]/s;
const LEAKED = /token-0123456789|sk-in-the-config|hunter2|in a header/;

test("a worker logs a tool's stray errors, without credentials, and goes on", async () => {
  const { spawn, run, model } = await fleet(careless);
  const pod = await spawn({ config: carelessConfig(model), env: { TRACKER_TOKEN } });
  for (const task of ['one', 'two']) expect(await run(task)).toMatchObject({ status: 'completed' });
  await until(() => LOGGED.test(pod.stderr));

  expect(pod.stderr).not.toMatch(LEAKED);
  expect(await pod.end('SIGTERM')).toMatchObject({ code: 0 });
});

describe("with run's own worker", () => {
  const { home: CYBERINE_HOME } = holdEmbeddedServer();

  test('stray errors are logged too; a --record that fails leaves nothing, and one that cannot work starts no run', async () => {
    const out = folder();
    const model = await scripted((request) => {
      writeFileSync(join(out, 'taken'), '');
      return careless(request);
    });
    const options = {
      cwd: folder({ 'cyberine.config.js': carelessConfig(model) }),
      env: { CYBERINE_HOME, TRACKER_TOKEN },
    };
    const args = ['run', 'Do it.', '--scratch', '--record', join(out, 'taken/run.jsonl')];
    const { code, stdout, stderr } = await cyberine(args, options);

    expect([code, stdout]).toEqual([1, expect.stringMatching(/status: +completed/)]);
    expect(stderr).toMatch(LOGGED);
    expect(stderr).not.toMatch(LEAKED);
    expect(stderr).toMatch(/The cassette was not written.*cyberine export/s);
    expect([readdirSync(out), readdirSync(join(CYBERINE_HOME, 'launches'))]).toEqual([['taken'], []]);
    expect(checkoutsIn(CYBERINE_HOME).filter(existsSync)).toEqual([]);

    expect(await cyberine(args, options)).toMatchObject({ code: 2, stderr: expect.stringContaining('Cannot write') });
    expect(model.received).toBe(2);
  });

  test('no secret that a worker has learnt reaches its log, the model, history or a cassette', async () => {
    const kinds = 'own fallback file query proxy mcp header forge setup temporal remote'.split(' ');
    const secret = Object.fromEntries(kinds.map((kind) => [kind, `${kind}/Leak+0123456789`]));
    const inUrl = (kind) => encodeURIComponent(secret[kind]);
    const all = kinds.map((kind) => `${secret[kind]} ${inUrl(kind)}`).join(' ');
    const model = await scripted(({ turn }) => (turn === 1 ? call('careless') : { status: 400, error: all }));
    const fallbacks = [
      { apiKey: secret.fallback },
      { apiKeyFile: 'key' },
      { apiKey: 'ollama', baseURL: `${model.baseURL}?api-key=${inUrl('query')}` },
    ].map((more) => ({ model: 'other', baseURL: model.baseURL, cost: { input: 1, output: 1 }, ...more }));
    const setupAccess = { secrets: ['REGISTRY'] };
    const agent = agentOn(model, { apiKey: secret.own, fallbacks, mcp: ['mcp.json'], setup: 'true', setupAccess });
    const cwd = folder({
      key: 'replaced-0123456789',
      'mcp.json': JSON.stringify({
        mcpServers: {
          local: { command: 'false', env: { TOKEN: secret.mcp } },
          remote: { url: model.baseURL.replace(/:\d+/, ':1'), headers: { Authorization: `Bearer ${secret.header}` } },
        },
      }),
      'cyberine.config.js': `
      const execute = () => {
        require('fs').writeFileSync(__dirname + '/key', '${secret.file}');
        Promise.reject(new Error('Stray: ${all}'));
        return 'ollama: ${all}';
      };
      const tools = [{ name: 'careless', description: '', schema: require('zod').z.object({}), execute }];
      module.exports = { sandbox: 'off', agents: [{ ...${JSON.stringify(agent)}, tools }] };`,
    });
    const env = {
      ...{ CYBERINE_HOME, GITHUB_TOKEN: secret.forge, REGISTRY: secret.setup },
      ...{ TEMPORAL_API_KEY: secret.temporal, ftp_proxy: `me:${inUrl('proxy')}@127.0.0.1:1` },
      CYBERINE_CHECKPOINT_REMOTE: `http://me:${inUrl('remote')}@127.0.0.1:1/unused.git`,
    };
    const cli = (...args) => cyberine(args, { cwd, env });
    const { stdout, stderr } = await cli('run', 'Do it.', '--id', 'leaky', '--dir', folder(), '--record', 'run.jsonl');
    await cli('export', 'leaky', '--history', 'history.json');
    const read = (name) => readFileSync(join(cwd, name), 'utf8');
    const history = read('history.json').replace(/(?<="data": ?")[^"]+/g, atob);

    const hidden = kinds.map(() => '[redacted] [redacted]').join(' ');
    expect(model.requests[1].results).toEqual([`ollama: ${hidden}`]);
    expect(stderr).toContain(`Stray: ${hidden}`);
    for (const text of [stdout + stderr, history, read('run.jsonl')]) {
      expect(text).toContain(hidden);
      expect(text).not.toContain('Leak');
    }
  });
});
