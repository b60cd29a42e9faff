import { existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../../activities/support/paths';
import { until } from './wait';

/** A cgroup of 1 GB below this process's own, where the machine lets it make one. Write a pid to `members` to join it. */
export function makeMemoryCap() {
  const own = /:memory:(.*)/.exec(attempt(() => readFileSync('/proc/self/cgroup', 'utf8')) ?? '')?.[1];
  const dir = own && join('/sys/fs/cgroup/memory', own, `cyberine-test-${process.pid}`);
  if (!dir || !attempt(() => mkdirSync(dir) ?? true)) return undefined;
  writeFileSync(join(dir, 'memory.limit_in_bytes'), String(2 ** 30));
  if (existsSync(join(dir, 'memory.swappiness'))) writeFileSync(join(dir, 'memory.swappiness'), '0');
  return { members: join(dir, 'cgroup.procs'), remove: () => until(() => attempt(() => rmdirSync(dir) ?? true)) };
}
