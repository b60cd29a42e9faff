import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { lock } from 'proper-lockfile';

/** Some systems cut a socket's path short at 104 bytes. */
const MAX_PATH_BYTES = 100;

async function byShortPath<Value>(path: string, use: (path: string) => Promise<Value>): Promise<Value> {
  if (Buffer.byteLength(path) <= MAX_PATH_BYTES) return use(path);
  const detour = mkdtempSync(join(tmpdir(), 'c-'));
  try {
    symlinkSync(dirname(path), join(detour, 'd'));
    return await use(join(detour, 'd', basename(path)));
  } finally {
    rmSync(detour, { recursive: true });
  }
}

/** Undefined when no live process has claimed `path`. */
export function reachClaimant(path: string): Promise<Socket | undefined> {
  return byShortPath(path, (short) => {
    const socket = connect(short);
    return once(socket, 'connect').then(
      () => socket.on('error', () => undefined),
      () => undefined,
    );
  });
}

/**
 * Makes this process the one holder of `path`, or gives undefined if another is. Unlike a lock file, the claim ends
 * the moment that its holder dies, and lasts while it is merely frozen.
 */
export async function claimSocket(path: string, onConnection?: (socket: Socket) => void): Promise<Server | undefined> {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const unlock = await lock(path, { realpath: false, retries: { retries: 300, factor: 1, minTimeout: 50 } });
  try {
    const holder = await reachClaimant(path);
    holder?.destroy();
    if (holder) return undefined;
    rmSync(path, { force: true });
    const server = createServer((socket) => {
      socket.on('error', () => undefined).resume();
      onConnection?.(socket);
    });
    await byShortPath(path, (short) => once(server.listen(short), 'listening'));
    return server;
  } finally {
    await unlock();
  }
}
