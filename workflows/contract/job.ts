import type { CheckResult, Decision, Ending, Inspection, Published } from './run';
import type { Usage } from './usage';

/** What a root does around its loop. It is fixed when the root opens. */
export interface Job {
  setup?: string;
  check?: string;
  /** The commands that the input gave as an empty string. A follow-up must not fall back on the agent's own. */
  turnedOff?: ('setup' | 'check')[];
  /** Left out for the default list. */
  checkFiles?: string[];
  /** The id of the agent that reviews the work. */
  review?: string;
  publish?: PublishPlan;
  /** The work is on a repo, and is looked at, checked and reviewed as commits. Otherwise the check runs in place. */
  inspects?: true;
  /** The model has `report_blocked`. */
  mayBlock?: true;
  /** The tasks of the runs that this one follows up, oldest first, and whether their work has been published. */
  earlierTasks?: { task: string; published?: true }[];
  /** A commit with all that is not the model's, unless that is the base. The look and the review cover what differs. */
  since?: string;
  /** Who started the run, by their own word. */
  askedBy?: string;
  /** There is no loop: the job is to publish the work of this earlier run. */
  earlierWork?: FinishedWork;
  /** In a replay, which has no effects: how the recorded job ended, unless it completed. */
  recordedEnding?: Ending;
}

export interface PublishPlan {
  repo: string;
  branch: string;
  message?: string;
  pullRequest?: { title?: string; draft?: boolean };
  /** The repo's template for a pull request. */
  template?: string;
  /** What the work builds on: the branch as an earlier run published it, or as it was found since. */
  previous?: Published;
  /** What was published before has been merged, so only new work is worth a push and a request. */
  merged?: true;
  /** The run is a ticket's. */
  ticket?: true;
}

/** A tree's work, as a commit and a pull request describe it. */
export interface FinishedWork extends Pick<Job, 'earlierTasks' | 'since' | 'askedBy'> {
  runId: string;
  key: string;
  /** The commit that the work started from, and the name by which it was asked for. */
  base: string;
  ref?: string;
  checkpoint: string;
  /** The work as commits, where a join or an earlier push has made other ones than the checkpoint would give. */
  commit?: string;
  /** Of a run that only publishes: what a check needs first. */
  setup?: string;
  task: string;
  report: string;
  check?: CheckResult & { command: string };
  /** Left out by older releases, whose check ran in the model's checkout. */
  inspection?: Inspection;
  /** Why the run ended before its work was done, if that work is published all the same. */
  unfinished?: string;
  usage: Usage;
  blockedHosts?: string[];
}

/** What commits are made from. */
export type Work = Pick<FinishedWork, 'key' | 'base' | 'ref' | 'checkpoint' | 'task' | 'earlierTasks' | 'since'>;

export interface LookInput {
  repo: string;
  work: Work;
  /** Left out where nothing is to be published. */
  plan?: PublishPlan;
  check?: { command: string; files?: string[] };
  /** The commits of earlier looks. One that holds the same work is given again, so it need not be checked again. */
  earlier: string[];
  /** The commits, if they are made already. */
  commit?: string;
}

export interface Look extends Pick<Inspection, 'commit' | 'changes' | 'changedFiles' | 'checkFiles'> {
  concerns: Concern[];
  /** The job's `since`, with what the work has merged of the base. */
  since?: string;
  /** With `checkFiles`: a commit of the work with those files as they were. It is the base if nothing else is left. */
  withOldCheckFiles?: string;
}

/** Something that a look has found. The model is told of each once. */
export interface Concern {
  /** If the model keeps it, it is only named to readers, or is pushed after an approval, or is never pushed. */
  weight: 'note' | 'approval' | 'never';
  /** One sentence, the same in every look that finds this. It holds no secret. */
  text: string;
  /** What the model can do about it. */
  advice: string;
}

export interface CommandOutcome extends CheckResult {
  /** A hook or a rule kept it from running. */
  blocked?: true;
  /** The hosts that the sandbox has refused since the last outcome. */
  blockedHosts?: string[];
  /** A new checkpoint, if background processes had written since the last one. */
  checkpoint?: string;
  /** The checkout had to be made again, without its ignored files. */
  remade?: true;
  /** What the user and the model must know of a setup that has passed, such as a process that was stopped. */
  notice?: string;
  /** The check's new checkout had the starting commit's setup. */
  setupOfStart?: true;
}

export interface PushInput {
  plan: PublishPlan;
  work: Work;
  /** What a look has made of the work. Older workflows leave it out, and the push makes it. */
  commit?: string;
  /** The answer to an `ask`. */
  decision?: Decision;
}

/** The work on the branch as it is now, and what then differs in the plan and in the work. */
export type JoinOutcome =
  | ({ kind: 'joined'; commit: string; since: string; ref?: string } & Pick<PublishPlan, 'previous' | 'merged'>)
  | { kind: 'conflict'; files: string };

/** For the follow-up of a run whose join has failed. */
export const JOIN_TASK = 'Join your work with the branch';

export const unpublished = (tasks: Job['earlierTasks']) => tasks?.filter(({ published }) => !published);

export type PushOutcome =
  | { kind: 'pushed'; commit: string }
  | { kind: 'unchanged' }
  /** If the branch has `moved`, a join may help. */
  | { kind: 'refused'; error: string; moved?: true }
  /** These files need an approval. */
  | { kind: 'ask'; files: string[]; subject: string; timeoutMs: number; hasHook?: true };

/** Takes the place of a `callRef` in the request for approval of a push. */
export const PUSH_REF = 'publish';

export const RESULT_TOOL = 'submit_result';
export const BLOCKED_TOOL = 'report_blocked';

/** The id of the `number`th run that only publishes the work of the run `id`. */
export const publisherId = (id: string, number: number) => `${id}.publish${number > 1 ? `-${number}` : ''}`;

/** What an agent has to say of its work: its last words, and its typed result if it has one. */
export function reportOf(text: string, output: unknown): string {
  return [text, output === undefined ? '' : JSON.stringify(output)].filter(Boolean).join('\n\n');
}

type Judged = Partial<Pick<FinishedWork, 'inspection' | 'unfinished'>> & { check?: CheckResult };

/**
 * What is known after a look. What earlier steps have found stays until they run again. A run that `onlyPublishes` has no
 * checkout, so an earlier look at the same files has seen more.
 */
export function inspectionAfter(look: Look, { check, inspection }: Judged, onlyPublishes: boolean): Inspection {
  const { commit, changes, changedFiles, checkFiles } = look;
  const concerns = look.concerns.length > 0 ? look.concerns.map(({ text }) => text) : undefined;
  const seenBefore = onlyPublishes && (commit === inspection?.commit || check?.passed) ? inspection : undefined;
  return { ...inspection, checkFiles, concerns, ...seenBefore, commit, changes, changedFiles };
}

/** What a reader should know before trusting the work, gravest first. The sentences hold the model's text. */
export function doubtsOf({ check, inspection }: Judged): string[] {
  const { checkFiles, checked, setupOfStart, concerns = [], findings = [] } = inspection ?? {};
  const changed = check?.reliesOn
    ? `The check passes only with the agent's changes to ${check.reliesOn.join(', ')}. It fails without them.`
    : checkFiles &&
      `The agent changed check files: ${checkFiles.join(', ')}.${check?.passed && checked ? ' The check passes without those changes too.' : ''}`;
  const setup =
    check && setupOfStart && "The check had the starting commit's setup, since the setup fails without setupAccess.";
  return [changed, ...findings.map((finding) => `Review: ${finding}`), ...concerns, setup].flatMap((it) => it ?? []);
}

/** Whether a pull request for the work is a draft, whatever was asked. */
export const needsDraft = ({ check, inspection, unfinished }: Judged) =>
  unfinished !== undefined ||
  Boolean(check && (!check.passed || check.reliesOn)) ||
  Boolean(inspection?.findings?.length);
