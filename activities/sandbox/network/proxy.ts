import { once } from 'node:events';
import { createServer, type IncomingMessage, request, type ServerResponse, STATUS_CODES } from 'node:http';
import { connect, type Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { connect as connectTls } from 'node:tls';
import { errorMessage } from '../../../workflows/contract/text';
import { nameOf, parseTarget, type Route, type Target, targetOf, unbracketed } from './hosts';

export interface Gate {
  /** Rejects with a `Refusal` if the target is not allowed. */
  route(target: Target, scheme: 'http' | 'https'): Promise<Route>;
  onReached(target: Target): void;
}

export class Refusal extends Error {}

const HOP_BY_HOP = /^(host|connection|keep-alive|upgrade|proxy-.*)$/i;

/** Gives the function that serves one connection as an HTTP proxy. */
export function createProxy(gate: Gate): (client: Socket) => void {
  const server = createServer({ requestTimeout: 0, requireHostHeader: false }, (asked, answer) => {
    forward(gate, asked, answer).catch((error: unknown) => fail(asked.socket, error, answer.headersSent));
  });
  server.on('connect', ({ url = '' }: IncomingMessage, client: Socket, head: Buffer) => {
    client.unshift(head);
    void tunnel(gate, parseTarget(url), client, 'HTTP/1.1 200 OK\r\n\r\n');
  });
  return (client) => server.emit('connection', client);
}

/** Joins a connection to a target, and sends it `greeting` first. */
export async function tunnel(gate: Gate, target: Target | undefined, client: Socket, greeting = ''): Promise<void> {
  try {
    if (!target) throw new Refusal('That is no host and port.');
    const route = await gate.route(target, 'https');
    const server = await dial(target, route, client);
    if ('through' in route) await askForTunnel(server, target, route.through);
    gate.onReached(target);
    client.write(greeting);
    client.pipe(server).pipe(client);
  } catch (error) {
    fail(client, error, greeting === '');
  }
}

/** Each request is judged apart, and names no other host to a server that has many. */
async function forward(gate: Gate, asked: IncomingMessage, answer: ServerResponse): Promise<void> {
  const url = URL.parse(asked.url ?? '');
  const target = url?.protocol === 'http:' ? targetOf(url) : undefined;
  if (!url || !target) throw new Refusal('That is no http:// address.');
  const route = await gate.route(target, 'http');
  const server = await dial(target, route, asked.socket);
  const through = 'through' in route ? route.through : undefined;
  const sent = request({
    createConnection: () => server,
    method: asked.method,
    path: `${through ? url.origin : ''}${url.pathname}${url.search}`,
    headers: { ...endToEnd(asked), host: url.host, ...credentialsOf(through) },
  });
  const [reply] = (await once(asked.pipe(sent), 'response')) as [IncomingMessage];
  sent.on('error', () => answer.destroy());
  gate.onReached(target);
  await pipeline(reply, answer.writeHead(reply.statusCode ?? 502, endToEnd(reply)));
}

const endToEnd = ({ headers }: IncomingMessage) =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.test(name)));

/** The connection lasts no longer than its client's. */
async function dial({ host, port }: Target, route: Route, client: Socket): Promise<Socket> {
  if (client.destroyed) throw new Error('The client has gone.');
  const server =
    'through' in route
      ? dialProxy(route.through)
      : connect({
          host: unbracketed(host),
          port,
          allowHalfOpen: true,
          noDelay: true,
          autoSelectFamily: true,
          autoSelectFamilyAttemptTimeout: 1000,
          // A second look could give an address that was not judged.
          lookup: (_host, _options, found) => process.nextTick(found, null, route.addresses),
        });
  const drop = () => server.destroy(new Error('The client has gone.'));
  client.once('close', drop);
  server.once('close', () => client.off('close', drop)).on('error', () => undefined);
  await once(server, 'connect');
  return server.once('error', () => client.destroy());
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
  const [{ statusCode }, , head] = (await once(sent, 'connect')) as [IncomingMessage, Socket, Buffer];
  if (statusCode !== 200) throw new Error(`The worker's own proxy answered ${statusCode}.`);
  server.unshift(head);
}

function credentialsOf(proxy?: URL): Record<string, string> {
  if (!proxy?.username) return {};
  const pair = decodeURIComponent(`${proxy.username}:${proxy.password}`);
  return { 'proxy-authorization': `Basic ${Buffer.from(pair).toString('base64')}` };
}

/** `isMute`: the client expects no answer of a proxy's, or has begun to get another. */
function fail(client: Socket, error: unknown, isMute: boolean): void {
  if (isMute) return void client.destroy();
  const status = error instanceof Refusal ? 403 : 502;
  const head = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nContent-Type: text/plain\r\nConnection: close`;
  client.resume().end(`${head}\r\n\r\n${errorMessage(error)}\n`);
}
