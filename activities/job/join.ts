import type { ActivityInput } from '../../workflows/contract/activities';
import type { JoinOutcome } from '../../workflows/contract/job';
import { LIMITS } from '../../workflows/contract/limits';
import { oneLine } from '../../workflows/support/text';
import type { Services } from '../pod/services';
import type { ActivityContext } from '../support/activity-context';
import { scrub } from '../support/secrets';
import { copyLfs } from '../workspaces/git/lfs';
import { readable } from '../workspaces/git/objects';
import { signingFor } from '../workspaces/git/signing';
import { carrySince, findHead, findTips, joinOnto, replayOnto } from '../workspaces/sync';
import { commitWork } from './commits';
import { findRequest } from './pull-request';

/** Makes the work's commits again on the branch as it is now, and keeps them on the checkpoint remote. Safe to repeat. */
export async function joinBranch(
  services: Services,
  { scope, plan, work, commit }: ActivityInput<'joinBranch'>,
  { signal }: ActivityContext,
): Promise<JoinOutcome> {
  const { checkpoints } = services;
  const { repo, branch } = plan;
  const request = await findRequest(services, plan, signal);
  const open = request?.state === 'open' ? request : undefined;
  const { folder } = await services.runs.enter(scope);
  return checkpoints.withScratchRepository({ repo, folder, signal }, async (options) => {
    const made = await commitWork(checkpoints, { repo, work, plan, commit, earlier: [] }, options);
    const { start, source, uses } = made;
    const tips = await findTips(source, { ...work, branch }, signal);
    const { tip, baseTip, baseBranch } = tips;
    const signature = { author: await checkpoints.author(), signing: await signingFor(source, options) };
    const published = start === work.base ? undefined : start;
    const { head, isOver: merged } = await findHead(tips, { published, state: request?.state }, signature, options);
    const { isClean, conflicts } = await joinOnto(head, { start, files: made.commit }, baseTip, options);
    if (!isClean)
      return { kind: 'conflict', files: oneLine(scrub(conflicts.map(readable).join(', ')), LIMITS.errorText / 2) };

    const joined = await replayOnto(head, made, baseTip, signature, options);
    const since = merged ? head : await carrySince(made.since, start, head, baseTip, options);
    if (uses?.includes('lfs'))
      await copyLfs([joined, `^${made.commit}`], source.address, await checkpoints.remote.reach(), options);
    await checkpoints.remote.keep(work.key, [joined, since], options);
    const pullRequestUrl = request || merged ? open?.url : plan.previous?.pullRequestUrl;
    const previous = tip && head !== baseTip ? { branch, commit: tip, pullRequestUrl } : undefined;
    return {
      kind: 'joined',
      commit: joined,
      since,
      ref: baseBranch === branch ? undefined : baseBranch,
      previous,
      merged,
    };
  });
}
