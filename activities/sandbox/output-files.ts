import { closeSync, mkdirSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { errorMessage } from '../../workflows/support/text';
import { attempt } from '../support/paths';

const MAX_FILE_BYTES = 64_000_000;
const MAX_RUN_BYTES = 256_000_000;

/** The run's own temp folder. */
export interface TempFolder {
  /** As commands name it. */
  path: string;
  real: string;
}

export interface OutputFile {
  /** Never throws: a command goes on when its output cannot be kept. */
  add(text: string): void;
  close(): void;
  /** Tells the model where the output is, or why not. */
  describe(): string;
}

/** Whole outputs, kept where commands and file tools can read them. The oldest go when there are too many. */
export class OutputFiles {
  private count = 0;
  private readonly closed: { real: string; bytes: number }[] = [];

  constructor(private readonly tmp: TempFolder) {}

  create(): OutputFile {
    let file: { name: string; descriptor: number };
    try {
      file = this.open();
    } catch (error) {
      const problem = `The whole output could not be kept: ${errorMessage(error)}`;
      return { add: () => undefined, close: () => undefined, describe: () => problem };
    }
    let [bytes, isWhole] = [0, true];
    return {
      add(text) {
        const size = Buffer.byteLength(text);
        isWhole &&= bytes + size <= MAX_FILE_BYTES;
        isWhole &&= attempt(() => (writeFileSync(file.descriptor, text), true)) ?? false;
        if (isWhole) bytes += size;
      },
      close: () => {
        attempt(() => closeSync(file.descriptor));
        this.closed.push({ real: join(this.tmp.real, file.name), bytes });
        this.removeOldest();
      },
      describe: () =>
        `${isWhole ? 'The whole output is' : `Only the first ${bytes} bytes are`} in the file ` +
        `${join(this.tmp.path, file.name)} for you to search or read.`,
    };
  }

  /** Commands write to this folder too, so a name that is taken, by a symlink say, is passed over. */
  private open() {
    mkdirSync(this.tmp.real, { recursive: true, mode: 0o700 });
    for (;;) {
      const name = `output-${++this.count}.log`;
      try {
        return { name, descriptor: openSync(join(this.tmp.real, name), 'ax') };
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
      }
    }
  }

  private removeOldest(): void {
    let total = this.closed.reduce((sum, { bytes }) => sum + bytes, 0);
    for (let oldest; total > MAX_RUN_BYTES && (oldest = this.closed.shift()); total -= oldest.bytes) {
      const { real } = oldest;
      attempt(() => rmSync(real));
    }
  }
}
