import { once } from 'node:events';
import { getDefaultEnvironment } from '@modelcontextprotocol/sdk/client/stdio.js';
import { deserializeMessage, serializeMessage } from '@modelcontextprotocol/sdk/shared/stdio.js';
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import { tail } from '../../workflows/support/text';
import { spawnTethered, type TetheredProcess } from '../support/programs';
import { within } from './connection';
import type { StdioEndpoint } from './endpoint';

const MAX_MESSAGE_LENGTH = 64 * 1024 * 1024;
const KEPT_STDERR = 32_000;
const GRACE_MS = 500;

/** The SDK's own transport leaves grandchildren running, and drops the connection at a message of 10 MB. */
export class TetheredStdioTransport implements Transport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  private process?: TetheredProcess;
  private ended: Promise<void> = Promise.resolve();
  private line = '';
  private stderr = '';

  constructor(
    private readonly endpoint: StdioEndpoint,
    private readonly onLost: (reason: string) => void,
  ) {}

  async start(): Promise<void> {
    const { command, args, env, cwd } = this.endpoint;
    this.process = spawnTethered(command, args, { cwd, env: { ...getDefaultEnvironment(), ...env } });
    const { child } = this.process;
    child.stdout.setEncoding('utf8').on('data', (chunk: string) => this.read(chunk));
    child.stderr.setEncoding('utf8').on('data', (chunk: string) => {
      this.stderr = tail(this.stderr + chunk, KEPT_STDERR);
    });
    await once(child, 'spawn');
    this.ended = this.watch(this.process);
  }

  send(message: JSONRPCMessage): Promise<void> {
    this.process?.child.stdin.write(serializeMessage(message));
    return Promise.resolve();
  }

  async close(): Promise<void> {
    this.process?.child.stdin.end();
    await within(GRACE_MS, this.ended);
    this.process?.child.kill('SIGTERM');
    await within(GRACE_MS, this.ended);
    this.process?.kill();
    await this.ended;
  }

  private async watch({ child }: TetheredProcess): Promise<void> {
    const drained = new Promise((resolve) => child.once('close', resolve));
    await new Promise((resolve) => child.once('exit', resolve));
    // A daemon that left the process group may hold the pipes open for ever.
    await within(GRACE_MS, drained);
    for (const pipe of child.stdio) pipe?.destroy();
    this.onLost(`The server exited with ${child.signalCode ?? `code ${String(child.exitCode)}`}. ${this.stderr}`);
    this.onclose?.();
  }

  private read(chunk: string): void {
    const [rest = '', ...starts] = chunk.split('\n');
    this.line += rest;
    for (const start of starts) {
      this.deliver(this.line);
      this.line = start;
    }
    if (this.line.length > MAX_MESSAGE_LENGTH) {
      this.line = '';
      this.onLost('The server sent a message of more than 64 MB.');
    }
  }

  private deliver(line: string): void {
    try {
      this.onmessage?.(deserializeMessage(line));
    } catch {
      // Many servers print banners and logs between their messages.
    }
  }
}
