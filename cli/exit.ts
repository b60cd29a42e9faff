import { errorMessage } from '../workflows/support/text';

export const EXIT = { ok: 0, notCompleted: 1, usage: 2, interrupted: 130 };

/** The command line or the configuration is wrong. */
export class UsageError extends Error {}

/** For a step that only wrong usage or configuration can make fail. */
export async function asUsage<Value>(step: () => Value | Promise<Value>): Promise<Value> {
  try {
    return await step();
  } catch (error) {
    throw new UsageError(errorMessage(error), { cause: error });
  }
}
