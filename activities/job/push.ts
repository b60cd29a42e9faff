import picomatch from 'picomatch';
import { publishedBeforeReset } from '../../client/history/origin';
import type { ActivityInput } from '../../workflows/contract/activities';
import type { PushOutcome } from '../../workflows/contract/job';
import { LIMITS } from '../../workflows/contract/limits';
import { clip, oneLine } from '../../workflows/support/text';
import { ciFiles, findCiIncludes } from '../forges/ci-files';
import { findAgent } from '../pod/caller';
import type { Services } from '../pod/services';
import { RunFault } from '../support/failures';
import { scrub } from '../support/secrets';
import type { ActivityContext } from '../support/activity-context';
import { checkRef } from '../workspaces/git/addresses';
import { NOBODY, readable } from '../workspaces/git/objects';
import type { GitOptions } from '../workspaces/git/run';
import { BranchMovedError, changesIn, filesOf, publishBranch } from '../workspaces/publish';
import { checkSource } from '../workspaces/roots';
import { findHead, findTips } from '../workspaces/sync';
import { commitWork } from './commits';
import { type Commits, concernsOfCommits } from './look/concerns';
import { findRequest } from './pull-request';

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

export const pushBranch: typeof push = async (services, input, activity) => {
  const { plan } = input;
  const first = await tryPush(services, input, activity);
  // A Reset takes back the history but not the push. The work then goes on top of that, as a follow-up's does.
  const hasMoved = first.kind === 'refused' && first.moved;
  const beforeReset = hasMoved && (await publishedBeforeReset(services.client, activity.workflowId, plan.branch));
  if (!beforeReset) return first;
  // The commits are made anew from the same checkpoint, so they end in the tree that was checked.
  const onTop = { ...input, plan: { ...plan, previous: beforeReset }, commit: undefined };
  const outcome = await tryPush(services, onTop, activity);
  return outcome.kind === 'unchanged' ? { kind: 'pushed', commit: beforeReset.commit } : outcome;
};

/** One push of what the input names, whose refusal is an outcome. */
export const tryPush: typeof push = (services, input, activity) =>
  push(services, input, activity).catch((error: unknown) => {
    if (!(error instanceof RunFault)) throw error;
    const moved = error instanceof BranchMovedError || undefined;
    return { kind: 'refused', error: clip(scrub(error.message), LIMITS.errorText), moved };
  });

async function push(
  services: Services,
  { scope, plan, work, commit, decision }: ActivityInput<'pushBranch'>,
  activity: ActivityContext,
): Promise<PushOutcome> {
  const { publishing, checkpoints } = services;
  const { repo, branch } = plan;
  const agent = findAgent(services, activity.agentId);
  if (agent.cassettes?.replay()) return { kind: 'unchanged' };
  checkBranch(branch, publishing);
  await checkSource(repo, services.roots, false);

  const request = plan.previous && (await findRequest(services, plan, activity.signal));
  const { folder } = await services.runs.enter(scope);
  return checkpoints.withScratchRepository({ repo, folder, signal: activity.signal }, async (options) => {
    const commits = await commitWork(checkpoints, { repo, work, plan, commit, earlier: [] }, options);
    const holdBack = async (): Promise<PushOutcome | undefined> => {
      // A merge leaves a branch that is kept where it was.
      if (plan.previous && !plan.merged && request?.state !== 'open') {
        const tips = await findTips(commits.source, { ...work, branch }, activity.signal);
        const { isOver } = await findHead(tips, {}, { author: NOBODY }, options);
        if (isOver || (request && plan.previous.pullRequestUrl)) throw new BranchMovedError(plan);
      }
      const { files, subject } = await whatNeedsApproval(services, commits, options);
      if (decision?.allow === false) {
        throw new RunFault(`The push was not approved${subject && `: ${subject}`} ${decision.reason ?? ''}`.trim());
      }
      if (decision || !subject) return activity.confirm().then(() => undefined);
      const hook = agent.hooks.onApprovalRequest && ({ hasHook: true } as const);
      return { kind: 'ask', files, subject, timeoutMs: agent.approvalTimeoutMs, ...hook };
    };
    return publishBranch(checkpoints, { ...commits, repo, branch, ref: work.ref }, holdBack, options);
  });
}

/** The subject is empty if nothing does. It throws for what no approval can let through. */
async function whatNeedsApproval({ checkpoints, publishing }: Services, commits: Commits, options: GitOptions) {
  const concerns = await concernsOfCommits(checkpoints, commits, options);
  const grave = concerns.filter(({ weight }) => weight === 'never').map(({ text }) => text);
  if (grave.length > 0) throw new RunFault(`Nothing was pushed. ${grave.join(' ')}`);
  const asked = concerns.filter(({ weight }) => weight === 'approval');
  const ci = publishing.allowCiChanges ? [] : await changedCiFiles(commits, options);
  const changes = `a change to ${ci.length} CI ${ci.length === 1 ? 'file' : 'files'}: ${ci.join(', ')}.`;
  const parts = [...(ci.length > 0 ? [changes] : []), ...asked.map(({ text }) => text)];
  return {
    files: [...new Set([...asked.flatMap(({ paths }) => paths), ...ci])].slice(0, MAX_FILES_SHOWN),
    // Each part has its share, so that a long list of files cannot hide another.
    subject: parts.map((part) => oneLine(part, Math.floor(LIMITS.errorText / parts.length) - 1)).join(' '),
  };
}

async function changedCiFiles({ base, start, commit, upstream }: Commits, options: GitOptions): Promise<string[]> {
  const files = await filesOf(base, options);
  const included = await findCiIncludes([...files.keys()], async (path) => (await files.get(path)?.()) ?? '');
  const paths = (await changesIn([commit, '--not', start, ...upstream], options)).map(({ path }) => readable(path));
  return ciFiles([...new Set(paths)].sort(), included);
}
