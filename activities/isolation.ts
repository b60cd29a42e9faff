import type { ActivityInput, ActivityResult, Merge, Scope } from '../workflows/contract/activities';
import { positionOf } from '../workflows/contract/names';
import { treeKeyOf } from '../workflows/contract/tree';
import { clip } from '../workflows/support/text';
import type { JobServices } from './job/command';
import { findAgent } from './pod/caller';
import { restoreWorkspace } from './job/setup';
import type { ActivityContext } from './support/activity-context';
import { type ChildMerge, mergeCheckpoints, type MergeRequest } from './workspaces/merge';
import { takeRun } from './admission/move-run';

const MAX_FILES_NAMED = 100;
const UNCHANGED: Merge = { report: 'It changed no files.', conflicted: false };

export async function openCheckout(
  services: JobServices,
  { scope, remote }: ActivityInput<'openCheckout'>,
  activity: ActivityContext,
): Promise<{ queue: string }> {
  // The parent could not fetch what this pod would push.
  if (remote !== undefined && remote !== services.remote) throw new Error('This worker has another checkpoint remote.');
  await takeRun(services, scope, activity);
  return { queue: services.queue };
}

/** Makes a checkpoint, to which the parent's next call brings its files. So it is safe to repeat. */
export async function mergeChildren(
  services: JobServices,
  { scope, children }: ActivityInput<'mergeChildren'>,
  activity: ActivityContext,
): Promise<ActivityResult<'mergeChildren'>> {
  const { workspace, checkpoint: start } = scope;
  const position = positionOf(activity.workflowId, scope.rootId);
  let checkpoint = start;
  const merge = async () => {
    if (workspace.kind !== 'checkout' || start === undefined) return undefined;
    const works = children.map(({ ref, checkpoint = start, merge }) => {
      // A follow-up counts its turns anew, and must not reuse the name of an earlier run's branch.
      const branch = `subagent/${`${position}/${ref}`.slice(1).replaceAll('/', '-')}-${treeKeyOf(scope).slice(-4)}`;
      return { checkpoint, merge, branch };
    });
    const { repo, base } = workspace;
    const request = { key: treeKeyOf(scope), repo, base, checkpoint: start, children: works };
    const merged = await mergeWithProcesses(services, scope, request, activity);
    ({ checkpoint } = merged);
    return merged.children.map(describe);
  };
  const call = { name: 'merge_subagents', position, input: children.map(({ ref }) => ref) };
  const merges = await (findAgent(services, activity.agentId).cassettes?.remembered(call, merge) ?? merge());
  return { checkpoint, children: merges ?? children.map(() => UNCHANGED) };
}

/**
 * Bringing the parent's files to the merge would undo what its background processes have written since its checkpoint.
 * So that is merged first, like a child's work, and they stand still until the files are in place.
 */
async function mergeWithProcesses(
  services: JobServices,
  scope: Scope,
  request: MergeRequest,
  activity: ActivityContext,
) {
  const { checkpoints } = services;
  const parent = await services.runs.enter(scope);
  const merge = (children: MergeRequest['children']) =>
    checkpoints.withScratchRepository(
      { repo: request.repo, folder: parent.folder, signal: activity.signal },
      (options) => mergeCheckpoints(checkpoints, { ...request, children }, options),
    );
  if (!parent.background?.state) return merge(request.children);
  return parent.background.whilePaused(async () => {
    const checkpoint = (await parent.saveBackgroundWork(request.checkpoint, activity)) ?? request.checkpoint;
    const merged = await merge([{ checkpoint, branch: 'background', merge: true }, ...request.children]);
    await restoreWorkspace(services, { ...scope, checkpoint: merged.checkpoint }, activity);
    return { ...merged, children: merged.children.slice(1) };
  });
}

function describe({ merged, files, conflicts, branch }: ChildMerge): Merge {
  if (merged && files.length > 0)
    return { report: `Its work is merged into yours. It changed: ${named(files)}.`, conflicted: false };
  if (branch === undefined) return UNCHANGED;
  const why =
    conflicts.length > 0 ? `it conflicts with an earlier subagent's in ${named(conflicts)}` : 'it did not finish';
  const report = `Its work is NOT merged, because ${why}. It is kept on the git branch ${branch}, and changed: ${named(files)}.`;
  return { report, conflicted: conflicts.length > 0 };
}

function named(files: string[]): string {
  const more = files.length - MAX_FILES_NAMED;
  return clip(files.slice(0, MAX_FILES_NAMED).join(', '), 8000) + (more > 0 ? ` and ${more} more` : '');
}
