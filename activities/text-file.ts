import { readFile } from 'node:fs/promises';
import { errorMessage } from '../workflows/contract/text';

/** Reads a file that a person may have saved: a byte order mark is dropped, and anything but UTF-8 is refused. */
export async function readTextFile(path: string): Promise<string> {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path));
  } catch (error) {
    throw new Error(`Cannot read ${path} as UTF-8 text: ${errorMessage(error)}`, { cause: error });
  }
}
