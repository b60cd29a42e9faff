/** Control characters, and the marks that reorder text. A line break and a tab may stay. */
const UNSAFE = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** Makes a model's or a tool's text unable to act on the terminal. The escapes are JSON's, so JSON stays valid. */
export function safe(text: string): string {
  return text
    .replaceAll('\r\n', '\n')
    .replace(UNSAFE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function print(text: string): void {
  process.stdout.write(`${safe(text)}\n`);
}

export function printError(text: string): void {
  process.stderr.write(`${safe(text)}\n`);
}

const said = new Set<string>();

/** True once for each text. A command's own worker warns at once of what the run's events tell later. */
export const isNews = (text: string) => !said.has(text) && Boolean(said.add(text));

export function printJson(value: unknown): void {
  print(JSON.stringify(value));
}

/** Pads every column but the last to its widest cell. */
export function table(rows: string[][]): string {
  const width = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const widths = rows[0]?.map((_, column) => width(column)) ?? [];
  const line = (row: string[]) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ');
  return rows.map((row) => line(row).trimEnd()).join('\n');
}
