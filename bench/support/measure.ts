import { readFileSync } from 'node:fs';

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2;
}

/** In milliseconds. */
export async function timed(action: () => unknown): Promise<number> {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

export const together = <Value>(count: number, start: () => Promise<Value>) =>
  Promise.all(Array.from({ length: count }, start));

/** The list begun one place further on each time, so that none of its items always goes first. */
export function rotated<Item>(items: Item[], times: number): Item[] {
  const at = times % items.length;
  return [...items.slice(at), ...items.slice(0, at)];
}

/** The milliseconds of CPU that a process has used, all its threads together. Linux counts in hundredths of a second. */
export const cpuOf = (pid?: number) => cpuAt(pid, 11);

/** The same for the programs that it has waited for, and for theirs. */
export const cpuOfChildren = (pid?: number) => cpuAt(pid, 13);

/** A process and all that descend from it, which are still running. */
export function familyOf(pid?: number): number[] {
  if (pid === undefined) return [];
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? [];
  return [pid, ...children.flatMap((child) => familyOf(Number(child)))];
}

function cpuAt(pid: number | undefined, field: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').replace(/.*\) /, '').split(' ');
  return (Number(fields[field]) + Number(fields[field + 1])) * 10;
}

/** Its function resolves, for every caller, once it has been called `count` times. */
export function barrier(count: number, onFull?: () => void): () => Promise<void> {
  const waiting: (() => void)[] = [];
  return () =>
    new Promise((resolve) => {
      if (waiting.push(resolve) < count) return;
      onFull?.();
      for (const release of waiting) release();
    });
}
