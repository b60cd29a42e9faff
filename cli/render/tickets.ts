// Titles and reasons come from a forge, so each is held to one line and cannot pass for a line of ours.
import type { TicketReport } from '../../client/history/tickets';
import { oneLine } from '../../workflows/support/text';
import { cost, linesOf, table } from './results';

const spendOf = ({ kind, tally, plan }: TicketReport) =>
  kind === 'tender' ? `$${plan.maxCostUsd} for each` : `${cost({ costUsd: 0, ...tally.usage })} of $${plan.maxCostUsd}`;

export const stateOf = ({ status, says, away }: TicketReport) =>
  oneLine(`${status}. ${says}${away && away !== says ? ` Held up by the forge: ${away}` : ''}`, Infinity);

export function renderTickets(tickets: TicketReport[]): string {
  const rows = tickets.map((ticket) => {
    const { id, status, away, runs, title, says } = ticket;
    return [
      id,
      away ? `${status} (forge away)` : status,
      `${runs.length}`,
      spendOf(ticket),
      oneLine(title ?? says, 70),
    ];
  });
  return table([['TICKET', 'STATUS', 'RUNS', 'COST', 'TITLE'], ...rows]);
}

export function renderTicket(ticket: TicketReport, link?: string): string {
  const { kind, id, url, title, requestUrl, runs } = ticket;
  const rows = runs.map((run) => [run.id, run.status ?? 'running', cost(run), oneLine(run.reason, 80)]);
  return linesOf(
    rows.length > 0 && `${table([['RUN', 'STATUS', 'COST', 'REASON'], ...rows])}\n`,
    `${kind}:  ${id}`,
    title && `title:   ${oneLine(title, 200)}`,
    `tends:   ${url}`,
    requestUrl && `request: ${oneLine(requestUrl, Infinity)}`,
    `status:  ${stateOf(ticket)}`,
    `spend:   ${spendOf(ticket)}${runs.some(({ status }) => !status) ? ', before the run that is at work' : ''}`,
    link && `UI:      ${link}`,
  );
}
