import { isUtf8 } from 'node:buffer';
import { z } from 'zod';
import { defineTool } from '../tool';
import { replaceFile, withTextFile } from './files/regular-file';
import { asBytes, occurrences, type Span, withLineEndsOf } from './files/replace';
import { atPath, pathSubjects } from './files/workspace-path';

const MAX_BYTES = 10_000_000;
const MAX_MATCHES = 10_000;

export const editFile = defineTool({
  name: 'edit_file',
  description:
    'Replace exact text in a file. old_text must occur once, unless replace_all is set. ' +
    "Leave out the line numbers that read_file adds. The file's line ends are kept.",
  schema: z.strictObject({
    path: z.string().min(1).describe('Relative to the workspace.'),
    old_text: z.string().min(1).describe('The text to replace, with its indentation.'),
    new_text: z.string(),
    replace_all: z.boolean().optional().describe('Replace every occurrence.'),
  }),
  subjects: ({ path }, context) => pathSubjects(path, context),
  execute: ({ path, old_text, new_text, replace_all = false }, context) =>
    atPath(path, context, async (target) => {
      const { name } = target;
      const bytes = await withTextFile(target, (file, size) => {
        if (size > MAX_BYTES) throw tooLarge(name);
        return file.readFile();
      });
      const content = bytes.toString('latin1');
      const spans = findSpans(content, asBytes(old_text), replace_all, name);
      if (spans.length === 0) throw new Error(`old_text is not in ${name}. ${whyNoMatch(bytes, old_text)}`);

      const replacement = asBytes(new_text);
      let edited = '';
      let done = 0;
      for (const span of spans) {
        edited += content.slice(done, span.start);
        edited += old_text.includes('\r') ? replacement : withLineEndsOf(content, span, replacement);
        done = span.end;
        if (edited.length > 2 * MAX_BYTES) throw tooLarge(name);
      }
      await replaceFile(target, Buffer.from(edited + content.slice(done), 'latin1'));
      return `Replaced ${spans.length} ${spans.length === 1 ? 'occurrence' : 'occurrences'} in ${name}.`;
    }),
});

function findSpans(content: string, wanted: string, all: boolean, name: string): Span[] {
  const spans: Span[] = [];
  let matches = 0;
  for (const span of occurrences(content, wanted)) {
    if (++matches > 1 && !all) {
      throw new Error(`old_text occurs more than once in ${name}. Add the lines around it, or set replace_all.`);
    }
    if (matches > MAX_MATCHES) {
      throw new Error(`old_text occurs over ${MAX_MATCHES} times in ${name}. Use sed through run_bash.`);
    }
    if (span.start >= (spans.at(-1)?.end ?? 0)) spans.push(span);
  }
  return spans;
}

function whyNoMatch(bytes: Buffer, oldText: string): string {
  const text = bytes.toString();
  const squeezed = (each: string) => each.replace(/\s+/g, '');
  if (text.includes('\r') && !text.includes('\n')) return 'Its lines end in a bare CR. Edit one line at a time.';
  if (squeezed(text).includes(squeezed(oldText))) {
    return 'It differs only in white space, such as tabs or trailing spaces. Read the file again and copy it exactly.';
  }
  const hint = isUtf8(bytes) ? '' : ' The file is not UTF-8, so only its ASCII text can be matched.';
  return `Read the file again and copy the text exactly.${hint}`;
}

function tooLarge(name: string): Error {
  return new Error(`${name} is or would be over ${MAX_BYTES / 1e6} MB, too large to edit. Use sed through run_bash.`);
}
