import { until } from '../support/wait';
import { call, connected, EVERYTHING, everythingOver, node, toolOf } from './servers';

test('server-everything offers tools, resources and prompts over stdio', async () => {
  const manager = await connected({ all: node(EVERYTHING, 'stdio') });
  expect(await call(manager, 'all__get-sum', { a: 2, b: 3 })).toMatchObject({ content: expect.stringContaining('5') });
  expect(toolOf(manager, 'all__get-sum').jsonSchema).toMatchObject({ required: ['a', 'b'] });
  expect(toolOf(manager, 'all__get-sum').schema.safeParse({ a: 'two', b: 3 }).error.message).toMatch(
    'a must be number',
  );
  expect((await call(manager, 'all__get-tiny-image')).content).toMatch(/\[image: image\/png, \d+ bytes, not shown\]/);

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
