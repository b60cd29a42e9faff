// A call runs on its pod apart from its activity. When the activity times out, the workflow sends a `rejoin`, which
// ends as the call does. The workflow, the pod and the reader of histories all follow these two tables.
//
// The workflow, when an activity fails:
//
// | Activity | Its failure         | The call is | The pod is | Next                                          |
// |----------|---------------------|-------------|------------|-----------------------------------------------|
// | the call | never taken         | unstarted   | silent     | ask to move, then dispatch the call again     |
// | the call | heartbeats stopped  | running     |            | rejoin                                        |
// | a rejoin | never taken         | running     | silent     | ask to move; rejoin if the run stays          |
// | a rejoin | not one heartbeat   | running     | silent     | the same: a frozen pod's polls swallow tasks  |
// | a rejoin | heartbeats stopped  | running     |            | rejoin                                        |
// | either   | "not started"       | unstarted   |            | dispatch the call again                       |
// | either   | any other           | ended       |            | repeat the call only if that is safe          |
//
// A running call that its run has moved away from counts as ended.
//
// The pod, when an activity arrives:
//
// | It knows the call as                             | The call's own activity | A rejoin                       |
// |--------------------------------------------------|-------------------------|--------------------------------|
// | begun                                            | "not started"           | ends as the call does          |
// | never came: it has seen an earlier one           | begins the call         | "not started"; now it is late  |
// | late: the workflow has gone on without it        | "not started"           | "not started"                  |
// | unknown: it has seen none as early, so restarted | begins the call         | fails                          |
//
// The pod stops a call once no activity waits for it and the workflow has no rejoin or move under way.
import { ApplicationFailure, TimeoutFailure } from '@temporalio/common';
import { FAILURE } from './failures';

interface CallState {
  call: 'unstarted' | 'running' | 'ended';
  podIsSilent: boolean;
}

/** The first table. `rejoined` says that the activity that failed was a rejoin. */
export function callStateAfter(cause: unknown, rejoined: boolean): CallState {
  if (neverTaken(cause)) return { call: rejoined ? 'running' : 'unstarted', podIsSilent: true };
  if (cause instanceof TimeoutFailure && cause.timeoutType === 'HEARTBEAT') {
    return { call: 'running', podIsSilent: rejoined && cause.lastHeartbeatDetails === undefined };
  }
  const type = cause instanceof ApplicationFailure ? cause.type : undefined;
  const unstarted = type === FAILURE.unstarted || (type === FAILURE.unknownActivity && !rejoined);
  return { call: unstarted ? 'unstarted' : 'ended', podIsSilent: false };
}

/** Nothing took the activity from its queue. */
export const neverTaken = (cause: unknown) =>
  cause instanceof TimeoutFailure && cause.timeoutType === 'SCHEDULE_TO_START';
