import { InvalidArgumentError } from 'commander';
import { NOT_A_HOST, parseEntry } from '../activities/sandbox/network/hosts';
import { labelsProblem } from '../workflows/contract/limits';
import type { Labels, RunStatus } from '../workflows/contract/run';

/** All flags of all commands. `program.ts` says which command takes which. */
export interface Flags {
  config?: string;
  taskQueue: string;
  json?: boolean;
  baseUrl?: string;
  model?: string;
  /** False after `--no-sandbox`. */
  sandbox?: boolean;
  allowHost?: string[];
  agent?: string;
  id?: string;
  maxRounds?: number;
  maxCost?: number;
  record?: string;
  dir?: string;
  repo?: string;
  ref?: string;
  subdir?: string;
  setup?: string;
  check?: string;
  review?: true | string;
  branch?: string;
  message?: string;
  pr?: boolean;
  outputSchema?: string;
  scratch?: boolean;
  from?: string;
  turn?: number;
  task?: string;
  concurrency?: number;
  retry?: string;
  tend?: boolean;
  poll?: number;
  detach?: boolean;
  issueLabel?: string;
  maxOpen?: number;
  limit?: number;
  label?: Labels;
  status?: RunStatus | 'running';
  since?: Date;
  until?: Date;
  by?: string;
  csv?: boolean;
  transcript?: boolean;
  reason?: string;
  olderThan?: number;
  cassette?: string;
  history?: string;
  maxRuns?: number;
  drainSeconds?: number;
  healthPort?: number;
  metricsPort?: number;
}

export const atLeast = (minimum: number) => (text: string) => {
  if (/^\d{1,9}$/.test(text) && Number(text) >= minimum) return Number(text);
  throw new InvalidArgumentError(`Expected a whole number, ${minimum} or more.`);
};

export function dollars(text: string): number {
  if (/^\d*\.?\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Expected an amount such as 2.50.');
}

/** `--review` takes the next word if there is one, and that may have been meant as the task. */
export function reviewer(text: string): string {
  if (/^\S+$/.test(text)) return text;
  throw new InvalidArgumentError("Expected an agent's id. If this is the task, put it before --review.");
}

export function host(text: string, earlier: string[] = []): string[] {
  if (parseEntry(text)) return [...earlier, text];
  throw new InvalidArgumentError(`${NOT_A_HOST}.`);
}

/** Adds one `KEY=VALUE` to those before it. */
export function label(text: string, earlier: Labels = {}): Labels {
  const [, key, value = ''] = /^([^=]*)=(.*)$/s.exec(text) ?? [];
  if (key === undefined) throw new InvalidArgumentError('Expected KEY=VALUE.');
  if (Object.hasOwn(earlier, key)) throw new InvalidArgumentError(`The label "${key}" is given twice.`);
  const labels = { ...earlier, [key]: value };
  const problem = labelsProblem(labels);
  if (problem) throw new InvalidArgumentError(problem);
  return labels;
}

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
const DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:\d\d)?)?$/;

/** A time ago, or a date. With no zone it is in UTC, as all times that the commands print are. */
export function time(text: string): Date {
  const [, count, unit = ''] = /^(\d{1,6})([smhdw])$/.exec(text) ?? [];
  if (count) return new Date(Math.max(0, Date.now() - Number(count) * (UNIT_MS[unit] ?? 0)));
  const [, day = '', clock = '00:00', zone = 'Z'] = DATE.exec(text) ?? [];
  const date = new Date(`${day}T${clock}${zone}`);
  // JavaScript would take the 30th of February for a day in March.
  if (date.getTime() >= 0 && new Date(day).toISOString().startsWith(day)) return date;
  throw new InvalidArgumentError('Expected a time ago, such as 30m, 12h or 7d, or a date, such as 2026-01-31T09:00Z.');
}
