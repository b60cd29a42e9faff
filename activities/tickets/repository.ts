// A tender's look at its repository: which issues are to get a ticket, and which tickets have news.
import type { Client } from '@temporalio/client';
import { quote } from '../../client/history/listing';
import { unlessGone } from '../../client/support/service-errors';
import { placeOf, TICKET_MEMO, TICKET_TYPE, type TicketMemo } from '../../workflows/contract/ticket';
import type { Subject, Survey, Surveyed } from '../../workflows/contract/ticket-activities';
import { checkBranch } from '../job/push';
import { branchOf, type Visit } from './visit';

/** The rest follow at the next look, which spreads the requests to the forge. */
const STARTS_AT_ONCE = 50;
/** A forge's events lag behind an issue, and its times are whole seconds, so a fresh issue is read once more. */
const SETTLED_MS = 10_000;

export async function lookAtRepository(visit: Visit, input: Subject & { survey: Survey }): Promise<Surveyed> {
  const { services, tracker, place, forge, label } = visit;
  const { plan, survey } = input;
  checkBranch(branchOf(plan, 1), services.publishing);
  const { own, open } = await findTickets(services.client, place.url);
  const addressOf = (number: number) => `${place.repo}${forge.kind === 'gitlab' ? '/-' : ''}/issues/${number}`;
  const found = { start: [] as Surveyed['start'], open: own.length, queued: 0 };
  const passed: Survey['passed'] = {};

  for (const issue of await tracker.labelled(label)) {
    const { number, updatedAt } = issue;
    const url = addressOf(number);
    const id = placeOf(url)?.id ?? '';
    const before = survey.passed[number];
    if (open.has(id)) continue;
    if (before) passed[number] = before;
    if (before?.updatedAt === updatedAt) continue;
    // Temporal's list lags, and its description of one workflow does not.
    const last = await services.client.workflow.getHandle(id).describe().catch(unlessGone);
    if (last?.status.name === 'RUNNING') found.open++;
    else if (found.open >= (plan.maxOpen ?? Infinity) || found.start.length === STARTS_AT_ONCE) found.queued++;
    else {
      const labelling = await tracker.labelling(issue, label);
      const memo = last?.memo?.[TICKET_MEMO] as TicketMemo | undefined;
      // One labelling gets one ticket. Only a new tender takes up those that an operator had stopped.
      const counts = last?.status.name === 'COMPLETED' || (last?.closeTime?.toISOString() ?? '') >= survey.startedAt;
      const isServed = counts
        ? memo?.status !== 'stopped' && (memo?.labelledAt ?? labelling?.at) === labelling?.at
        : before?.labelledAt === labelling?.at;
      // The request of a stopped ticket may have got a ticket of its own.
      if (open.has(placeOf(memo?.requestUrl ?? '')?.id ?? '')) continue;
      if (labelling && !isServed && (await tracker.mayWrite(labelling.by))) {
        found.start.push({ id, url, number, labelledAt: labelling.at });
        found.open++;
      } else if (Date.now() - Date.parse(updatedAt) > SETTLED_MS)
        passed[number] = { updatedAt, labelledAt: labelling?.at };
    }
  }

  const changed = open.size > 0 ? await tracker.changedSince(survey.changedAt) : [];
  const news = changed.filter(({ updatedAt }) => updatedAt > survey.changedAt);
  const hasNews = ([id, requestUrl]: [string, string?]) =>
    news.some(({ url }) => url === requestUrl || placeOf(url)?.id === id);
  const changedAt = [survey.changedAt, ...news.map(({ updatedAt }) => updatedAt)].sort().at(-1) ?? '';
  const poke = plan.pollSeconds ? [] : [...open].filter(hasNews).map(([id]) => id);
  return { kind: 'surveyed', ...found, poke, survey: { ...survey, passed, changedAt } };
}

/** A repository's open tickets with their requests' addresses, and the ids of those that its tender has started. */
export async function findTickets(client: Client, url: string) {
  const tender = placeOf(url)?.id ?? '';
  const prefix = `${tender.replace(/^tender/, 'ticket')}:`;
  const query = `WorkflowType = ${quote(TICKET_TYPE)} AND ExecutionStatus = 'Running' AND WorkflowId STARTS_WITH ${quote(prefix)}`;
  const found = { open: new Map<string, string | undefined>(), own: [] as string[] };
  for await (const { workflowId, memo, parentExecution } of client.workflow.list({ query })) {
    found.open.set(workflowId, (memo?.[TICKET_MEMO] as TicketMemo | undefined)?.requestUrl);
    if (parentExecution?.workflowId === tender) found.own.push(workflowId);
  }
  return found;
}
