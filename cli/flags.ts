/** All flags of all commands. `program.ts` says which command takes which. */
export interface Flags {
  config?: string;
  taskQueue: string;
  json?: boolean;
  baseUrl?: string;
  model?: string;
  agent?: string;
  id?: string;
  maxRounds?: number;
  maxCost?: number;
  record?: string;
  dir?: string;
  repo?: string;
  ref?: string;
  scratch?: boolean;
  from?: string;
  turn?: number;
  limit?: number;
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
