import { head } from '../../workflows/support/text';
import { titleAsShown } from './shown';

const MAX_LINE = 600;
const GAP = '[…]';
/** A time at the start of a line, with GitLab's number of the stream, and the marks with which forges fold a log. */
const NOISE = /^\[?(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(\.\d+)?Z?\]?( \d\d[OE][+ ]| |$)|^section_(start|end):\d+:\S*/;
/** Signs of a failure, the surest first. */
const SIGNS = [
  /\b(FAIL(ED|URE)?|Traceback|panic(ked)?|not ok|Assertion\w*)\b|[●✕✖✗]|\berror( TS\d+|\[\w+\])?:|##\[error\]/,
  /\b(ERROR|FATAL|ERR!)|(Error|Exception)\b/,
  /\b(error|fail|fatal|expected|denied|not found|timed out|cannot|killed)/i,
];
const SUCCESS = /^\W*(ok|pass(ed)?|warn(ing)?)\b|[✓✔]|(PASSED|\.\.\. ok)\b/i;

/** The part of a check's output that tells why it failed, in at most `room` characters. */
export function excerptOf(output: string, room: number): string {
  const lines = titleAsShown(output)
    .split('\n')
    .map((line) => line.replace(NOISE, ''))
    .filter((line) => line.trim());
  const whole = lines.join('\n');
  if (whole.length <= room) return whole;
  const kept = new Map<number, string>();
  let left = room - GAP.length;
  /** Keeps lines from `start` on, in the direction of `count`, for as long as they fit into `share`. */
  const keep = (start: number, count: number, share: number) => {
    const floor = Math.max(0, left - share);
    for (let at = start; at !== start + count && at in lines; at += Math.sign(count)) {
      if (kept.has(at)) continue;
      const line = shortened(lines[at] ?? '', Math.min(MAX_LINE, Math.floor(room / 4)));
      const cost = line.length + 1 + (kept.has(at - 1) || kept.has(at + 1) ? 0 : GAP.length + 1);
      if (left - cost < floor) return;
      left -= cost;
      kept.set(at, line);
    }
  };
  keep(lines.length - 1, -10, room / 8);
  for (const sign of SIGNS)
    for (const at of placesOf(sign, lines)) {
      keep(at, 25, room / 3);
      keep(at - 1, -8, room / 10);
    }
  keep(lines.length - 1, -lines.length, room);
  const places = [...kept.keys()].sort((a, b) => a - b);
  return places.map((at) => (at > 0 && !kept.has(at - 1) ? `${GAP}\n` : '') + (kept.get(at) ?? '')).join('\n');
}

/** The first failure is often the cause, and the last the summary. Lines that differ only in numbers count once. */
function placesOf(sign: RegExp, lines: string[]): number[] {
  const firsts = new Map<string, number>();
  for (const [at, line] of lines.entries()) {
    const shape = sign.test(line) && !SUCCESS.test(line) && line.replace(/\d+/g, '');
    if (shape && !firsts.has(shape)) firsts.set(shape, at);
  }
  const places = [...firsts.values()];
  return places.slice(0, 100).flatMap((at, index) => [at, places.at(-1 - index) ?? at]);
}

function shortened(line: string, limit: number): string {
  if (line.length <= limit) return line;
  const start = Math.max(
    0,
    (SIGNS.map((sign) => line.search(sign)).find((at) => at >= 0) ?? 0) - Math.floor(limit / 4),
  );
  return `${start > 0 ? '…' : ''}${head(line.slice(start), limit).toWellFormed()}…`;
}
