import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { startScriptedModel } from '../support/scripted-model';

const VARIABLES = ['http_proxy', 'https_proxy', 'no_proxy'].flatMap((name) => [name, name.toUpperCase()]);
const LOGIN = `Basic ${Buffer.from('ann:s3cret').toString('base64')}`;
let model, proxy, address, seen;

beforeEach(async () => {
  seen = [];
  model = await startScriptedModel(() => 'Hi');
  proxy = createServer((incoming, response) => {
    const { url, method, headers } = incoming;
    if (headers['proxy-authorization'] !== LOGIN) return response.writeHead(407).end();
    seen.push(url);
    const relay = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    incoming.pipe(request(url, { method, headers }, relay));
  });
  proxy.on('connect', ({ url }, socket) => seen.push(url) && socket.end('HTTP/1.1 403 Forbidden\r\n\r\n'));
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  address = `127.0.0.1:${proxy.address().port}`;
});
const closeProxy = () => new Promise((resolve) => proxy.close(resolve).closeAllConnections());
afterEach(() => Promise.all([model.close(), closeProxy(), jest.restoreAllMocks()]));

/** The reply's text, or the failure. The variables are read once for a process, so each call loads the modules anew. */
async function askWith(variables, baseURL = model.baseURL, signal = new AbortController().signal) {
  const others = Object.entries(process.env).filter(([name]) => !VARIABLES.includes(name));
  jest.replaceProperty(process, 'env', { ...Object.fromEntries(others), ...variables });
  jest.resetModules();
  const { createHttpLlm } = await import('../../activities/model/client');
  const request = { model: 'm', messages: [{ role: 'user', content: 'Go.' }], tools: [] };
  return createHttpLlm({ baseURL })
    .complete(request, { signal, onText() {} })
    .then(
      ({ content }) => content,
      ({ message, failure }) => ({ message, ...failure }),
    );
}

it.each(['http://', ''])('sends a model call through the proxy %sann:…@host', async (scheme) => {
  expect(await askWith({ HTTP_PROXY: `${scheme}ann:s3cret@${address}` })).toBe('Hi');
  expect(seen).toEqual([`${model.baseURL}/chat/completions`]);
});

it('goes straight to a host in NO_PROXY', async () => {
  expect(await askWith({ http_proxy: `http://ann:s3cret@${address}`, NO_PROXY: 'localhost,127.0.0.1' })).toBe('Hi');
  expect(seen).toEqual([]);
});

it.each([
  ['refuses the login', /407/, () => askWith({ HTTP_PROXY: `http://ann:s3cret2@${address}` })],
  [
    'refuses the tunnel',
    /403/,
    () => askWith({ https_proxy: `http://ann:s3cret@${address}` }, model.baseURL.replace('http:', 'https:')),
  ],
  ['is down', /ECONNREFUSED/, () => closeProxy().then(() => askWith({ HTTP_PROXY: `http://ann:s3cret@${address}` }))],
])('names a proxy that %s, without its credentials', async (_, cause, ask) => {
  const failure = await ask();
  expect(failure).toEqual({ fault: 'transient', unsent: true, message: expect.stringMatching(cause) });
  expect(failure.message).toContain(`proxy http://${address}`);
  expect(failure.message).not.toMatch(/ann:|s3cret/);
});

it('gives up a call that is cancelled while its proxy is silent', async () => {
  const cancel = new AbortController();
  let tunnel;
  proxy.removeAllListeners('connect').on('connect', (_, socket) => {
    tunnel = socket;
    cancel.abort();
  });
  const baseURL = model.baseURL.replace('http:', 'https:');
  const failure = await askWith({ https_proxy: `http://${address}` }, baseURL, cancel.signal);
  tunnel.destroy();
  expect(failure.message).toBe('The call was cancelled.');
});

it('names a variable that holds no address', async () => {
  const { message } = await askWith({ HTTPS_PROXY: 'http://ann:s3cret@' });
  expect(message).toMatch(/^HTTPS_PROXY is not/);
  expect(message).not.toContain('s3cret');
});
