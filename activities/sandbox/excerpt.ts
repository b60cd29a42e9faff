import { head, tail } from '../../workflows/support/text';
import { scrub } from '../support/secrets';

const MARKER_ROOM = 400;
/** Kept past each cut, so that a secret which the cut would part is still recognised. */
const OVERLAP = 4_000;

/** The start and the end of a text of any length. */
export class Excerpt {
  private start = '';
  private end = '';
  length = 0;

  constructor(private readonly limit: number) {}

  add(text: string): void {
    this.length += text.length;
    const kept = this.limit + OVERLAP;
    if (this.start.length < kept) this.start += text.slice(0, kept);
    this.end = (text.length < kept ? this.end + text : text).slice(-kept);
  }

  /** The marker of a cut ends with `advice`. */
  text(advice = ''): string {
    if (this.length <= this.limit) return this.start;
    const half = Math.floor((this.limit - MARKER_ROOM) / 2);
    const [start, end] = [head(scrub(this.start), half), tail(scrub(this.end), half)];
    const cut = this.length - start.length - end.length;
    return `${start}\n[${cut} characters cut.${advice && ` ${advice}`}]\n${end}`;
  }
}
