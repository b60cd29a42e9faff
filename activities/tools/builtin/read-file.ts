import type { FileHandle } from 'node:fs/promises';
import { addAbortSignal } from 'node:stream';
import { z } from 'zod';
import { head } from '../../../workflows/support/text';
import { scrub } from '../../support/secrets';
import { defineTool, type ToolOutput } from '../tool';
import { LINE_CUT } from './files/damage';
import { lines, takePage } from './files/page';
import { assertText, firstBytes, withFile } from './files/regular-file';
import { atPath, instructionsAround, pathSubjects } from './files/workspace-path';

const DEFAULT_LINES = 2_000;
const MAX_LINE = 10_000;
const MAX_IMAGE_BYTES = 20_000_000;
/** PNG, JPEG, GIF and WebP, by their first bytes. */
// eslint-disable-next-line no-control-regex
const IMAGE_SIGNATURE = /^(\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a[^]{0,10}\0|RIFF[^]{4}WEBPVP8)/;

export const readFile = defineTool({
  name: 'read_file',
  description:
    'Read a text file, or look at a PNG, JPEG, GIF or WebP image. Each line comes after its number and a tab, which are not part of the file. ' +
    'A long file comes in pages.',
  schema: z.strictObject({
    path: z.string().min(1).describe('Relative to the workspace.'),
    offset: z.int().min(0).optional().describe('The first line to read, counted from 1.'),
    limit: z.int().min(1).optional().describe(`How many lines to read. Default: ${DEFAULT_LINES}.`),
  }),
  readOnly: true,
  subjects: ({ path }, context) => pathSubjects(path, context),
  execute: ({ path, offset = 1, limit = DEFAULT_LINES }, context) =>
    atPath(path, context, (target) =>
      withFile(target, async (file, size) => {
        const start = await firstBytes(file);
        if (IMAGE_SIGNATURE.test(start.toString('latin1', 0, 32))) return readImage(file, target.name, size);
        assertText(start, target.name, size);
        const instructions = await instructionsAround(target, context);
        if (size === 0) return `[The file is empty.]${instructions}`;
        const first = Math.max(offset, 1);
        const range = { start: 0, end: size - 1, autoClose: false, highWaterMark: 1 << 18 };
        const chunks = size <= start.length ? [start] : addAbortSignal(context.signal, file.createReadStream(range));
        const { rows, more } = await takePage(numbered(chunks, first), limit, instructions.length);
        if (rows.length === 0) throw new Error(`${target.name} has fewer than ${first} lines. Use a smaller offset.`);
        const next = first + rows.length;
        if (rows.some((row) => row.includes('\ufffd'))) {
          rows.push('[\ufffd may stand for bytes that are not UTF-8. Keep it out of old_text, or convert with iconv.]');
        }
        if (more) rows.push(`[The file goes on. Continue with offset ${next}.]`);
        return rows.join('\n') + instructions;
      }),
    ),
});

async function* numbered(chunks: AsyncIterable<Buffer> | Buffer[], first: number): AsyncGenerator<string[]> {
  let number = first;
  const row = (bytes: Buffer) => {
    const line = bytes.toString().replace(number === 1 ? /^\ufeff|\r$/g : /\r$/, '');
    // The line is scrubbed before it is cut, since half a secret would not be recognised later.
    return `${number++}\t${line.length > MAX_LINE ? `${head(scrub(line), MAX_LINE)} ${LINE_CUT}` : line}`;
  };
  for await (const batch of lines(chunks, MAX_LINE * 4, first - 1)) yield batch.map(row);
}

async function readImage(file: FileHandle, name: string, size: number): Promise<ToolOutput> {
  if (size > MAX_IMAGE_BYTES) {
    throw new Error(`${name} is an image of over ${MAX_IMAGE_BYTES / 1e6} MB. Make a smaller copy and read that.`);
  }
  return { content: `${name} is an image of ${size} bytes.`, images: [await file.readFile()] };
}
