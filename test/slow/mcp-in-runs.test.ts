import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from '@temporalio/worker';
import { builtinTools, loadMcpConfig, McpManager } from '../../workers';
import { PREBUILT_BUNDLE } from '../../workers/workflow-bundle';
import { EVERYTHING, faulty, FILESYSTEM, isGone, node } from '../mcp/servers';
import { folder } from '../support/files';
import { cyberine } from '../support/processes';
import { atDepthTwo, byTask, call, defer, echo, rig, temporal } from '../support/rig';
import { until } from '../support/wait';

const configOf = (mcpServers) => join(folder({ 'mcp.json': JSON.stringify({ mcpServers }) }), 'mcp.json');
const together = (...calls) => ({ calls });

test("real servers' tools are granted to a grandchild and pass its hooks and rules, beside servers that are broken", async () => {
  const mcp = configOf({
    everything: node(EVERYTHING),
    files: node(FILESYSTEM, '${workspaceFolder}'),
    exits: faulty('--fault', 'exit'),
    unset: node('${NO_SUCH_VARIABLE}'),
  });
  const tools = ['mcp__everything__echo', 'mcp__everything__get-env', 'mcp__files__write_file'];
  const steps = [
    () => together([tools[0], { message: 'hi' }], [tools[1]], [tools[2], { path: join(dir, 'a'), content: 'A' }]),
    echo,
  ];
  const agent = {
    mcp: [mcp],
    permissions: [{ tool: 'mcp__*__get-env', action: 'deny' }],
    hooks: {
      afterToolCall: ({ toolName }, result) =>
        toolName === tools[0] ? { ...result, content: `${result.content}!` } : undefined,
    },
  };
  const { run, dir, asked } = await rig(atDepthTwo(tools, steps), { agent, worker: { onWarning() {} } });

  expect((await run('root')).text).toMatch(/^Echo: hi!\nPermission denied.*\nSuccessfully wrote/);
  expect(readFileSync(join(dir, 'a'), 'utf8')).toBe('A');
  expect(asked('grandchild')[0].tools).toEqual(tools);
});

test("a manager's tools go into an agent's list like any others", async () => {
  const manager = new McpManager(await loadMcpConfig([configOf({ everything: node(EVERYTHING) })]));
  defer(() => manager.close());
  await manager.connect();
  const agent = { tools: [...builtinTools, ...manager.tools()] };
  const { run } = await rig(byTask({ root: [call('mcp__everything__echo', { message: 'hi' }), echo] }), { agent });

  expect(await run('root')).toMatchObject({ status: 'completed', text: 'Echo: hi' });
});

test('nothing is loaded from the workspace unasked', async () => {
  const server = faulty();
  const config = JSON.stringify({ mcpServers: { server } });
  await (
    await rig(['Done.'], { files: { '.mcp.json': config, 'mcp.json': config, '.vscode/mcp.json': config } })
  ).run();

  expect(server.events('start')).toEqual([]);
});

test('a changed tool list reaches a running agent, a crashed server comes back, and the history replays', async () => {
  const server = faulty();
  let stage = 0;
  const stages = [
    () => call('mcp__own__add_tool', { name: 'novel' }),
    ({ tools }) => (tools.includes('mcp__own__novel') ? call('mcp__own__novel') : undefined),
    () => call('mcp__own__crash'),
    () => call('mcp__own__echo', { text: 'back' }),
    ({ last }) => (last === 'back' ? 'Done.' : undefined),
  ];
  const script = (request) => {
    const step = stages[stage](request);
    stage += Number(Boolean(step));
    return step ?? call('mcp__own__echo', { text: 'back' });
  };
  const mcp = [configOf({ own: server })];
  // The second agent shares the first one's server.
  const { run, model } = await rig(script, {
    agent: { mcp },
    others: [{ id: 'other', mcp }],
    worker: { onWarning() {} },
  });
  const { id, status } = await run();

  expect(status).toBe('completed');
  expect(model.requests.at(-1).raw).toMatch(/"content":"novel".*unknown/);
  expect(server.events('start')).toHaveLength(2);
  expect(server.events('call').filter((event) => JSON.stringify(event).includes('crash'))).toHaveLength(1);
  const history = await temporal.workflow.getHandle(id).fetchHistory();
  await expect(
    Worker.runReplayHistory({ workflowBundle: { codePath: PREBUILT_BUNDLE } }, history, id),
  ).resolves.toBeUndefined();
});

test("cancelling a root cancels its grandchild's MCP request", async () => {
  const server = faulty();
  const { start } = await rig(atDepthTwo(['mcp__own__wait'], [call('mcp__own__wait')]), {
    agent: { mcp: [configOf({ own: server })] },
  });
  const run = await start('root');
  await until(() => server.events('call').length);
  await run.cancel();

  expect((await run.result()).status).toBe('cancelled');
  await until(() => server.events('cancelled').length);
});

test('only a trusted server makes its tools readers, or safe to repeat', async () => {
  const calls = ['plain', 'trusted'].flatMap((name) => [
    [`mcp__${name}__echo`, { text: '' }],
    [`mcp__${name}__crash_idempotent`, '{'],
  ]);
  const mcp = [configOf({ plain: faulty(), trusted: { ...faulty(), trusted: true } })];
  const { id } = await (await rig([{ calls }, 'Done.'], { agent: { mcp } })).run();

  const { events } = await temporal.workflow.getHandle(id).fetchHistory();
  const results = events.flatMap((event) => event.activityTaskCompletedEventAttributes?.result?.payloads ?? []);
  const { labels } = JSON.parse(Buffer.from(results[1].data).toString());
  expect(labels.map(({ effect, repeatable }) => [effect, repeatable])).toEqual([
    ['writes', false],
    ['writes', false],
    ['reads', true],
    ['writes', true],
  ]);
});

test('a server of the workspace lives for one run, and a shared one for its worker', async () => {
  const [shared, own] = [faulty(), faulty('${workspaceFolder}')];
  const { run, stop } = await rig(() => 'Done.', { agent: { mcp: [configOf({ shared, own })] } });
  await run();
  await run();

  const pids = (server) => server.events('start').map(({ pid }) => pid);
  expect(pids(own)).toHaveLength(2);
  await until(() => pids(own).every(isGone));
  expect(pids(shared).map(isGone)).toEqual([false]);
  await stop();
  await until(() => pids(shared).every(isGone));
});

test("cyberine mcp prints each server's state and tools, or its error", async () => {
  const mcp = [configOf({ good: faulty(), unset: node('${NO_SUCH_VARIABLE}') })];
  const cwd = folder({ 'cyberine.config.json': JSON.stringify({ agents: [{ id: 'a', model: 'm', mcp }] }) });
  const { code, stdout } = await cyberine(['mcp'], { cwd });

  expect(stdout).toMatch(/good \(a\): connected\n {2}mcp__good__.*unset \(a\): failed.*NO_SUCH_VARIABLE/s);
  expect(code).toBe(1);
});
