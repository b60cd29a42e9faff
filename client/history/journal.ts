import type { Client } from '@temporalio/client';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { optionalTsToDate } from '@temporalio/common/time';
import { TICKET_TYPE } from '../../workflows/contract/ticket';
import { RunNotFoundError } from '../support/service-errors';
import { Decoder } from './decoder';
import type { Entry } from './entries';
import { chainOf, historyEvents, latestLink, type Link, type ReadOptions } from './fetch';

/** A child as its parent recorded it, or the chain that ends in `lastRunId`, which is the id's latest by default. */
export type AgentRef = Link | { id: string; runId?: undefined; lastRunId?: string };

/** The entries of one Temporal run. */
export async function* linkJournal(client: Client, link: Link, options?: ReadOptions): AsyncGenerator<Entry> {
  const decoder = new Decoder(client, link);
  for await (const event of historyEvents(client, link, options)) {
    // The ticket to which a run hands its request is its child in Temporal, but no part of its tree.
    const child =
      event.childWorkflowExecutionStartedEventAttributes ?? event.childWorkflowExecutionCompletedEventAttributes;
    if (child?.workflowType?.name === TICKET_TYPE) continue;
    for (const fact of await decoder.decode(event)) {
      yield { ...fact, at: optionalTsToDate(event.eventTime) ?? new Date(0) };
    }
  }
}

/** An agent's entries from its start, through every continue-as-new. */
export async function* journal(client: Client, ref: AgentRef, options?: ReadOptions): AsyncGenerator<Entry> {
  const chain = await knownLinks(client, ref);
  for (const link of chain) {
    for await (const entry of linkJournal(client, link, options)) {
      // After a reset, the successor that a link names is not the one that counts; `chainOf` has found that one.
      if (entry.kind === 'continued' && link === chain.at(-1)) chain.push({ id: ref.id, runId: entry.runId });
      yield entry;
    }
  }
}

async function knownLinks(client: Client, ref: AgentRef): Promise<Link[]> {
  if (ref.runId !== undefined) return [ref];
  const { id, lastRunId } = ref;
  return chainOf(client, lastRunId ? { id, runId: lastRunId } : await latestLink(client, id));
}

export class ExpiredTreeError extends Error {}

/** Shows every entry of a tree to its agent's visitor, parents first. Refuses a tree of which a part has expired. */
export async function visitTree(
  client: Client,
  root: AgentRef,
  visitorOf: (id: string) => (entry: Entry) => void,
): Promise<void> {
  const incomplete = (id: string) =>
    new ExpiredTreeError(`The tree of "${root.id}" is incomplete: history of "${id}" has expired.`);
  const agents: AgentRef[] = [root];
  for (const agent of agents) {
    const visit = visitorOf(agent.id);
    let first = true;
    try {
      for await (const entry of journal(client, agent)) {
        if (first && entry.kind === 'started' && entry.agentStart?.progress) throw incomplete(agent.id);
        first = false;
        if (entry.kind === 'childStarted') agents.push(entry.child);
        visit(entry);
      }
    } catch (error) {
      throw error instanceof RunNotFoundError && agent.runId ? incomplete(agent.id) : error;
    }
  }
}

export const HISTORIES_VERSION = 1;

export interface Histories {
  version: number;
  /** One for each Temporal run, in the JSON form that the Temporal CLI and UI save. */
  histories: { workflowId: string; runId: string; history: unknown }[];
}

export async function exportHistories(client: Client, rootId: string): Promise<Histories> {
  const links: Link[] = [];
  await visitTree(client, { id: rootId }, () => (entry) => {
    if (entry.kind === 'started') links.push(entry.link);
  });
  const histories: Histories['histories'] = [];
  for (const link of links) {
    const events = [];
    for await (const event of historyEvents(client, link)) events.push(event);
    histories.push({ workflowId: link.id, runId: link.runId, history: JSON.parse(historyToJSON({ events })) });
  }
  return { version: HISTORIES_VERSION, histories };
}
