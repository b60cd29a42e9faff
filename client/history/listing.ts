import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import { BATCH_TYPE } from '../../workflows/contract/batch';
import { labelsProblem } from '../../workflows/contract/limits';
import { ATTRIBUTES, memoOf, type RunMemo, whereOf } from '../../workflows/contract/listing';
import { ownQueue } from '../../workflows/contract/names';
import { labelPairs, type Labels, type RunResult, type RunStatus } from '../../workflows/contract/run';
import { type Place, placeOf, TENDER_TYPE, TICKET_TYPE } from '../../workflows/contract/ticket';
import type { Tally, Usage } from '../../workflows/contract/usage';
import { GRPC, grpcCode, RunNotFoundError, unlessExpired, unlessGone } from '../support/service-errors';
import { type AgentRef, journal } from './journal';
import { readTree, type RunReport } from './report';

export interface RunSummary {
  id: string;
  agent: string;
  status: RunReport['status'];
  /** It has failed because its model gave up or asked a question. */
  blocked?: true;
  task: string;
  startedAt: string;
  /** Once the run has ended. */
  usage?: Usage;
  labels?: Labels;
  repo?: string;
  /** Once the run has ended. */
  pullRequestUrl?: string;
}

export interface ListOptions extends RunFilter {
  /** Default: 20. */
  limit?: number;
  /** Give only the first 300 characters of a long task, which spares reading its history. */
  shortTasks?: boolean;
}

/** A root as one of Temporal's entries has it. A run that was reset has several, all with one `identity`. */
export interface Root extends Omit<RunMemo, 'ending'>, Pick<RunSummary, 'agent' | 'status' | 'blocked'> {
  ref: AgentRef;
  identity: string;
  /** Once the run has ended. */
  tally?: Tally;
  pullRequestUrl?: string | null;
}

const READS_AT_ONCE = 16;

/** The roots on a task queue: those that are running, then the most recent. */
export async function listRuns(client: Client, taskQueue: string, options: ListOptions): Promise<RunSummary[]> {
  const { limit = 20, shortTasks, ...filter } = options;
  const latest = new Map<string, Root>();
  for await (const root of matchingRoots(client, candidates(client, taskQueue, checkedFilter(filter), limit), filter)) {
    if (!latest.has(root.identity) && latest.size < limit) latest.set(root.identity, root);
    if (latest.size >= limit) break;
  }
  return readAll(latest.values(), (root) => summarise(client, root, shortTasks));
}

export function checkedFilter<Filter extends RunFilter>(filter: Filter): Filter {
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
  return readEach(entries, async (info) => (isSubagent(info) ? undefined : rootIfMatching(client, info, filter)));
}

/** Reads history only for what the memo lacks. A run of the first release has no memo, nor has one before its first task. */
async function rootIfMatching(
  client: Client,
  info: WorkflowExecutionInfo,
  filter: RunFilter,
): Promise<Root | undefined> {
  const ref = { id: info.workflowId, lastRunId: info.runId };
  const { ending, ...memo } = memoOf(info) ?? (await memoFromHistory(client, ref));
  if (!matches(memo, filter)) return undefined;

  const root = { ...memo, ref, agent: info.type, identity: `${memo.startedAt} ${ref.id}` };
  const end = info.status.name === 'RUNNING' ? { status: 'running' as const } : await endOf(client, info, ref, ending);
  return filter.status === undefined || filter.status === end.status ? { ...root, ...end } : undefined;
}

/** Whether it has the filter's labels, and has started within its times. */
export function matches(own: Pick<RunMemo, 'labels' | 'startedAt'>, { labels = {}, since, until }: RunFilter): boolean {
  const startedAt = new Date(own.startedAt);
  const hasLabels = Object.entries(labels).every(([name, value]) => own.labels?.[name] === value);
  return hasLabels && !(since && startedAt < since) && !(until && startedAt >= until);
}

/** The roots that have published to a pull request, the latest first. */
export async function runsOfRequest(client: Client, taskQueue: string, place: Place): Promise<RunSummary[]> {
  const found: Root[] = [];
  const entries = readEach(candidates(client, taskQueue, {}), async (info) =>
    placeOf((await requestOf(client, info)) ?? '')?.id === place.id ? rootIfMatching(client, info, {}) : undefined,
  );
  for await (const root of entries) if (!found.some(({ identity }) => identity === root.identity)) found.push(root);
  return readAll(found, (root) => summarise(client, root, true));
}

/** The memo of an older release does not name the request, so the run's result is read. */
async function requestOf(client: Client, info: WorkflowExecutionInfo): Promise<string | null | undefined> {
  const url = memoOf(info)?.ending?.pullRequestUrl;
  if (url !== undefined || isSubagent(info) || info.status.name !== 'COMPLETED') return url;
  const result: unknown = await client.workflow.getHandle(info.workflowId, info.runId).result().catch(unlessGone);
  return (result as Partial<RunResult> | undefined)?.published?.pullRequestUrl;
}

export async function startEntry(client: Client, ref: AgentRef) {
  for await (const entry of journal(client, ref, { pageSize: 1 })) if (entry.kind === 'started') return entry;
  throw new RunNotFoundError(ref.id);
}

async function memoFromHistory(client: Client, ref: AgentRef): Promise<RunMemo> {
  const { input, at } = await startEntry(client, ref);
  const labels = labelsProblem(input.labels) ? undefined : input.labels;
  return { task: input.task, labels, ...whereOf(input), startedAt: at.toISOString() };
}

async function endOf(client: Client, info: WorkflowExecutionInfo, ref: AgentRef, ending: RunMemo['ending']) {
  // A run can be terminated or cancelled in the very moment in which it writes another ending.
  const shown = ending && EXECUTION_STATUSES[ending.status][0]?.toUpperCase().replace('CANCELED', 'CANCELLED');
  if (ending?.tally && shown === info.status.name) return ending;
  const { report } = await readTree(client, ref);
  return { status: report.status, tally: report, pullRequestUrl: report.published?.pullRequestUrl };
}

async function summarise(client: Client, root: Root, shortTasks = false): Promise<RunSummary> {
  const { ref, agent, status, blocked, startedAt, tally, labels, pullRequestUrl } = root;
  const { task } = root.taskCut && !shortTasks ? await memoFromHistory(client, ref) : root;
  const summary = { id: ref.id, agent, status, ...(blocked && { blocked }), task, startedAt };
  const repo = await repoOf(client, root);
  const places = { ...(repo && { repo }), ...(pullRequestUrl && { pullRequestUrl }) };
  return { ...summary, ...(tally && { usage: tally.usage }), ...(labels && { labels }), ...places };
}

/** A follow-up has the repo of the run that it follows. That run began earlier, which also ends a circle of ids. */
async function repoOf(client: Client, { repo, follows, startedAt }: RunMemo): Promise<string | undefined> {
  if (!follows) return repo;
  const info = await client.workflow.getHandle(follows).describe().catch(unlessGone);
  const earlier = info && memoOf(info);
  return earlier && earlier.startedAt < startedAt ? repoOf(client, earlier) : undefined;
}

/** All that `readEach` gives, as a list. */
export async function readAll<Item, Value>(
  items: Iterable<Item>,
  read: (item: Item) => Promise<Value | undefined>,
): Promise<Value[]> {
  const values: Value[] = [];
  for await (const value of readEach(items, read)) values.push(value);
  return values;
}

/**
 * Reads some items at a time, and keeps their order. It leaves out an item that gives nothing or whose history has
 * expired, since Temporal's list of workflows lags behind their deletion.
 */
async function* readEach<Item, Value>(
  items: AsyncIterable<Item> | Iterable<Item>,
  read: (item: Item) => Promise<Value | undefined>,
): AsyncGenerator<Value> {
  const group: Item[] = [];
  const readGroup = async () =>
    (await Promise.all(group.splice(0).map((item) => read(item).catch(unlessExpired)))).flatMap((value) => value ?? []);
  for await (const item of items) if (group.push(item) === READS_AT_ONCE) yield* await readGroup();
  yield* await readGroup();
}

export interface RunFilter {
  /** A run must have all of them. */
  labels?: Labels;
  status?: RunStatus | 'running';
  agent?: string;
  /** Started at this time or later. */
  since?: Date;
  /** Started before this time. */
  until?: Date;
}

/** What Temporal shows for each of our statuses. */
export const EXECUTION_STATUSES: Record<RunStatus | 'running', string[]> = {
  running: ['Running'],
  completed: ['Completed'],
  round_limit: ['Completed'],
  budget_exceeded: ['Completed'],
  truncated: ['Completed'],
  failed: ['Failed'],
  cancelled: ['Canceled'],
  terminated: ['Terminated', 'TimedOut'],
};

const LARGEST_PAGE = 1000;
/** A page holds this many entries for each root that is wanted, since subagents are listed too. */
const ENTRIES_PER_ROOT = 5;
/** Only such labels go into a query. Some databases search keywords as text, where other characters have a meaning. */
const PLAIN_PAIR = /^[\w.=/-]+$/;

export const quote = (text: string) => `'${text.replace(/['\\]/g, '\\$&')}'`;

export const onQueue = (taskQueue: string) =>
  `(TaskQueue = ${quote(taskQueue)} OR TaskQueue STARTS_WITH ${quote(ownQueue(taskQueue, ''))})`;

/** A run that a user's own workflow started has a parent too, but not a subagent's id. */
export function isSubagent(info: WorkflowExecutionInfo): boolean {
  return info.parentExecution !== undefined && !memoOf(info) && /\/\d+\.\d+$/.test(info.workflowId);
}

/**
 * The last Temporal run of each agent that may match: those that are running, then the most recent.
 * The server narrows them down as far as it can, and the caller judges each.
 */
export async function* candidates(
  client: Client,
  taskQueue: string,
  filter: RunFilter,
  wantedRoots = Infinity,
): AsyncGenerator<WorkflowExecutionInfo> {
  const isSelective = [filter.labels, filter.status, filter.until].some(Boolean);
  const pageSize = isSelective
    ? LARGEST_PAGE
    : Math.min(LARGEST_PAGE, Math.ceil(Math.max(wantedRoots, 20) * ENTRIES_PER_ROOT));
  const list = (clauses: string[]) => client.workflow.list({ query: clauses.join(' AND '), pageSize });
  const builtIn = builtInClauses(taskQueue, filter);
  const ours = attributeClauses(filter);
  try {
    yield* list([...builtIn, ...ours]);
  } catch (error) {
    // The namespace lacks our search attributes.
    if (ours.length === 0 || grpcCode(error) !== GRPC.invalidArgument) throw error;
    yield* list(builtIn);
  }
}

/** `until` is left to the caller: the last Temporal run of an agent that continued as new began later than the agent did. */
function builtInClauses(taskQueue: string, { status, agent, since }: RunFilter): string[] {
  return [
    onQueue(taskQueue),
    status
      ? `ExecutionStatus IN (${EXECUTION_STATUSES[status].map(quote).join(', ')})`
      : "ExecutionStatus != 'ContinuedAsNew'",
    ...[BATCH_TYPE, TICKET_TYPE, TENDER_TYPE].map((type) => `WorkflowType != ${quote(type)}`),
    ...(agent === undefined ? [] : [`WorkflowType = ${quote(agent)}`]),
    ...(since ? [`StartTime >= ${quote(since.toISOString())}`] : []),
  ];
}

/** A run with no status attribute is listed too: it is running, was terminated, or is older than the attributes. */
function attributeClauses({ status, labels }: RunFilter): string[] {
  const wanted = [
    ...(status ? [`${ATTRIBUTES.status.name} = ${quote(status)}`] : []),
    ...labelPairs(labels).flatMap((pair) =>
      PLAIN_PAIR.test(pair) ? `${ATTRIBUTES.labels.name} = ${quote(pair)}` : [],
    ),
  ];
  return wanted.length === 0 ? [] : [`((${wanted.join(' AND ')}) OR ${ATTRIBUTES.status.name} IS NULL)`];
}
