// One look at a ticket's issue, request, branch and CI, as they are now.
import { flatten, readTree } from '../../client/history/report';
import { unlessExpired } from '../../client/support/service-errors';
import { pastable } from '../../workflows/contract/names';
import { cloneAddressOf } from '../../workflows/contract/ticket';
import type { Glance, Known, LookRequest, Message, Sight } from '../../workflows/contract/ticket-activities';
import { errorMessage, oneLine } from '../../workflows/support/text';
import { asShown, titleAsShown } from '../forges/shown';
import type { Issue, Request, Tracker } from '../forges/trackers/tracker';
import { checkBranch } from '../job/push';
import { RunFault } from '../support/failures';
import { scrub } from '../support/secrets';
import { checkSource } from '../workspaces/roots';
import { conflictsBetween } from '../workspaces/sync';
import { readRemarks } from './remarks';
import { branchOf, type Visit } from './visit';

/** GitHub takes 65,536 characters. */
export const MAX_TEXT = 70_000;

export async function lookAtTicket(visit: Visit, input: LookRequest): Promise<Glance | Sight> {
  const { services, tracker, label } = visit;
  const isFirst = input.branch === undefined;
  const { issue, item, request: named } = await readItems(visit, input);
  const title = oneLine(titleAsShown(item.title), 200);
  const hasLabel = item.labels.some((name) => name.toLowerCase() === label.toLowerCase());
  const glanceAtEnd = (request?: Request): Glance | undefined => {
    const ending = endingOf(issue, request, input.hasLabel && !hasLabel ? label : undefined);
    return ending && { kind: 'glance', ending, known: { title, request: request && refOf(request) } };
  };
  // The look goes on to a request that the ticket does not know yet, since that may be what has closed the issue.
  let end = !named && (isFirst || !issue?.isOpen) ? undefined : glanceAtEnd(named);
  if (end) return end;
  if (input.run && issue?.isOpen !== false) return { kind: 'glance', waits: await whatRunWaitsFor(visit, input.run) };

  let tips = named && (await readTips(visit, input, named));
  const stamp = [issue?.updatedAt, named?.updatedAt, tips?.head, tips?.conflicts.length].join(' ');
  if (stamp === input.stamp) return { kind: 'glance' };

  const labelling = issue && hasLabel ? await tracker.labelling(issue, label) : undefined;
  const { request, branch } = named ? { request: named, ...named } : await findBranch(visit, input, labelling?.at);
  if ((end = glanceAtEnd(request))) return end;
  if (request?.fromFork) throw new RunFault('The request comes from a fork, to which the worker cannot push.');
  checkBranch(branch, services.publishing);
  const base = request?.base ?? input.plan.defaults?.workspace?.ref ?? input.base ?? (await tracker.defaultBranch());
  tips ??= await readTips(visit, input, { branch, base });

  const known = { title, hasLabel, labelledAt: labelling?.at, branch, base, request: request && refOf(request) };
  const hasNewText = isFirst || (labelling && labelling.at !== input.labelledAt);
  const { remarks, done } = await readRemarks(visit, known, input.done, isFirst);
  return {
    ...{ kind: 'sight', stamp, known, head: tips.head, done },
    text: hasNewText ? await readText(visit, item, labelling, issue ? `Closes #${issue.number}.` : '') : undefined,
    hasConflict: request !== undefined && tips.conflicts.length > 0,
    remarks: remarks.map(({ id, weight }) => ({ id, weight })),
    checks: await readChecks(visit, input, { request, ...tips }),
  };
}

const refOf = ({ number, url, createdAt }: Request) => ({ number, url, createdAt });

/** The issue is read first, since a merge closes it. */
async function readItems({ tracker, place }: Visit, input: Known) {
  const issue = place.kind === 'issue' ? await tracker.issue(place.number) : undefined;
  if (issue?.isRequest === false)
    return { issue, item: issue, request: input.request && (await tracker.request(input.request.number)) };
  const request = await tracker.request(place.number);
  return { item: request, request };
}

/** Git tells of a conflict at once, where a forge takes its time. */
async function readTips(
  { services, place, activity }: Visit,
  { plan }: Known,
  { branch, base }: Pick<Request, 'branch' | 'base'>,
) {
  const repo = cloneAddressOf(place, plan);
  await checkSource(repo, services.roots, false);
  return conflictsBetween(services.checkpoints.source(repo), branch, base, activity.signal).catch((error: unknown) => {
    // A refusal is not final, since git's credentials may only have expired.
    throw new Error(errorMessage(error), { cause: error });
  });
}

function endingOf(issue?: Issue, request?: Request, lostLabel?: string): Glance['ending'] {
  if (request?.state === 'merged') return { status: 'merged', says: 'The request is merged.' };
  if (request?.state === 'closed') return { status: 'closed', says: 'The request was closed, and not merged.' };
  if (issue?.isOpen === false) return { status: 'closed', says: 'The issue was closed.' };
  return lostLabel ? { status: 'stopped', says: `The label ${lostLabel} was taken off.` } : undefined;
}

/** An issue that is labelled again after its request has been closed gets a new branch. */
async function findBranch({ tracker, place }: Visit, { plan, branch: known }: Known, labelledAt = '') {
  for (let number = 1; ; number++) {
    const branch = known ?? branchOf(plan, place.number) + (number > 1 ? `.${number}` : '');
    const request = await tracker.requestOf(branch);
    const isPast = request && request.state !== 'open' && (request.closedAt ?? request.updatedAt) <= labelledAt;
    if (known ?? !isPast) return { branch, request };
  }
}

async function readText(
  { tracker, label }: Visit,
  { title, body, author }: Issue | Request,
  labelling: Awaited<ReturnType<Tracker['labelling']>>,
  closing: string,
): Promise<Sight['text']> {
  const problem =
    (body.length > MAX_TEXT && `The text has more than ${MAX_TEXT} characters, which is the limit.`) ||
    (labelling?.isEdited && 'The issue may have been edited since it was labelled.') ||
    (!(await tracker.mayWrite(labelling?.by ?? author)) &&
      'Nobody who may write to the repository has asked for this.');
  if (problem) return { withheld: `${problem} Nothing runs until a writer sets the label ${label} anew.` };
  return { task: scrub([titleAsShown(title), closing, asShown(body).trim()].filter(Boolean).join('\n\n')) };
}

async function readChecks(
  { tracker }: Visit,
  { excused: before }: LookRequest,
  { request, head, baseTip }: { request?: Request; head?: string; baseTip?: string },
): Promise<Sight['checks']> {
  const own = request && head ? await tracker.checks(head, request) : [];
  const names = (state: string, checks = own) => checks.flatMap((check) => (check.state === state ? check.name : []));
  const ofBase = baseTip && names('failed').length > 0 ? await tracker.checks(baseTip) : [];
  // A base that has moved counts as failing until its check has passed.
  const isExcused = (name: string) =>
    names('failed', ofBase).includes(name) || (before.includes(name) && !names('passed', ofBase).includes(name));
  return {
    failed: names('failed').filter((name) => !isExcused(name)),
    excused: names('failed').filter(isExcused),
    running: names('running'),
  };
}

async function whatRunWaitsFor({ services }: Visit, id: string): Promise<Message | undefined> {
  const { report } = (await readTree(services.client, { id }).catch(unlessExpired)) ?? {};
  const [approval] = report ? flatten(report).flatMap(({ approvals }) => approvals) : [];
  if (!approval) return undefined;
  return {
    says: `Waiting for an operator's approval of ${approval.toolName}: ${oneLine(approval.subject, 500)}`,
    command: `cyberine approve ${pastable(id)} ${pastable(approval.id)}`,
  };
}
