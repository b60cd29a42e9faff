import { join } from 'node:path';
import { loadMcpConfig } from '../../activities/mcp/config';
import { resolveEndpoint } from '../../activities/mcp/endpoint';
import { folder } from '../support/files';
import { connected, faulty } from './servers';

function load(files) {
  const dir = folder(files);
  return loadMcpConfig(Object.keys(files).map((name) => join(dir, name)));
}
const file = (mcpServers) => JSON.stringify({ mcpServers });
const resolved = (entry) => resolveEndpoint(entry, '/runs/app', 'server');

beforeAll(() => Object.assign(process.env, { MCP_TEST_SET: 'value', MCP_TEST_EMPTY: '' }));

test('a VS Code file loads as it is, and its paths start in the project', async () => {
  const dir = folder({
    '.env': '\ufeffFROM_FILE=1\r\nPORT=1\r\n',
    'tools/x': '',
    '.vscode/mcp.json': `\ufeff{\r\n // ours\r\n "inputs": [], "servers": { "a": {
      "type": "stdio", "command": "run", "args": ["--port", 80,], "cwd": "tools", "envFile": ".env", /* dev */
      "env": { "PORT": 2, "GONE": null }, "dev": { "watch": "\${input:unused}" }, }, }, }`,
  });
  const { servers } = await loadMcpConfig([join(dir, '.vscode/mcp.json')]);
  expect(await resolved(servers.a)).toEqual({
    type: 'stdio',
    command: 'run',
    args: ['--port', '80'],
    env: { FROM_FILE: '1', PORT: '2' },
    cwd: join(dir, 'tools'),
  });
});

test('later files win by name, and can disable a server', async () => {
  const { servers } = await load({
    'a.json': file({ kept: { command: 'a' }, replaced: { command: 'a', trusted: true }, off: { command: 'a' } }),
    'b.json': file({ replaced: { type: 'streamable-http', url: 'http://127.0.0.1/' }, off: { disabled: true } }),
    'empty.json': '// Nothing yet.\n',
  });
  expect(servers).toEqual({
    kept: { command: 'a', baseDir: expect.any(String) },
    replaced: { type: 'http', url: 'http://127.0.0.1/', baseDir: expect.any(String) },
  });
});

test.each([
  ['{\n "mcpServers": {\n  "a": {} "b": {}\n }\n}', /mcp\.json:3: not valid JSON \(comma expected\)/],
  ['{ "mcpservers": {} }', /mcp\.json lists no MCP servers/],
  ['{ "servers": [] }', /mcp\.json is not an MCP config: servers/],
])('a file that makes no sense is refused by name: %j', async (text, message) => {
  await expect(load({ 'mcp.json': text })).rejects.toThrow(message);
});

test.each([
  ['${MCP_TEST_SET}/${env:MCP_TEST_SET}', 'value/value'],
  ['${MCP_TEST_UNSET:-a:b}${MCP_TEST_EMPTY:-c}${MCP_TEST_EMPTY}', 'a:bc'],
  ['${MCP_TEST_UNSET:-${MCP_TEST_SET}}', 'value'],
  ['${workspaceFolder}${/}${workspaceFolderBasename}', '/runs/app/app'],
  ['$HOME ${1} ${file%.js}', '$HOME ${1} ${file%.js}'],
])('%s expands to %s', async (text, expanded) => {
  expect(await resolved({ command: 'run', args: [text] })).toMatchObject({ args: [expanded] });
});

test('null means unset, and a timeout may be quoted', async () => {
  const { servers } = await load({ 'mcp.json': file({ a: { command: 'a', env: null, url: null, timeout: '90000' } }) });
  expect(servers.a).toEqual({ command: 'a', timeout: 90_000, baseDir: expect.any(String) });
});

test('credentials in a URL become a header', async () => {
  const { url, headers } = await resolved({ url: 'http://me:p%40ss@127.0.0.1/mcp' });
  expect([url.href, headers]).toEqual(['http://127.0.0.1/mcp', { Authorization: `Basic ${btoa('me:p@ss')}` }]);
});

test('each bad entry fails alone, and says why', async () => {
  const bad = {
    unset: [{ command: 'run', env: { A: '${MCP_TEST_UNSET}' } }, 'MCP_TEST_UNSET is not set'],
    input: [{ command: 'run', args: ['${input:api-key}'] }, '${input:api-key} can be filled in only by an editor'],
    args: [{ command: 'run', args: '-y' }, 'args:'],
    seconds: [{ command: 'run', timeout: 60 }, 'milliseconds'],
    nothing: [{}, '"command"'],
    notAnObject: [null, 'notAnObject'],
    url: [{ url: 'localhost:3000' }, '"url"'],
    cwd: [{ command: 'run', cwd: 'nowhere' }, 'nowhere does not exist'],
    envFile: [{ command: 'run', envFile: 'no.env' }, 'no.env'],
    program: [{ command: 'no-such-program' }, 'no-such-program'],
  };
  const entries = Object.fromEntries(Object.entries(bad).map(([name, [entry]]) => [name, entry]));
  const { servers } = await load({ 'mcp.json': file({ ...entries, good: faulty() }) });
  const status = (await connected(servers)).status();
  expect(status.good.state).toBe('connected');
  for (const [name, [, message]] of Object.entries(bad)) {
    expect(status[name]).toEqual({ state: 'failed', error: expect.stringContaining(message) });
  }
});
