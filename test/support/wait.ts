import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Resolves with the first truthy value of `probe`. The deadline only turns a hang into a readable failure.
 * The pauses grow, since a probe may start a process or read a whole tree of histories.
 */
export async function until(probe, deadlineMs = 60_000) {
  const deadline = Date.now() + deadlineMs;
  for (let pause = 20; Date.now() < deadline; pause = Math.min(pause * 1.5, 200)) {
    const value = await probe();
    if (value) return value;
    await sleep(pause);
  }
  throw new Error(`Never became true: ${probe}`);
}
