import { rebuildResult } from '../client/history/report';
import type { Activities, Scope } from '../workflows/contract/activities';
import type { BatchActivities } from '../workflows/contract/batch';
import { beforeAnyEffect, onAnyPod } from './support/failures';
import { callModel } from './turn/call-model';
import { batchActivities } from './batches/activities';
import { copyTranscript } from './admission/copy-transcript';
import { mergeChildren, openCheckout } from './isolation';
import { openRun } from './admission/open-run';
import { announceRequest } from './pipeline/announce-request';
import { callTool } from './pipeline/call-tool';
import type { Calls } from './pod/calls';
import { moveRun } from './admission/move-run';
import { stopProcesses } from './stop-processes';
import { runCheck } from './job/check';
import type { JobServices } from './job/command';
import { openPullRequest, pushBranch } from './job/publish';
import { restoreWithSetup, runSetup } from './job/setup';
import type { ActivityContext } from './support/activity-context';

type Body<Input, Value> = (services: JobServices, input: Input, activity: ActivityContext) => Promise<Value>;

/** Any call may be the first after a restart, and find no checkout. */
function withSetup<Input extends { scope: Scope }, Value>(body: Body<Input, Value>): Body<Input, Value> {
  return async (services, input, activity) => {
    await beforeAnyEffect(() => restoreWithSetup(services, input.scope, activity));
    return body(services, input, activity);
  };
}

/** However far it came, a failure counts as one before any effect, and is waited out. */
function safeToRepeat<Input, Value>(body: Body<Input, Value>): Body<Input, Value> {
  return (services, input, activity) => beforeAnyEffect(() => body(services, input, activity));
}

export function createActivities(services: JobServices, calls: Calls): Activities & BatchActivities {
  const { client, runs } = services;
  /** Work on the run's own pod, which outlives its activity and can be rejoined. */
  const call =
    <Input extends { scope: Scope }, Value>(body: Body<Input, Value>) =>
    (input: Input) =>
      calls.run(input.scope.key, (activity) => body(services, input, activity));
  return {
    ...batchActivities(client, calls),
    openRun: (input) => calls.runOnce((activity) => onAnyPod(() => openRun(services, input, activity))),
    moveRun: (input) => calls.runOnce((activity) => onAnyPod(() => moveRun(services, input, activity))),
    openCheckout: (input) =>
      calls.runOnce((activity) => beforeAnyEffect(() => openCheckout(services, input, activity))),
    announceRequest: ({ ref }) => announceRequest(services, ref),
    copyTranscript: (input) =>
      calls.runOnce((activity) => beforeAnyEffect(() => copyTranscript(services, input, activity))),
    runSetup: call(runSetup),
    callModel: call(withSetup(callModel)),
    callTool: call(withSetup(callTool)),
    finishTool: call(withSetup(callTool)),
    runCheck: call(safeToRepeat(withSetup(runCheck))),
    mergeChildren: call(safeToRepeat(mergeChildren)),
    pushBranch: call(safeToRepeat(pushBranch)),
    openPullRequest: call(safeToRepeat(openPullRequest)),
    rebuildResult: ({ id, runId }) => calls.runOnce(() => beforeAnyEffect(() => rebuildResult(client, { id, runId }))),
    rejoin: ({ scope, activityId }) => calls.rejoin(scope.key, activityId),
    abortCalls: ({ key, rootId }) => runs.stopProcesses(key, calls.abort(key, rootId)),
    stopProcesses: call(stopProcesses),
    closeRun: ({ key }) => runs.release(key),
  };
}
