import type { ActivityInput } from '../../workflows/contract/activities';
import { FAILURE, isFailure } from '../../workflows/contract/failures';
import type { CommandOutcome } from '../../workflows/contract/job';
import type { ActivityContext } from '../support/activity-context';
import { type JobPlace, type JobServices, rootAgent, runInSandbox, throughPipeline } from './command';

/** What the check itself writes, such as a coverage report, is no part of the work and is undone. */
export async function runCheck(
  services: JobServices,
  { scope, command }: ActivityInput<'runCheck'>,
  activity: ActivityContext,
): Promise<CommandOutcome> {
  const place = { services, scope, activity, workspace: await services.runs.enter(scope) };
  rootAgent(place);
  const { workspace } = place;
  const checkpoint = await saveBackgroundWork(place);
  const check = () => throughPipeline(place, { name: 'check', command, run: runInSandbox });
  const outcome = await workspace.asWriter(checkpoint ?? scope.checkpoint, activity, check);
  return { ...outcome, checkpoint, ...(workspace.takeRemade() && { remade: true }) };
}

/** The check must see the files that are published, and background processes may have written since the last call. */
async function saveBackgroundWork({ scope, workspace, activity }: JobPlace): Promise<string | undefined> {
  if (!workspace.background?.state) return undefined;
  try {
    return (await workspace.write(scope.checkpoint, activity, () => Promise.resolve({}))).checkpoint;
  } catch (error) {
    // What cannot be saved is undone before the check.
    if (isFailure(error, FAILURE.unsaved)) return undefined;
    throw error;
  }
}
