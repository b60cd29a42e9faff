import { patched, workflowInfo } from '@temporalio/workflow';
import { foreseesCalls } from './reservation';
import type { ToolStep } from './contract/activities';
import type { Decision } from './contract/run';
import { uiSummary } from './contract/listing';
import { agentQueue } from './contract/names';
import type { Run } from './run';
import { schedule } from './schedule';

type Request = Extract<ToolStep, { kind: 'ask' }>;

/** Makes it known that a call waits, and gives the answer. A request that nobody answers in time is denied. */
export function awaitApproval(run: Run, ref: string, title: string, request: Request): Promise<Decision> {
  run.show(`waiting for approval of call ${ref}, ${title}`);
  const decision = run.state.inbox.awaitDecision(ref, request.timeoutMs, uiSummary(`WAITS for approval: ${title}`));
  // The patch is for a workflow task that the first release handled.
  if (request.hasHook && patched('announce-requests')) announce(ref, request);
  const answer = run.state.listing.whileWaiting(decision);
  return run.reservation && foreseesCalls(run)
    ? Promise.all([answer, run.reservation.park()]).then(() => answer)
    : answer;
}

/** Any pod that has the agent may call the hooks. The run does not wait for them, and no failure of theirs harms it. */
function announce(ref: string, { timeoutMs }: Request): void {
  const { taskQueue, workflowType } = workflowInfo();
  schedule(
    'announceRequest',
    { ref },
    {
      taskQueue: agentQueue(taskQueue, workflowType),
      summary: `announce request ${ref}`,
      startToCloseTimeout: '1 minute',
      scheduleToCloseTimeout: timeoutMs + 60_000,
      retry: { maximumInterval: '5 minutes' },
    },
  ).catch(() => undefined);
}
