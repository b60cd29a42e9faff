import { existsSync } from 'node:fs';
import { z } from 'zod';
import { defineTool } from '../tool';
import { checkMarks, isPlainUtf8, lineEndAt, withLineEndsOf } from './files/damage';
import { MAX_BYTES, replaceFile, sniff, withFile } from './files/regular-file';
import { atPath, instructionsAround, pathSubjects, type WorkspacePath } from './files/workspace-path';

const BOM = '\ufeff';

export const writeFile = defineTool({
  name: 'write_file',
  description: 'Create a file, with any missing folders, or replace all of it. To change a part, use edit_file.',
  schema: z.strictObject({
    path: z.string().min(1).describe('Relative to the workspace, or absolute in your temp folder.'),
    content: z.string(),
  }),
  idempotent: true,
  subjects: ({ path }, context) => pathSubjects(path, context),
  execute: ({ path, content }, context) =>
    atPath(path, context, async (target) => {
      if (path.endsWith('/')) throw new Error(`${path} names a folder. Add the name of the file.`);
      const old = existsSync(target.real) && target.outside !== 'above' ? await textToReplace(target, content) : '';
      checkMarks(target.name, old, content);
      const text = inTheFormOf(old, content);
      const bytes = Buffer.from(text);
      await replaceFile(target, bytes);
      const kept = text === content ? '' : ' It keeps its line ends and any byte order mark; sed can change those.';
      return `Wrote ${bytes.length} bytes to ${target.name}.${kept}${await instructionsAround(target, context)}`;
    }),
});

function textToReplace(target: WorkspacePath, content: string): Promise<string> {
  const refusal = (reason: string) =>
    new Error(`${target.name} ${reason}. Nothing was changed. To replace it all the same, remove it first.`);
  return withFile(target, async (file, size) => {
    if (size > MAX_BYTES) throw refusal(`is over ${MAX_BYTES / 1e6} MB, too large to rewrite`);
    const bytes = await file.readFile();
    // A call that is repeated after a crash finds its own content there.
    if (bytes.equals(Buffer.from(content)) || (isPlainUtf8(bytes) && (await sniff(file)) === 'text')) {
      return bytes.toString();
    }
    throw refusal('is not UTF-8 text, and a rewrite would damage it. Use edit_file for ASCII text, or iconv');
  });
}

/** Gives `content` the byte order mark and the line ends of the old text, which `read_file` does not show. */
function inTheFormOf(old: string, content: string): string {
  const bom = old.startsWith(BOM) && !content.startsWith(BOM) ? BOM : '';
  return bom + withLineEndsOf(old.slice(bom.length), content, lineEndAt(old, 0));
}
