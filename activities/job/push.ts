import picomatch from 'picomatch';
import { publishedBeforeReset } from '../../client/history/origin';
import type { ActivityInput } from '../../workflows/contract/activities';
import type { PushOutcome } from '../../workflows/contract/job';
import { LIMITS } from '../../workflows/contract/limits';
import { clip, oneLine } from '../../workflows/support/text';
import { ciFiles, findCiIncludes } from '../forges/ci-files';
import { commitMessage } from '../forges/text';
import { findAgent } from '../pod/caller';
import type { Services } from '../pod/services';
import { RunFault } from '../support/failures';
import { scrub } from '../support/secrets';
import type { ActivityContext } from '../support/activity-context';
import { checkRef } from '../workspaces/git/addresses';
import { BranchTakenError, type Outgoing, publishBranch } from '../workspaces/publish';
import { checkSource } from '../workspaces/roots';

const DEFAULT_BRANCHES = ['cyberine/**'];
const MAX_FILES_SHOWN = 50;

/** Throws unless the worker may push to this branch. */
export function checkBranch(branch: string, { branches = DEFAULT_BRANCHES }: Services['publishing']): void {
  checkRef(branch);
  if (/^(refs\/|HEAD$)/.test(branch)) throw new RunFault(`"${branch}" is not the plain name of a branch.`);
  if (branches.length > 0 && picomatch([...branches])(branch)) return;
  throw new RunFault(
    `The worker may not publish to the branch "${branch}". Its publishing.branches are: ${branches.join(', ') || 'none'}.`,
  );
}

export async function pushBranch(
  services: Services,
  input: ActivityInput<'pushBranch'>,
  activity: ActivityContext,
): Promise<PushOutcome> {
  const { branch, previous } = input.plan;
  try {
    return await push(services, input, previous?.commit, activity).catch(async (error: unknown) => {
      // A Reset takes back the history but not the push. The work then goes on top of that, as a follow-up's does.
      const beforeReset =
        error instanceof BranchTakenError && (await publishedBeforeReset(services.client, activity.workflowId, branch));
      if (!beforeReset) throw error;
      const outcome = await push(services, input, beforeReset.commit, activity);
      return outcome.kind === 'unchanged' ? { kind: 'pushed', commit: beforeReset.commit } : outcome;
    });
  } catch (error) {
    if (!(error instanceof RunFault)) throw error;
    return { kind: 'refused', error: clip(scrub(error.message), LIMITS.errorText) };
  }
}

async function push(
  services: Services,
  { scope, plan, work, commit, decision }: ActivityInput<'pushBranch'>,
  previous: string | undefined,
  activity: ActivityContext,
): Promise<PushOutcome> {
  const { publishing, checkpoints } = services;
  const { repo, branch, message = commitMessage(work.task) } = plan;
  const agent = findAgent(services, activity.agentId);
  if (agent.cassettes?.replay()) return { kind: 'unchanged' };
  if (decision?.allow === false)
    throw new RunFault(`The change to CI files was not approved. ${decision.reason ?? ''}`.trim());
  checkBranch(branch, publishing);
  await checkSource(repo, services.roots, false);

  const askAboutCiFiles = async (outgoing: Outgoing): Promise<PushOutcome | undefined> => {
    const files = decision || publishing.allowCiChanges ? [] : await changedCiFiles(outgoing);
    if (files.length === 0) return activity.confirm().then(() => undefined);
    const subject = `a change to ${files.length} CI ${files.length === 1 ? 'file' : 'files'}: ${files.join(', ')}`;
    return {
      kind: 'ask',
      files: files.slice(0, MAX_FILES_SHOWN),
      subject: oneLine(subject, LIMITS.errorText),
      timeoutMs: agent.approvalTimeoutMs,
      ...(agent.hooks.onApprovalRequest && { hasHook: true }),
    };
  };
  const { folder } = await services.runs.enter(scope);
  return checkpoints.withScratchRepository({ repo, folder, signal: activity.signal }, (options) =>
    publishBranch(checkpoints, { ...work, repo, branch, message, previous, commit }, askAboutCiFiles, options),
  );
}

async function changedCiFiles(outgoing: Outgoing): Promise<string[]> {
  const files = await outgoing.baseFiles();
  const included = await findCiIncludes([...files.keys()], async (path) => (await files.get(path)?.()) ?? '');
  return ciFiles(await outgoing.paths(), included);
}
