import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasDefaultHome, serverIdleSeconds } from '../config/environment';
import { DIST } from '../../activities/support/package-paths';
import { reachClaimant } from '../socket-claim';
import { temporalBinary } from './binary';

export interface SupervisorOptions {
  home: string;
  binary: string;
  idleSeconds: number;
  /** Try 7233 and 8233 first, where the Temporal CLI and people look. */
  usualPorts: boolean;
}

/** The one line that the supervisor sends to each process that connects. */
export type Greeting = { address: string; uiUrl: string } | { error: string };

export const supervisorSocket = (home: string) => join(home, 'server.sock');

const START_DEADLINE_MS = 60_000;

/** Starts the embedded server if it is not running, and keeps it running until `release` or the end of this process. */
export async function leaseEmbeddedServer(home: string) {
  let starting = false;
  let deadline = Infinity;
  for (; Date.now() < deadline; await sleep(25)) {
    const socket = await reachClaimant(supervisorSocket(home));
    // A supervisor that is stopping hangs up without a word.
    const greeting = socket && (await readGreeting(socket));
    if (greeting && 'address' in greeting) {
      socket.unref();
      return { ...greeting, release: () => void socket.destroy() };
    }
    socket?.destroy();
    if (greeting) throw new Error(greeting.error);
    if (socket || starting) continue;

    const options = {
      home,
      binary: await temporalBinary(),
      idleSeconds: serverIdleSeconds(),
      usualPorts: hasDefaultHome(),
    };
    starting = true;
    deadline = Math.min(deadline, Date.now() + START_DEADLINE_MS);
    spawn(process.execPath, [join(DIST, 'workers/embedded/supervisor.js'), JSON.stringify(options)], {
      detached: true,
      stdio: 'ignore',
      cwd: '/',
      env: { PATH: process.env.PATH, HOME: process.env.HOME },
    })
      .on('exit', () => (starting = false))
      .unref();
  }
  throw new Error(`The embedded Temporal server did not start. Check that ${home} is a folder that you can write to.`);
}

/** The address of the UI, if the server at `address` is the embedded one of this home. */
export async function embeddedUiAt(address: string, home: string): Promise<string | undefined> {
  if (!address.startsWith('127.0.0.1:')) return undefined;
  const socket = await reachClaimant(supervisorSocket(home));
  const greeting = socket && (await readGreeting(socket).finally(() => socket.destroy()));
  return greeting && 'address' in greeting && greeting.address === address ? greeting.uiUrl : undefined;
}

async function readGreeting(socket: Socket): Promise<Greeting | undefined> {
  try {
    for await (const line of createInterface(socket)) return JSON.parse(line) as Greeting;
  } catch {
    // The connection was reset, which is a hang-up too.
  }
  return undefined;
}
