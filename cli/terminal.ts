// What a command tells its caller: text that is safe for a terminal, and an exit code.
import { errorMessage } from '../workflows/support/text';

export const EXIT = { ok: 0, notCompleted: 1, usage: 2, interrupted: 130 };

export const exitCodeOf = (succeeded: boolean) => (succeeded ? EXIT.ok : EXIT.notCompleted);

/** The command line or the configuration is wrong. */
export class UsageError extends Error {}

/** Runs a step that only wrong usage or configuration can make fail, so that its error gives that exit code. */
export async function asUsage<Value>(step: () => Value | Promise<Value>): Promise<Value> {
  try {
    return await step();
  } catch (error) {
    throw new UsageError(errorMessage(error), { cause: error });
  }
}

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

export const warn = (text: string) => printError(`warning: ${text}`);

const said = new Set<string>();

/** True once for each text, since a command's own worker and the run's events may both report the same thing. */
export const isNews = (text: string) => !said.has(text) && Boolean(said.add(text));

export function printJson(value: unknown): void {
  print(JSON.stringify(value));
}

/** Prints the value for `--json`, and otherwise the text. */
export function printAnswer({ json }: { json?: boolean }, value: unknown, text: string): void {
  print(json ? JSON.stringify(value) : text);
}
