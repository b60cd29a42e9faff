import { readFile } from 'node:fs/promises';
import { parse, type ParseError, printParseErrorCode } from 'jsonc-parser';
import { errorMessage } from '../../workflows/support/text';

/** Reads a file that a person may have saved: a byte order mark is dropped, and anything but UTF-8 is refused. */
export async function readTextFile(path: string): Promise<string> {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path));
  } catch (error) {
    throw new Error(`Cannot read ${path} as UTF-8 text: ${errorMessage(error)}`, { cause: error });
  }
}

/** Comments and trailing commas are allowed. An empty file gives undefined. */
export async function readJsonFile(path: string): Promise<unknown> {
  const text = await readTextFile(path);
  const errors: ParseError[] = [];
  const value: unknown = parse(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  const [first] = errors;
  if (!first) return value;
  const line = text.slice(0, first.offset).split(/\r\n?|\n/).length;
  const fault = printParseErrorCode(first.error).replace(/\B(?=[A-Z])/g, ' ');
  throw new Error(`${path}:${line}: not valid JSON (${fault.toLowerCase()}).`);
}
