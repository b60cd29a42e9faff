import { publishedBeforeReset } from '../../client/history/origin';
import type { ActivityInput } from '../../workflows/contract/activities';
import type { PushOutcome } from '../../workflows/contract/job';
import { LIMITS } from '../../workflows/contract/limits';
import { clip, oneLine } from '../../workflows/support/text';
import { ciFiles, findCiIncludes } from '../forges/ci-files';
import { findForge } from '../forges/forge';
import { ensurePullRequest } from '../forges/pull-request';
import { commitMessage, pullRequestBody, pullRequestTitle } from '../forges/text';
import { findAgent } from '../pod/caller';
import type { Services } from '../pod/services';
import { RunFault } from '../support/failures';
import { scrub } from '../support/secrets';
import type { ActivityContext } from '../support/activity-context';
import { BranchTakenError, type Publication } from '../workspaces/git';
import { checkSource } from '../workspaces/roots';
import { checkBranch } from './branches';

const MAX_FILES_SHOWN = 50;

export async function pushBranch(
  services: Services,
  input: ActivityInput<'pushBranch'>,
  activity: ActivityContext,
): Promise<PushOutcome> {
  try {
    return await push(services, input, activity).catch((error: unknown) =>
      pushAfterReset(services, input, activity, error),
    );
  } catch (error) {
    if (!(error instanceof RunFault)) throw error;
    return { kind: 'refused', error: clip(scrub(error.message), LIMITS.errorText) };
  }
}

/** A Reset takes back the history but not the push. The work then goes on top of that, as a follow-up's does. */
async function pushAfterReset(
  services: Services,
  input: ActivityInput<'pushBranch'>,
  activity: ActivityContext,
  error: unknown,
) {
  const { plan } = input;
  const previous =
    error instanceof BranchTakenError &&
    (await publishedBeforeReset(services.client, activity.workflowId, plan.branch));
  if (!previous) throw error;
  const outcome = await push(services, { ...input, plan: { ...plan, previous } }, activity);
  return outcome.kind === 'unchanged' ? ({ kind: 'pushed', commit: previous.commit } as const) : outcome;
}

async function push(
  services: Services,
  { plan, work: finished, decision }: ActivityInput<'pushBranch'>,
  activity: ActivityContext,
): Promise<PushOutcome> {
  const { publishing, checkpoints } = services;
  const { repo, branch } = plan;
  const agent = findAgent(services, activity.agentId);
  if (agent.cassettes?.replay()) return { kind: 'unchanged' };
  if (decision?.allow === false)
    throw new RunFault(`The change to CI files was not approved. ${decision.reason ?? ''}`.trim());
  checkBranch(branch, publishing);
  await checkSource(repo, services.roots, false);

  const message = plan.message ?? commitMessage(finished.task);
  const { key, base, checkpoint } = finished;
  const publication = { key, checkpoint, repo, base, branch, message, previous: plan.previous?.commit };
  const files =
    decision || publishing.allowCiChanges ? [] : await changedCiFiles(services, publication, activity.signal);
  if (files.length > 0) {
    return {
      kind: 'ask',
      files: files.slice(0, MAX_FILES_SHOWN),
      subject: oneLine(
        `a change to ${files.length} CI ${files.length === 1 ? 'file' : 'files'}: ${files.join(', ')}`,
        LIMITS.errorText,
      ),
      timeoutMs: agent.approvalTimeoutMs,
      ...(agent.hooks.onApprovalRequest && { hasHook: true }),
    };
  }
  await activity.confirm();
  const pushed = await checkpoints.publishBranch(publication, activity.signal);
  return pushed === 'unchanged' ? { kind: 'unchanged' } : { kind: 'pushed', commit: pushed.commit };
}

async function changedCiFiles(
  { checkpoints }: Services,
  publication: Publication,
  signal: AbortSignal,
): Promise<string[]> {
  const paths = await checkpoints.pathsToPublish(publication, signal);
  return paths.length === 0 ? [] : ciFiles(paths, await checkpoints.readBase(publication, findCiIncludes, signal));
}

export async function openPullRequest(
  { publishing, checkpoints }: Services,
  { plan, work: finished }: ActivityInput<'openPullRequest'>,
  activity: ActivityContext,
): Promise<{ url: string }> {
  const { repo, branch, pullRequest = {} } = plan;
  const { refBranch } = await checkpoints.sourceBranches({ repo, ref: finished.ref }, activity.signal);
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
