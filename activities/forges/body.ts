// A request's body is the present state of the work, then what people have written, then the earlier states in folds.
// Markers enclose each state, and the first of them holds a hash of its text, by which an edit shows.
import { createHash } from 'node:crypto';

/** Ends the body of a request that is a draft only because of a doubt. */
export const DRAFT_MARKER = '<!-- cyberine: a draft while there is a doubt -->';

const EARLIER = '<details><summary>An earlier state, which is out of date</summary>';
const STATE = new RegExp(
  `(${EARLIER}\\s*)?(<!-- cyberine (\\w+) -->((?:(?!<!-- cyberine )[^])*?)<!-- cyberine end -->)(?:\\s*</details>)?\\s*`,
  'g',
);

export const hasState = (body: string, text: string) => body.includes(startOf(text));

/**
 * The body with `text` on top. To make room the oldest states go, but none that someone has edited, and after that all
 * of `text` but its first paragraph. Undefined if even that does not fit.
 */
export function withState(body: string, text: string, hasDraftMarker: boolean, maxLength: number): string | undefined {
  const found = [...body.matchAll(STATE)].map(([, fold, state = '', id, content = '']) => ({
    wasFolded: fold !== undefined,
    isEdited: idOf(content) !== id,
    text: `${EARLIER}\n\n${state}\n\n</details>`,
  }));
  // Older releases fold nothing, and put each state under the one before.
  const earlier = [...found.filter((it) => !it.wasFolded).reverse(), ...found.filter((it) => it.wasFolded)];
  const people = body.replace(STATE, '').replace(DRAFT_MARKER, '').trim();
  for (const shown of [text, ...text.split('\n\n', 1)]) {
    for (let count = earlier.length; count >= 0; count--) {
      const kept = earlier.filter(({ isEdited }, at) => isEdited || at < count).map((it) => it.text);
      const parts = [startOf(text), shown.trim(), '<!-- cyberine end -->', people, ...kept];
      const whole = [...parts, hasDraftMarker && DRAFT_MARKER].filter(Boolean).join('\n\n');
      if (whole.length <= maxLength) return whole;
    }
  }
  return undefined;
}

const startOf = (text: string) => `<!-- cyberine ${idOf(text)} -->`;

/** Line ends do not count, because saving a body in a browser changes them. */
function idOf(text: string): string {
  return createHash('sha256').update(text.replaceAll('\r', '').trim()).digest('hex').slice(0, 16);
}
