import { setTimeout as sleep } from 'node:timers/promises';

/** Resolves with the first truthy value of `probe`. The deadline only turns a hang into a readable failure. */
export async function until(probe, deadlineMs = 60_000) {
  for (const deadline = Date.now() + deadlineMs; Date.now() < deadline; await sleep(25)) {
    const value = await probe();
    if (value) return value;
  }
  throw new Error(`Never became true: ${probe}`);
}
