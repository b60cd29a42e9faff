import { once } from 'node:events';
import { createServer, type IncomingMessage, request, STATUS_CODES } from 'node:http';
import { connect, type Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { connect as connectTls } from 'node:tls';
import { errorMessage } from '../../../workflows/support/text';
import { nameOf, parseTarget, type Route, type Target, targetOf, unbracketed } from './hosts';

export interface Gate {
  /** Rejects with a `Refusal` if the target is not allowed. */
  route(target: Target, scheme: 'http' | 'https'): Promise<Route>;
  onReached(target: Target): void;
}

export class Refusal extends Error {}

const HOP_BY_HOP = /^(host|connection|keep-alive|upgrade|expect|proxy-.*)$/i;
/** A download is read into one buffer, again and again. With a new one for each 64 KB it takes twice as long. */
const BUFFER_BYTES = 512 * 1024;

/** Gives the function that serves one connection as an HTTP proxy. */
export function createProxy(gate: Gate): (client: Socket) => void {
  const options = { requestTimeout: 0, requireHostHeader: false, maxHeaderSize: 256 * 1024 };
  const server = createServer(options, (asked) => {
    forward(gate, asked).catch((error: unknown) => fail(asked.socket, error));
  });
  server.on('connect', ({ url = '' }: IncomingMessage, client: Socket, head: Buffer) => {
    client.unshift(head);
    tunnel(gate, parseTarget(url), client, 'HTTP/1.1 200 OK\r\n\r\n').catch((error: unknown) => fail(client, error));
  });
  return (client) => server.emit('connection', client);
}

/** Joins a connection to a target, and sends it `greeting` first. */
export async function tunnel(gate: Gate, target: Target | undefined, client: Socket, greeting = ''): Promise<void> {
  if (!target) throw new Refusal('That is no host and port.');
  const { server } = await dial(gate, target, client, 'https');
  client.write(greeting);
  client.pipe(server);
}

/** Only the one request that was judged goes on, and it names no other host to a server that has many. */
async function forward(gate: Gate, asked: IncomingMessage): Promise<void> {
  const url = URL.parse(asked.url ?? '');
  const target = url?.protocol === 'http:' ? targetOf(url) : undefined;
  if (!url || !target) throw new Refusal('That is no http:// address.');
  const { server, through } = await dial(gate, target, asked.socket, 'http');
  const kept = asked.rawHeaders.flatMap((name, at, all) =>
    at % 2 || HOP_BY_HOP.test(name) ? [] : [[name, all[at + 1]]],
  );
  const headers = [['Host', url.host], ...kept, ['Connection', 'close'], ...Object.entries(credentialsOf(through))];
  const line = `${asked.method} ${through ? url.origin : ''}${url.pathname}${url.search} HTTP/${asked.httpVersion}`;
  server.write([line, ...headers.map((pair) => pair.join(': ')), '\r\n'].join('\r\n'), 'latin1');
  const body = asked.headers['transfer-encoding'] ? chunked(asked) : asked;
  await pipeline(body, server, { end: false }).catch(() => asked.socket.destroy());
}

async function* chunked(body: AsyncIterable<Buffer>) {
  for await (const piece of body) yield* [`${piece.length.toString(16)}\r\n`, piece, '\r\n'];
  yield '0\r\n\r\n';
}

/** Connects to a target, and from then on passes what it sends to the client. Neither connection outlasts the other. */
async function dial(gate: Gate, target: Target, client: Socket, scheme: 'http' | 'https') {
  const route = await gate.route(target, scheme);
  if (client.destroyed) throw new Error('The client has gone.');
  // A reply ends its connection, and must say so, or the client would send its next request there.
  let isStatusLine = scheme === 'http';
  const deliver = (bytes: Buffer) => {
    const end = isStatusLine ? bytes.indexOf('\n') + 1 : 0;
    isStatusLine &&= end === 0;
    const parts = end ? [bytes.subarray(0, end), 'Connection: close\r\n', bytes.subarray(end)] : [bytes];
    for (const part of parts) client.write(part, () => client.writableLength === 0 && server.resume());
    return client.writableLength === 0;
  };
  const buffer = Buffer.allocUnsafe(BUFFER_BYTES);
  const through = 'through' in route ? route.through : undefined;
  const server: Socket =
    'through' in route
      ? dialProxy(route.through)
      : connect({
          host: unbracketed(target.host),
          port: target.port,
          allowHalfOpen: true,
          noDelay: true,
          autoSelectFamily: true,
          autoSelectFamilyAttemptTimeout: 1000,
          // A second look could give an address that was not judged.
          lookup: (_host, _options, found) => process.nextTick(found, null, route.addresses),
          onread: { buffer, callback: (length) => deliver(buffer.subarray(0, length)) },
        });
  const drop = () => server.destroy(new Error('The client has gone.'));
  client.once('close', drop);
  server.once('close', () => client.off('close', drop)).on('error', () => undefined);
  await once(server, 'connect');
  if (through && scheme === 'https') await askForTunnel(server, target, through);
  gate.onReached(target);
  server.on('data', (bytes) => deliver(bytes) || server.pause());
  server.once('end', () => client.end()).once('error', () => client.destroy());
  return { server, through };
}

function dialProxy({ protocol, hostname, port }: URL): Socket {
  const host = unbracketed(hostname);
  if (protocol === 'http:') return connect({ host, port: Number(port || 80), allowHalfOpen: true });
  if (protocol === 'https:') return connectTls({ host, servername: host, port: Number(port || 443) });
  throw new Error("The worker's own proxy is not an HTTP proxy, so commands cannot go through it.");
}

async function askForTunnel(server: Socket, target: Target, proxy: URL): Promise<void> {
  const headers = { host: nameOf(target), connection: 'keep-alive', ...credentialsOf(proxy) };
  const sent = request({ createConnection: () => server, method: 'CONNECT', path: nameOf(target), headers }).end();
  sent.on('error', () => undefined);
  const [{ statusCode }, , head] = (await once(sent, 'connect')) as [IncomingMessage, Socket, Buffer];
  if (statusCode !== 200) throw new Error(`The worker's own proxy answered ${statusCode}.`);
  server.unshift(head);
}

function credentialsOf(proxy?: URL): Record<string, string> {
  if (!proxy?.username) return {};
  const pair = decodeURIComponent(`${proxy.username}:${proxy.password}`);
  return { 'proxy-authorization': `Basic ${Buffer.from(pair).toString('base64')}` };
}

function fail(client: Socket, error: unknown): void {
  const status = error instanceof Refusal ? 403 : 502;
  const head = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nContent-Type: text/plain\r\nConnection: close`;
  client.resume().end(`${head}\r\n\r\n${errorMessage(error)}\n`);
}
