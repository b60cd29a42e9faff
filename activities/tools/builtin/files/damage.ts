// What keeps a write from damaging the parts of a file that the model cannot see: its encoding, its line ends, and the
// text that a result hid or cut.
import { isUtf8 } from 'node:buffer';
import { REDACTED, scrub } from '../../../support/secrets';

export const LINE_CUT = '[Line cut. Read the rest with run_bash: sed -n and cut -c.]';

/** ISO 2022 spells its two-byte characters in ASCII bytes, after an escape. */
// eslint-disable-next-line no-control-regex
const ISO_2022 = /\x1b\$[@AB()]|\x0e[!-~]{2}/;
/** Whole characters in Shift JIS, and in GBK, Big5 and their like. The second byte of one may look like ASCII. */
const WHOLE_CHARACTERS = [/^(?:[\x81-\x9f\xe0-\xfc][^]|[^\x81-\x9f\xe0-\xfc])*$/, /^(?:[\x81-\xfe][^]|[^\x81-\xfe])*$/];
const LOOK_BACK = 2_000;

export const isPlainUtf8 = (bytes: Buffer): boolean => isUtf8(bytes) && !ISO_2022.test(bytes.toString('latin1'));

/** Throws unless the edit is safe in whichever encoding `content`, with one character for each byte, may have. */
export function checkForeignEdit(
  name: string,
  content: string,
  spans: readonly { start: number }[],
  texts: string,
): void {
  const advice = 'Or convert it with iconv through run_bash, edit it, and convert it back.';
  if (/[^\0-\x7f]/.test(texts)) {
    throw new Error(`${name} is not UTF-8, so old_text and new_text must be ASCII. Nothing was changed. ${advice}`);
  }
  if (spans.some(({ start }) => mayPartCharacter(content, start))) {
    throw new Error(
      `${name} is not UTF-8, and old_text may start inside a two-byte character. Nothing was changed. ` +
        `Start it at a space or a line break. ${advice}`,
    );
  }
}

function mayPartCharacter(content: string, position: number): boolean {
  const before = content.slice(Math.max(0, position - LOOK_BACK), position);
  if (ISO_2022.test(before.slice(before.lastIndexOf('\n') + 1))) return true;
  // In these encodings, any byte of a character but its first is a digit or has a code of at least that of @.
  if (!/[\d@-\xff]/.test(content.charAt(position)) || !/[\x81-\xfe]\d?$/.test(before)) return false;
  const run = before.split(/[\0-\x2f]/).at(-1) ?? '';
  return run.length === LOOK_BACK || !WHOLE_CHARACTERS.every((whole) => whole.test(run));
}

/** Throws where a mark that stood for hidden text in a result would take that text's place in the file. */
export function checkMarks(name: string, before: string, after: string): void {
  const count = (text: string, mark: string) => text.split(mark).length - 1;
  const holdsSecret = (text: string) => scrub(text) !== text;
  const marks = count(after, REDACTED);
  if (marks > 0 && holdsSecret(before) && (marks > count(before, REDACTED) || !holdsSecret(after))) {
    throw new Error(
      `${name} holds a secret that you are shown as ${REDACTED}, and this would write that mark into the file. ` +
        'Nothing was changed. Use edit_file on the text around the secret.',
    );
  }
  if (count(after, LINE_CUT) > count(before, LINE_CUT)) {
    throw new Error(`That would put a line that read_file cut short into ${name}. Nothing was changed. Use edit_file.`);
  }
}

/** For each line of `after`, the index of the same line in `before`, where it has one. */
export function pairLines(before: readonly string[], after: readonly string[]): (number | undefined)[] {
  const shorter = Math.min(before.length, after.length);
  let [leading, trailing] = [0, 0];
  while (leading < shorter && before[leading] === after[leading]) leading++;
  while (leading + trailing < shorter && before.at(-1 - trailing) === after.at(-1 - trailing)) trailing++;
  const unpaired = new Map<string | undefined, number[]>();
  for (let index = before.length - trailing - 1; index >= leading; index--) {
    const same = unpaired.get(before[index]);
    if (same) same.push(index);
    else unpaired.set(before[index], [index]);
  }
  return after.map((line, index) => {
    if (index < leading) return index;
    return index < after.length - trailing ? unpaired.get(line)?.pop() : index + before.length - after.length;
  });
}

/**
 * Gives `text` the line ends of `old`, which it replaces. A line that stays keeps its own, a changed one takes that of
 * the line in its place, and any other gets `usual`. A CRLF that is spelled out stays.
 */
export function withLineEndsOf(old: string, text: string, usual: string): string {
  const ends = old.match(/\r?\n/g) ?? [];
  const lines = text.split('\n');
  const pairs = pairLines(old.split(/\r?\n/), lines);
  const endOf = (line: string, index: number) => {
    if (index === lines.length - 1) return '';
    return line.endsWith('\r') && pairs[index] === undefined ? '\n' : (ends[pairs[index] ?? index] ?? usual);
  };
  return lines.map((line, index) => line + endOf(line, index)).join('');
}

/** The end of the line in which `position` lies, or else of the last line that has one. */
export function lineEndAt(content: string, position: number): string {
  const following = content.indexOf('\n', position);
  const nearest = following < 0 ? content.lastIndexOf('\n') : following;
  if (nearest < 0) return /\r$|\r[^]*\r/.test(content.slice(0, 8_000)) ? '\r' : '\n';
  return content[nearest - 1] === '\r' ? '\r\n' : '\n';
}
