/** Splits `items`, in order, into runs of neighbours that have the same key. An item with no key stands alone. */
export function neighbours<Item>(items: Item[], keyOf: (item: Item) => string | undefined): Item[][] {
  const result: Item[][] = [];
  let previous: string | undefined;
  for (const item of items) {
    const key = keyOf(item);
    if (key !== undefined && key === previous) result.at(-1)?.push(item);
    else result.push([item]);
    previous = key;
  }
  return result;
}

/** `Promise.all`, but it waits for the rest before it rejects, so that a failure or a cancel leaves nothing running. */
export async function settleAll<Work extends unknown[] | []>(
  work: Work,
): Promise<{ [Index in keyof Work]: Awaited<Work[Index]> }> {
  // The SDK records a stack for each promise in a workflow, and most rounds have one call.
  if (work.length > 1) await Promise.allSettled(work);
  return Promise.all(work);
}
