import { resultText, toolName, toolPrefix } from '../../activities/mcp/bridge';
import { readToolListing } from '../../activities/mcp/tool-listing';
import { until } from '../support/wait';
import { call, connected, faulty, names, toolOf } from './servers';

test('names are legal and unique, and a legal one is kept', () => {
  const servers = ['a', 'a_', 'a__b', 'a_b', 'a.b', '', 'é', 's'.repeat(99), `${'s'.repeat(99)}t`];
  const tools = ['c', '_c', 'b__c', 'x.y', 'x_y', 'x/y', 'p.q', 't'.repeat(128), `${'t'.repeat(127)}u`];
  const all = servers.flatMap((server) => tools.map((tool) => toolName(toolPrefix(server, servers), tool, tools)));
  expect(new Set(all).size).toBe(all.length);
  expect(all.filter((name) => !/^mcp__[\w-]{1,59}$/.test(name))).toEqual([]);
  expect(all).toEqual(expect.arrayContaining(['mcp__a__c', 'mcp__a_b__x_y', 'mcp__a__p_q']));
});

test.each([
  [{ content: [], structuredContent: { a: 1 } }, '{"a":1}'],
  [{ content: ['Found 2.'], structuredContent: { issues: [7, 8] } }, 'Found 2.\n{"issues":[7,8]}'],
  [{ content: ['12 in all'], structuredContent: { open: 1, closed: 2 } }, '12 in all\n{"open":1,"closed":2}'],
  [{ content: ['Got: { "b": 2, "a": 1 }'], structuredContent: { a: 1, b: 2 } }, 'Got: { "b": 2, "a": 1 }'],
  [{ content: ['a "b"'], structuredContent: { content: 'a "b"' } }, 'a "b"'],
  [{ content: ['{"a":1}', '2'], structuredContent: { result: [{ a: 1 }, 2] } }, '{"a":1}\n2'],
  [
    { content: [{ type: 'image', data: 'AAAA', mimeType: 'image/png' }], structuredContent: { png: 'AAAA', width: 1 } },
    '[image: image/png, 3 bytes]\n{"png":"[the data above]","width":1}',
  ],
  [{ content: [{ type: 'audio', data: 'AAAA', mimeType: 'audio/wav' }] }, '[audio: audio/wav, 3 bytes, not shown]'],
  [{ content: [{ type: 'image', data: 'AAAA' }], structuredContent: { data: 'AAAA' } }, '[image: 3 bytes, not shown]'],
  [{ content: [{ type: 'resource', resource: { uri: 'a:b', blob: 'AAAA' } }] }, '[resource: a:b, 3 bytes, not shown]'],
  [{ content: [{ type: 'resource', resource: { uri: 'a:b', text: 'body' } }] }, '[resource: a:b]\nbody'],
  [{ content: [{ type: 'resource_link', uri: 'a:b' }, { type: 'video' }] }, '[resource_link: a:b]\n[video: not shown]'],
  [{}, '(no output)'],
])('the result %j reads as %j', (result, text) => {
  expect(resultText(result)).toBe(text);
});

test('schemas of other drafts and languages still take valid input and refuse invalid input', () => {
  const properties = {
    format: { type: 'string', format: 'uint32', pattern: '(?P<python>a)' },
    pair: { type: 'array', prefixItems: [{ type: 'number' }], items: false },
    id: { type: 'number', minimum: 0, exclusiveMinimum: true, required: true },
  };
  const { tools } = readToolListing([
    { name: 'a', inputSchema: { $id: 'same', type: 'object', properties, additionalProperties: false } },
    { name: 'b', inputSchema: { $id: 'same', required: ['b'] } },
    { name: 'c' },
  ]);
  const takes = (input) => tools.map(({ schema }) => schema.safeParse(input).success);
  expect(takes({ format: 'a', pair: [1], id: 1 })).toEqual([true, false, true]);
  expect(takes({ format: 1, b: 1 })).toEqual([false, true, true]);
});

test('pages, endless cursors, noise and bad schemas cost no good tool', async () => {
  const faults = ['pages', 'repeat-cursor', 'endless-cursors', 'noise', 'bad-schema'];
  const servers = Object.fromEntries(faults.map((fault) => [fault, faulty('--fault', fault)]));
  const manager = await connected({ ...servers, sound: faulty() });
  const { toolCount } = manager.status().sound;
  for (const fault of faults) expect(manager.status()[fault]).toMatchObject({ state: 'connected', toolCount });
  expect(manager.status()['bad-schema'].skipped.join('\n')).toMatch(/^not_an_object: .*\n.*\ndangling: /);
  expect(names(manager.tools())).toEqual(names(manager.tools()).sort());
});

test('annotations count only on a trusted server', async () => {
  const manager = await connected({ plain: faulty(), trusted: { ...faulty(), trusted: true } });
  expect(names(manager.tools().filter((tool) => tool.readOnly))).toEqual(['mcp__trusted__echo']);
  expect(names(manager.tools().filter((tool) => tool.idempotent))).toEqual(['mcp__trusted__crash_idempotent']);
});

test('failures are error results, and a huge result comes whole, for hooks to see', async () => {
  const manager = await connected({ s: faulty() });
  const result = { content: [{ type: 'text', text: 'No.' }], isError: true };
  expect(await call(manager, 's__reply', { result })).toEqual({ content: 'No.', isError: true });
  expect(await call(manager, 's__reject', { message: 'Bad.' })).toEqual({
    content: 'MCP error -32603: Bad.',
    isError: true,
  });
  const { content } = await call(manager, 's__big', { length: 12_000_000 });
  expect(content).toHaveLength(12_000_000);
});

test('a changed list is announced until the listener unsubscribes', async () => {
  const manager = await connected({ s: faulty() });
  const events = [];
  const unsubscribe = manager.onToolsChanged((event) => events.push(event));
  await call(manager, 's__add_tool', { name: 'new.one' });
  await until(() => events.length);
  expect(await call(manager, 's__new_one')).toMatchObject({ content: 'new.one' });
  const tools = manager.tools();
  unsubscribe();
  await call(manager, 's__add_tool', { name: 'second' });
  await until(() => toolOf(manager, 's__second'));
  expect(events).toEqual([{ server: 's', tools }]);
});

test('an abort cancels the request in flight, and no finished one', async () => {
  const server = faulty();
  const manager = await connected({ s: server });
  const controller = new AbortController();
  await call(manager, 's__echo', { text: 'done' }, controller.signal);
  const waiting = call(manager, 's__wait', {}, controller.signal);
  await until(() => server.events('call').length === 2);
  controller.abort(new Error('Stopped'));
  await expect(waiting).rejects.toThrow('Stopped');
  await call(manager, 's__echo', { text: 'still here' });
  expect(server.events('cancelled')).toHaveLength(1);
});

test('a call may take an hour, or as long as its entry says', async () => {
  const manager = await connected({ s: faulty(), brief: { ...faulty(), timeout: 120_000 } });
  expect(['s', 'brief'].map((name) => toolOf(manager, `${name}__wait`).timeoutMs)).toEqual([3_600_000, 120_000]);
  jest.useFakeTimers({ doNotFake: ['nextTick', 'queueMicrotask', 'setImmediate'] });
  try {
    const [long, brief] = [call(manager, 's__wait', { ms: 100 }), call(manager, 'brief__wait')];
    await new Promise(setImmediate);
    jest.advanceTimersByTime(59 * 60_000);
    expect(await long).toEqual({ content: 'waited', isError: false });
    expect(await brief).toEqual({ content: expect.stringContaining('timed out'), isError: true });
  } finally {
    jest.useRealTimers();
  }
});

test('tools that would not fit in history are left out, and the others stay', () => {
  const huge = { name: 'huge', inputSchema: { properties: { a: { enum: ['x'.repeat(600_000)] } } } };
  const { tools, skipped } = readToolListing([{ name: 'a' }, huge, { name: 'z' }]);
  expect(tools.map(({ definition }) => definition.name)).toEqual(['a', 'z']);
  expect(skipped).toEqual([expect.stringMatching(/^huge: .*200000 bytes/)]);
});
