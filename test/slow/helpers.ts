import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { leaseEmbeddedServer } from '../../workers/embedded/lease';
import { folder } from '../support/files';
import { defer } from '../support/rig';
import { toolsIn } from '../tools/harness';

/** Keeps the embedded server of a home running for the tests of a block, so that no command waits for it to start. */
export function holdEmbeddedServer(home = folder()) {
  const server = { home };
  beforeAll(async () => void Object.assign(server, await leaseEmbeddedServer(home)));
  afterAll(() => server.release?.());
  return server;
}

/** Serves a folder, by default at an address that is not in NO_PROXY, so that programs ask the proxy for it. */
export async function serveFiles(dir, address = '127.0.0.2') {
  const asked = [];
  const server = createServer(({ url }, answer) => {
    asked.push(url);
    const path = url.replace(/\?.*/, '').replace(/\/$/, '/index.html');
    answer.setHeader('content-type', path.endsWith('.html') ? 'text/html' : 'application/octet-stream');
    createReadStream(join(dir, path))
      .on('error', () => answer.writeHead(404).end())
      .pipe(answer);
  });
  await once(server.listen(0, address), 'listening');
  defer(() => server.close().closeAllConnections());
  const host = `${address}:${server.address().port}`;
  return { host, url: `http://${host}`, port: server.address().port, asked };
}

/** Gives a function that runs a command in a sandbox which may reach the hosts in `network`. */
export async function sandboxedBash(network, env) {
  const { bash, context } = await toolsIn(folder(), { mode: 'required', network, env });
  defer(() => context.confinement.network.close());
  return bash;
}
