// What Temporal's UI and its lists of workflows show of a run.
import { defineSearchAttributeKey } from '@temporalio/common';
import { oneLine, tail } from '../support/text';
import type { Labels, RunInput, RunStatus } from './run';
import type { Tally } from './usage';

/** For filters in Temporal's UI and CLI. A namespace need not have them. */
export const ATTRIBUTES = {
  /** Each as `key=value`. */
  labels: defineSearchAttributeKey('CyberineLabels', 'KEYWORD_LIST'),
  /** Set when the agent ends. The labels are written again then, so a run that has a status also has its labels. */
  status: defineSearchAttributeKey('CyberineStatus', 'KEYWORD'),
  costUsd: defineSearchAttributeKey('CyberineCostUsd', 'DOUBLE'),
  waitsForApproval: defineSearchAttributeKey('CyberineWaitsForApproval', 'BOOL'),
};

export const RUN_MEMO = 'cyberine';

/** A root's memo, which spares a list of runs the reading of their histories. */
export interface RunMemo {
  task: string;
  taskCut?: true;
  labels?: Labels;
  /** Older releases leave out `repo` and `follows`. */
  repo?: string;
  /** The run whose workspace it inherits. */
  follows?: string;
  /** When the first Temporal run began. Neither a continue-as-new nor a Reset changes it. */
  startedAt: string;
  /** `pullRequestUrl` is null for none. Older releases leave it out. */
  ending?: { status: RunStatus; tally?: Tally; blocked?: true; pullRequestUrl?: string | null };
}

export const memoOf = ({ memo }: { memo?: Record<string, unknown> }) => memo?.[RUN_MEMO] as RunMemo | undefined;

/** A path, or an address with no query and no user but ssh's. Any other may hold a credential, and its run is refused. */
const PUBLIC_REPO = /^\/[^/]|^((ssh:\/\/)?[\w.+-]+@)?[^@?#]+$/;

/** Where a run works, for its memo. The input may not have been checked yet. */
export function whereOf(
  input?: (Pick<RunInput, 'from'> & { workspace?: object }) | null,
): Pick<RunMemo, 'repo' | 'follows'> {
  const { repo }: { repo?: unknown } = input?.workspace ?? {};
  if (typeof repo === 'string' && PUBLIC_REPO.test(repo)) return { repo: tail(repo, 300) };
  return !input?.workspace && typeof input?.from?.id === 'string' ? { follows: tail(input.from.id, 1000) } : {};
}

/**
 * Local activities run within the workflow task. If the server refuses that task, because an attribute was removed a moment ago,
 * the next attempt asks again. An ordinary activity's answer would stand in history, and fail every attempt.
 */
export interface LocalActivities {
  hasSearchAttributes(): Promise<boolean>;
  /** Reads the tally from history, which also has the cost of the calls and children that a cancel cut off. */
  readTally(): Promise<Tally>;
}

function plainLine(text: string, limit: number): string {
  return oneLine(text.slice(0, limit * 4).replace(/\p{Cc}/gu, ' '), limit);
}

/**
 * For the Temporal UI's timeline, which shows a summary as it stands. It fits a summary's 400 bytes.
 * A child's own page reads the same summary as Markdown, so it may hold no link.
 */
export function uiSummary(text: string): string {
  return plainLine(text.slice(0, 320).replaceAll('](', '] ('), 80);
}

/** For where the Temporal UI reads Markdown: a run's summary and details. The default fits a summary's 400 bytes. */
export function uiMarkdown(text: string, limit = 80): string {
  return plainLine(text, limit).replace(/[\\`*[\]<>~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[#+-]/g, '\\$&');
}

export const runSummary = ({ task, from }: RunInput) => uiMarkdown(task.trim() || `fork of ${from?.id ?? ''}`);

/** The last two parts of an address or a path, such as `acme/api`. */
export function shortName(place: string): string {
  const parts = place.replace(/\/?\.git\/*$/, '').split(/[/:]/);
  return tail(parts.filter(Boolean).slice(-2).join('/'), 50);
}

/** A batch's tasks often have the same words, so where each works comes first. */
export function taskSummary(input: RunInput): string {
  const { dir, subdir }: { dir?: string; subdir?: string } = input.workspace ?? {};
  const name = [shortName(whereOf(input).repo ?? dir ?? ''), subdir].filter(Boolean).join('/');
  return runSummary(name ? { ...input, task: `${name}: ${input.task}` } : input);
}
