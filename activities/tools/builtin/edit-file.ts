import { z } from 'zod';
import { head } from '../../../workflows/support/text';
import { REDACTED, scrub } from '../../support/secrets';
import { defineTool } from '../tool';
import { checkForeignEdit, checkMarks, isPlainUtf8, lineEndAt, withLineEndsOf } from './files/damage';
import { looseMatches, occurrences, reindented, type Replacement, type Span } from './files/matching';
import { MAX_BYTES, replaceFile, withTextFile } from './files/regular-file';
import { atPath, instructionsAround, pathSubjects } from './files/workspace-path';

/** An edit works on texts with one character for each byte, so that the rest of a file survives in any encoding. */
const asBytes = (text: string): string => Buffer.from(text).toString('latin1');

const BOM = asBytes('\ufeff');
const LOOSE = 'old_text differed from it in indentation or trailing white space.';
const LINES_AROUND = 2;
const MAX_MATCHES = 10_000;
const MAX_ROWS = 40;
const MAX_COLUMNS = 300;
const LEAST_LIKENESS = 0.2;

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
      // This is checked before the search too, which would only report that text in another encoding is not there.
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

/** Lines are numbered from 1, as `read_file` numbers them. */
interface LineRange {
  first: number;
  last: number;
}

/** The lines of each span. The spans are in order. */
function lineRanges(content: string, spans: readonly Span[]): LineRange[] {
  let [line, next] = [1, content.indexOf('\n')];
  return spans.map(({ start, end }) => {
    for (; next >= 0 && next < start; next = content.indexOf('\n', next + 1)) line++;
    return { first: line, last: line + content.slice(start, Math.max(start, end - 1)).split('\n').length - 1 };
  });
}

/** The lines of these ranges with their numbers, and `around` more on each side. */
function showLines(content: string, ranges: readonly LineRange[], around: number) {
  const lines = content.split('\n');
  if (lines.at(-1) === '') lines.pop();
  const rows: string[] = [];
  let shown = 0;
  for (const { first, last } of ranges) {
    for (let number = Math.max(shown + 1, first - around); number <= Math.min(lines.length, last + around); number++) {
      if (rows.length >= MAX_ROWS) return [...rows, `[And more, from line ${number}.]`].join('\n');
      if (shown > 0 && number > shown + 1) rows.push('--');
      const raw = Buffer.from(lines[number - 1]?.slice(0, 8_000) ?? '', 'latin1').toString();
      const line = scrub(raw).replace(/^\ufeff|\r$/g, '');
      rows.push(`${number}\t${head(line, MAX_COLUMNS)}${line.length > MAX_COLUMNS ? ' [rest omitted]' : ''}`);
      shown = number;
    }
  }
  return rows.join('\n');
}

/** The run of lines that shares the most pairs of neighbouring characters with `wanted`, if any shares enough. */
function closestLines(content: string, wanted: string): LineRange | undefined {
  const lines = content.split('\n');
  const height = wanted.replace(/^\n+|\n$/g, '').split('\n').length;
  // For each pair, how many more of it `wanted` has than the window.
  const lacking = new Int32Array(1 << 16);
  let [shared, total] = [0, 0];
  const forEachPair = (line: string, change: (count: number) => number) => {
    for (let index = 0, pair = 0; index < line.length; index++) {
      const byte = line.charCodeAt(index);
      if (byte <= 0x20) continue;
      pair = ((pair << 8) | byte) & 0xffff;
      lacking[pair] = change(lacking[pair] ?? 0);
    }
  };
  for (const line of wanted.split('\n')) forEachPair(line, (count) => (total++, count + 1));

  let best = { likeness: LEAST_LIKENESS, last: 0 };
  lines.forEach((line, index) => {
    forEachPair(line, (count) => {
      total++;
      if (count > 0) shared++;
      return count - 1;
    });
    forEachPair(lines[index - height] ?? '', (count) => {
      total--;
      if (count >= 0) shared--;
      return count + 1;
    });
    if ((2 * shared) / total > best.likeness) best = { likeness: (2 * shared) / total, last: index + 1 };
  });
  return best.last > 0 ? { first: Math.max(1, best.last - height + 1), last: best.last } : undefined;
}
