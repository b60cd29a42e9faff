// What a follow-up or a fork takes over from the run that it goes on from.
import type { Origin } from '../../client/history/origin';
import type { Job, PublishPlan } from '../../workflows/contract/job';
import { clip } from '../../workflows/support/text';
import { attempt, realPath } from '../support/paths';
import { localPath } from '../workspaces/git/addresses';
import type { RunRef } from '../workspaces/workspace';
import { FENCED } from './commit-message';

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

/** A job's earlier tasks, as they stand for `plan`. What was published on another branch is still to come on this one. */
export function earlierTasksOf({ earlierTasks, publish }: Job, plan?: PublishPlan): Job['earlierTasks'] {
  return publish?.previous && !plan?.previous ? earlierTasks?.map(({ task }) => ({ task })) : earlierTasks;
}

/** The tasks of the chain up to and with `origin`: the first, and the latest. With `isSettled`, none has work to commit. */
export function tasksBefore(origin: Origin, plan: PublishPlan | undefined, isSettled: boolean) {
  const { terms, task = '', report } = origin;
  const { job = {} } = terms;
  const hasPushed = plan?.previous && plan.previous.commit !== job.publish?.previous?.commit;
  const areDone = isSettled || hasPushed || (report?.notPublished && plan?.branch === job.publish?.branch);
  return [...(earlierTasksOf(job, plan) ?? []), ...(task.trim() ? [{ task }] : [])]
    .filter((_, at, all) => at === 0 || at >= all.length - KEPT.laterTasks)
    .map((earlier, at) => ({
      ...earlier,
      task: shortened(earlier.task, at === 0 ? KEPT.ofFirstTask : KEPT.ofLaterTask),
      ...(areDone && { published: true as const }),
    }));
}

/** Pasted output goes first. A cut through its fence would make the rest of it pass for the user's own words. */
export const shortened = (task: string, limit = KEPT.ofFirstTask) =>
  task.length <= limit ? task : clip(task.replace(FENCED, '[Some output is left out.]'), limit);
