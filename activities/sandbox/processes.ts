import { spawn } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { attempt } from '../support/paths';

/** A process that waits for a disk stops only when the disk has answered. */
const PATIENCE_MS = 5_000;
/** This many are read in about a millisecond, after which the other runs on the pod get their turn. */
const PROCESSES_PER_TURN = 32;

export type Process = NonNullable<ReturnType<typeof processOf>>;

const send = (pid: number, signal: NodeJS.Signals) => attempt(() => process.kill(pid, signal));
const isMoving = (found?: Process) => found !== undefined && !'TtZX'.includes(found.state);

/** Stops these process groups and whatever descends from them. Resolves, once all stand still, to what resumes them. */
export async function pause(groups: readonly number[]): Promise<() => void> {
  const stopped = new Set(groups.map((group) => -group));
  for (const group of stopped) send(group, 'SIGSTOP');
  const deadline = Date.now() + PATIENCE_MS;
  // A process may start another before it stops, so the search is repeated until it finds none that moves.
  while (Date.now() < deadline) {
    // A process outside these groups that a command has stopped itself is passed over, and so is not resumed.
    let moving = membersOf(groups, await allProcesses()).filter(isMoving);
    if (moving.length === 0) break;
    while (moving.length > 0 && Date.now() < deadline) {
      for (const { pid } of moving) if (send(pid, 'SIGSTOP')) stopped.add(pid);
      await sleep(1);
      moving = moving.filter(({ pid }) => isMoving(processOf(pid)));
    }
  }
  return () => stopped.forEach((pid) => send(pid, 'SIGCONT'));
}

/** Kills a group if the worker dies. The group's own tether cannot, while the group is paused. Gives what ends this. */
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

/** Reads /proc a little at a time. Asynchronous reads would fill the thread pool that all runs share. */
export async function allProcesses(): Promise<Process[]> {
  const all: Process[] = [];
  for (const name of (attempt(() => readdirSync('/proc')) ?? []).filter(Number)) {
    const found = processOf(Number(name));
    if (found && all.push(found) % PROCESSES_PER_TURN === 0) await nextTurn();
  }
  return all;
}

/** The processes of these groups, and their descendants. */
export function membersOf(groups: readonly number[], all: readonly Process[]): Process[] {
  const members = new Set(all.filter(({ group }) => groups.includes(group)));
  for (const { pid } of members) for (const each of all) if (each.parent === pid) members.add(each);
  return [...members];
}
