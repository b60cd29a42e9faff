// Texts here hold one character for each byte. Lines are numbered from 1, as `read_file` numbers them.
import { head } from '../../../../workflows/support/text';
import { scrub } from '../../../support/secrets';
import type { Span } from './replace';

const MAX_ROWS = 40;
const MAX_COLUMNS = 300;
const LEAST_LIKENESS = 0.2;

export interface LineRange {
  first: number;
  last: number;
}

/** The lines of each span. The spans are in order. */
export function lineRanges(content: string, spans: readonly Span[]): LineRange[] {
  let [line, next] = [1, content.indexOf('\n')];
  return spans.map(({ start, end }) => {
    for (; next >= 0 && next < start; next = content.indexOf('\n', next + 1)) line++;
    return { first: line, last: line + content.slice(start, Math.max(start, end - 1)).split('\n').length - 1 };
  });
}

/** The lines of these ranges with their numbers, and `around` more on each side. */
export function showLines(content: string, ranges: readonly LineRange[], around: number) {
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
export function closestLines(content: string, wanted: string): LineRange | undefined {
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
