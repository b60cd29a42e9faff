import { checkedPlace } from '../../client/agent-ticket';
import type { CostReport, CostTotal, TicketTotal } from '../../client/history/costs';
import { checkedFilter, type RunSummary, runsOfRequest } from '../../client/history/listing';
import { explainPending } from '../../client/history/pending';
import { flatten } from '../../client/history/report';
import { findTicket, type TicketReport, ticketsOf, withoutTicket } from '../../client/history/tickets';
import { unlessExpired } from '../../client/support/service-errors';
import { shortName } from '../../workflows/contract/listing';
import { labelPairs } from '../../workflows/contract/run';
import { totalTokens } from '../../workflows/contract/usage';
import { oneLine } from '../../workflows/support/text';
import { findBatch, showBatch, watchBatch } from '../batch/follow';
import type { Flags } from '../flags';
import { follow } from '../follow';
import { forReader } from '../for-reader';
import { cost, csv, linesOf, renderMessage, renderResult, renderTree, table } from '../render/results';
import { renderTicket, renderTickets } from '../render/tickets';
import { type CommandContext, connect, uiLink } from '../settings';
import { asUsage, exitCodeOf, print, printAnswer, printJson, UsageError } from '../terminal';
import { isAddress, ticketNamed, watchTicket } from './tend';

export async function show(flags: Flags, id = ''): Promise<void> {
  const context = await connect(flags);
  const ticket = await findTicket(context.client, id);
  if (ticket || isAddress(id)) return showPlace(context, ticket?.url ?? id, ticket);
  const batch = await findBatch(context, id);
  if (batch) return showBatch(context, batch);
  const run = context.runs.attach(id);
  const report = (await forReader(context, id))(await run.report());
  const transcript = flags.transcript ? await run.transcript() : undefined;
  if (flags.json) return printJson({ ...report, transcript });
  for (const message of transcript ?? []) print(`${renderMessage(message)}\n`);
  const child = flatten(report)[1];
  if (transcript && child) print(`A subagent has its own conversation: cyberine show ${child.id} --transcript\n`);
  print(renderResult(report, uiLink(context, id), renderTree(report)));
  if (report.labels) print(`labels:  ${labelPairs(report.labels).join(', ')}`);
  if (flatten(report).some(({ wasReset }) => wasReset)) {
    print('These totals leave out what a Reset took back. See "cyberine costs".');
  }
}

/** A ticket's story, a tender's tickets, and the runs of a pull request that no ticket has listed. */
async function showPlace(context: CommandContext, url: string, ticket?: TicketReport): Promise<void> {
  const { client, flags } = context;
  if (flags.csv ?? flags.transcript) throw new UsageError('--csv is for a batch, and --transcript for a run.');
  const place = await asUsage(() => checkedPlace(ticket?.requestUrl ?? url));
  const tickets = place.kind === 'repo' ? await ticketsOf(client, place) : [];
  const all = place.kind === 'request' ? await runsOfRequest(client, flags.taskQueue, place) : [];
  const runs = all.filter(({ id }) => !ticket?.runs.some((run) => run.id === id)).reverse();
  if (!ticket && tickets.length + runs.length === 0)
    throw new Error(
      `No ticket tends ${place.url}, and no run on the task queue "${flags.taskQueue}" has published there.`,
    );
  const waiting = ticket?.isOpen ? await explainPending(client, ticket.id) : undefined;
  const last = ticket?.runs.find(({ status }) => !status);
  const atWork = last && (await context.runs.attach(last.id).report().catch(unlessExpired));
  const text = linesOf(
    runs.length > 0 && `${renderRuns(runs)}\n`,
    tickets.length > 0 && `${renderTickets(tickets)}\n`,
    ticket ? renderTicket(ticket, uiLink(context, ticket.id)) : `No ticket or tender has ${place.url}.`,
    waiting && `waiting: ${oneLine(waiting, 2000)}`,
    atWork && `\n${renderTree(atWork)}`,
  );
  printAnswer(flags, { url: place.url, runs, ...ticket, otherRuns: ticket && runs, tickets, waiting }, text);
}

export async function watch(flags: Flags, id = ''): Promise<number> {
  const context = await connect(flags);
  const ticket = await ticketNamed(context, id);
  if (ticket) return watchTicket(context, ticket);
  const batch = await findBatch(context, id);
  if (batch) return watchBatch(context, batch);
  const run = context.runs.attach(id);
  if (flags.json) for await (const event of run.events()) printJson(event);
  else await follow(context, run, process.stdout, false);
  const result = (await forReader(context, id))(await run.result());
  if (!flags.json) print(`\n${renderResult(result, uiLink(context, id))}`);
  return exitCodeOf(result.status === 'completed');
}

const filterOf = ({ label: labels, status, agent, since, until }: Flags) =>
  asUsage(() => checkedFilter({ labels, status, agent, since, until }));

export async function list(flags: Flags): Promise<void> {
  const filter = await filterOf(flags);
  const client = (await connect(flags)).runs;
  const options = { ...filter, limit: flags.limit, shortTasks: !flags.json };
  const [runs, tickets] = await Promise.all([client.list(options), client.tickets(options)]);
  const such = Object.values(filter).some(Boolean) ? 'such ' : '';
  const none = `There are no ${such}runs on the task queue "${flags.taskQueue}".`;
  const text = linesOf(tickets.length > 0 && `${renderTickets(tickets)}\n`, runs.length > 0 ? renderRuns(runs) : none);
  printAnswer(flags, [...runs, ...tickets], text);
}

/** Each of these columns is shown if any run has something in it. */
const OPTIONAL_COLUMNS: Record<string, (run: RunSummary) => string> = {
  REPO: ({ repo = '' }) => oneLine(shortName(repo), 50),
  REQUEST: ({ pullRequestUrl = '' }) => oneLine(pullRequestUrl, 200),
  LABELS: ({ labels = {} }) => oneLine(labelPairs(withoutTicket(labels)).join(', '), 40),
};

function renderRuns(runs: RunSummary[]): string {
  const optional = Object.entries(OPTIONAL_COLUMNS).filter(([, cell]) => runs.some(cell));
  const rows = runs.map((run) => [
    ...[run.id, run.agent, run.blocked ? 'blocked' : run.status, run.startedAt.replace(/\.\d+/, '')],
    ...[run.usage ? `${totalTokens(run.usage)}` : '-', cost(run.usage)],
    ...optional.map(([, cell]) => cell(run) || '-'),
    oneLine(run.task, 60),
  ]);
  const heading = ['RUN', 'AGENT', 'STATUS', 'STARTED', 'TOKENS', 'COST', ...optional.map(([name]) => name), 'TASK'];
  return table([heading, ...rows]);
}

export async function costs(flags: Flags): Promise<void> {
  const filter = await filterOf(flags);
  const report = await (await connect(flags)).runs.costs({ ...filter, by: flags.by });
  printAnswer(flags, report, flags.csv ? costsAsCsv(report) : costsAsTable(report));
}

function costsAsTable({ by, groups, total }: CostReport): string {
  const row = (name: string, { runs, usage }: CostTotal) => [name, `${runs}`, `${totalTokens(usage)}`, cost(usage)];
  const rows = groups.map((group) => row(group.key ?? (by === 'model' ? '(unknown)' : '(none)'), group));
  const gaps: [number, string][] = [
    [total.unpricedCalls, 'Calls with no known price, in the tokens but not in the cost'],
    [total.unmeteredCalls, 'Calls that were sent but brought no usage, in no total'],
    [total.incompleteRuns, 'Runs that spent more before a Reset than is counted here'],
  ];
  return [
    table([[by.toUpperCase(), 'RUNS', 'TOKENS', 'COST'], ...rows, row('total', total)]),
    ...gaps.flatMap(([count, gap]) => (count > 0 ? `${gap}: ${count}` : [])),
    ...(total.tickets ? ['', ticketsAsTable(by, [...groups, { ...total, key: 'total' }], total.tickets)] : []),
  ].join('\n');
}

function ticketsAsTable(by: string, groups: CostReport['groups'], { requests }: TicketTotal): string {
  const rows = groups.flatMap(({ key, tickets }) => {
    if (!tickets) return [];
    const { count, ended, merged, mergedShare, costPerMergedUsd: costUsd } = tickets;
    const share = mergedShare === undefined ? '-' : `${merged} of ${ended} ended (${Math.round(100 * mergedShare)}%)`;
    return [[key ?? '(none)', `${count}`, share, cost(tickets), cost({ costUsd })]];
  });
  const merged = requests.map((request) => [
    oneLine(request.url, 300),
    cost(request),
    oneLine(request.title ?? '', 60),
  ]);
  return linesOf(
    'Tickets that had a run. Their cost is that of their runs, and no further spend.',
    table([[by.toUpperCase(), 'TICKETS', 'MERGED', 'COST', 'COST PER MERGED'], ...rows]),
    merged.length > 0 && `\n${table([['MERGED REQUEST', 'COST', 'TITLE'], ...merged])}`,
  );
}

const TICKET_COLUMNS: Record<string, (total: TicketTotal) => string | number | undefined> = {
  tickets: ({ count }) => count,
  endedTickets: ({ ended }) => ended,
  merged: ({ merged }) => merged,
  mergedShare: ({ mergedShare }) => mergedShare?.toFixed(4),
  costPerMergedUsd: ({ costPerMergedUsd }) => costPerMergedUsd?.toFixed(6),
  mergedRequests: ({ requests }) => requests.map(({ url, costUsd }) => `${url} ${costUsd.toFixed(6)}`).join(', '),
};

/** The CSV has no row for the total, which a sum over the column would count again. */
export function costsAsCsv({ by, groups }: CostReport): string {
  const tokens = ['inputTokens', 'outputTokens', 'cacheReadTokens', 'cacheWriteTokens'] as const;
  const gaps = ['unpricedCalls', 'unmeteredCalls', 'incompleteRuns'] as const;
  const ofTickets = groups.some(({ tickets }) => tickets) ? TICKET_COLUMNS : {};
  const rows = groups.map((group) => [
    ...[group.key ?? '', group.runs, ...tokens.map((name) => group.usage[name])],
    ...[group.usage.costUsd?.toFixed(6), ...gaps.map((name) => group[name])],
    ...Object.values(ofTickets).map((cell) => group.tickets && cell(group.tickets)),
  ]);
  const heading = [by, 'runs', ...tokens, 'costUsd', ...gaps, ...Object.keys(ofTickets)];
  return csv([heading, ...rows]);
}
