// A detached process that owns the embedded server. Each connection to its socket is a lease on that server.
import { readFile, writeFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage } from '../../workflows/support/text';
import { claimSocket } from '../socket-claim';
import { type DevServer, freePort, startDevServer } from './dev-server';
import { type Greeting, type SupervisorOptions, supervisorSocket } from './lease';

/** Long enough for the command that started this process to connect, whatever the idle time is. */
const FIRST_LEASE_MS = 1000;
const START_ATTEMPTS = 3;

/** Chooses the last start's ports again where possible, so that links to the UI stay good. */
async function choosePorts({ home, usualPorts }: SupervisorOptions) {
  const file = join(home, 'server-ports');
  const saved = await readFile(file, 'utf8').catch(() => '');
  const [port, uiPort] = usualPorts ? [7233, 8233] : saved.trim().split(/\s+/).map(Number);
  const ports = { port: await freePort(port), uiPort: await freePort(uiPort) };
  await writeFile(file, `${ports.port} ${ports.uiPort}`);
  return ports;
}

const options = JSON.parse(process.argv[2] ?? '') as SupervisorOptions;
const leases = new Set<Socket>();
let server: DevServer | undefined;
let greeting: Greeting | undefined;
let idle: NodeJS.Timeout | undefined;
let stopping = false;

function stop(): void {
  stopping = true;
  for (const lease of leases) lease.destroy();
  void Promise.resolve(server?.stop()).finally(() => process.exit());
}

function stopIfIdle(ms = options.idleSeconds * 1000): void {
  clearTimeout(idle);
  if (leases.size === 0 && greeting) idle = setTimeout(stop, ms);
}

function greet(lease: Socket): void {
  if (greeting) lease.write(`${JSON.stringify(greeting)}\n`);
}

function admit(lease: Socket): void {
  if (stopping) return void lease.destroy();
  leases.add(lease);
  clearTimeout(idle);
  lease.on('close', () => leases.delete(lease) && stopIfIdle());
  greet(lease);
}

async function start(ports: { port: number; uiPort: number }): Promise<Greeting> {
  server = await startDevServer({ binary: options.binary, database: join(options.home, 'temporal.db'), ...ports });
  // A server that crashes comes back at the same address, where workers and clients find it again.
  void server.exited.then(() => sleep(200)).then(() => (stopping ? undefined : start(ports).catch(stop)));
  return { address: server.address, uiUrl: `http://127.0.0.1:${ports.uiPort}` };
}

/** Another program can take a port between its choice and the server's start. */
async function firstStart(attempt = 1): Promise<Greeting> {
  try {
    return await start(await choosePorts(options));
  } catch (error) {
    return attempt < START_ATTEMPTS ? firstStart(attempt + 1) : { error: errorMessage(error) };
  }
}

async function main(): Promise<void> {
  if (!(await claimSocket(supervisorSocket(options.home), admit))) return;
  process.on('SIGTERM', stop);
  greeting = await firstStart();
  leases.forEach(greet);
  if ('error' in greeting) setTimeout(stop, FIRST_LEASE_MS);
  else stopIfIdle(Math.max(options.idleSeconds * 1000, FIRST_LEASE_MS));
}

void main();
