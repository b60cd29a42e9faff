import { McpPool } from '../../activities/mcp/pool';
import { folder } from '../support/files';
import { until } from '../support/wait';
import { afterTest, faulty, FILESYSTEM, isGone, names, node, run } from './servers';

function poolOf(servers, options = {}) {
  const pool = new McpPool({ servers }, { warn: () => {}, firstConnectWaitMs: 60_000, ...options });
  afterTest(() => pool.close());
  return pool;
}
const runIn = (runKey, files = {}) => ({ runKey, workspace: folder(files) });
const pick = (tools, name) => tools.find((tool) => tool.name === `mcp__${name}`);

test('the SDK is not loaded until a server connects', async () => {
  await jest.isolateModulesAsync(async () => {
    const loaded = jest.fn(() => ({}));
    jest.doMock('@modelcontextprotocol/sdk/types.js', loaded);
    await Promise.all(['pool', 'manager', 'config'].map((name) => import(`../../activities/mcp/${name}`)));
    jest.dontMock('@modelcontextprotocol/sdk/types.js');
    expect(loaded).not.toHaveBeenCalled();
  });
});

test('runs share a server, but have their own of one that uses the workspace', async () => {
  const [shared, own] = [faulty(), faulty('${workspaceFolder}')];
  const pool = poolOf({ shared, own });
  pool.start();
  await until(() => shared.events('start').length);
  expect(own.events('start')).toEqual([]);

  const [a, b] = [runIn('a'), runIn('b')];
  const [ofA, ofAAgain, ofB] = await Promise.all([pool.tools(a), pool.tools(a), pool.tools(b)]);
  expect(ofA.filter((tool, index) => tool !== ofAAgain[index])).toEqual([]);
  expect(pick(ofA, 'shared__echo')).toBe(pick(ofB, 'shared__echo'));
  const info = async (tools) => JSON.parse((await run(pick(tools, 'own__info'))).content);
  const [infoA, infoB] = [await info(ofA), await info(ofB)];
  expect([infoA.positionals, infoB.positionals]).toEqual([[a.workspace], [b.workspace]]);

  const pids = [infoA.pid, infoB.pid, shared.events('start')[0].pid];
  await pool.release('a');
  expect(pids.map(isGone)).toEqual([true, false, false]);
  await pool.close();
  expect(pids.map(isGone)).toEqual([true, true, true]);
  expect(await pool.tools(a)).toEqual([]);
});

test('server-filesystem reads the workspace of its run and no other', async () => {
  const pool = poolOf({ files: node(FILESYSTEM, '${workspaceFolder}') });
  const [mine, other] = [runIn('a', { 'a.txt': 'mine' }), runIn('b', { 'a.txt': 'other' })];
  const read = pick(await pool.tools(mine), 'files__read_text_file');
  expect(await run(read, { path: `${mine.workspace}/a.txt` })).toEqual({ content: 'mine', isError: false });
  expect(await run(read, { path: `${other.workspace}/a.txt` })).toMatchObject({ isError: true });
});

test('a hanging server delays only the first request for tools', async () => {
  const pool = poolOf({ hangs: faulty('--fault', 'hang'), good: faulty() }, { firstConnectWaitMs: 100 });
  await until(async () => names(await pool.tools(runIn('a'))).includes('mcp__good__echo'));
  const nextTurnOfTheLoop = new Promise((resolve) => setImmediate(resolve, 'waited'));
  expect(await Promise.race([pool.tools(runIn('b')), nextTurnOfTheLoop])).not.toBe('waited');
});

test('a server that keeps failing is reported once', async () => {
  const [warn, server] = [jest.fn(), faulty('--fault', 'exit')];
  expect(await poolOf({ s: server }, { warn }).tools(runIn('a'))).toEqual([]);
  await until(() => server.events('start').length >= 3);
  expect(warn.mock.calls).toEqual([[expect.stringMatching(/^MCP server "s": .*code 3/)]]);
});
