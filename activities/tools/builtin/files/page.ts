import { LIMITS } from '../../../../workflows/contract/limits';

/** Leaves room for the notes that follow a tool's output. */
const OUTPUT_BUDGET = LIMITS.toolOutput - 1_000;
const LF = 0x0a;

/** As many whole rows as fit in one result. It stops reading at the first that does not. */
export async function takePage(
  source: AsyncIterable<string | string[]> | Iterable<string>,
  maxRows: number,
  reserved = 0,
): Promise<{ rows: string[]; more: boolean }> {
  const rows: string[] = [];
  let size = reserved;
  for await (const batch of source) {
    for (const row of [batch].flat()) {
      size += row.length + 1;
      if (rows.length === maxRows || size > OUTPUT_BUDGET) return { rows, more: true };
      rows.push(row);
    }
  }
  return { rows, more: false };
}

export async function listing(
  source: AsyncIterable<string> | Iterable<string>,
  { maxRows, whenEmpty, advice }: { maxRows: number; whenEmpty: string; advice: string },
): Promise<string> {
  const { rows, more } = await takePage(source, maxRows);
  if (more) rows.push(`[Only the first ${rows.length} are shown. ${advice}]`);
  return rows.join('\n') || whenEmpty;
}

/**
 * The lines after the first `skip`, without their LF. Only the first `maxBytes` of a line are ever held.
 * They come a chunk's worth at a time, because a promise for each line costs more than reading it.
 */
export async function* lines(
  chunks: AsyncIterable<Buffer> | Buffer[],
  maxBytes: number,
  skip = 0,
): AsyncGenerator<Buffer[]> {
  let parts: Buffer[] = [];
  let length = 0;
  for await (const chunk of chunks) {
    const batch: Buffer[] = [];
    for (let start = 0; start < chunk.length;) {
      const found = chunk.indexOf(LF, start);
      const end = found < 0 ? chunk.length : found;
      if (skip > 0) {
        if (found >= 0) skip--;
      } else {
        if (length < maxBytes) parts.push(chunk.subarray(start, Math.min(end, start + maxBytes - length)));
        length += end - start;
        if (found >= 0) {
          batch.push(Buffer.concat(parts));
          [parts, length] = [[], 0];
        }
      }
      start = end + 1;
    }
    yield batch;
  }
  if (length > 0) yield [Buffer.concat(parts)];
}
