import { once } from 'node:events';
import { createServer, type Server } from 'node:http';

/** `/healthz` answers while the process does. `/readyz` also needs `isReady`. */
export async function serveHealth(port: number, isReady: () => Promise<boolean>): Promise<Server> {
  const server = createServer(({ url }, response) => {
    const answer = (ok: boolean) => response.writeHead(ok ? 200 : 503).end(ok ? 'ok\n' : 'not ready\n');
    if (url === '/healthz') answer(true);
    else if (url === '/readyz') isReady().then(answer, () => answer(false));
    else response.writeHead(404).end();
  });
  await once(server.listen(port), 'listening');
  return server;
}
