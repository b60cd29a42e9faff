import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import type { RunMemo } from '../workflows/contract/listing';
import type { Tally, Usage } from '../workflows/contract/usage';
import type { Labels } from '../workflows/contract/run';
import { labelsProblem } from '../workflows/contract/limits';
import { type AgentRef, journal } from './history/journal';
import { readTree, type RunReport } from './history/report';
import { RunNotFoundError } from './service-errors';
import { candidates, cardOf, EXECUTION_STATUSES, isSubagent, type RunFilter } from './visibility';

export interface RunSummary {
  id: string;
  agent: string;
  status: RunReport['status'];
  task: string;
  startedAt: string;
  /** Once the run has ended. */
  usage?: Usage;
  labels?: Labels;
}

export interface ListOptions extends RunFilter {
  /** Default: 20. */
  limit?: number;
  /** Give only the first 300 characters of a long task, which spares reading its history. */
  shortTasks?: boolean;
}

/** A root as one of Temporal's entries has it. A run that was reset has several, all with one `identity`. */
export interface Root extends Omit<RunMemo, 'ending'>, Pick<RunSummary, 'agent' | 'status'> {
  ref: AgentRef;
  identity: string;
  /** Once the run has ended. */
  tally?: Tally;
}

const READS_AT_ONCE = 16;

/** The roots on a task queue: those that are running, then the most recent. */
export async function listRuns(client: Client, taskQueue: string, options: ListOptions): Promise<RunSummary[]> {
  const { limit = 20, shortTasks, ...filter } = options;
  const latest = new Map<string, Root>();
  for await (const root of matchingRoots(client, candidates(client, taskQueue, checked(filter), limit), filter)) {
    if (!latest.has(root.identity) && latest.size < limit) latest.set(root.identity, root);
    if (latest.size >= limit) break;
  }
  const runs: RunSummary[] = [];
  for await (const run of inBatches(latest.values(), (root) => summarise(client, root, shortTasks))) runs.push(run);
  return runs;
}

export function checked(filter: RunFilter): RunFilter {
  const { status, labels, since, until } = filter;
  const problem = labelsProblem(labels);
  if (problem) throw new Error(problem);
  if (status !== undefined && !Object.hasOwn(EXECUTION_STATUSES, status)) {
    throw new Error(`"${status}" is no status. Choose from: ${Object.keys(EXECUTION_STATUSES).join(', ')}.`);
  }
  if ([since, until].some((time) => time && Number.isNaN(time.getTime())))
    throw new Error('A time is not a valid date.');
  return filter;
}

export function matchingRoots(client: Client, entries: AsyncIterable<WorkflowExecutionInfo>, filter: RunFilter) {
  return inBatches(entries, async (info) => (isSubagent(info) ? undefined : rootIfMatching(client, info, filter)));
}

/** Reads history only for what the card does not tell. Runs of the release, and those that wait for a worker, have none. */
async function rootIfMatching(
  client: Client,
  info: WorkflowExecutionInfo,
  filter: RunFilter,
): Promise<Root | undefined> {
  const ref = { id: info.workflowId, lastRunId: info.runId };
  const { ending, ...card } = cardOf(info) ?? (await readCard(client, ref));
  const { status, labels = {}, since, until } = filter;
  const startedAt = new Date(card.startedAt);
  const hasLabels = Object.entries(labels).every(([key, value]) => card.labels?.[key] === value);
  if (!hasLabels || (since && startedAt < since) || (until && startedAt >= until)) return undefined;

  const root = { ...card, ref, agent: info.type, identity: `${card.startedAt} ${ref.id}` };
  const end = info.status.name === 'RUNNING' ? { status: 'running' as const } : await endOf(client, info, ref, ending);
  return status === undefined || status === end.status ? { ...root, ...end } : undefined;
}

async function readCard(client: Client, ref: AgentRef): Promise<RunMemo> {
  for await (const entry of journal(client, ref, { pageSize: 1 })) {
    if (entry.kind !== 'started') break;
    const labels = labelsProblem(entry.input.labels) ? undefined : entry.input.labels;
    return { task: entry.input.task, labels, startedAt: entry.at.toISOString() };
  }
  throw new RunNotFoundError(ref.id);
}

async function endOf(client: Client, info: WorkflowExecutionInfo, ref: AgentRef, ending: RunMemo['ending']) {
  // A run can be terminated or cancelled in the very moment in which it writes another ending.
  const shown = ending && EXECUTION_STATUSES[ending.status][0]?.toUpperCase().replace('CANCELED', 'CANCELLED');
  if (ending?.tally && shown === info.status.name) return { status: ending.status, tally: ending.tally };
  const { report } = await readTree(client, ref);
  return { status: report.status, tally: report };
}

async function summarise(client: Client, root: Root, shortTasks = false): Promise<RunSummary> {
  const { ref, agent, status, startedAt, tally, labels } = root;
  const { task } = root.taskCut && !shortTasks ? await readCard(client, ref) : root;
  return {
    id: ref.id,
    agent,
    status,
    task,
    startedAt,
    ...(tally && { usage: tally.usage }),
    ...(labels && { labels }),
  };
}

/** Keeps the order, and leaves out what gives nothing or has expired: the list of workflows lags behind their deletion. */
export async function* inBatches<Item, Value>(
  items: AsyncIterable<Item> | Iterable<Item>,
  read: (item: Item) => Promise<Value | undefined>,
): AsyncGenerator<Value> {
  const unlessExpired = (error: unknown) => {
    if (!(error instanceof RunNotFoundError)) throw error;
    return undefined;
  };
  const batch: Item[] = [];
  const readBatch = async () =>
    (await Promise.all(batch.splice(0).map((item) => read(item).catch(unlessExpired)))).flatMap((value) => value ?? []);
  for await (const item of items) if (batch.push(item) === READS_AT_ONCE) yield* await readBatch();
  yield* await readBatch();
}
