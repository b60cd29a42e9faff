import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import { BATCH_TYPE } from '../workflows/contract/batch';
import { ATTRIBUTES, RUN_MEMO, type RunMemo } from '../workflows/contract/listing';
import { ownQueue } from '../workflows/contract/names';
import { labelPairs, type Labels, type RunStatus } from '../workflows/contract/run';
import { GRPC, grpcCode } from './service-errors';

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
/** Subagents take up entries too. */
const ENTRIES_PER_ROOT = 5;
/** Some databases search a list of keywords as they search text, where other characters have a meaning. */
const PLAIN_PAIR = /^[\w.=/-]+$/;

export const quote = (text: string) => `'${text.replace(/['\\]/g, '\\$&')}'`;

export const onQueue = (taskQueue: string) =>
  `(TaskQueue = ${quote(taskQueue)} OR TaskQueue STARTS_WITH ${quote(ownQueue(taskQueue, ''))})`;

export const cardOf = ({ memo }: WorkflowExecutionInfo) => memo?.[RUN_MEMO] as RunMemo | undefined;

/** A run that a user's own workflow started has a parent too, but not a subagent's id. */
export function isSubagent(info: WorkflowExecutionInfo): boolean {
  return info.parentExecution !== undefined && !cardOf(info) && /\/\d+\.\d+$/.test(info.workflowId);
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

/** No `until`: the last Temporal run of an agent that continued as new began later than the agent did. */
function builtInClauses(taskQueue: string, { status, agent, since }: RunFilter): string[] {
  return [
    onQueue(taskQueue),
    status
      ? `ExecutionStatus IN (${EXECUTION_STATUSES[status].map(quote).join(', ')})`
      : "ExecutionStatus != 'ContinuedAsNew'",
    `WorkflowType != ${quote(BATCH_TYPE)}`,
    ...(agent === undefined ? [] : [`WorkflowType = ${quote(agent)}`]),
    ...(since ? [`StartTime >= ${quote(since.toISOString())}`] : []),
  ];
}

/** What has no status attribute is running, was terminated, or ended before the namespace had the attributes. */
function attributeClauses({ status, labels }: RunFilter): string[] {
  const wanted = [
    ...(status ? [`${ATTRIBUTES.status.name} = ${quote(status)}`] : []),
    ...labelPairs(labels).flatMap((pair) =>
      PLAIN_PAIR.test(pair) ? `${ATTRIBUTES.labels.name} = ${quote(pair)}` : [],
    ),
  ];
  return wanted.length === 0 ? [] : [`((${wanted.join(' AND ')}) OR ${ATTRIBUTES.status.name} IS NULL)`];
}
