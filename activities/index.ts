import { rebuildResult } from '../client/history/report';
import type { Activities, ActivityInput, ActivityResult, Scope } from '../workflows/contract/activities';
import type { BatchActivities } from '../workflows/contract/batch';
import type { TicketActivities } from '../workflows/contract/ticket-activities';
import { copyTranscript } from './admission/copy-transcript';
import { moveRun } from './admission/move-run';
import { openRun } from './admission/open-run';
import { batchActivities } from './batches/activities';
import { mergeChildren, openCheckout } from './isolation';
import { checkCommit, runCheck } from './job/check';
import type { JobServices } from './job/command';
import { joinBranch } from './job/join';
import { lookAtWork } from './job/look';
import { openPullRequest } from './job/pull-request';
import { pushBranch, tryPush } from './job/push';
import { planReview } from './job/review';
import { restoreWorkspace, runSetup } from './job/setup';
import { announceRequest } from './pipeline/announce-request';
import { callTool } from './pipeline/call-tool';
import type { Calls } from './pod/calls';
import type { Services } from './pod/services';
import type { ActivityContext } from './support/activity-context';
import { beforeAnyEffect, onAnyPod } from './support/failures';
import { ticketActivities } from './tickets';
import { callModel } from './turn/call-model';

type Body<Input, Value> = (services: JobServices, input: Input, activity: ActivityContext) => Promise<Value>;

/** The one place where a turn or a tool call gets its files. Any may be the first after a restart, and find none. */
function inWorkspace<Input extends { scope: Scope }, Value>(body: Body<Input, Value>): Body<Input, Value> {
  return async (services, input, activity) => {
    await beforeAnyEffect(() => restoreWorkspace(services, input.scope, activity));
    return body(services, input, activity);
  };
}

/** The body is safe to repeat, so the workflow may treat any failure as one before any effect, and try again. */
function safeToRepeat<Input, Value>(body: Body<Input, Value>): Body<Input, Value> {
  return (services, input, activity) => beforeAnyEffect(() => body(services, input, activity));
}

/** Gives a step of the job a span of this name. */
function traced<Input extends { scope: Scope }, Value extends object>(
  name: string,
  body: Body<Input, Value>,
): Body<Input, Value> {
  return (services, input, activity) => {
    const step = () => body(services, input, activity);
    return services.monitor.traces?.step(input.scope, activity, name, step) ?? step();
  };
}

export function createActivities(services: JobServices, calls: Calls): Activities & BatchActivities & TicketActivities {
  const { client, runs, monitor } = services;
  /** A call on the run's own pod, which outlives its activity and can be rejoined. */
  const callAtOnce =
    <Input extends { scope: Scope }, Value>(body: Body<Input, Value>) =>
    (input: Input) =>
      // A call may end after its run was released. The run is then tracked again, so the sweep frees what the call left.
      calls.run(input.scope.key, (activity) => body(services, input, activity).finally(() => runs.track(input.scope)));
  /** The same, once the run has a place on the pod. */
  const call = <Input extends { scope: Scope }, Value>(body: Body<Input, Value>) =>
    callAtOnce<Input, Value>(async (_, input, activity) => {
      await runs.awaitPlace(input.scope, activity);
      return body(services, input, activity);
    });
  /** An activity that Temporal may retry, and that is never rejoined. */
  const retried =
    <Input, Value>(body: Body<Input, Value>, guard = beforeAnyEffect) =>
    (input: Input) =>
      calls.runOnce((activity) => guard(() => body(services, input, activity)));
  return {
    ...batchActivities(client, calls),
    ...ticketActivities(services, calls),
    openRun: retried(openRun, onAnyPod),
    moveRun: retried(moveRun, onAnyPod),
    openCheckout: retried(openCheckout),
    announceRequest: ({ ref }) => announceRequest(services, ref),
    copyTranscript: retried(copyTranscript),
    runSetup: call(traced('setup', runSetup)),
    callModel: call(inWorkspace(callModel)),
    callTool: call(inWorkspace(callTool)),
    finishTool: call(inWorkspace(callTool)),
    runCheck: call(traced('check', safeToRepeat(runCheck))),
    lookAtWork: call(traced('look', safeToRepeat(lookAtWork))),
    checkCommit: call(traced('check', safeToRepeat(checkCommit))),
    planReview: call(safeToRepeat(planReview)),
    mergeChildren: call(safeToRepeat(mergeChildren)),
    joinBranch: call(safeToRepeat(joinBranch)),
    pushBranch: call(traced('push', safeToRepeat(pushBranch))),
    pushJoin: call(traced('push', safeToRepeat(tryPush))),
    openPullRequest: call(traced('pull_request', safeToRepeat(openPullRequest))),
    rebuildResult({ scope, id, runId }) {
      if (scope) monitor.lookAtChild(id, scope);
      return calls.runOnce(() => beforeAnyEffect(() => rebuildResult(client, { id, runId })));
    },
    rejoin: ({ scope, activityId }) => calls.rejoin(scope.key, activityId),
    abortCalls: ({ key, rootId }) => runs.stopProcesses(key, calls.abort(key, rootId)),
    stopProcesses: callAtOnce(stopProcesses),
    closeRun: ({ key }) => runs.release(key),
  };
}

async function stopProcesses(
  { runs }: Services,
  { scope, save }: ActivityInput<'stopProcesses'>,
  activity: ActivityContext,
): Promise<ActivityResult<'stopProcesses'>> {
  await runs.stopProcesses(scope.key);
  if (!save) return {};
  const workspace = await beforeAnyEffect(() => runs.enter(scope));
  const checkpoint = await workspace.saveBackgroundWork(scope.checkpoint, activity);
  return { checkpoint, blockedHosts: workspace.network?.takeBlocked() };
}
