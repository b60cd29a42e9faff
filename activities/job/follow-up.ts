// What a follow-up or a fork takes over from the run that it goes on from.
import type { Origin } from '../../client/history/origin';
import type { Job, PublishPlan } from '../../workflows/contract/job';
import { clip } from '../../workflows/support/text';
import type { Services } from '../pod/services';
import { attempt, realPath } from '../support/paths';
import { localPath } from '../workspaces/git/addresses';
import type { GitOptions } from '../workspaces/git/run';
import type { RunRef } from '../workspaces/workspace';

/** Every child's input holds the earlier tasks, so they are kept small. */
const KEPT = { ofFirstTask: 16_000, ofLaterTask: 3_000, laterTasks: 8 };

/** Commands belong to their repo or folder, and were written for `subdir`. `named` is the input's own workspace. */
export function inheritedFrom(origin: Origin | undefined, workspace: RunRef['workspace'], named?: { ref?: string }) {
  if (!origin || (named && placeOf(workspace) !== placeOf(origin.terms.workspace))) return { subdir: '' };
  const { terms, publication } = origin;
  const { branch, commit } = publication?.published ?? {};
  // Work that starts anywhere else lacks what was published, and would undo that on the branch.
  const holdsPublished = !named || !branch || [branch, commit].includes(named.ref?.replace(/^refs\/heads\//, ''));
  return {
    job: terms.job,
    subdir: (terms.workspace.kind === 'checkout' && terms.workspace.subdir) || '',
    publication: holdsPublished && workspace.kind === 'checkout' ? publication : undefined,
  };
}

/** The same for every spelling of a folder's path or of a repo's address, over ssh or HTTP. */
function placeOf(workspace: RunRef['workspace']): string {
  const address = (workspace.kind === 'dir' ? workspace.dir : workspace.kind === 'checkout' && workspace.repo) || '';
  const path = address && attempt(() => localPath(address));
  const place = path
    ? (attempt(() => realPath(path)) ?? path)
    : address.replace(/^(?:\w+:\/\/)?(?:[^/@]*@)?([^/:]+)(?::\d+(?=\/))?[:/]+/, '$1/').toLowerCase();
  return place.replace(/\/?(\.git)?\/*$/, '');
}

/** A run that was stopped during its push may have no record of it. The branch is then at the commit of its last look. */
export async function withUnrecordedPush(
  { checkpoints }: Services,
  plan: PublishPlan,
  origin: Origin | undefined,
  options: GitOptions,
): Promise<PublishPlan> {
  const { repo, branch, previous } = plan;
  const commit = origin?.report?.inspection?.commit;
  if (!commit || origin.report?.published || origin.publication?.plan.branch !== branch) return plan;
  const tip = await checkpoints.source(repo).fetch(`refs/heads/${branch}`, options);
  return tip === commit ? { ...plan, previous: { ...previous, branch, commit } } : plan;
}

/** A job's earlier tasks, as they stand for `plan`. What was published on another branch is still to come on this one. */
export function earlierTasksOf({ earlierTasks, publish }: Job, plan?: PublishPlan): Job['earlierTasks'] {
  return publish?.previous && !plan?.previous ? earlierTasks?.map(({ task }) => ({ task })) : earlierTasks;
}

/** The tasks of the chain up to and with `origin`: the first, and the latest. A new workspace has none of their work to commit. */
export function tasksBefore(origin: Origin, plan: PublishPlan | undefined, isNewWorkspace: boolean) {
  const { terms, task = '', report } = origin;
  const { job = {} } = terms;
  const hasPushed = plan?.previous && plan.previous.commit !== job.publish?.previous?.commit;
  const areDone = isNewWorkspace || hasPushed || (report?.notPublished && plan?.branch === job.publish?.branch);
  return [...(earlierTasksOf(job, plan) ?? []), ...(task.trim() ? [{ task }] : [])]
    .filter((_, at, all) => at === 0 || at >= all.length - KEPT.laterTasks)
    .map((earlier, at) => ({
      ...earlier,
      task: clip(earlier.task, at === 0 ? KEPT.ofFirstTask : KEPT.ofLaterTask),
      ...(areDone && { published: true as const }),
    }));
}
