import { readFileSync, readSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { attempt } from '../../support/paths';
import type { Namespace } from './namespace';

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

/** The files of the Unix sockets on which the host's services listen. No network namespace keeps a command from those. */
export function listeningSockets(): string[] {
  const table = attempt(() => readFileSync('/proc/net/unix', 'utf8')) ?? '';
  const paths = new Set(table.match(/(?<= \d+ )\/(?!run\/).*/g));
  return [...paths].filter((path) => attempt(() => statSync(path).isSocket() && isOpen(dirname(path))));
}

/** Whether a command, which has no capabilities, could get into a folder. Nor could the sandbox mount in any other. */
function isOpen(folder: string): boolean {
  const { uid, gid, mode } = statSync(folder);
  const bit = uid === process.getuid?.() ? 0o100 : process.getgroups?.().includes(gid) ? 0o010 : 0o001;
  return (mode & bit) !== 0 && (folder === '/' || isOpen(dirname(folder)));
}
