import {
  allHandlersFinished,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  condition,
  makeContinueAsNewFunc,
  rootCause,
  setCurrentDetails,
  sleep,
  TemporalFailure,
  workflowInfo,
} from '@temporalio/workflow';
import { agentLoop } from './agent-loop';
import { knownOffers, knows } from './capabilities';
import type { Opening, TranscriptSource } from './contract/activities';
import { MEMBERSHIP_MEMO, type Membership } from './contract/batch';
import { FAILURE } from './contract/failures';
import { labelsProblem, LIMITS, taskProblem } from './contract/limits';
import { uiMarkdown } from './contract/listing';
import type { Ending, RunInput } from './contract/run';
import { TEND_MEMO } from './contract/ticket';
import {
  type AgentStart,
  type ChildResult,
  leftoverIn,
  type Progress,
  treeKeyOf,
  type TreeSettings,
} from './contract/tree';
import { emptyTally } from './contract/usage';
import { forParent } from './delegation';
import { Inbox } from './inbox';
import { setUp, unfinishedJob } from './job';
import { Listing } from './listing';
import { reportEnding } from './monitor';
import { publish } from './publish';
import { Run } from './run';
import { backoffMs, onPodWithAgent } from './schedule';
import { clip } from './support/text';
import { handOver } from './ticket/tender';

export { cyberineBatch } from './batch';
export { cyberineTicket } from './ticket';
export { cyberineTender } from './ticket/tender';

/** Serves every other workflow type; the type is the agent's id. Turns each way a run can end into what Temporal shows. */
export default async function agent(input: RunInput, start?: AgentStart): Promise<ChildResult> {
  // These exist from the first moment, so that even a run that fails to open is listed and has a result.
  const listing = new Listing(input, start);
  const progress = start?.progress ?? noProgress(start?.grant?.detour);
  const inbox = new Inbox(progress);
  const scope = CancellationScope.current();
  let run: Run | undefined;
  let ending: Ending | 'continue';
  try {
    // 3c65ac1 awaited nothing here, so its `openRun` comes before its answer to an update of the same task.
    if (knows('admission')) await listing.begin();
    const opening = start ? withOwnCheckout(checked(start)) : await openRoot(input);
    run = new Run(input.task, opening, progress, inbox, listing);
    if (input.from && knows('verdicts')) await listing.inherit(opening.terms.labels);
    ending = await doJob(run, opening);
    await condition(allHandlersFinished);
  } catch (error) {
    // Anything else is a bug of ours, or a history from a newer release. The task fails, and a deploy can rescue the run.
    if (!(error instanceof TemporalFailure)) throw error;
    ending = { status: 'failed', error: clip(rootCause(error) ?? 'Unknown error', LIMITS.errorText) };
  }

  // An activity can complete in spite of a cancel, and continuing as new would then swallow the cancel.
  if (scope.consideredCancelled) ending = { status: 'cancelled' };
  if (ending === 'continue') return makeContinueAsNewFunc(listing.handOver())({ task: input.task }, run?.nextStart());

  inbox.close();
  run?.show(ending.status);
  await run?.pod.leave(progress.processes !== undefined);
  if (run && ending.status === 'completed') ending = unfinishedJob(run) ?? ending;
  await listing.end(scope.consideredCancelled ? 'cancelled' : ending.status, progress);
  reportEnding(scope.consideredCancelled ? { status: 'cancelled' } : ending, run);
  if (scope.consideredCancelled) throw new CancelledFailure('The run was cancelled.');
  if (workflowInfo().memo?.[TEND_MEMO]) await handOver(progress);

  const whole = { id: workflowInfo().workflowId, ...ending, ...resultOf(progress, inbox), ...run?.workLocation() };
  const rest = { leftover: leftoverIn(whole, run?.start.terms), stoppedBy: progress.stoppedBy };
  const result = start?.grant ? forParent(whole) : { ...whole, ...rest };
  if (ending.status !== 'failed') return result;
  throw ApplicationFailure.nonRetryable(ending.error, FAILURE.run, result);
}

async function doJob(run: Run, opening: Opening): Promise<Ending | 'continue'> {
  if (run.job.earlierWork) return publish(run);
  if (opening.isolated) await run.pod.openCheckout();
  await beginTranscript(run, opening);
  const ending = (await setUp(run)) ?? (await agentLoop(run));
  if (ending === 'continue') return ending;
  await run.stopProcesses();
  return ending.status === 'completed' ? publish(run) : ending;
}

async function openRoot(input: RunInput): Promise<Opening> {
  const problem = taskProblem(input) ?? (knows('admission') && labelsProblem(input.labels));
  if (problem) throw ApplicationFailure.nonRetryable(problem);
  const { task, ...options } = input;
  setCurrentDetails(`**Task:** ${uiMarkdown(task, 500)}\n\n**State:** waiting for a worker that has room`);
  // An older release would skip a review, so the patch keeps its workers from any run that may have one.
  const mayReview = Boolean(input.review ?? input.from) && knows('verdicts');
  const offers = [...knownOffers(), ...(mayReview ? (['verdicts'] as const) : [])];
  const request = { key: workflowInfo().firstExecutionRunId, options, knows: offers };
  const open = () => onPodWithAgent('openRun', request, { summary: 'open the workspace' });
  const opening = await (input.ticket ? onPodWithTickets(open) : open());
  // A job may also come from the agent's or the repo's settings. The patch keeps it from workers of 3c65ac1.
  if (opening.terms.job?.setup ?? opening.terms.job?.check) knows('listing');
  const batch = workflowInfo().memo?.[MEMBERSHIP_MEMO] as Membership | undefined;
  return batch ? { ...opening, terms: { ...opening.terms, batch } } : opening;
}

/** In a rolling deploy, a pod of an older release takes the input of a ticket's run for a mistake. */
async function onPodWithTickets(open: () => Promise<Opening>): Promise<Opening> {
  for (let tries = 1; ; tries++) {
    try {
      return await open();
    } catch (error) {
      if (!/Unrecognized key.*"ticket"/.test(rootCause(error) ?? '') || !knows('sync')) throw error;
      await sleep(backoffMs(tries, 200), { summary: 'wait for a worker that knows tickets' });
    }
  }
}

/** Only the product passes a second argument, but a person may do so by mistake. */
function checked(start: Partial<Omit<AgentStart, 'terms'>> & { terms?: Partial<TreeSettings> }): AgentStart {
  const { terms, placement, budget } = start;
  if (terms?.key && terms.workspace && terms.historyGrowth && placement?.queue && budget) return start as AgentStart;
  throw ApplicationFailure.nonRetryable('A run takes one argument, an object such as { task, workspace }.');
}

/** To a pod, an isolated child and its descendants are a tree of their own, under the child's key. */
function withOwnCheckout({ isolated, ...start }: AgentStart): AgentStart {
  if (!isolated || !knows('isolation')) return start;
  const { workflowId: ownerId, firstExecutionRunId: key } = workflowInfo();
  const isolation = { treeKey: treeKeyOf(start.terms), ownerId };
  return { ...start, isolated, terms: { ...start.terms, key, isolation } };
}

/** Records what the conversation starts with: an earlier one, if there is one, and then the task. */
async function beginTranscript(run: Run, { source, notice, progress }: Opening): Promise<void> {
  const { workflowId, continuedFromExecutionRunId: runId } = workflowInfo();
  if (progress && runId) return copyTranscript(run, { kind: 'run', id: workflowId, runId });

  if (notice) run.note('workspace', notice);
  if (run.task) run.progress.notes.unshift({ role: 'user', content: run.task, origin: 'task' });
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

function noProgress(detour?: Progress['detour']): Progress {
  const counts = { turn: 0, rounds: 0, emptyTurnsInARow: 0, refusedRoundsInARow: 0 };
  return { ...counts, tally: emptyTally(), text: '', notes: [], steeringIds: [], detour };
}

function resultOf(progress: Progress, { steering }: Inbox) {
  const { text, tally, rounds, result, check, inspection, blocked, published, notPublished } = progress;
  const ofJob = { output: result?.value, check, inspection, blocked, published, notPublished };
  return { text, ...tally, rounds, ...ofJob, ...(steering.length > 0 && { undelivered: steering }) };
}
