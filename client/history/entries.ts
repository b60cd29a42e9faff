import type {
  ActivityInput,
  ActivityResult,
  ModelInput,
  ModelOutcome,
  Opening,
  ToolInput,
  ToolOutcome,
  TranscriptPage,
} from '../../workflows/contract/activities';
import type { Ending, RunInput, Steering } from '../../workflows/contract/run';
import type { AgentStart, ChildResult } from '../../workflows/contract/tree';
import type { Bill } from '../../workflows/contract/usage';
import type { Link } from './fetch';

export const JOB_ACTIVITIES = [
  'runSetup',
  'runCheck',
  'lookAtWork',
  'checkCommit',
  'planReview',
  'joinBranch',
  'pushBranch',
  'openPullRequest',
] as const;
type JobActivity = (typeof JOB_ACTIVITIES)[number];

export type StartedStep = { [Each in JobActivity]: { name: Each; input: ActivityInput<Each> } }[JobActivity];
export type EndedStep = {
  [Each in JobActivity]: { name: Each; input: ActivityInput<Each>; outcome: ActivityResult<Each> };
}[JobActivity];

/** A history in the product's own terms. Every view of a run is a fold over these. */
export type Fact =
  | { kind: 'started'; link: Link; agent: string; input: RunInput; agentStart?: AgentStart }
  | { kind: 'opened'; opening: Opening }
  | { kind: 'moved'; queue: string }
  | { kind: 'copied'; page: TranscriptPage }
  | { kind: 'modelStarted'; input: ModelInput; activityId: string }
  /** One for each `modelStarted`, by the time that the run has closed. A failed attempt has an `error`. */
  | { kind: 'modelEnded'; input: ModelInput; bill: Bill; model?: string; outcome?: ModelOutcome; error?: string }
  | { kind: 'toolStarted'; input: ToolInput }
  /** An attempt at a tool call that failed as an activity has none. */
  | { kind: 'toolEnded'; input: ToolInput; outcome: ToolOutcome }
  | { kind: 'stepStarted'; step: StartedStep }
  | { kind: 'stepEnded'; step: EndedStep }
  | { kind: 'processesStopped'; outcome: ActivityResult<'stopProcesses'> }
  | { kind: 'childStarted'; child: Link }
  | { kind: 'childClosed'; id: string }
  /** The child's own result, or the one that its parent rebuilt. */
  | { kind: 'childResult'; result: ChildResult }
  | { kind: 'steered'; steering: Steering }
  /** A pod's fault holds the agent up until an activity succeeds, and one of the workflow code until a task completes. */
  | { kind: 'heldUp'; by: 'pod' | 'code'; reason: string }
  | { kind: 'taskCompleted' }
  | { kind: 'reset' }
  | { kind: 'continued'; runId: string }
  | { kind: 'closed'; ending: Ending; result?: ChildResult };

export type Entry = Fact & { at: Date };

/** What an entry that ends a call or a step says of the workspace. */
export function effectsOf(entry: Entry): ActivityResult<'stopProcesses'> {
  if (entry.kind === 'toolEnded' || entry.kind === 'processesStopped') return entry.outcome;
  return entry.kind === 'stepEnded' && 'passed' in entry.step.outcome ? entry.step.outcome : {};
}
