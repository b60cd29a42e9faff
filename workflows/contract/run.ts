// What a caller gives a run, sends to it while it works, and gets back.
import type { Tally } from './usage';

/** A user's tags on a run. */
export type Labels = Record<string, string>;

/** Each as `key=value`. */
export const labelPairs = (labels: Labels = {}) => Object.entries(labels).map(([key, value]) => `${key}=${value}`);

/** Limits on an agent and all its descendants together. */
export interface Budget {
  maxCostUsd?: number;
  maxTotalTokens?: number;
  maxSubagents?: number;
}

export interface PublishOptions {
  branch?: string;
  /** Of the commit that holds what the model left uncommitted. Default: one made from the task. */
  message?: string;
  pullRequest?: boolean | { title?: string; draft?: boolean };
}

export interface RunInput {
  /** May be empty only in a fork. */
  task: string;
  /** Left out: the workspace of the run in `from`, or else an empty scratch folder. */
  workspace?: { dir: string; shared?: boolean } | { repo: string; ref?: string; subdir?: string };
  maxToolRounds?: number;
  /** Can only tighten the agent's budget. */
  budget?: Budget;
  /** A follow-up to a finished run or, with `turn`, a fork from before that turn. `publishOnly` calls no model. */
  from?: { id: string; turn?: number; publishOnly?: boolean };
  /** A command that runs before the first model call, and on each new checkout. Default: the repo's, or the agent's. */
  setup?: string;
  /** A command that must pass for the run to complete. Default: the repo's, or the agent's. */
  check?: string;
  /** Globs for the files that decide the check's outcome. Default: the repo's, or the usual tests and their settings. */
  checkFiles?: string[];
  /** A second reader judges the diff: the run's own agent with `true`, or else the agent of this id. */
  review?: boolean | string;
  publish?: PublishOptions;
  /** A JSON Schema. The model answers through `submit_result`, and the value is the result's `output`. */
  outputSchema?: object;
  /** For finding runs and summing their costs. Subagents inherit them. */
  labels?: Labels;
  /** @internal */
  ticket?: TicketRun;
}

/**
 * A ticket's run builds on `publish.branch` as it is now, and `workspace.ref` is that branch's base. The settings and
 * the setup are the base's. It goes on without `from` if that run's history has expired, or if it never opened.
 */
export interface TicketRun {
  /** The base is merged in before the first turn, and a conflict is left for the model. */
  mergeBase?: true;
  /** What the earlier runs were asked. It stands in for their conversation and their tasks, where `from` gives none. */
  recap?: string;
  /** It stands in for the files of `from`, likewise. */
  leftover?: Leftover;
}

/** Work that a run has not published: what `checkpoint` has changed since the commit `start`. */
export interface Leftover {
  key: string;
  base: string;
  start: string;
  checkpoint: string;
}

export type RunStatus =
  'completed' | 'round_limit' | 'budget_exceeded' | 'truncated' | 'failed' | 'cancelled' | 'terminated';

export interface Ending {
  status: RunStatus;
  error?: string;
}

export interface CheckResult {
  passed: boolean;
  output: string;
  /** The check files that the model has changed, if the check fails with them as they were. */
  reliesOn?: string[];
}

/** What is known of the work on a repo since the model last said that it was done. Long lists are cut. */
export interface Inspection {
  /** The commit that holds the work, and that is published. It is on the checkpoint remote. */
  commit: string;
  /** How the files differ from the starting commit's. A binary file has no counts of lines. */
  changes: { path: string; kind: 'added' | 'modified' | 'deleted'; added?: number; removed?: number }[];
  changedFiles: number;
  /** The check files among them, apart from new tests. */
  checkFiles?: string[];
  /** What should probably not be as it is, such as a key among the commits, or a file of the model's that git ignores. */
  concerns?: string[];
  /** The commit whose new checkout the last check ran in. */
  checked?: string;
  /** That checkout had the starting commit's setup, because a setup cannot work without `setupAccess`. */
  setupOfStart?: true;
  /** Once the check has failed: its outcome on the starting commit. */
  checkAtStart?: CheckResult;
  /** Of the last review. With none, it has approved. */
  findings?: string[];
}

export interface Published {
  branch: string;
  commit: string;
  pullRequestUrl?: string;
  /** How the request differs from what was wanted, as on a forge that has no drafts. */
  notice?: string;
}

export interface RunResult<Output = unknown> extends Ending, Tally {
  /** The workflow id. */
  id: string;
  /** The agent's last words. */
  text: string;
  /** Turns that called tools. */
  rounds: number;
  /** The workspace's last commit. */
  checkpoint?: string;
  /** `git fetch <remote> '<refs>:<refs>'` brings the checkpoint. */
  checkpointSource?: { remote: string; refs: string };
  /** The value that fits `outputSchema`. */
  output?: Output;
  /** The outcome of the check's last run. */
  check?: CheckResult;
  inspection?: Inspection;
  /** Why the model gave up, or what it asks, through `report_blocked`. The status is then `failed`. */
  blocked?: string;
  published?: Published;
  /** Why a completed run that was to publish did not. */
  notPublished?: string;
  /** Steering that was accepted, but that no turn came to read. */
  undelivered?: string[];
}

/** The names of the workflow's updates. */
export const STEER = 'steer';
export const DECIDE = 'decide';

export interface Steering {
  text: string;
  /** A message that is sent again under the same id is delivered once. */
  id?: string;
}

export interface Decision {
  allow: boolean;
  reason?: string;
  /** Who answered, by their own word. Left out when nobody did. */
  by?: string;
}

export interface DecisionUpdate extends Decision {
  /** The `callRef` of the call that waits. */
  call: string;
}
