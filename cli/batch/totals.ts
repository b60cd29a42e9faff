/** At most two words, as in "Total", "Sous-total" or "Grand total:". */
const CAPTION = /^([\p{L}\p{M}-]+( [\p{L}\p{M}-]+)? ?:?)?$/u;

const NAMES_TOTAL = /\b((sub)?totals?|sum)\b/i;
const TOTAL = /^((grand|sub)[ -]?)?(totals?|sum)\b[^\p{L}]*(\(.*\):?)?$/iu;

/** Tells a table's rows of totals by their arithmetic, and so in any language, or by their English name. */
export class Totals {
  /** The sum of each column: over all tasks so far, and over those since the last total. */
  private readonly sums: [number[], number[]] = [[], []];
  private tasks = 0;
  private hasLoneWords = false;

  constructor(private readonly numberIn: (cell: string) => number | undefined) {}

  /** Takes the rows in their order. */
  judge(cells: string[]): 'total' | 'doubtful' | 'task' {
    const numbers = cells.map(this.numberIn);
    const texts = cells.filter((cell, column) => cell && numbers[column] === undefined);
    const text = texts.join(' ');
    const isCaption = CAPTION.test(text);
    const isLoneWord = isCaption && !text.includes(' ');
    const hasSum = (sums: number[]) => numbers.some((value, at) => value && Math.abs(value - (sums[at] ?? 0)) < 1e-6);
    const addsUp = this.tasks > 1 && this.sums.some(hasSum);
    // 30 below 10 and 20 is often chance.
    const isSeldomChance = this.tasks > 2;
    const readsAsTotal = NAMES_TOTAL.test(text) || (isSeldomChance ? isCaption : isLoneWord);
    if ((this.tasks > 0 && TOTAL.test(texts[0] ?? '')) || (addsUp && readsAsTotal)) {
      this.sums[1] = [];
      return 'total';
    }
    for (const sums of this.sums) for (const [at, value = 0] of numbers.entries()) sums[at] = (sums[at] ?? 0) + value;
    // A total that is rounded, out of date or empty is still a lone word below longer texts.
    const standsOut = this.tasks++ > 0 && isLoneWord && !this.hasLoneWords && this.sums[0].some(Boolean);
    this.hasLoneWords ||= isLoneWord;
    return standsOut || (addsUp && (isSeldomChance || isCaption)) ? 'doubtful' : 'task';
  }
}
