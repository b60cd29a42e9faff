import { closeSync, mkdirSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { errorMessage, head, tail } from '../../workflows/support/text';
import { attempt } from '../support/paths';
import { scrub } from '../support/secrets';

/* eslint-disable no-control-regex */
const TO_FIRST_COLUMN = /\x1b\[[01]?G/g;
/** A cursor or colour code, a title or link, any other escape, or a bell. */
const ESCAPE = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]P_^X][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\x07\x1b]/g;
/* eslint-enable no-control-regex */
const LONGEST_HELD_LINE = 100_000;

const MARKER_ROOM = 400;
/** Kept past each cut, so that a secret which the cut would part is still recognised. */
const OVERLAP = 4_000;

const MAX_FILE_BYTES = 64_000_000;
const MAX_RUN_BYTES = 256_000_000;

/** Adds the product's own words to a command's output, in brackets on a line of their own. */
export const withNote = (output: string, note?: string): string =>
  note ? `${output}${output === '' || output.endsWith('\n') ? '' : '\n'}[${note}]` : output;

/** Turns output for a terminal into plain text: escape codes go, and a redrawn line keeps its last frame. */
export class PlainText {
  /** The line that has not ended, and so may yet be redrawn. */
  private held = '';
  private isMidLine = false;

  constructor(private readonly emit: (text: string) => void) {}

  add(chunk: string): void {
    const end = chunk.lastIndexOf('\n') + 1;
    this.held += chunk.slice(0, end);
    if (end > 0) this.flush();
    this.held += chunk.slice(end);
    if (this.held.length <= LONGEST_HELD_LINE) return;
    const laterFrames = this.held.lastIndexOf('\r', this.held.length - LONGEST_HELD_LINE / 2);
    if (laterFrames > 0) this.held = this.held.slice(laterFrames);
    else this.flush();
  }

  /** Emits the line that is held, as it stands. */
  flush(): void {
    let text = this.held.replace(TO_FIRST_COLUMN, '\r').replace(ESCAPE, '').replaceAll('\0', '␀');
    this.held = '';
    // A frame that has been emitted cannot be taken back, so the next one gets a line of its own.
    if (this.isMidLine && /^[^\n]*\r[^\r\n]/.test(text)) text = `\n${text}`;
    if (/[\r\b]/.test(text)) text = text.split('\n').map(lastFrame).join('\n');
    if (text) this.isMidLine = !text.endsWith('\n');
    this.emit(text);
  }
}

function lastFrame(line: string): string {
  const frame = line.split('\r').findLast(Boolean) ?? '';
  if (!frame.includes('\b')) return frame;
  const shown: string[] = [];
  for (const character of frame) {
    if (character === '\b') shown.pop();
    else shown.push(character);
  }
  return shown.join('');
}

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
