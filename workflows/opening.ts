import { ApplicationFailure, setCurrentDetails, workflowInfo } from '@temporalio/workflow';
import { onPodWithAgent } from './any-pod';
import type { Opening, TranscriptSource } from './contract/activities';
import { type Membership, MEMBERSHIP_MEMO } from './contract/batch';
import type { AgentStart, TreeSettings } from './contract/tree';
import { uiMarkdown } from './contract/listing';
import { labelsProblem, taskProblem } from './contract/limits';
import type { RunInput } from './contract/run';
import type { Run } from './run';

export async function openRoot(input: RunInput): Promise<Opening> {
  const problem = taskProblem(input) ?? labelsProblem(input.labels);
  if (problem) throw ApplicationFailure.nonRetryable(problem);
  const { task, ...options } = input;
  setCurrentDetails(`**Task:** ${uiMarkdown(task, 500)}\n\n**State:** waiting for a worker that has room`);
  const key = workflowInfo().firstExecutionRunId;
  const opening = await onPodWithAgent('openRun', { key, options }, { summary: 'open the workspace' });
  const batch = workflowInfo().memo?.[MEMBERSHIP_MEMO] as Membership | undefined;
  return batch ? { ...opening, terms: { ...opening.terms, batch } } : opening;
}

/** Only the product passes a second argument, but a person may do so by mistake. */
export function checked(handover: Partial<Omit<AgentStart, 'terms'>> & { terms?: Partial<TreeSettings> }): AgentStart {
  const { terms, placement, budget } = handover;
  if (terms?.key && terms.workspace && terms.historyGrowth && placement?.queue && budget) return handover as AgentStart;
  throw ApplicationFailure.nonRetryable('A run takes one argument, an object such as { task, workspace }.');
}

/** Records what the conversation starts with: an earlier one, if there is one, and then the task. */
export async function beginTranscript(run: Run, { source, notice, progress }: Opening): Promise<void> {
  const { workflowId, continuedFromExecutionRunId: runId } = workflowInfo();
  if (progress && runId) return copyTranscript(run, { kind: 'run', id: workflowId, runId });

  if (notice) run.state.note('workspace', notice);
  if (run.task) run.state.progress.notes.unshift({ role: 'user', content: run.task, origin: 'task' });
  if (source) await copyTranscript(run, source);
}

async function copyTranscript(run: Run, source: TranscriptSource): Promise<void> {
  run.show('copying the conversation');
  for (let more = true; more;) {
    const offset = run.transcript.length;
    const page = await run.pod.callOrFail('copyTranscript', { source, offset }, 'copy the conversation');
    run.transcript.length += page.messages.length;
    more = page.more;
  }
  run.markHistory();
}
