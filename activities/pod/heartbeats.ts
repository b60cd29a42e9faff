import type { Context } from '@temporalio/activity';
import type { Heartbeat } from '../../workflows/contract/activities';
import { LIMITS } from '../../workflows/contract/limits';
import { clip } from '../../workflows/support/text';
import { scrub } from '../support/secrets';
import type { ActivityContext } from '../support/activity-context';

/** Half of the worker's heartbeat throttle, so that a heartbeat is always ready when the throttle lets it go. */
export const TICK_MS = 500;
/** A heartbeat is sent at least this long before its activity would time out. */
const SLACK_MS = 3000;

interface Pace {
  /** Only a heartbeat's answer tells an activity that it is cancelled. */
  awaitsCancel(): boolean;
  /** Whether each piece of a reply is worth a heartbeat, and not only the first. */
  streamsText: boolean;
}

/** Temporal Cloud bills each heartbeat, so one goes out only to prove life or to bring news. The result stops them. */
export function sendHeartbeats(context: Context, activity: ActivityContext, pace: Pace): () => void {
  const { heartbeatTimeoutMs = 0 } = context.info;
  const longestSilence = Math.max(1000, Math.min(0.7 * heartbeatTimeoutMs, heartbeatTimeoutMs - SLACK_MS));
  let last: Pick<ActivityContext, 'liveText' | 'waitingFor'> & { at: number } = { at: performance.now() };

  const timer = setInterval(() => {
    const { liveText, waitingFor } = activity;
    const at = performance.now();
    const isDue = at - last.at > longestSilence - TICK_MS / 2;
    const hasText = liveText !== last.liveText && (pace.streamsText || !last.liveText);
    if (!isDue && !hasText && waitingFor === last.waitingFor && !pace.awaitsCancel()) return;
    last = { at, liveText, waitingFor };
    context.heartbeat(detailsOf(activity));
  }, TICK_MS);
  return () => clearInterval(timer);
}

function detailsOf({ waitingFor, liveText = '' }: ActivityContext): Heartbeat {
  return waitingFor ? { waitingFor: clip(scrub(waitingFor), LIMITS.errorText) } : liveText;
}
