import { CsvError, type Options, parse } from 'csv-parse/sync';
import { errorMessage, oneLine } from '../../workflows/support/text';
import { type Draft, merged } from '../run-input';
import { Totals } from './totals';

type Read = (cell: string, delimiter: string) => Draft;

/** Where a comma parts no cells it may be the decimal mark, and then either mark may also group thousands. */
function numberIn(cell: string, delimiter: string): number | undefined {
  if (delimiter !== ',' && /^[1-9]\d{0,2}[.,]\d{3}$/.test(cell)) return undefined;
  const text = delimiter === ',' ? cell : cell.replace(',', '.');
  return /^\d*\.?\d+(e[+-]?\d+)?$/i.test(text) ? Number(text) : undefined;
}

function number(cell: string, delimiter: string): number {
  const value = numberIn(cell, delimiter);
  if (value !== undefined) return value;
  throw new Error(`"${cell}" is not a number such as 1500 or 2.50, with nothing that may group thousands.`);
}

const withoutDollar = (cell: string) => cell.replace(/^\$/, '');

const [YES, NO] = [/^(true|yes|y|1)$/i, /^(false|no|n|0)$/i];

function yesOrNo(cell: string): boolean {
  if (YES.test(cell) || NO.test(cell)) return YES.test(cell);
  throw new Error(`"${cell}" is neither yes nor no.`);
}

/** Each column is named after the flag of `run`, or the field of its input, that it stands for. */
const COLUMNS: Record<string, Read> = {
  task: (task) => ({ task }),
  repo: (repo) => ({ workspace: { repo } }),
  ref: (ref) => ({ workspace: { ref } }),
  subdir: (subdir) => ({ workspace: { subdir } }),
  dir: (dir) => ({ workspace: { dir } }),
  setup: (setup) => ({ setup }),
  check: (check) => ({ check }),
  'check-files': (cell) => ({ checkFiles: cell.split(/\s+/) }),
  review: (cell) => ({ review: YES.test(cell) || (!NO.test(cell) && cell) }),
  branch: (branch) => ({ publish: { branch } }),
  pr: (cell) => ({ publish: { pullRequest: yesOrNo(cell) } }),
  message: (message) => ({ publish: { message } }),
  'max-rounds': (cell, delimiter) => ({ maxToolRounds: number(cell, delimiter) }),
  'max-cost': (cell, delimiter) => ({ budget: { maxCostUsd: number(withoutDollar(cell), delimiter) } }),
  from: (id) => ({ from: { id } }),
};

/** Other headings for the columns: the fields of `RunInput`, and what people write in full. */
const OTHER_NAMES: Record<string, string> = {
  repository: 'repo',
  repourl: 'repo',
  directory: 'dir',
  pullrequest: 'pr',
  maxtoolrounds: 'max-rounds',
  maxcostusd: 'max-cost',
  budget: 'max-cost',
};

const plain = (heading: string) => heading.toLowerCase().replace(/[\s_-]/g, '');
const NAMES = new Map([
  ...Object.keys(COLUMNS).map((name) => [plain(name), name] as const),
  ...Object.entries(OTHER_NAMES),
]);

interface Column {
  name: string;
  read: Read;
}

function columnOf(heading: string): Column | undefined {
  const key = /^labels?\s*[:.]\s*(.+)$/is.exec(heading)?.[1];
  if (key) return { name: `label:${key}`, read: (value) => ({ labels: { [key]: value } }) };
  const name = NAMES.get(plain(heading)) ?? '';
  const read = COLUMNS[name];
  return read && { name, read };
}

/** The column that a heading misses by one letter. Leaving such a column out could drop a check or a limit. */
function misspelledColumn(heading: string): string | undefined {
  const lessOneLetter = (word: string) => [
    word,
    ...Array.from(word, (_, at) => word.slice(0, at) + word.slice(at + 1)),
  ];
  const given = lessOneLetter(plain(heading).slice(0, 20));
  for (const [known, name] of NAMES) {
    if (known.length > 3 && lessOneLetter(known).some((form) => given.includes(form))) return name;
  }
  return undefined;
}

const PARSING: Options = { trim: true, relax_quotes: true, relax_column_count: true, record_delimiter: '\n' };
const DELIMITERS = [',', ';', '\t'];
/** In a file of one column, a comma is part of the text. */
const NO_DELIMITER = '\x1f';
/** How far down a title may push the header. */
const HEADER_LINES = 50;
const IS_TOTAL = 'It adds up the rows above it. Remove it, or if it is a task, move it to the top.';
/** A line that opens or closes a Markdown code block. */
export const FENCE = /^\s*(`{3,}[^`\n]*|~{3,}[^~\n]*)$/;

/** Takes the tasks and faults of a file as they are read. `line` is where the row begins. */
export interface Listener {
  task(line: number, read: () => Draft): void;
  fault(line: number, message: string): void;
  warn(line: number, message: string): void;
}

interface Header {
  line: number;
  delimiter: string;
  headings: string[];
  columns: (Column | undefined)[];
}

/** Takes a text whose line ends are `\n`. Gives the names of its columns. */
export function readCsv(text: string, listener: Listener): string[] {
  const lines = text.split('\n', HEADER_LINES);
  const header = findHeader(lines);
  if (!header) {
    listener.fault(1, 'There is no header with a column "task", "repo" or "dir", and the file is not JSON Lines.');
    return [];
  }
  checkHeader(header, listener);
  let line = header.line + 1;
  const totals = new Totals((cell) => numberIn(withoutDollar(cell), header.delimiter));
  try {
    parse(text.slice(lines.slice(0, header.line).join('\n').length + 1), {
      ...PARSING,
      delimiter: header.delimiter,
      on_record(cells: string[], { lines }) {
        // A first column that is not ours may number the rows, and 3 is no total of 1 and 2.
        const summed = header.columns[0] ? cells : cells.with(0, cells[0]?.replace(/^\d+$/, '') ?? '');
        const row = cells.some((cell) => cell.trim()) && totals.judge(summed);
        if (row === 'total') listener.fault(line, IS_TOTAL);
        else if (row) listener.task(line, () => readRow(header, cells));
        if (row === 'doubtful') listener.warn(line, 'This row may be a total. It is taken as a task.');
        line = header.line + lines + 1;
        return null;
      },
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    listener.fault(line, 'The quotes of this row do not pair up. Put the cell in quotes, and double each quote in it.');
  }
  return header.columns.flatMap((column) => column?.name ?? []);
}

/** The first line that names two columns, since a title may name one by chance. Failing that, the first that names one. */
function findHeader(lines: string[]): Header | undefined {
  const known = ({ columns }: Header) => Math.min(2, columns.filter(Boolean).length);
  const candidates = lines
    .flatMap((text, index) => DELIMITERS.map((delimiter) => headerIn(text, index + 1, delimiter)))
    .filter(({ columns }) => columns.some((column) => ['task', 'repo', 'dir'].includes(column?.name ?? '')));
  const [header] = candidates.sort(
    (a, b) => known(b) - known(a) || a.line - b.line || b.headings.length - a.headings.length,
  );
  return header?.headings.length === 1 ? { ...header, delimiter: NO_DELIMITER } : header;
}

function headerIn(text: string, line: number, delimiter: string): Header {
  let headings: string[] = [];
  try {
    headings = parse(text.slice(0, 10_000), { ...PARSING, delimiter })[0] ?? [];
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
  }
  return { line, delimiter, headings, columns: headings.map((heading) => columnOf(heading.trim())) };
}

function checkHeader({ line, headings, columns }: Header, listener: Listener): void {
  for (const [index, heading] of headings.entries()) {
    const name = columns[index]?.name;
    const meant = misspelledColumn(heading);
    if (name) {
      const isSecond = columns.findIndex((column) => column?.name === name) < index;
      if (isSecond) listener.fault(line, `There are two columns for "${name}".`);
    } else if (meant)
      listener.fault(line, `There is no column "${heading}". Did you mean "${meant}"? If not, rename it.`);
    else if (heading) listener.warn(line, `The column "${oneLine(heading, 60)}" is not known, and is left out.`);
  }
}

function readRow({ headings, columns, delimiter }: Header, cells: string[]): Draft {
  if (FENCE.test(cells.join(''))) throw new Error('It is a Markdown code fence. Keep only the table in the file.');
  const isHeading = (column: Column | undefined, index: number) =>
    !column || columnOf(cells[index] ?? '')?.name === column.name;
  if (columns.every(isHeading)) throw new Error('It repeats the header.');
  let draft: Draft = {};
  for (const [index, cell] of cells.map((text) => text.trim()).entries()) {
    if (!cell) continue;
    // An unnamed first column is a spreadsheet's row numbers.
    if (!headings[index] && index > 0) {
      throw new Error(`Cell ${index + 1} has no heading. If a text holds the separator, put it in quotes.`);
    }
    try {
      draft = merged(draft, columns[index]?.read(cell, delimiter) ?? {});
    } catch (error) {
      throw new Error(`${headings[index] ?? ''}: ${errorMessage(error)}`, { cause: error });
    }
  }
  return draft;
}
