import { randomBytes } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { digest } from '../client/support/digests';
import { claimSocket } from './socket-claim';

export interface PodIdentity {
  /** The private task queue. A worker that restarts with the same home and shared queue serves it again. */
  queue: string;
  /** For this pod's checkouts and temp folders. */
  dir: string;
  release(): void;
}

export const podsDir = (home: string) => join(home, 'pods');

/** Workers that share a home and a shared queue take the first free number, and so are separate pods. */
export async function claimPod(home: string, sharedQueue: string): Promise<PodIdentity> {
  for (let number = 0; ; number++) {
    const { queue, dir } = podOf(home, sharedQueue, number);
    const claim = await claimSocket(`${dir}.sock`);
    if (claim) return { queue, dir, release: () => void claim.close() };
  }
}

export function podOf(home: string, sharedQueue: string, number = 0): Omit<PodIdentity, 'release'> {
  const queue = `${sharedQueue}.pod.${homeId(home)}${number ? `-${number}` : ''}`;
  return { queue, dir: join(podsDir(home), `p${digest(queue)}`) };
}

function homeId(home: string): string {
  const file = join(home, 'pod-id');
  if (!existsSync(file)) {
    mkdirSync(home, { recursive: true, mode: 0o700 });
    const id = randomBytes(6).toString('hex');
    writeFileSync(`${file}.${id}`, id);
    try {
      // A link appears whole, and fails if another worker was first.
      linkSync(`${file}.${id}`, file);
    } catch (error) {
      if (!existsSync(file)) throw error;
    } finally {
      rmSync(`${file}.${id}`);
    }
  }
  return readFileSync(file, 'utf8').trim();
}
