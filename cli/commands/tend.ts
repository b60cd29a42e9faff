// Starts a ticket or a tender, and follows one.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { AgentClient } from '../../client/agent-client';
import { type AgentTicket, checkedPlace, checkTendOptions } from '../../client/agent-ticket';
import { explainPending, isPolled } from '../../client/history/pending';
import { findTicket, type TicketReport, ticketsOf } from '../../client/history/tickets';
import { pastable } from '../../workflows/contract/names';
import type { Flags } from '../flags';
import { renderTicket, stateOf } from '../render/tickets';
import { repoOf, runOptionsOf } from '../run-input';
import { type CommandContext, connect, noAgent, resumedSettings, uiLink, warnOfWorkerFlags } from '../settings';
import { asUsage, EXIT, exitCodeOf, print, printAnswer, printError, UsageError, warn } from '../terminal';
import { checkAgent, forgetLaunch, isServed, launchOfQueue, rootsOf, startOwnWorker, withOwnWorker } from '../worker';

const FIRST_LOOK_MS = 20_000;
const PAUSE_MS = { ticket: 1000, tender: 3000 };

export async function tend(flags: Flags, url = ''): Promise<number> {
  const { maxCost: maxCostUsd = 0, poll: pollSeconds, issueLabel, maxOpen, ref, subdir, detach } = flags;
  const workspace = { repo: flags.repo && repoOf(flags.repo), ref, subdir };
  const defaults = { ...(await runOptionsOf({ ...flags, maxCost: undefined })), workspace };
  const options = { maxCostUsd, pollSeconds, issueLabel, maxOpen, defaults };
  await asUsage(() => checkTendOptions(options, checkedPlace(url)));
  const context = await connect(flags);
  const found = await findTicket(context.client, url);
  const open = found?.isOpen ? found : undefined;
  const agent = flags.agent ?? (flags.baseUrl ? undefined : open?.plan.agent) ?? context.agents[0]?.id;
  if (agent === undefined) throw noAgent();
  const begin = (runs: AgentClient) => asUsage(() => runs.tend(agent, url, options));

  if (!context.server.embedded || detach) warnOfWorkerFlags(flags);
  else if (!open) {
    checkAgent(context, agent);
    const roots = await asUsage(() => rootsOf({ task: '', workspace: { repo: workspace.repo ?? url } }));
    return withOwnWorker(context, { name: checkedPlace(url).id, roots }, begin, followTicket);
  }
  if (!detach) return resumeTicket(context, await begin(context.runs));
  if (context.server.embedded && !(await isServed(open?.taskQueue ?? flags.taskQueue))) {
    const advice = open ? 'Leave it out' : 'Start "cyberine dev" first, or set TEMPORAL_ADDRESS, or leave it out';
    throw new UsageError(`--detach needs a worker that stays, and the embedded server has none for this. ${advice}.`);
  }
  return awaitFirstLook(context, await begin(context.runs), maxCostUsd);
}

/** A place that cannot be tended is refused at the first look, and nobody would see that after a detach. */
async function awaitFirstLook(context: CommandContext, ticket: AgentTicket, maxCostUsd: number): Promise<number> {
  let report = await ticket.report();
  const hasWorker = await isPolled(context.client, report.taskQueue, 'workflow');
  if (!hasWorker) warn(`No worker polls the task queue "${report.taskQueue}". It begins when one does.`);
  const isDue = ({ isOpen, status, plan }: TicketReport) =>
    isOpen && (status === 'starting' || plan.maxCostUsd !== maxCostUsd);
  for (
    const deadline = Date.now() + FIRST_LOOK_MS;
    hasWorker && isDue(report) && Date.now() < deadline;
    await sleep(200)
  )
    report = await ticket.report();
  printTicket(context, report);
  return exitCodeOf(report.status !== 'failed');
}

/** Follows it. On the embedded server it starts the ticket's own worker again, unless another command has that. */
export async function resumeTicket(context: CommandContext, ticket: AgentTicket): Promise<number> {
  const { taskQueue, isOpen, plan } = await ticket.report();
  if (!isOpen || !context.server.embedded || (await isServed(taskQueue))) return followTicket(context, ticket);
  const launch = await launchOfQueue(taskQueue);
  const resumed = { ...context, ...(await resumedSettings(context.flags, launch)) };
  checkAgent(resumed, plan.agent);
  const worker = await startOwnWorker(resumed, launch ?? { taskQueue, roots: [] });
  return followTicket(context, ticket).finally(() => worker.stop());
}

/** Ctrl-C only stops the following, since a ticket is meant to outlive a terminal. */
async function followTicket(context: CommandContext, ticket: AgentTicket): Promise<number> {
  process.removeAllListeners('SIGINT');
  const code = await Promise.race([watchTicket(context, ticket, printError), once(process, 'SIGINT')]);
  if (typeof code === 'number') return forgetLaunch(ticket.id).then(() => code);
  const id = pastable(ticket.id);
  const outlook = context.server.embedded ? `goes on while a worker runs, as with "cyberine resume ${id}"` : 'goes on';
  printError(`Stopped following. It ${outlook}. "cyberine cancel ${id}" ends it.`);
  return EXIT.interrupted;
}

/** Logs each change until the end, for a tender also those of its tickets, and then prints the result. */
export async function watchTicket(context: CommandContext, ticket: AgentTicket, log = print): Promise<number> {
  const { client, flags } = context;
  const last = new Map<string, string>();
  for (let own = await ticket.report(); own.isOpen; own = await ticket.report()) {
    const others = own.kind === 'tender' ? await ticketsOf(client, checkedPlace(own.url)).catch(() => []) : [];
    const pending = await explainPending(client, own.id).catch(() => undefined);
    for (const report of [own, ...others.filter(({ id, isOpen }) => isOpen || last.has(id))]) {
      const text = `${report.id}  ${report === own && pending ? `waiting: ${pending}` : stateOf(report)}`;
      const line = flags.json && log === print ? JSON.stringify(report) : text;
      if (last.get(report.id) !== line) log(line);
      last.set(report.id, line);
    }
    await sleep(PAUSE_MS[own.kind]);
  }
  return exitCodeOf(printTicket(context, await ticket.result()).status === 'merged');
}

export function printTicket(context: CommandContext, report: TicketReport): TicketReport {
  const link = uiLink(context, report.id);
  printAnswer(context.flags, { ...report, uiUrl: link }, renderTicket(report, link));
  return report;
}

/** Undefined if the id is a run's or a batch's. */
export async function ticketNamed({ runs }: CommandContext, idOrUrl: string): Promise<AgentTicket | undefined> {
  const ticket = await runs.findTicket(idOrUrl);
  if (!ticket && isAddress(idOrUrl)) throw new Error(`No ticket tends ${checkedPlace(idOrUrl).url}.`);
  return ticket;
}

export const isAddress = (text: string) => /^https?:\/\//i.test(text);
