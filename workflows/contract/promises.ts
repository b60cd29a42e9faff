/** `Promise.all`, but it waits for the rest before it rejects, so that a failure or a cancel leaves nothing running. */
export async function settleAll<Work extends unknown[] | []>(
  work: Work,
): Promise<{ [Index in keyof Work]: Awaited<Work[Index]> }> {
  // The SDK records a stack for each promise in a workflow, and most rounds have one call.
  if (work.length > 1) await Promise.allSettled(work);
  return Promise.all(work);
}
