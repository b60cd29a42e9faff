import type { CheckResult, Decision, Ending, Published } from './run';
import type { Usage } from './usage';

/** What a root does around its loop. It is fixed when the root opens. */
export interface Job {
  setup?: string;
  check?: string;
  /** The commands that the input gave as an empty string. A follow-up must not fall back on the agent's own. */
  turnedOff?: ('setup' | 'check')[];
  publish?: PublishPlan;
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
  /** What an earlier run of the same conversation published on this branch. */
  previous?: Published;
}

/** A tree's work, as a commit and a pull request describe it. */
export interface FinishedWork {
  runId: string;
  key: string;
  /** The commit that the work started from, and the name by which it was asked for. */
  base: string;
  ref?: string;
  checkpoint: string;
  task: string;
  report: string;
  check?: CheckResult & { command: string };
  usage: Usage;
  blockedHosts?: string[];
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
}

export interface PushInput {
  plan: PublishPlan;
  work: Pick<FinishedWork, 'key' | 'base' | 'checkpoint' | 'task'>;
  /** The answer to an `ask`. */
  decision?: Decision;
}

export type PushOutcome =
  | { kind: 'pushed'; commit: string }
  | { kind: 'unchanged' }
  | { kind: 'refused'; error: string }
  /** The work changes these CI files. */
  | { kind: 'ask'; files: string[]; subject: string; timeoutMs: number; hasHook?: true };

/** Takes the place of a `callRef` in the request for approval of a push. */
export const PUSH_REF = 'publish';

export const RESULT_TOOL = 'submit_result';

/** The id of the `number`th run that only publishes the work of the run `id`. */
export const publisherId = (id: string, number: number) => `${id}.publish${number > 1 ? `-${number}` : ''}`;

/** What an agent has to say of its work: its last words, and its typed result if it has one. */
export function reportOf(text: string, output: unknown): string {
  return [text, output === undefined ? '' : JSON.stringify(output)].filter(Boolean).join('\n\n');
}
