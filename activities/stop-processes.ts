import type { ActivityInput, ActivityResult } from '../workflows/contract/activities';
import type { Services } from './pod/services';
import { beforeAnyEffect } from './support/failures';
import type { ActivityContext } from './support/activity-context';

export async function stopProcesses(
  { runs }: Services,
  { scope, save }: ActivityInput<'stopProcesses'>,
  activity: ActivityContext,
): Promise<ActivityResult<'stopProcesses'>> {
  await runs.stopProcesses(scope.key);
  if (!save) return {};
  const workspace = await beforeAnyEffect(() => runs.enter(scope));
  return workspace.write(scope.checkpoint, activity, () =>
    Promise.resolve({ blockedHosts: workspace.network?.takeBlocked() }),
  );
}
