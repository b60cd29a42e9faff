import { DEFAULT_ISSUE_LABEL, placeOf, type TicketPlan } from '../../workflows/contract/ticket';
import type { Known, Subject } from '../../workflows/contract/ticket-activities';
import { ForgeApi } from '../forges/api';
import { findForge } from '../forges/forge';
import { trackerOf } from '../forges/trackers';
import type { Target } from '../forges/trackers/tracker';
import type { Services } from '../pod/services';
import type { ActivityContext } from '../support/activity-context';
import { RunFault } from '../support/failures';

/** All that one activity of a ticket or a tender works with. */
export type Visit = ReturnType<typeof visit>;

export function visit(services: Services, { url, plan }: Subject, activity: ActivityContext) {
  const place = placeOf(url);
  if (!place) throw new RunFault('That is not the web address of a repository, an issue or a pull request.');
  const forge = findForge(place.repo, services.publishing.forges);
  const tracker = trackerOf(new ForgeApi(forge, activity.signal));
  return { services, activity, place, forge, tracker, label: plan.issueLabel ?? DEFAULT_ISSUE_LABEL };
}

/** Where people talk to a ticket: its issue, if it has one, and then its request. */
export function targetsOf({ place, forge }: Visit, { request }: Pick<Known, 'request'>): Target[] {
  const isIssue = place.kind === 'issue' && (forge.kind === 'gitlab' || place.number !== request?.number);
  return [
    ...(isIssue ? [{ kind: 'issue', number: place.number } as const] : []),
    ...(request ? [{ kind: 'request', number: request.number } as const] : []),
  ];
}

export const branchOf = ({ defaults }: TicketPlan, issue: number) =>
  defaults?.publish?.branch ?? `cyberine/issue-${issue}`;
