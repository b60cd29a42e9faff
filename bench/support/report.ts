import { availableParallelism, loadavg } from 'node:os';
import { median } from './measure';

export interface Finding {
  measure: string;
  ours: string;
  floor?: string;
  peer?: string;
  target: string;
  /** The figure that is held against the target, where that is not `ours` itself. */
  ratio?: string;
  /** Left out: nothing was there to compare with. */
  met?: boolean;
}

export const KB = 1024;
export const MB = 1024 * KB;

export const figure = (value: number) => value.toFixed(Math.abs(value) < 10 ? 2 : Math.abs(value) < 100 ? 1 : 0);

export const bytes = (value: number) => (value < MB ? `${figure(value / KB)} KB` : `${figure(value / MB)} MB`);

/** The median, then the range and the number of samples. */
export function spread(values: number[], unit = ''): string {
  const range = values.length > 1 ? `${figure(Math.min(...values))}–${figure(Math.max(...values))}, ` : '';
  return `${figure(median(values))}${unit} (${range}n=${values.length})`;
}

export function describeMachine(quick: boolean): string {
  const machine = `Node ${process.version}, ${availableParallelism()} cores, load ${figure(loadavg()[0] ?? 0)} at the start.`;
  return quick ? `${machine} Quick sizes: these figures say nothing about the targets.` : machine;
}

/** A Markdown table, without the columns that no finding fills. */
export function table(findings: Finding[]): string {
  const columns = Object.entries<(finding: Finding) => string | undefined>({
    Measure: ({ measure }) => measure,
    Ours: ({ ours }) => ours,
    Floor: ({ floor }) => floor,
    Peer: ({ peer }) => peer,
    Ratio: ({ ratio }) => ratio,
    Target: ({ target }) => target,
    Verdict: ({ met }) => (met === undefined ? 'not judged' : met ? 'met' : 'MISSED'),
  })
    .filter(([, cell]) => findings.some(cell))
    .map(([title, cell]) => {
      const cells = findings.map((finding) => cell(finding) ?? '');
      const width = Math.max(title.length, ...cells.map(({ length }) => length));
      return [title, '-'.repeat(width), ...cells].map((text) => text.padEnd(width));
    });
  return (columns[0] ?? []).map((_, row) => `| ${columns.map((column) => column[row]).join(' | ')} |`).join('\n');
}
