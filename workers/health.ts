import { once } from 'node:events';
import { createServer, type Server } from 'node:http';

/** `/healthz` answers while the process does. `/readyz` also needs `isReady`. */
export async function serveHealth(port: number, isReady: () => boolean): Promise<Server> {
  const server = createServer(({ url }, response) => {
    const answer = (ok: boolean) => response.writeHead(ok ? 200 : 503).end(ok ? 'ok\n' : 'not ready\n');
    if (url === '/healthz') answer(true);
    else if (url === '/readyz') answer(isReady());
    else response.writeHead(404).end();
  });
  await once(server.listen(port), 'listening');
  return server;
}
