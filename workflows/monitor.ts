// What a workflow tells its worker for traces and metrics. A sink adds nothing to history, and issues no command.
import { proxySinks, workflowInfo } from '@temporalio/workflow';
import { memoOf } from './contract/listing';
import type { MonitorSinks } from './contract/monitor';
import type { Ending } from './contract/run';
import type { Run } from './run';

/** Undefined in a replay, so that nothing is counted again and a replayer needs no sink. */
export const monitor = () => (workflowInfo().unsafe.isReplaying ? undefined : proxySinks<MonitorSinks>().cyberine);

/** `run` is left out for a root that never opened. */
export function reportEnding({ status, error }: Ending, run?: Run): void {
  const { workflowId, firstExecutionRunId, startTime } = workflowInfo();
  const { key, rootId, isolation, labels } = run?.start.terms ?? { key: firstExecutionRunId, rootId: workflowId };
  const listed = memoOf(workflowInfo());
  monitor()?.agentEnded({
    tree: { key, rootId, isolation },
    status,
    error,
    labels,
    hasOpened: run !== undefined,
    startedAt: run?.start.progress ? listed?.startedAt : startTime.toISOString(),
    // The workflow's own tally lacks what a cancel has cut off.
    usage: (status === 'cancelled' ? listed?.ending : run?.progress)?.tally?.usage,
    task: run?.task,
    text: run?.progress.text,
  });
}
