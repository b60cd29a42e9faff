import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import type { Server } from 'node:net';
import { text } from 'node:stream/consumers';
import { attempt } from '../../support/paths';
import type { Target } from './hosts';

/** It runs inside, and lasts only until the worker holds the namespace and the sockets. */
const FOUNDER = `(async () => {
  process.on('disconnect', process.exit);
  for (const address of JSON.parse(process.argv[1])) {
    const server = require('net').createServer().listen(address);
    await require('events').once(server, 'listening');
    process.send(0, server);
  }
  process.send(process.pid);
})().catch((error) => { console.error(error.message); process.exit(1); })`;

const TABLES = ['snmp', 'tcp', 'tcp6'] as const;

/** A network with nothing but a loopback. It has no process of its own: the worker's descriptors keep it. */
export interface Namespace {
  /** The command that runs its arguments in there. */
  entry: string[];
  /** They listen in there, one for each address that was asked for, and the worker accepts their connections. */
  servers: Server[];
  /** Descriptors of its files in /proc/net. A kernel may lack IPv6. */
  tables: Partial<Record<(typeof TABLES)[number], number>>;
  close(): void;
}

export interface NamespaceTools {
  bwrap: string;
  /** Bubblewrap can make a network, but not enter one. */
  nsenter: string;
}

export async function openNamespace({ bwrap, nsenter }: NamespaceTools, addresses: Target[]): Promise<Namespace> {
  const isolation = ['--unshare-user', '--unshare-net', '--dev-bind', '/', '/'];
  if (addresses.some(({ port }) => port < 1024)) isolation.push('--cap-add', 'CAP_NET_BIND_SERVICE');
  const founder = spawn(bwrap, [...isolation, process.execPath, '-e', FOUNDER, JSON.stringify(addresses)], {
    env: { LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH },
    cwd: '/',
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  const servers: Server[] = [];
  const descriptors: number[] = [];
  const close = () => {
    for (const server of servers.splice(0)) server.close();
    for (const descriptor of descriptors.splice(0)) closeSync(descriptor);
  };
  const ended = Promise.all([founder.stderr ? text(founder.stderr) : '', once(founder, 'exit')]);
  try {
    const pid = await new Promise<number>((resolve, reject) => {
      founder.on('message', (said: number, server?: Server) => (server ? servers.push(server.unref()) : resolve(said)));
      ended.then(([errors]) => reject(new Error(errors.trim())), reject);
    });
    const hold = (path: string) => descriptors[descriptors.push(openSync(`/proc/${pid}/${path}`, 'r')) - 1];
    const enter = (kind: string) => `--${kind}=/proc/${process.pid}/fd/${hold(`ns/${kind}`)}`;
    const entry = [nsenter, enter('user'), enter('net'), '--preserve-credentials', '--'];
    const tables = Object.fromEntries(TABLES.map((name) => [name, attempt(() => hold(`net/${name}`))]));
    return { entry, servers: [...servers], tables, close };
  } catch (error) {
    close();
    throw error;
  } finally {
    if (founder.connected) founder.disconnect();
    // Until it has gone, it could take a connection itself.
    await ended.catch(() => undefined);
  }
}
