/** The first `length` code units, less one if that would part a surrogate pair. */
export function head(text: string, length: number): string {
  return text.length <= length ? text : text.slice(0, length).replace(/[\ud800-\udbff]$/, '');
}

/** The last `length` code units, less one if that would part a surrogate pair. */
export function tail(text: string, length: number): string {
  return text.length <= length ? text : text.slice(text.length - length).replace(/^[\udc00-\udfff]/, '');
}

/** At most `limit` code units: the start and the end of the text, around a marker that ends with `advice`. */
export function clip(text: string, limit: number, advice = ''): string {
  if (text.length <= limit) return text;
  const marker = (count: number) => `\n[${count} characters cut.${advice && ` ${advice}`}]\n`;
  const half = Math.max(0, Math.floor((limit - marker(text.length).length) / 2));
  const [start, end] = [head(text, half), tail(text, half)];
  return start + marker(text.length - start.length - end.length) + end;
}

/** A label of one line and at most `limit` code units. */
export function oneLine(text: string, limit: number): string {
  const line = text.replace(/\s+/g, ' ').trim();
  return line.length <= limit ? line : `${head(line, limit - 1)}…`;
}

export function errorMessage(error: unknown): string {
  // Errors from another realm, such as Node's own under jest, are no instances of this realm's Error.
  return typeof error === 'object' && error !== null && 'message' in error ? String(error.message) : String(error);
}

/** Quotes any text so that a shell reads it as one word, and as nothing but text. */
export const shellWord = (text: string) => `'${text.replaceAll("'", "'\\''")}'`;
