import type { ActivityInput } from '../../../workflows/contract/activities';
import type { Look } from '../../../workflows/contract/job';
import { commitMessage } from '../../forges/text';
import type { Services } from '../../pod/services';
import type { ActivityContext } from '../../support/activity-context';
import { changesBetween, readable } from '../../workspaces/git/objects';
import { newLine } from '../../workspaces/git/remote';
import { makeCommits } from '../../workspaces/publish';

export async function lookAtWork(
  { checkpoints, runs }: Services,
  { scope, repo, work, plan }: ActivityInput<'lookAtWork'>,
  { signal }: ActivityContext,
): Promise<Look> {
  const { folder } = await runs.enter(scope);
  return checkpoints.withScratchRepository({ repo, folder, signal }, async (options) => {
    const message = plan?.message ?? commitMessage(work.task);
    const publication = { ...work, repo, message, previous: plan?.previous?.commit };
    const { commit } = await makeCommits(checkpoints, publication, options);
    await checkpoints.remote.push([`${commit}:${newLine(work.key)}`], options);
    const paths = [...(await changesBetween(work.base, commit, options)).keys()];
    const changes = paths.slice(0, 100).map((path) => ({ path: readable(path), kind: 'modified' as const }));
    return { commit, changes, changedFiles: paths.length, concerns: [] };
  });
}
