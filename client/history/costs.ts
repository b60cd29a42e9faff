import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import { labelPairs } from '../../workflows/contract/run';
import {
  addBill,
  addUsage,
  type Bill,
  emptyUsage,
  type Tally,
  totalTokens,
  type Usage,
} from '../../workflows/contract/usage';
import { type AgentRef, ExpiredTreeError, visitTree } from './journal';
import { candidates, checkedFilter, isSubagent, matchingRoots, readAll, type Root, type RunFilter } from './listing';
import { readTree } from './report';
import { labelsOf, listTickets, type TicketReport, withoutTicket } from './tickets';

export interface CostOptions extends Omit<RunFilter, 'status'> {
  /** `agent` (the default), `model`, `day`, `label` for all labels together, or a label's key, also as `label:KEY`. */
  by?: string;
}

export interface CostTotal {
  runs: number;
  usage: Usage;
  unmeteredCalls: number;
  unpricedCalls: number;
  /** Runs that spent more before a Reset than their histories still tell. */
  incompleteRuns: number;
  /** Left out where no ticket has had a run. */
  tickets?: TicketTotal;
}

/** Of the tickets that had a run. Their cost is that of their runs, so it adds nothing to `usage`. */
export type TicketTotal = ReturnType<typeof sumTickets>;

export interface CostReport {
  by: string;
  /** `key` is null for runs that lack the label, and for spend whose model was not recorded. */
  groups: (CostTotal & { key: string | null })[];
  total: CostTotal;
}

interface Spend {
  root: Root;
  tally: Tally;
  isIncomplete: boolean;
}

/** What the roots on a task queue have spent with their descendants, those that are running included. */
export async function sumCosts(client: Client, taskQueue: string, options: CostOptions): Promise<CostReport> {
  const { by = 'agent', ...filter } = options;
  const withResetSubagents = new Set<string>();
  const entries = notingResets(candidates(client, taskQueue, checkedFilter(filter)), withResetSubagents);
  const runs = new Map<string, [Root, ...Root[]]>();
  for await (const root of matchingRoots(client, entries, filter)) {
    if (!runs.get(root.identity)?.push(root)) runs.set(root.identity, [root]);
  }

  const tickets = (await listTickets(client, taskQueue, { ...filter, limit: Infinity })).filter(
    (it) => it.runs.length > 0,
  );
  const groups = new Map<string | null, CostTotal>();
  let total = emptyTotal();
  for (const spend of await readAll(runs.values(), (roots) => spendOf(client, roots))) {
    spend.isIncomplete ||= withResetSubagents.has(spend.root.ref.id);
    // The run that has handed its request to a ticket lacks that ticket's labels.
    const heir = tickets.find((ticket) => ticket.runs[0]?.id === spend.root.ref.id);
    if (heir) spend.root.labels = { ...labelsOf(heir), ...spend.root.labels };
    total = add(total, spend, spend.tally);
    const shares = by === 'model' ? modelShares(spend.tally) : [[keyOf(spend.root, by), spend.tally] as const];
    for (const [key, share] of shares) groups.set(key, add(groups.get(key) ?? emptyTotal(), spend, share));
  }
  const keyOfTicket = (it: TicketReport) => keyOf({ ...it, agent: it.plan.agent, labels: labelsOf(it) }, by);
  for (const key of new Set(by === 'model' ? [] : tickets.map(keyOfTicket))) {
    const own = tickets.filter((ticket) => keyOfTicket(ticket) === key);
    groups.set(key, { ...(groups.get(key) ?? emptyTotal()), tickets: sumTickets(own) });
  }
  if (tickets.length > 0) total.tickets = sumTickets(tickets);
  const rows = [...groups].map(([key, sum]) => ({ key, ...sum }));
  const byKey = (a: (typeof rows)[number], b: typeof a) => (a.key ?? '').localeCompare(b.key ?? '', 'en');
  const byCost = (a: CostTotal, b: CostTotal) => (b.usage.costUsd ?? 0) - (a.usage.costUsd ?? 0);
  return { by, groups: rows.sort((a, b) => (by === 'day' ? 0 : byCost(a, b)) || byKey(a, b)), total };
}

/** A Reset copies a history up to some point. What the earlier Temporal runs spent beyond that is added. */
async function spendOf(client: Client, [root, ...abandoned]: [Root, ...Root[]]): Promise<Spend> {
  let tally = root.tally ?? (await readTree(client, root.ref)).report;
  if (abandoned.length === 0) return { root, tally, isIncomplete: false };
  try {
    const counted = new Set((await billsOf(client, root.ref)).keys());
    for (const { ref } of abandoned) {
      for (const [call, { bill, model }] of await billsOf(client, ref)) {
        if (!counted.has(call)) tally = addBill(tally, bill, model);
        counted.add(call);
      }
    }
    return { root, tally, isIncomplete: false };
  } catch (error) {
    if (!(error instanceof ExpiredTreeError)) throw error;
    return { root, tally, isIncomplete: true };
  }
}

/** Each model call of a tree, by its time, turn and agent. A call that a Reset has copied keeps all three. */
async function billsOf(client: Client, root: AgentRef) {
  const bills = new Map<string, { bill: Bill; model?: string }>();
  await visitTree(client, root, (id) => (entry) => {
    if (entry.kind === 'modelEnded') bills.set(`${entry.at.getTime()} ${entry.input.turn} ${id}`, entry);
  });
  return bills;
}

/** Passes the entries on, and notes the root of each subagent that was reset by itself: it is listed twice. */
async function* notingResets(entries: AsyncIterable<WorkflowExecutionInfo>, rootIds: Set<string>) {
  const seen = new Set<string>();
  for await (const info of entries) {
    if (isSubagent(info)) {
      const name = `${info.parentExecution?.runId ?? ''} ${info.workflowId}`;
      if (seen.has(name)) rootIds.add(info.workflowId.replace(/(\/\d+\.\d+)+$/, ''));
      seen.add(name);
    }
    yield info;
  }
}

type Share = Pick<Tally, 'usage' | 'unmeteredCalls' | 'unpricedCalls'>;

function keyOf({ agent, startedAt, labels = {} }: Pick<Root, 'agent' | 'startedAt' | 'labels'>, by: string) {
  if (by === 'agent') return agent;
  if (by === 'day') return startedAt.slice(0, 10);
  if (by === 'label') return labelPairs(withoutTicket(labels)).sort().join(', ') || null;
  const key = by.replace(/^label[:=]/, '');
  return Object.hasOwn(labels, key) ? (labels[key] ?? null) : null;
}

/** The share is of the tickets that have ended, and the cost per merged request is all spend, also on the others. */
function sumTickets(tickets: TicketReport[]) {
  const costOf = (some: TicketReport[]) => some.reduce((sum, { tally }) => sum + (tally.usage.costUsd ?? 0), 0);
  const mergedOnes = tickets.filter(({ status }) => status === 'merged');
  // A request may have had its issue's ticket, and then one of its own.
  const titles = new Map(mergedOnes.map(({ url, requestUrl = url, title }) => [requestUrl, title]));
  const requests = [...titles].map(([url, title]) => {
    return { url, title, costUsd: costOf(tickets.filter((ticket) => (ticket.requestUrl ?? ticket.url) === url)) };
  });
  const ended = tickets.filter(({ isOpen, status }) => !isOpen || status === 'merged').length;
  const [merged, costUsd] = [requests.length, costOf(tickets)];
  const mergedShare = ended > 0 ? merged / ended : undefined;
  const costPerMergedUsd = merged > 0 ? costUsd / merged : undefined;
  return { count: tickets.length, ended, merged, mergedShare, costUsd, costPerMergedUsd, requests };
}

/** Calls with no usage or no price are not kept by model, so only the total counts them. */
function modelShares({ usage, usageByModel = {} }: Tally): [string | null, Share][] {
  const known = Object.values(usageByModel).reduce(addUsage, emptyUsage());
  const rest = { ...usage };
  for (const name of Object.keys(usage) as (keyof Usage)[]) rest[name] = (usage[name] ?? 0) - (known[name] ?? 0);
  const shares: [string | null, Usage][] = Object.entries(usageByModel);
  if (totalTokens(rest) > 0) shares.push([null, rest]);
  return shares.map(([model, share]) => [model, { usage: share, unmeteredCalls: 0, unpricedCalls: 0 }]);
}

function emptyTotal(): CostTotal {
  return { runs: 0, usage: emptyUsage(), unmeteredCalls: 0, unpricedCalls: 0, incompleteRuns: 0 };
}

function add(total: CostTotal, { isIncomplete }: Spend, share: Share): CostTotal {
  return {
    runs: total.runs + 1,
    usage: addUsage(total.usage, share.usage),
    unmeteredCalls: total.unmeteredCalls + share.unmeteredCalls,
    unpricedCalls: total.unpricedCalls + share.unpricedCalls,
    incompleteRuns: total.incompleteRuns + Number(isIncomplete),
  };
}
