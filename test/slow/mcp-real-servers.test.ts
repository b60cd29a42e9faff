import { until } from '../support/wait';
import { call, connected, EVERYTHING, everythingOver, listening, MODERN, node, toolOf } from '../mcp/servers';

test('server-everything offers tools, resources and prompts over stdio', async () => {
  const manager = await connected({ all: node(EVERYTHING, 'stdio') });
  expect(await call(manager, 'all__get-sum', { a: 2, b: 3 })).toMatchObject({ content: expect.stringContaining('5') });
  expect(toolOf(manager, 'all__get-sum').jsonSchema).toMatchObject({ required: ['a', 'b'] });
  expect(toolOf(manager, 'all__get-sum').schema.safeParse({ a: 'two', b: 3 }).error.message).toMatch(
    'a must be number',
  );
  const { content, images } = await call(manager, 'all__get-tiny-image');
  expect(content).toMatch(`[image: image/png, ${images[0].length} bytes]`);
  expect(images.map((image) => image.toString('latin1', 1, 4))).toEqual(['PNG']);

  const [{ server, uri }] = await manager.listResources();
  expect((await manager.readResource(server, uri)).contents[0].uri).toBe(uri);
  expect(await manager.listPrompts('all')).toContainEqual(expect.objectContaining({ name: 'args-prompt', server }));
  expect(JSON.stringify(await manager.getPrompt('all', 'args-prompt', { city: 'Oslo' }))).toMatch('Oslo');
  await expect(manager.getPrompt('all', 'missing')).rejects.toThrow('MCP server "all"');
  await expect(manager.readResource('other', uri)).rejects.toThrow('no MCP server "other"');
});

test.each([
  ['http', 'streamableHttp', '/mcp'],
  ['sse', 'sse', '/sse'],
])('server-everything works over %s, named or not, and again after a restart', async (type, transport, path) => {
  const server = await everythingOver(transport);
  const manager = await connected({ named: { type, url: server.url + path }, bare: { url: server.url + path } });
  const echo = (name) => call(manager, `${name}__echo`, { message: 'hi' });
  expect([await echo('named'), await echo('bare')]).toEqual(Array(2).fill({ content: 'Echo: hi', isError: false }));

  const inFlight = call(manager, 'named__trigger-long-running-operation', { duration: 600, steps: 1 });
  await echo('named');
  await server.stop();
  expect(await inFlight).toEqual({ content: expect.stringContaining('outcome is unknown'), isError: true });
  await until(() => manager.status().bare.state !== 'connected');

  await everythingOver(transport, { PORT: new URL(server.url).port });
  expect([await echo('named'), await echo('bare')]).toEqual(Array(2).fill({ content: 'Echo: hi', isError: false }));
});

test.each(['stdio', 'http'])('a server that speaks only the revision of 2026-07-28 works over %s', async (type) => {
  const entry = type === 'stdio' ? node(MODERN) : await listening(node(MODERN, 'http'));
  const manager = await connected({ s: entry });
  expect(manager.status().s).toEqual({ state: 'connected', toolCount: 5 });
  expect(await call(manager, 's__echo', { text: 'hé' })).toEqual({ content: 'hé', isError: false });
  expect(toolOf(manager, 's__echo').instructions.text).toMatch('Echo twice.');
  const [{ uri }] = await manager.listResources();
  expect((await manager.readResource('s', uri)).contents[0].text).toBe('A note.');
  expect((await manager.getPrompt('s', 'greet')).messages[0].content.text).toBe('Hello.');

  await call(manager, 's__add_tool');
  await until(() => toolOf(manager, 's__added'));

  const controller = new AbortController();
  const waiting = call(manager, 's__wait', {}, controller.signal);
  const waits = async () => (await call(manager, 's__count_waits')).content;
  await until(async () => (await waits()) === '1');
  controller.abort(new Error('Stopped'));
  await expect(waiting).rejects.toThrow('Stopped');
  await until(async () => (await waits()) === '0');

  expect(await call(manager, 's__crash')).toEqual({
    content: expect.stringContaining('outcome is unknown'),
    isError: true,
  });
  if (type === 'http') await listening(node(MODERN, 'http', new URL(entry.url).port));
  expect(await call(manager, 's__echo', { text: 'back' })).toEqual({ content: 'back', isError: false });
});
