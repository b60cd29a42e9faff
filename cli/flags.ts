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
  branch?: string;
  pr?: boolean;
  outputSchema?: string;
  scratch?: boolean;
  from?: string;
  turn?: number;
  task?: string;
  concurrency?: number;
  retry?: string;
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
