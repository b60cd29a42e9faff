// Texts here hold one character for each byte, so that whatever is not matched survives in any encoding.

export interface Span {
  start: number;
  end: number;
}

export const asBytes = (text: string): string => Buffer.from(text).toString('latin1');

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

/** Gives `text` the line ends of the span that it replaces, in order, and then that of the line where the span ends. */
export function withLineEndsOf(content: string, { start, end }: Span, text: string): string {
  if (!text.includes('\n')) return text;
  const ends = content.slice(start, end).match(/\r?\n/g) ?? [];
  const following = content.indexOf('\n', end - 1);
  const nearest = following < 0 ? content.lastIndexOf('\n') : following;
  const usual = content[nearest - 1] === '\r' ? '\r\n' : '\n';
  let index = 0;
  return text.replace(/\r?\n/g, (written) => {
    const kept = ends[index++] ?? usual;
    return written === '\n' ? kept : written;
  });
}
