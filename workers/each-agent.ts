import { errorMessage } from '../workflows/support/text';

const RECHECK_MS = 2000;

/** Calls `begin` once for each agent that the pod can run, now or later. Gives a function that stops looking. */
export async function forEachAgent(
  agentIds: () => string[],
  begin: (id: string) => Promise<void>,
  warn: (message: string) => void,
): Promise<() => Promise<void>> {
  const begun = new Set<string>();
  async function look(): Promise<void> {
    for (const id of agentIds().filter((each) => !begun.has(each))) {
      await begin(id);
      begun.add(id);
    }
  }
  await look();
  let looking = Promise.resolve();
  const timer = setInterval(() => {
    looking = looking
      .then(look)
      .catch((error: unknown) => warn(`An agent's queue is not polled yet: ${errorMessage(error)}`));
  }, RECHECK_MS);
  return () => {
    clearInterval(timer);
    return looking;
  };
}
