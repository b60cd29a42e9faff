import { log } from '@temporalio/activity';
import type { ActivityInput, ActivityResult, Scope } from '../../workflows/contract/activities';
import type { JobServices } from '../job/command';
import { restoreWorkspace } from '../job/setup';
import { checkCanRun, findAgent, lineageOf } from '../pod/caller';
import type { ActivityContext } from '../support/activity-context';

/**
 * Takes a run over from another pod. The run stays where it is if its pod is this one, if the server's outage may
 * explain that pod's silence, or if this pod has the same fault.
 */
export async function moveRun(
  services: JobServices,
  { scope, lostQueue, atFault }: ActivityInput<'moveRun'>,
  activity: ActivityContext,
): Promise<ActivityResult<'moveRun'>> {
  const { server, queue } = services;
  if (lostQueue === queue || server.wasAwayLately) return { queue: lostQueue };
  const { apiKey } = findAgent(services, activity.agentId);
  if (atFault && (atFault.includes(queue) || apiKey.refused === (apiKey.read() ?? ''))) return { queue: lostQueue };
  await takeRun(services, scope, activity);
  log.info('Took over a run from another pod', { rootId: scope.rootId, lostQueue });
  return { queue };
}

/** Gets this pod ready for a run that was not on it, or throws if it cannot run it. */
export async function takeRun(services: JobServices, scope: Scope, activity: ActivityContext): Promise<void> {
  const [agent] = lineageOf(services, scope, activity);
  checkCanRun(agent);
  const workspace = await restoreWorkspace(services, scope, activity);
  // The workflow knows that the checkout is new, so no later call needs to say so.
  workspace.takeRemade();
}
