/** `Promise.all`, but it waits for the rest before it rejects, so that a failure or a cancel leaves nothing running. */
export async function settleAll<Work extends unknown[] | []>(
  work: Work,
): Promise<{ [Index in keyof Work]: Awaited<Work[Index]> }> {
  await Promise.allSettled(work);
  return Promise.all(work);
}
