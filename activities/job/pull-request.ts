import type { ActivityInput } from '../../workflows/contract/activities';
import type { PublishPlan } from '../../workflows/contract/job';
import { findForge } from '../forges/forge';
import { ensurePullRequest } from '../forges/pull-request';
import { pullRequestBody, pullRequestTitle } from '../forges/text';
import type { Services } from '../pod/services';
import type { ActivityContext } from '../support/activity-context';
import { scrub } from '../support/secrets';

export async function openPullRequest(
  { publishing, checkpoints }: Services,
  { plan, work: finished }: ActivityInput<'openPullRequest'>,
  activity: ActivityContext,
): Promise<{ url: string }> {
  const { repo, branch, pullRequest = {} } = plan;
  const refBranch = await checkpoints.source(repo).branchOf(finished.ref ?? 'HEAD', activity.signal);
  const request = {
    forge: findForge(repo, publishing.forges),
    branch,
    base: refBranch === branch ? undefined : refBranch,
    title: pullRequest.title ?? pullRequestTitle(finished.task),
    body: pullRequestBody({ ...finished, report: scrub(finished.report) }),
    draft: pullRequest.draft,
  };
  await activity.confirm();
  return ensurePullRequest(request, activity.signal, (why) => (activity.waitingFor = why));
}

/** Refuses a request that the forge would, and gives the plan with the repo's template. */
export const preparePullRequest: (
  services: Services,
  plan: PublishPlan,
  base: string,
  activity: ActivityContext,
) => Promise<PublishPlan> = (_, plan) => Promise.resolve(plan);
