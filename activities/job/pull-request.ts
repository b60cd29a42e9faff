import type { ActivityInput, ActivityResult } from '../../workflows/contract/activities';
import { needsDraft, type PublishPlan } from '../../workflows/contract/job';
import { uiPath } from '../../workflows/contract/names';
import { checkAccess } from '../forges/access';
import { ForgeApi } from '../forges/api';
import { findForge } from '../forges/forge';
import { inert } from '../forges/inert';
import { ensurePullRequest } from '../forges/pull-request';
import { boundedTemplate, fillsIn, findTemplate, withoutHints } from '../forges/template';
import { pullRequestBody, pullRequestTitle } from '../forges/text';
import { trackerOf } from '../forges/trackers';
import type { Services } from '../pod/services';
import type { ActivityContext } from '../support/activity-context';
import { RunFault, unlessRunFault } from '../support/failures';
import { scrubJson } from '../support/secrets';
import { publicRemote } from '../workspaces/git/addresses';
import { FENCED } from './commit-message';

/** The branch's request, if the plan has one. It throws if people have closed the one that the work belongs to. */
export async function findRequest({ publishing }: Services, plan: PublishPlan, signal: AbortSignal) {
  const { repo, branch, previous, pullRequest, ticket } = plan;
  if (!pullRequest || !(previous ?? ticket)) return undefined;
  const request = await trackerOf(new ForgeApi(findForge(repo, publishing.forges), signal)).requestOf(branch);
  if (!previous?.pullRequestUrl) return request;
  // A ticket ends with its request, so nobody would tend a second one.
  if (ticket && request?.state === 'merged')
    throw new RunFault(`The pull request ${request.url} was merged without this work.`);
  if (request?.state !== 'closed') return request;
  throw new RunFault(
    `The pull request ${request.url} was closed without a merge, so nothing more is published there. ` +
      'Reopen it, or publish to another branch.',
  );
}

/** Refuses a request that the forge would, and gives the plan with the repo's template. */
export async function preparePullRequest(
  { publishing, checkpoints }: Services,
  plan: PublishPlan,
  base: string,
  { signal }: ActivityContext,
): Promise<PublishPlan> {
  if (!plan.pullRequest) return plan;
  const forge = findForge(plan.repo, publishing.forges);
  const source = checkpoints.source(plan.repo);
  // A forge reads the default branch's. On another branch it may be a model's, whose words would then act in the body.
  const inRepo = async () => {
    const commit = (await source.fetchStart('HEAD', signal).catch(unlessRunFault))?.base ?? base;
    await source.obtain(commit, signal);
    return findTemplate(forge, commit, { gitDir: source.clone, signal });
  };
  // Work can be published though the source has no default branch, or has lost the commit that it started from.
  const template =
    boundedTemplate(await checkAccess(forge, signal)) ?? boundedTemplate(await inRepo().catch(unlessRunFault));
  return { ...plan, template };
}

export async function openPullRequest(
  { publishing, checkpoints, client, uiUrl, monitor }: Services,
  input: ActivityInput<'openPullRequest'>,
  activity: ActivityContext,
): Promise<ActivityResult<'openPullRequest'>> {
  const { repo, branch, template, pullRequest = {} } = input.plan;
  // A ticket's tasks hold CI's output in fences, and a forge may close an issue that is named even there.
  const defused = (task: string) => (input.plan.ticket ? task.replace(FENCED, (block) => inert(block)) : task);
  const earlierTasks = input.work.earlierTasks?.map(({ task }) => ({ task: defused(task) }));
  const work = scrubJson({ ...input.work, task: defused(input.work.task), earlierTasks });
  const refBranch = await checkpoints.source(repo).branchOf(input.work.ref ?? 'HEAD', activity.signal);
  const runUrl = uiUrl && publicRemote(uiUrl).replace(/\/+$/, '') + uiPath(client.options.namespace, work.runId);
  const request = {
    forge: findForge(repo, publishing.forges),
    branch,
    base: refBranch === branch ? undefined : refBranch,
    title: pullRequest.title ?? pullRequestTitle(work),
    body: pullRequestBody({ ...work, report: withoutHints(work.report, template) }, runUrl),
    template: template ? { text: template, isFilledIn: fillsIn(work.report, template) } : undefined,
    draft: pullRequest.draft,
    onlyUpdate: input.plan.previous?.pullRequestUrl,
    isReused: Boolean(input.plan.merged ?? input.plan.previous),
    inDoubt: needsDraft(work),
    onOpened: () => monitor.count('pull_requests', activity.agentId, { event: 'opened' }),
  };
  await activity.confirm();
  return ensurePullRequest(request, activity.signal, (why) => (activity.waitingFor = why));
}
