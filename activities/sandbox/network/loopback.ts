import { readFileSync, readSync, statSync } from 'node:fs';
import { attempt } from '../paths';
import type { Namespace } from './namespace';

const MENTION = /(localhost|127\.0\.0\.1)\D{1,24}(\d{2,5})/g;
const LISTENER = /^\s*\d+: \w+:(\w{4}) \w+:0000 0A/gm;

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
    const own = portsIn(read(this.tables.tcp) + read(this.tables.tcp6));
    const workers = portsIn(['tcp', 'tcp6'].map((name) => attempt(() => readFileSync(`/proc/net/${name}`))).join(''));
    const missed = mentioned.filter(([, , port]) => workers.has(Number(port)) && !own.has(Number(port)));
    return [...new Map(missed.map(([, host, port]) => [port, `${host}:${port}`])).values()];
  }
}

const portsIn = (table: string) => new Set([...table.matchAll(LISTENER)].map(([, hex = '']) => parseInt(hex, 16)));

/** The first page of a table, as it is now. Listeners come first. */
function read(descriptor?: number): string {
  const page = Buffer.alloc(4096);
  return descriptor === undefined ? '' : page.toString('latin1', 0, readSync(descriptor, page, { position: 0 }));
}

/** The files of the Unix sockets on which the host's services listen. No network namespace keeps a command from those. */
export function listeningSockets(): string[] {
  const table = attempt(() => readFileSync('/proc/net/unix', 'utf8')) ?? '';
  const paths = new Set(table.match(/(?<= \d+ )\/(?!run\/).*/g));
  return [...paths].filter((path) => attempt(() => statSync(path).isSocket()));
}
