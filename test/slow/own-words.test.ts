import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  builtinTools,
  createCassetteRecorder,
  loadCassette,
  recordingClient,
  replayingClient,
  replayTools,
} from '../../workers';
import { builtInsAgent } from '../histories/agents';
import { faulty } from '../mcp/servers';
import { folder } from '../support/files';
import { agentOn, byTask, call, delegate, echo, rig } from '../support/rig';
import { until } from '../support/wait';
import { GONE, replay, saved } from '../views/helpers';

// While `mockRelease.isNext` holds, the product has other words: as a later release would.
const mockRelease = { isNext: false };
jest.mock('../../activities/turn/system-prompt', () => {
  const actual = jest.requireActual('../../activities/turn/system-prompt');
  return Object.defineProperty({ ...actual }, 'DEFAULT_PROMPT', {
    get: () => (mockRelease.isNext ? 'Work well.' : actual.DEFAULT_PROMPT),
  });
});
jest.mock('../../activities/tools/tool', () => {
  const actual = jest.requireActual('../../activities/tools/tool');
  const reworded = (tool) => ({ ...actual.definitionOf(tool), description: `${tool.description} Reworded.` });
  return { ...actual, definitionOf: (tool) => (mockRelease.isNext ? reworded(tool) : actual.definitionOf(tool)) };
});
afterEach(() => (mockRelease.isNext = false));

test("a run in flight and a cassette keep the product's words, while a change of the user's diverges", async () => {
  const script = byTask({ root: [call('list_dir'), delegate('child', ['read_file']), echo], child: ['Done.'] });
  const { start, asked, restart } = await rig(script, {
    agent: { permissions: [{ tool: 'list_dir', action: 'ask' }] },
  });
  const run = await start('root');
  await until(async () => (await run.approvals()).length);
  mockRelease.isNext = true;
  await restart();
  await run.approve();
  await run.result();

  const [first, ...later] = asked('root');
  for (const { system, body } of later) expect([system, body.tools]).toEqual([first.system, first.body.tools]);
  expect(asked('child')[0].raw).toContain('Reworded.');

  const cassette = await run.exportCassette();
  expect(await replay(cassette)).toMatchObject({ text: 'Done.', divergence: undefined });
  expect((await replay(cassette, { systemPrompt: 'Mine.' })).divergence).toContain('the system prompt differs');
  expect((await replay(cassette, { tools: ['list_dir', 'read_file'] })).divergence).toContain('run_bash is gone');
});

test.each(['built-ins', 'built-ins-in-code', 'built-ins-compacted'])(
  "the release's cassette %s matches though the prompt and the tools are reworded",
  async (name) => {
    mockRelease.isNext = true;
    const kept = readFileSync(join(__dirname, `../histories/${name}.jsonl`), 'utf8');
    expect(await replay(kept, builtInsAgent)).toMatchObject({ text: 'Done.', divergence: undefined });
  },
);

test("a recorded note of the loop stands in for today's, and one that was never recorded is left out", async () => {
  const user = (origin, content) => ({ role: 'user', origin, content });
  const reply = { role: 'assistant', content: 'Hm.', toolCalls: [] };
  const recorded = [user('task', 'Do it.'), user('loop', 'Be brief.'), reply, user('steer', 'Go on.')];
  const today = [
    user('task', 'Do it.'),
    user('loop', 'Keep it short.'),
    reply,
    user('steer', 'Go on.'),
    user('loop', 'New.'),
  ];
  const ask = (llm, messages, turn) =>
    llm.complete({ model: 'm', tools: [], messages }, { position: '', turn, agentId: 'a' });
  const path = saved('');
  const recording = recordingClient(
    { complete: async () => ({ content: 'Hm.', toolCalls: [] }) },
    createCassetteRecorder(path),
  );
  await ask(recording, recorded.slice(0, 2), 1);
  await ask(recording, recorded, 2);

  const cassette = await loadCassette(path);
  const replaying = replayingClient(cassette);
  await ask(replaying, today.slice(0, 2), 1);
  await ask(replaying, today, 2);
  expect(cassette.stats()).toEqual({ misses: [], unused: [] });
  await expect(ask(replayingClient(await loadCassette(path)), [user('task', 'Do that.'), today[1]], 1)).rejects.toThrow(
    'left its cassette',
  );
});

test.each([true, false])('a wrapped replayingClient calls no MCP tool (with replayTools: %s)', async (withTools) => {
  const { events, ...server } = faulty();
  const mcp = [join(folder({ 'mcp.json': JSON.stringify({ mcpServers: { s: server } }) }), 'mcp.json')];
  const script = byTask({ root: [call('mcp__s__echo', { text: 'once' }), echo] });
  const { run, restart, client } = await rig(script, { agent: { mcp } });
  const cassette = await loadCassette(saved(await client.attach((await run('root')).id).exportCassette()));

  const inner = replayingClient(cassette);
  const llm = { complete: async (request, context) => ({ ...(await inner.complete(request, { ...context })) }) };
  const tools = withTools ? replayTools(builtinTools, cassette) : builtinTools;
  await restart({ agents: [agentOn(GONE, { mcp, llm, tools })] });

  expect(await run('root')).toMatchObject({ status: 'completed', text: 'once' });
  expect(events('call')).toHaveLength(1);
  expect(events('start')).toHaveLength(withTools ? 1 : 2);
});
