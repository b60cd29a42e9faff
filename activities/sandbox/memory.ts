import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt } from '../support/paths';
import { allProcesses, membersOf, type Process } from './processes';

/** No program fills memory this fast, so a pause that is worked out from it ends before the limit is reached. */
const BYTES_PER_MS = 4_000_000;
const PAGE_BYTES = 4096;

const read = (path: string) => attempt(() => readFileSync(path, 'latin1')) ?? '';
const valueIn = (text: string, name: string) => Number(new RegExp(`^${name} (\\d+)`, 'm').exec(text)?.[1] ?? 0);

/** The tightest of the cgroups around the worker, in either version. A container sees its own at the top. */
function findLimit() {
  const membership = read('/proc/self/cgroup');
  const first = /:memory:(.*)/.exec(membership)?.[1];
  const [top, own = '/', limitFile, held] = first
    ? ['/sys/fs/cgroup/memory', first, 'memory.limit_in_bytes', ['total_rss', 'total_shmem']]
    : ['/sys/fs/cgroup', /^0::(.*)/m.exec(membership)?.[1], 'memory.max', ['anon', 'shmem']];
  const groups = [own];
  for (let group = own; group !== dirname(group);) groups.push((group = dirname(group)));
  const [tightest] = groups
    .map((group) => ({ dir: join(top, group), bytes: Number(read(join(top, group, limitFile))) }))
    .filter(({ bytes }) => bytes > 0 && Number.isSafeInteger(bytes))
    .sort((a, b) => a.bytes - b.bytes);
  if (!tightest) return undefined;
  // The cache of files gives way by itself, and is not counted.
  const used = (stat = read(join(tightest.dir, 'memory.stat'))) => held.reduce((sum, it) => sum + valueIn(stat, it), 0);
  return { bytes: tightest.bytes, used, events: join(tightest.dir, first ? 'memory.oom_control' : 'memory.events') };
}

const limit = findLimit();
/** How to kill each running command, by its process group. */
const running = new Map<number, () => void>();
let timer: NodeJS.Timeout | undefined;

/**
 * Kills the largest command while there is still room. The kernel would choose a command too, as `relay` marks them,
 * but Kubernetes has it kill the whole container at once.
 */
async function look(): Promise<void> {
  if (!limit || running.size === 0) return (timer = undefined);
  const room = limit.bytes - limit.used() - Math.min(limit.bytes / 8, 512e6);
  if (room < 0) killLargest(limit.bytes, await allProcesses());
  timer = setTimeout(() => void look(), room < 0 ? 100 : Math.min(10 + room / BYTES_PER_MS, 1000)).unref();
}

function killLargest(limitBytes: number, all: Process[]): void {
  const sizeOf = (group: number) => membersOf([group], all).reduce((sum, { pages }) => sum + pages * PAGE_BYTES, 0);
  const sizes = [...running].map(([group, kill]) => ({ kill, bytes: sizeOf(group) }));
  const [largest] = sizes.sort((a, b) => b.bytes - a.bytes);
  // Small commands are not what fills the memory.
  if (largest && largest.bytes > limitBytes / 32) largest.kill();
}

const kernelKills = () => valueIn(read(limit?.events ?? '/proc/vmstat'), 'oom_kill');

/** Watches a command. What it returns ends the watch, and says what lack of memory had to do with a failure. */
export function watchMemory(group: number, kill: () => void): (hasFailed: boolean) => string | undefined {
  const before = kernelKills();
  const fate = { wasKilled: false };
  running.set(group, () => {
    fate.wasKilled = true;
    kill();
  });
  timer ??= setTimeout(() => void look(), 10).unref();
  return (hasFailed) => {
    running.delete(group);
    const advice = 'Use less memory, with fewer parallel jobs or less data at once.';
    const megabytes = Math.round((limit?.bytes ?? 0) / 2 ** 20);
    if (fate.wasKilled) return `It ran out of memory: the worker and all its commands share ${megabytes} MB. ${advice}`;
    if (!hasFailed || kernelKills() === before) return undefined;
    return `The system ran out of memory meanwhile, and killed a process, probably one of this command. ${advice}`;
  };
}
