// A detached process that owns the embedded server. Each connection to its socket is a lease on that server.
import { readFile, writeFile } from 'node:fs/promises';
import type { Server, Socket } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage } from '../../workflows/contract/text';
import { claimSocket } from '../socket-claim';
import { type DevServer, freePort, startDevServer } from './dev-server';
import { type Greeting, type SupervisorOptions, supervisorSocket } from './lease';

/** Long enough for the command that started this process to connect, whatever the idle time is. */
const FIRST_LEASE_MS = 1000;

/** The last ports again where possible, so that links to the UI stay good. */
async function choosePorts({ home, usualPorts }: SupervisorOptions) {
  const file = join(home, 'server-ports');
  const saved = await readFile(file, 'utf8').catch(() => '');
  const [port, uiPort] = usualPorts ? [7233, 8233] : saved.split(' ').map(Number);
  const ports = { port: await freePort(port), uiPort: await freePort(uiPort) };
  await writeFile(file, `${ports.port} ${ports.uiPort}`);
  return ports;
}

async function supervise(options: SupervisorOptions, claim: Server): Promise<void> {
  const leases = new Set<Socket>();
  let server: DevServer | undefined;
  let idle: NodeJS.Timeout | undefined;
  let stopping = false;

  const stop = () => {
    stopping = true;
    for (const lease of leases) lease.destroy();
    void Promise.resolve(server?.stop()).finally(() => process.exit());
  };
  const stopIfIdle = (ms: number) => {
    clearTimeout(idle);
    if (leases.size === 0) idle = setTimeout(stop, ms);
  };

  const start = async (ports: { port: number; uiPort: number }): Promise<Greeting> => {
    server = await startDevServer({ binary: options.binary, database: join(options.home, 'temporal.db'), ...ports });
    // A server that crashes comes back at the same address, where workers and clients find it again.
    void server.exited.then(() => sleep(200)).then(() => (stopping ? undefined : start(ports).catch(stop)));
    return { address: server.address, uiUrl: `http://127.0.0.1:${ports.uiPort}` };
  };
  const greeting = choosePorts(options)
    .then(start)
    .catch((error: unknown): Greeting => ({ error: errorMessage(error) }));

  process.on('SIGTERM', stop);
  claim.on('connection', (socket) => {
    if (stopping) return void socket.destroy();
    leases.add(socket);
    clearTimeout(idle);
    socket.on('close', () => leases.delete(socket) && stopIfIdle(options.idleSeconds * 1000));
    void greeting.then((line) => socket.write(`${JSON.stringify(line)}\n`));
  });

  if ('error' in (await greeting)) setTimeout(stop, FIRST_LEASE_MS);
  else stopIfIdle(Math.max(options.idleSeconds * 1000, FIRST_LEASE_MS));
}

const options = JSON.parse(process.argv[2] ?? '') as SupervisorOptions;
void claimSocket(supervisorSocket(options.home)).then((claim) => claim && supervise(options, claim));
