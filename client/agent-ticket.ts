import { type Client, WorkflowFailedError } from '@temporalio/client';
import { LIMITS, startProblem } from '../workflows/contract/limits';
import { uiMarkdown } from '../workflows/contract/listing';
import type { RunInput } from '../workflows/contract/run';
import {
  AMEND,
  type Amendment,
  type Place,
  placeOf,
  POKE,
  TENDER_TYPE,
  type TendInput,
  TICKET_TYPE,
  type TicketPlan,
} from '../workflows/contract/ticket';
import { readAll, runsOfRequest, startEntry } from './history/listing';
import { findTicket, type TicketReport, ticketsOf, withoutTicket } from './history/tickets';
import { isNotFound, outlastOutage, unlessExpired, unlessGone } from './support/service-errors';

export interface TendOptions extends Omit<TicketPlan, 'agent'> {
  /** @internal */
  from?: TendInput['from'];
}

type Defaults = NonNullable<TicketPlan['defaults']>;

/** One ticket, or a repository's tender, whoever started it. Reading it needs no worker. */
export class AgentTicket {
  /** @internal */
  constructor(
    private readonly client: Client,
    readonly id: string,
  ) {}

  async report(): Promise<TicketReport> {
    const report = await outlastOutage(() => findTicket(this.client, this.id));
    if (!report) throw new Error(`There is no ticket "${this.id}" in this namespace, or its history has expired.`);
    return report;
  }

  /** Waits for the end, and for that of the tickets that a tender has cancelled. Every ending resolves. */
  async result(): Promise<TicketReport> {
    await this.report();
    await outlastOutage(() => this.client.workflow.getHandle(this.id).result()).catch((error: unknown) => {
      if (!(error instanceof WorkflowFailedError)) throw error;
    });
    const report = await this.report();
    if (report.kind === 'tender' && report.status === 'cancelled') {
      await readAll(await ticketsOf(this.client, checkedPlace(report.url)), async ({ id, isOpen }) => {
        const { raw } = isOpen ? await this.client.workflow.getHandle(id).describe() : {};
        if (raw?.workflowExtendedInfo?.cancelRequested) await new AgentTicket(this.client, id).result();
      });
    }
    return report;
  }

  /** Makes it look at the forge now. One that has ended is left as it is. */
  async poke(): Promise<void> {
    await this.client.workflow.getHandle(this.id).signal(POKE).catch(unlessGone);
  }

  /** Gives the text to the model of the next run, which starts as soon as no other is at work. */
  async steer(word: string): Promise<void> {
    if (!word.trim() || word.length > LIMITS.steeringMessage)
      throw new Error(`A message must have from 1 to ${LIMITS.steeringMessage} characters.`);
    if ((await this.report()).kind === 'tender') throw new Error('A tender has no runs. Steer one of its tickets.');
    try {
      await this.client.workflow.getHandle(this.id).signal<[Amendment]>(AMEND, { word });
    } catch (error) {
      throw isNotFound(error) ? new Error(`The ticket "${this.id}" has ended.`, { cause: error }) : error;
    }
  }

  /** Stops a ticket with its run, or a tender with its tickets. `result()` tells when they have stopped. */
  async cancel(): Promise<void> {
    await this.report();
    await this.client.workflow.getHandle(this.id).cancel().catch(unlessGone);
  }
}

/** The error does not repeat the address, which may hold a token. */
export function checkedPlace(url: string): Place {
  const place = placeOf(url);
  if (place) return place;
  throw new Error(
    'Expected the web address of a repository, an issue or a pull request, such as https://HOST/OWNER/NAME, with no credentials in it.',
  );
}

/** Throws unless a ticket could work with these options. Without a place, they are for a request that is yet to open. */
export function checkTendOptions(options: TendOptions, { kind, repo }: Partial<Place> = {}): void {
  const { maxCostUsd, pollSeconds, issueLabel, maxOpen, defaults = {}, from, ...others } = options;
  const { workspace, publish, labels } = defaults;
  const isAboveZero = (value: number) => Number.isFinite(value) && value > 0;
  const problem = [
    Object.keys(others).length > 0 && `There is no option ${Object.keys(others).join(', ')}. A run's go in "defaults".`,
    !isAboveZero(maxCostUsd) && 'A ticket needs a budget above 0 (maxCostUsd, or --max-cost).',
    !isAboveZero(pollSeconds ?? 1) && 'The pace (pollSeconds, or --poll) must be a number above 0.',
    issueLabel !== undefined && !/^\S(.{0,253}\S)?$/.test(issueLabel) && "The issues' label must be one line of text.",
    maxOpen !== undefined && !(Number.isInteger(maxOpen) && maxOpen > 0) && 'maxOpen must be a whole number above 0.',
    maxOpen !== undefined && kind !== 'repo' && 'A limit on open tickets needs the address of a repository.',
    kind === 'request' && (workspace?.ref ?? publish?.branch) && 'A pull request has its branch and its base already.',
    startProblem({ task: '-', workspace: { repo: workspace?.repo ?? repo ?? '' }, labels }),
  ].find(Boolean);
  if (problem) throw new Error(problem);
}

/** A workflow that is open already takes over what the caller has given, and keeps the rest. */
export async function startTending(
  client: Client,
  { taskQueue, agent, url }: { taskQueue: string; agent: string; url: string },
  options: TendOptions,
): Promise<AgentTicket> {
  const place = checkedPlace(url);
  checkTendOptions(options, place);
  const found = await findTicket(client, url);
  const open = found?.isOpen ? found : undefined;
  const [last] =
    !open && !options.from && place.kind === 'request' ? await runsOfRequest(client, taskQueue, place) : [];
  const earlier = last && (await inheritedFrom(client, last.id));

  const { from = earlier && { id: earlier.id }, ...given } = options;
  const plan = { ...given, agent, defaults: overlaid(open?.plan.defaults ?? earlier?.defaults, given.defaults) };
  const id = open?.id ?? place.id;
  await client.workflow.signalWithStart(place.kind === 'repo' ? TENDER_TYPE : TICKET_TYPE, {
    workflowId: id,
    taskQueue,
    args: [{ url: open?.url ?? place.url, plan, from } satisfies TendInput],
    signal: AMEND,
    signalArgs: [{ plan: defined(plan) } satisfies Amendment],
    staticSummary: uiMarkdown(place.url),
  });
  return new AgentTicket(client, id);
}

const defined = <Fields extends object>(fields?: Fields) =>
  Object.fromEntries(Object.entries(fields ?? {}).filter(([, value]) => value !== undefined)) as Fields;

/** `own` wins, field by field. */
function overlaid(base: Defaults = {}, own: Defaults = {}): Defaults {
  const groups = (['workspace', 'publish', 'labels'] as const).map((name) => {
    const group = { ...base[name], ...defined(own[name]) };
    return [name, Object.keys(group).length > 0 ? group : undefined] as const;
  });
  return defined({ ...base, ...defined(own), ...Object.fromEntries(groups) });
}

/** What a run was given, or the runs that it follows up, and what therefore holds for its request's later runs. */
export async function defaultsFrom(client: Client, input: RunInput): Promise<Defaults> {
  const { setup, check, checkFiles, review, maxToolRounds, from, labels = {} } = input;
  const { repo, subdir } = (input.workspace ?? {}) as { repo?: string; subdir?: string };
  const own = { setup, check, checkFiles, review, maxToolRounds, workspace: { repo, subdir } };
  const earlier = from && (await inheritedFrom(client, from.id));
  return overlaid(earlier?.defaults, { ...own, labels: withoutTicket(labels) });
}

/** A run that only publishes cannot be followed up, so `id` is that of the run whose work it has published. */
async function inheritedFrom(client: Client, id: string): Promise<{ id: string; defaults: Defaults } | undefined> {
  const input = (await startEntry(client, { id }).catch(unlessExpired))?.input;
  return input && { id: input.from?.publishOnly ? input.from.id : id, defaults: await defaultsFrom(client, input) };
}
