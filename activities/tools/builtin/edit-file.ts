import { z } from 'zod';
import { REDACTED } from '../../support/secrets';
import { defineTool } from '../tool';
import { checkForeignEdit, checkMarks, isPlainUtf8 } from './files/damage';
import { closestLines, lineRanges, showLines } from './files/excerpts';
import { lineEndAt, withLineEndsOf } from './files/line-ends';
import { looseMatches, reindented } from './files/loose-match';
import { MAX_BYTES, replaceFile, withTextFile } from './files/regular-file';
import { asBytes, occurrences, type Replacement, type Span } from './files/replace';
import { atPath, instructionsAround, pathSubjects } from './files/workspace-path';

const BOM = asBytes('\ufeff');
const LOOSE = 'old_text differed from it in indentation or trailing white space.';
const LINES_AROUND = 2;
const MAX_MATCHES = 10_000;

export const editFile = defineTool({
  name: 'edit_file',
  description:
    'Replace exact text in a file. old_text must occur once, unless replace_all is set. ' +
    "Leave out the line numbers that read_file adds. The file's line ends are kept. Gives the changed lines.",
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
      const whole = bytes.toString('latin1');
      const bom = whole.startsWith(BOM) && !old_text.startsWith('\ufeff') ? BOM : '';
      const file = { name, content: whole.slice(bom.length) };
      const isForeign = !isPlainUtf8(bytes);
      // Before the search too, which would only say that text in another encoding is not there.
      if (isForeign) checkForeignEdit(name, file.content, [], old_text + new_text);
      const { replacements, loose } = plan(file, asBytes(old_text), asBytes(new_text), replace_all);
      if (isForeign) checkForeignEdit(name, file.content, replacements, '');

      const { edited, changed } = apply(file, replacements, !loose && old_text.includes('\r'));
      const result = Buffer.from(bom + edited, 'latin1');
      checkMarks(name, bytes.toString(), result.toString());
      await replaceFile(target, result);

      const count = `${changed.length} ${changed.length === 1 ? 'occurrence' : 'occurrences'}`;
      const note = loose ? ` ${LOOSE} The file's own indentation is kept: check it.` : '';
      const shown = showLines(edited, lineRanges(edited, changed), LINES_AROUND);
      return `Replaced ${count} in ${name}.${note}${shown && `\n${shown}`}${await instructionsAround(target, context)}`;
    }),
});

/** Its content has one character for each byte. */
interface EditedFile {
  name: string;
  content: string;
}

function plan(file: EditedFile, oldText: string, newText: string, all: boolean) {
  const { name, content } = file;
  const exact: Span[] = [];
  for (const span of occurrences(content, oldText)) {
    if (!all || span.start >= (exact.at(-1)?.end ?? 0)) exact.push(span);
    if (exact.length > MAX_MATCHES) {
      throw new Error(`old_text occurs over ${MAX_MATCHES} times in ${name}. Use sed through run_bash.`);
    }
  }
  if (exact.length > 1 && !all) {
    const advice = 'Add the lines around it, or set replace_all.';
    throw new Error(`old_text occurs more than once in ${name}. ${advice} ${listPlaces(file, exact)}`);
  }
  if (exact.length > 0) return { replacements: exact.map((span) => ({ ...span, text: newText })), loose: false };

  const loose = looseMatches(content, oldText);
  if (loose.length === 0) throw new Error(`old_text is not in ${name}. ${whyNoMatch(file, oldText)}`);
  if (loose.length > 1) {
    const problem = `old_text is not in ${name} as written, and occurs more than once with other white space.`;
    throw new Error(`${problem} Copy one exactly, with the lines around it. ${listPlaces(file, loose)}`);
  }
  return { replacements: loose.map((span) => reindented(content, span, oldText, newText)), loose: true };
}

function apply({ name, content }: EditedFile, replacements: readonly Replacement[], verbatim: boolean) {
  const changed: Span[] = [];
  let [edited, done] = ['', 0];
  for (const { start, end, text } of replacements) {
    const fitted =
      verbatim || !text.includes('\n')
        ? text
        : withLineEndsOf(content.slice(start, end), text, lineEndAt(content, end - 1));
    edited += content.slice(done, start) + fitted;
    changed.push({ start: edited.length - fitted.length, end: edited.length });
    done = end;
    if (edited.length > 2 * MAX_BYTES) throw tooLarge(name);
  }
  return { edited: edited + content.slice(done), changed };
}

function listPlaces({ content }: EditedFile, spans: readonly Span[]): string {
  const starts = lineRanges(content, spans).map(({ first }) => ({ first, last: first }));
  return `It starts on these lines:\n${showLines(content, starts, 0)}`;
}

function whyNoMatch({ content }: EditedFile, oldText: string): string {
  if (content.includes('\r') && !content.includes('\n')) return 'Its lines end in a bare CR. Edit one line at a time.';
  if (oldText.includes(REDACTED) && !content.includes(REDACTED)) {
    return `${REDACTED} stands for a secret that you are not shown. Edit the text around it.`;
  }
  const closest = closestLines(content, oldText);
  if (!closest) return 'Nothing in it is close. Read the file again and copy the text exactly.';
  const shown = showLines(content, [closest], LINES_AROUND);
  return `Read the file again, or copy the text exactly from these closest lines:\n${shown}`;
}

function tooLarge(name: string): Error {
  return new Error(`${name} is or would be over ${MAX_BYTES / 1e6} MB, too large to edit. Use sed through run_bash.`);
}
