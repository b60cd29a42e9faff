import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync, readSync } from 'node:fs';
import type { Server } from 'node:net';
import { text } from 'node:stream/consumers';
import { attempt } from '../../support/paths';
import type { Target } from './hosts';

/** The script that makes a namespace's sockets. It lasts only until the worker holds them and the namespace. */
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
  /** The command that runs its arguments in the namespace. */
  entry: string[];
  /** They listen in the namespace, one for each address that was asked for, and the worker accepts their connections. */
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
    // Until the founder has gone, it could accept a connection that is meant for the worker.
    await ended.catch(() => undefined);
  }
}

const MENTION = /(localhost|127\.0\.0\.1)\D{1,24}(\d{2,5})/g;
const LISTENER = /(?<=: \w+:)\w{4}(?= \w+:0000 0A)/g;
/** A connection stays in the table for a minute, and so tells of a server that has ended. */
const ANY_PORT = /(?<=\w{8}:)\w{4}(?= )/g;
const MAX_TABLE_BYTES = 256 * 1024;

/**
 * A command's loopback is its tree's, so a connection that was meant for a service of the worker's never comes to the
 * proxy. The kernel counts such failures, but keeps no port. That is taken from the command and its output.
 */
export class MissedServices {
  private failures = 0;

  constructor(private readonly tables: Namespace['tables']) {}

  /** If a connection has failed since the last call: each `host:port` in `text` that only the worker's loopback has. */
  in(text: string): string[] {
    const [names = [], counts = []] = [...read(this.tables.snmp).matchAll(/^Tcp: .*/gm)].map(([row]) => row.split(' '));
    const earlier = this.failures;
    this.failures = Number(counts[names.indexOf('AttemptFails')] ?? 0);
    const mentioned = this.failures > earlier ? [...text.matchAll(MENTION)] : [];
    if (mentioned.length === 0) return [];
    const own = portsIn(read(this.tables.tcp) + read(this.tables.tcp6), ANY_PORT);
    const workers = portsIn(
      ['tcp', 'tcp6'].map((name) => attempt(() => readFileSync(`/proc/net/${name}`))).join(''),
      LISTENER,
    );
    const missed = mentioned.filter(([, , port]) => workers.has(Number(port)) && !own.has(Number(port)));
    return [...new Map(missed.map(([, host, port]) => [port, `${host}:${port}`])).values()];
  }
}

const portsIn = (table: string, pattern: RegExp) => new Set(table.match(pattern)?.map((hex) => parseInt(hex, 16)));

/** A table as it is now. The kernel gives a page at a time. */
function read(descriptor?: number): string {
  const page = Buffer.alloc(4096);
  let text = '';
  while (descriptor !== undefined && text.length < MAX_TABLE_BYTES) {
    const length = readSync(descriptor, page, { position: text.length });
    if (length === 0) break;
    text += page.toString('latin1', 0, length);
  }
  return text;
}
