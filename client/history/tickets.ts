// Reads tickets and tenders from their memos, and finds what belongs to a web address.
import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import type { Labels } from '../../workflows/contract/run';
import {
  type Place,
  placeOf,
  TENDER_TYPE,
  type TendInput,
  TICKET_MEMO,
  TICKET_TYPE,
  type TicketMemo,
} from '../../workflows/contract/ticket';
import { addChild, emptyTally } from '../../workflows/contract/usage';
import { unlessExpired } from '../support/service-errors';
import { STATUSES } from './batches';
import { describeRun, inputOf } from './fetch';
import { checkedFilter, type ListOptions, matches, onQueue, quote, readAll } from './listing';
import { readTree } from './report';

export interface TicketReport extends Omit<TicketMemo, 'status'> {
  kind: 'ticket' | 'tender';
  id: string;
  /** `starting`: it has not looked at the forge yet. */
  status: TicketMemo['status'] | 'starting' | 'terminated';
  isOpen: boolean;
  taskQueue: string;
}

const KINDS: Record<string, TicketReport['kind']> = { [TICKET_TYPE]: 'ticket', [TENDER_TYPE]: 'tender' };

/** The latest execution of this id. Undefined if there is none, or if the id is a run's. */
export async function readTicket(client: Client, id: string): Promise<TicketReport | undefined> {
  const info = await describeRun(client, id).catch(unlessExpired);
  return info && reportOf(client, info);
}

async function reportOf(client: Client, info: Omit<WorkflowExecutionInfo, 'raw'>): Promise<TicketReport | undefined> {
  const { workflowId: id, runId, taskQueue, status, type, startTime } = info;
  const kind = Object.hasOwn(KINDS, type) && KINDS[type];
  if (!kind) return undefined;
  const memo = info.memo?.[TICKET_MEMO] as TicketMemo | undefined;
  const { url, plan } = memo ?? ((await inputOf(client, { id, runId })) as TendInput);
  const report: TicketReport = {
    ...{ kind, id, url, plan, taskQueue, isOpen: status.name === 'RUNNING', startedAt: startTime.toISOString() },
    ...{ status: 'starting', says: 'It has not looked at the forge yet.', runs: [], tally: emptyTally(), ...memo },
  };
  const ending = STATUSES[status.name];
  if (!ending || ending === 'completed' || ending === report.status) return report;
  // It was ended from outside, so its memo lacks that ending, and the cost of the run that was at work.
  for (const run of report.runs.filter((entry) => !entry.status)) {
    const last = (await readTree(client, { id: run.id }).catch(unlessExpired))?.report;
    if (!last) continue;
    Object.assign(run, { status: last.status === 'running' ? undefined : last.status, costUsd: last.usage.costUsd });
    report.tally = addChild(report.tally, last);
  }
  return { ...report, status: ending, says: `Its workflow has ended as ${ending}.`, away: undefined };
}

/** The latest execution of each id, which holds the whole bill: those that are open, then the most recent. */
async function* latestTickets(client: Client, clause: string): AsyncGenerator<TicketReport> {
  const types = `WorkflowType IN (${Object.keys(KINDS).map(quote).join(', ')})`;
  const query = `${clause} AND ${types} AND ExecutionStatus != 'ContinuedAsNew'`;
  const seen = new Set<string>();
  for await (const info of client.workflow.list({ query })) {
    const report = seen.has(info.workflowId) ? undefined : await reportOf(client, info).catch(unlessExpired);
    seen.add(info.workflowId);
    if (report) yield report;
  }
}

/** The labels of a ticket's runs. */
export function labelsOf({ id, url, plan }: TicketReport): Labels {
  return { ticket: id, repo: new URL(placeOf(url)?.repo ?? url).pathname.slice(1), ...plan.defaults?.labels };
}

/** Leaves out the label that a ticket gives its runs, and keeps a user's own of that name. */
export function withoutTicket(labels: Labels): Labels {
  const { ticket, ...others } = labels;
  return ticket?.startsWith('ticket:') ? others : labels;
}

export async function listTickets(client: Client, taskQueue: string, options: ListOptions): Promise<TicketReport[]> {
  const { limit = 20, agent, status } = checkedFilter(options);
  const found: TicketReport[] = [];
  for await (const ticket of latestTickets(client, onQueue(taskQueue))) {
    if (found.length >= limit || (status === 'running' && !ticket.isOpen)) break;
    const hasStatus = status === undefined || status === (ticket.isOpen ? 'running' : ticket.status);
    const hasAgent = agent === undefined || agent === ticket.plan.agent;
    if (hasStatus && hasAgent && matches({ ...ticket, labels: labelsOf(ticket) }, options)) found.push(ticket);
  }
  return found;
}

/** The tickets of a repository, on any task queue. */
export async function ticketsOf(client: Client, { repo }: Place): Promise<TicketReport[]> {
  const prefix = placeOf(`${repo}/issues/0`)?.id.slice(0, -1) ?? '';
  const found: TicketReport[] = [];
  for await (const ticket of latestTickets(client, `WorkflowId STARTS_WITH ${quote(prefix)}`)) {
    // The ids of a GitLab project below this one begin alike.
    if (/^(mr-)?\d+$/.test(ticket.id.slice(prefix.length))) found.push(ticket);
  }
  return found;
}

/** By an id or a web address. A request belongs to the ticket that has opened it, and an open ticket comes first. */
export async function findTicket(client: Client, idOrUrl: string): Promise<TicketReport | undefined> {
  const place = placeOf(idOrUrl);
  const own = await readTicket(client, place?.id ?? idOrUrl);
  if (own?.isOpen || place?.kind !== 'request') return own;
  const openers = await readAll(await ticketsOf(client, place), async ({ id, requestUrl, isOpen, runs }) => {
    // A run opens the request a moment before its ticket notes that.
    const run = isOpen && !requestUrl ? runs.at(-1) : undefined;
    const url = run ? (await readTree(client, { id: run.id })).report.published?.pullRequestUrl : requestUrl;
    return placeOf(url ?? '')?.id === place.id ? readTicket(client, id) : undefined;
  });
  return openers.find(({ isOpen }) => isOpen) ?? own ?? openers[0];
}
