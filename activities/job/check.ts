import type { ActivityInput } from '../../workflows/contract/activities';
import { FAILURE, isFailure } from '../../workflows/contract/failures';
import type { CommandOutcome } from '../../workflows/contract/job';
import type { ActivityContext } from '../support/activity-context';
import { type JobServices, rootAgent, runInSandbox, throughPipeline } from './command';
import { restoreWorkspace } from './setup';

/** What the check itself writes, such as a coverage report, is no part of the work and is undone. */
export async function runCheck(
  services: JobServices,
  { scope, command }: ActivityInput<'runCheck'>,
  activity: ActivityContext,
): Promise<CommandOutcome> {
  const workspace = await services.runs.enter(scope);
  const place = { services, scope, activity, workspace };
  rootAgent(place);
  // The check must see the files that are published, and background processes may have written since the last call.
  const saving = workspace.background?.state && workspace.saveBackgroundWork(scope.checkpoint, activity);
  const checkpoint = await saving?.catch((error: unknown) => {
    // What cannot be saved is undone by the restore.
    if (isFailure(error, FAILURE.unsaved)) return undefined;
    throw error;
  });
  const current = checkpoint ?? scope.checkpoint;
  await restoreWorkspace(services, { ...scope, checkpoint: current }, activity);
  const check = () => throughPipeline(place, { name: 'check', command, run: runInSandbox });
  const outcome = await workspace.asWriter(current, activity, check);
  return { ...outcome, checkpoint, ...(workspace.takeRemade() && { remade: true }) };
}

export const checkCommit = (services: JobServices, input: ActivityInput<'checkCommit'>, activity: ActivityContext) =>
  runCheck(services, input, activity);
