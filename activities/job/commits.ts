import type { LookInput } from '../../workflows/contract/job';
import { commitMessage } from '../forges/text';
import type { CheckpointStore } from '../workspaces/checkout';
import type { GitOptions } from '../workspaces/git/run';
import { makeCommits } from '../workspaces/publish';

/** The work as commits on top of `start`, in the repository of `options`. With no changes, `commit` is `start`. */
export async function commitWork(store: CheckpointStore, { repo, work, plan }: LookInput, options: GitOptions) {
  const message = plan?.message ?? commitMessage(work.task);
  const made = await makeCommits(store, { ...work, repo, message, previous: plan?.previous?.commit }, options);
  return { ...made, base: work.base };
}
