import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { afterTest, call, connected } from './servers';

const JSON_TYPE = { 'content-type': 'application/json' };
const done = { content: 'done', isError: false };

/** A server that answers in plain JSON, or on its stream if that is SSE. `spoil` answers the first call of its tool. */
async function serverThat(type, spoil) {
  const seen = { handshakes: 0, calls: 0 };
  let stream;
  const server = createServer(async (request, response) => {
    if (request.method === 'GET' && type === 'sse') {
      stream = response.writeHead(200, { 'content-type': 'text/event-stream' });
      return stream.write('event: endpoint\ndata: /messages\n\n');
    }
    if (request.method !== 'POST') return response.writeHead(405).end();
    const { id, method, params } = await json(request);
    if (id === undefined) return response.writeHead(202).end();
    if (method === 'initialize') seen.handshakes++;
    if (method === 'tools/call' && seen.calls++ === 0) return spoil(response);
    const result = {
      initialize: { ...params, capabilities: { tools: {} }, serverInfo: { name: 's', version: '1' } },
      'tools/list': { tools: [{ name: 'act' }] },
      'tools/call': { content: [{ type: 'text', text: 'done' }] },
      ping: {},
    }[method];
    const answer = JSON.stringify({ jsonrpc: '2.0', id, result });
    if (type === 'http') return response.writeHead(200, { ...JSON_TYPE, 'mcp-session-id': 'one' }).end(answer);
    stream.write(`data: ${answer}\n\n`);
    response.writeHead(202).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  return { seen, manager: await connected({ s: { type, url: `http://127.0.0.1:${server.address().port}/` } }) };
}

test.each([
  ['http', 'before its answer', (response) => response.destroy()],
  ['http', 'within its answer', (response) => response.writeHead(200, JSON_TYPE).write('{', () => response.destroy())],
  ['sse', 'before its answer', (response) => response.destroy()],
])('over %s, a call whose connection breaks %s has an unknown outcome', async (type, _, spoil) => {
  const { manager, seen } = await serverThat(type, spoil);
  expect(await call(manager, 's__act')).toEqual({ content: expect.stringMatching('is unknown'), isError: true });
  expect(await call(manager, 's__act')).toEqual(done);
  expect(seen).toEqual({ handshakes: 1, calls: 2 });
});

test('over sse, a call that gets a 404 is sent again in a new session', async () => {
  const { manager, seen } = await serverThat('sse', (response) => response.writeHead(404).end());
  expect(await call(manager, 's__act')).toEqual(done);
  expect(seen).toEqual({ handshakes: 2, calls: 2 });
});

test('a 400 that does not name the session is quoted, and its call is not sent again', async () => {
  const { manager, seen } = await serverThat('http', (response) => response.writeHead(400).end('Too odd'));
  expect(await call(manager, 's__act')).toEqual({ content: expect.stringMatching(/400.*Too odd/), isError: true });
  expect(seen).toEqual({ handshakes: 1, calls: 1 });
});
