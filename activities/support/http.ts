import { pipeline, type Readable, type Transform } from 'node:stream';
import { aborted } from 'node:util';
import { constants, createBrotliDecompress, createUnzip } from 'node:zlib';
import {
  type buildConnector,
  type Dispatcher,
  EnvHttpProxyAgent,
  errors,
  interceptors,
  Pool,
  request,
  fetch as undiciFetch,
} from 'undici';

/** The request did not get past the proxy. The message names the proxy, without its credentials. */
export class ProxyError extends Error {}

// These let a body end early, or be empty, so that the status of such a reply is not lost.
const unzip = () => createUnzip({ finishFlush: constants.Z_SYNC_FLUSH });
const UNPACKERS = new Map<string | null, () => Transform>([
  ['gzip', unzip],
  ['deflate', unzip],
  ['br', () => createBrotliDecompress({ finishFlush: constants.BROTLI_OPERATION_FLUSH })],
]);

// Made at the first request, by when `.env` has been read.
let dispatcher: EnvHttpProxyAgent | undefined;
let redirecting: Dispatcher | undefined;

/** A `fetch` that honours `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`. It never times out: pass a signal. */
export const httpFetch = (async (url, init) => {
  dispatcher ??= createDispatcher();
  return undiciFetch(url, { ...init, dispatcher }).catch((error: unknown) => {
    throw proxyFault(url, (error as Error).cause) ?? error;
  });
}) satisfies typeof undiciFetch as unknown as typeof fetch;

/** The same for model calls. A `fetch` takes a fifth of their CPU time, and holds copies of the conversation. */
export async function httpPost(
  url: string,
  init: Pick<Dispatcher.RequestOptions, 'headers' | 'body'> & { signal: AbortSignal },
) {
  redirecting ??= (dispatcher ??= createDispatcher()).compose(interceptors.redirect({ maxRedirections: 20 }));
  const sent = request(url, { ...init, method: 'POST', dispatcher: redirecting }).catch((error: unknown) => {
    throw proxyFault(url, error) ?? error;
  });
  // Undici heeds the signal only once it has a connection.
  await Promise.race([sent, aborted(init.signal, sent)]);
  init.signal.throwIfAborted();
  const response = await sent;
  const headers = new Headers(response.headers as Record<string, string>);
  // Some gateways compress unasked.
  const unpack = UNPACKERS.get(headers.get('content-encoding'));
  const body: Readable = unpack ? pipeline(response.body, unpack(), () => undefined) : response.body;
  return { status: response.statusCode, headers, body };
}

function proxyFault(url: string | URL | { url: string }, cause: unknown): ProxyError | undefined {
  // Undici reports a proxy's refusal of a plain HTTP request as an invalid argument, and not through `connect`.
  const proxy = cause instanceof errors.InvalidArgumentError && plainProxyOf(url);
  if (proxy) return blame(proxy, cause);
  return cause instanceof ProxyError ? cause : undefined;
}

/** Why a `fetch` has failed. Its own message says next to nothing. */
export function fetchCause(error: unknown): string | undefined {
  const { cause } = Object(error) as { cause?: { message?: string; code?: string } };
  return [cause?.message, cause?.code].find(Boolean);
}

function createDispatcher(): EnvHttpProxyAgent {
  const http = proxyIn('http_proxy');
  const https = proxyIn('https_proxy') ?? http;
  return new EnvHttpProxyAgent({
    httpProxy: http?.href ?? '',
    httpsProxy: https?.href ?? '',
    // Many proxies refuse to tunnel to a plain HTTP port.
    proxyTunnel: false,
    factory(origin, { connect, ...options }: Pool.Options) {
      const proxy = String(origin).startsWith('https:') ? https : http;
      return new Pool(origin, {
        ...options,
        // Only a pool whose connections go through a proxy is given a function.
        connect: typeof connect === 'function' ? blaming(proxy, connect) : connect,
        // The agent's own timeout options do not reach a connection that is proxied without a tunnel.
        headersTimeout: 0,
        bodyTimeout: 0,
      });
    },
  });
}

/** The worker's own proxy for a host, unless `NO_PROXY` names that host or a domain of it. */
export function proxyFor(scheme: 'http' | 'https', { host, port }: { host: string; port: number }): URL | undefined {
  const exempt = (process.env.no_proxy ?? process.env.NO_PROXY ?? '').toLowerCase().split(/[,\s]+/);
  const covers = (entry: string) => [`.${host}`, `.${host}:${port}`].some((name) => name.endsWith(`.${entry}`));
  if (exempt.some((entry) => entry === '*' || covers(entry.replace(/^\*?\./, '')))) return undefined;
  return proxyIn(`${scheme}_proxy`) ?? proxyIn('http_proxy');
}

function plainProxyOf(request: string | URL | { url: string }): URL | undefined {
  const { protocol, hostname, port } = new URL(typeof request === 'object' && 'url' in request ? request.url : request);
  return protocol === 'http:' ? proxyFor('http', { host: hostname, port: Number(port || 80) }) : undefined;
}

/** As in curl, an address with no scheme is an HTTP proxy's. */
function proxyIn(variable: string): URL | undefined {
  const name = variable in process.env ? variable : variable.toUpperCase();
  const value = process.env[name]?.trim();
  if (!value) return undefined;
  const address = value.includes('://') ? value : `http://${value}`;
  if (/^(https?|socks5?):/i.test(address) && URL.canParse(address)) return new URL(address);
  throw new ProxyError(`${name} is not the address of a proxy, such as http://proxy.example:3128.`);
}

function blaming(proxy: URL | undefined, connect: buildConnector.connector): buildConnector.connector {
  return (options, done) =>
    connect(options, (...result) => (result[0] ? done(blame(proxy, result[0]), null) : done(...result)));
}

function blame(proxy: URL | undefined, { code, message }: Error & { code?: string }): ProxyError {
  const name = proxy ? ` ${proxy.protocol}//${proxy.host}` : '';
  return new ProxyError(
    `No connection could be made through the proxy${name} (${message || String(code)}). Check it, or add the host to NO_PROXY.`,
  );
}
