import type { ActivityInput } from '../../../workflows/contract/activities';
import type { Look } from '../../../workflows/contract/job';
import type { Services } from '../../pod/services';
import type { ActivityContext } from '../../support/activity-context';
import { changesBetween, readable } from '../../workspaces/git/objects';
import { newLine } from '../../workspaces/git/remote';
import { commitWork } from '../commits';

export async function lookAtWork(
  { checkpoints, runs }: Services,
  { scope, repo, work, plan }: ActivityInput<'lookAtWork'>,
  { signal }: ActivityContext,
): Promise<Look> {
  const { folder } = await runs.enter(scope);
  return checkpoints.withScratchRepository({ repo, folder, signal }, async (options) => {
    const { commit } = await commitWork(checkpoints, { repo, work, plan, earlier: [] }, options);
    await checkpoints.remote.push([`${commit}:${newLine(work.key)}`], options);
    const paths = [...(await changesBetween(work.base, commit, options)).keys()];
    const changes = paths.slice(0, 100).map((path) => ({ path: readable(path), kind: 'modified' as const }));
    return { commit, changes, changedFiles: paths.length, concerns: [] };
  });
}
