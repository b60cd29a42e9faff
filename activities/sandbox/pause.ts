import { spawn } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt } from '../support/paths';

/** A process that waits for a disk stops only when the disk has answered. */
const PATIENCE_MS = 5_000;

const send = (pid: number, signal: NodeJS.Signals) => attempt(() => process.kill(pid, signal));

/** Stops these process groups and whatever descends from them. Resolves, once all stand still, to what resumes them. */
export async function pause(groups: readonly number[]): Promise<() => void> {
  const stopped = new Set(groups.map((group) => -group));
  for (const group of stopped) send(group, 'SIGSTOP');
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(1)) {
    const members = membersOf(groups);
    // One that its owner had stopped stays so.
    const moving = members.filter(({ state }) => !'TtZX'.includes(state));
    if (moving.length === 0) break;
    for (const { pid } of moving) if (send(pid, 'SIGSTOP')) stopped.add(pid);
  }
  return () => stopped.forEach((pid) => send(pid, 'SIGCONT'));
}

/** A paused group's own tether is paused with it. This one stands outside, and kills it if the worker dies. */
export function tetherFromOutside(group: number): () => void {
  const watcher = spawn('/bin/sh', ['-c', 'read _; kill -s KILL -- "-$1"', 'sh', String(group)], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: {},
  });
  watcher.on('error', () => undefined);
  return () => watcher.kill('SIGKILL');
}

/** Undefined once the process has gone, and where there is no /proc. */
export function processOf(pid: number) {
  const stat = attempt(() => readFileSync(`/proc/${pid}/stat`, 'latin1'));
  const fields = stat?.slice(stat.lastIndexOf(')') + 2).split(' ') ?? [];
  const [state, parent, group] = [fields[0], Number(fields[1]), Number(fields[2])];
  return state ? { pid, state, parent, group, startedAt: fields[19], pages: Number(fields[21]) } : undefined;
}

export function allProcesses() {
  return (attempt(() => readdirSync('/proc')) ?? []).filter(Number).flatMap((name) => processOf(Number(name)) ?? []);
}

/** The processes of these groups, and their descendants. */
export function membersOf(groups: readonly number[], all = allProcesses()) {
  const members = new Set(all.filter(({ group }) => groups.includes(group)));
  for (const { pid } of members) for (const each of all) if (each.parent === pid) members.add(each);
  return [...members];
}
