// Finds an edit's old_text in a file. Texts here hold one character for each byte, so that whatever is not matched
// survives in any encoding. `trim` and `\s` would therefore eat parts of characters.
import { pairLines } from './damage';

export interface Span {
  start: number;
  end: number;
}

export interface Replacement extends Span {
  text: string;
}

const MAX_MATCHES = 100;
const MAX_CANDIDATES = 10_000;
const TAB_WIDTH = 4;
/** By how much one habit of indenting may differ from another. */
const SCALES = [0.25, 0.5, 1, 2, 4];

const indentOf = (line: string) => /^[ \t]*/.exec(line)?.[0] ?? '';

function trimmed(line: string): string {
  let end = line.length;
  while (end > 0 && ' \t\r'.includes(line.charAt(end - 1))) end--;
  return line.slice(indentOf(line).length, end);
}

/** Every occurrence, overlapping ones too. An LF also matches CRLF, unless `wanted` spells out a CR itself. */
export function* occurrences(content: string, wanted: string): Generator<Span> {
  const exact = wanted.includes('\r');
  const plain = exact ? content : content.replaceAll('\r\n', '\n');
  const [startOf, endOf] = [positionsIn(content), positionsIn(content)];
  for (let at = plain.indexOf(wanted); at >= 0; at = plain.indexOf(wanted, at + 1)) {
    const end = at + wanted.length;
    yield exact ? { start: at, end } : { start: startOf(at), end: endOf(end) };
  }
}

/** Maps ascending positions in the text without its CRLFs' CRs back to `content`. */
function positionsIn(content: string): (position: number) => number {
  let dropped = 0;
  let next = content.indexOf('\r\n');
  return (position) => {
    while (next >= 0 && next < position + dropped) {
      dropped++;
      next = content.indexOf('\r\n', next + 2);
    }
    return position + dropped;
  };
}

/** Where `wanted` occurs, but for the indentation and trailing space of its lines. */
export function looseMatches(content: string, wanted: string): Span[] {
  const wantedLines = wanted.split('\n');
  const [first = '', last = ''] = [wantedLines[0], wantedLines.at(-1)];
  const needle = wantedLines.map(trimmed).join('\n');
  if (!/[^\n]/.test(needle)) return [];
  const lines = content.split('\n');
  const plain = lines.map(trimmed).join('\n');
  const [startOf, endOf] = [placesIn(lines), placesIn(lines)];
  const spans: Span[] = [];
  let candidates = 0;
  for (let at = plain.indexOf(needle); at >= 0 && spans.length < MAX_MATCHES; at = plain.indexOf(needle, at + 1)) {
    if (++candidates > MAX_CANDIDATES) return [];
    const end = at + needle.length;
    const startsLine = at === 0 || plain[at - 1] === '\n';
    const endsLine = end === plain.length || plain[end] === '\n';
    // Space at either edge of `wanted` stands for the edge of a line.
    if (trimmed(first) && indentOf(first) && !startsLine) continue;
    if (trimmed(last) && /[ \t]$/.test(last) && !endsLine) continue;
    const [from, to] = [startOf(at), endOf(end)];
    spans.push({
      start: trimmed(first) ? (startsLine ? from.lineStart : from.position) : from.lineEnd,
      end: trimmed(last) ? to.position : to.lineStart,
    });
  }
  return spans;
}

/** Maps ascending positions in the trimmed text back to the whole. */
function placesIn(lines: readonly string[]) {
  let [index, plainStart, lineStart] = [0, 0, 0];
  return (plainPosition: number) => {
    for (let line = lines[index] ?? ''; ; line = lines[++index] ?? '') {
      const { length } = trimmed(line);
      if (plainPosition <= plainStart + length) {
        const position = lineStart + indentOf(line).length + plainPosition - plainStart;
        return { position, lineStart, lineEnd: lineStart + line.length - (line.endsWith('\r') ? 1 : 0) };
      }
      plainStart += length + 1;
      lineStart += line.length + 1;
    }
  };
}

/** A line of old_text: where it stands, and how it is indented there and in the file. */
interface Sample {
  index: number;
  written: string;
  actual: string;
}

/** Indents `newText` as the file indents `oldText`, which matched loosely. A line that stays keeps its bytes. */
export function reindented(content: string, span: Span, oldText: string, newText: string): Replacement {
  const [found = [], before = [], after = []] = [content.slice(span.start, span.end), oldText, newText].map((text) =>
    text.split(/\r?\n/),
  );
  const midLine = span.start > 0 && content[span.start - 1] !== '\n';
  let samples = before.flatMap((line, index): Sample[] =>
    trimmed(line) && !(midLine && index === 0)
      ? [{ index, written: indentOf(line), actual: indentOf(found[index] ?? '') }]
      : [],
  );
  // Text that is copied from its first word on lacks the indentation of its first line alone.
  const [first, second] = samples;
  const skipped = first?.index === 0 && !first.written && second?.written && second.written === second.actual;
  if (skipped) samples = samples.slice(1);

  const indentFor = indenter(samples, after, content);
  const pairs = pairLines(before, after);
  const lines = after.map((line, index) => {
    const same = pairs[index];
    const isEdge = (same === 0 && midLine) || same === before.length - 1;
    if (same !== undefined && (!isEdge || same === index || index === after.length - 1)) return found[same] ?? line;
    if (index === 0 && (midLine || skipped)) return (skipped ? first.actual : '') + line;
    return trimmed(line) ? indentFor(indentOf(line), index) + line.slice(indentOf(line).length) : line;
  });
  return { ...span, text: lines.join('\n') };
}

function indenter(samples: readonly Sample[], newLines: readonly string[], content: string) {
  const indents = [...samples.flatMap(({ written, actual }) => [written, actual]), ...newLines.map(indentOf)];
  const depths = [...new Set(indents.filter((indent) => !indent.includes('\t')).map(({ length }) => length))];
  const steps = depths.sort((a, b) => a - b).map((depth, index) => depth - (depths[index - 1] ?? 0));
  const tab = Math.min(TAB_WIDTH, ...steps.filter((step) => step > 1));
  const width = (indent: string) => indent.replaceAll('\t', ' '.repeat(tab)).length;

  const [first] = samples;
  const other = samples.find(({ written }) => written !== first?.written);
  const ratio =
    first && other ? (width(other.actual) - width(first.actual)) / (width(other.written) - width(first.written)) : 1;
  const scale = SCALES.includes(ratio) ? ratio : 1;
  const usesTabs = (samples.find(({ actual }) => actual)?.actual ?? /^[ \t]/m.exec(content)?.[0])?.startsWith('\t');

  // A line is indented like the nearest sample above it, since a model may flatten several depths into one.
  const latest = new Map<string, Sample>();
  for (const sample of samples.toReversed()) latest.set(sample.written, sample);
  let [passed, nearest] = [0, first];
  return (written: string, index: number): string => {
    for (let sample; (sample = samples[passed]) && sample.index <= index; passed++) {
      latest.set(sample.written, (nearest = sample));
    }
    const known = latest.get(written);
    if (known || !nearest) return known?.actual ?? written;
    const columns = Math.max(0, Math.round(width(nearest.actual) + scale * (width(written) - width(nearest.written))));
    return usesTabs ? '\t'.repeat(Math.floor(columns / tab)) + ' '.repeat(columns % tab) : ' '.repeat(columns);
  };
}
