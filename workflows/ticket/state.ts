import { workflowInfo } from '@temporalio/workflow';
import type { TicketMemo } from '../contract/ticket';
import type { Brief, Known, Message, Post, Work } from '../contract/ticket-activities';
import { emptyTally } from '../contract/usage';
import { clip } from '../support/text';

/** How often a ticket mends CI, or one conflict, without a word from a person. */
export const MAX_TRIES = 3;
export const TO_GO_ON = "A writer's comment lets it go on.";
const MAX_QUOTE = 16_000;

/** All that a ticket remembers. It goes with it when it continues as new. */
export interface TicketState extends Pick<TicketMemo, 'startedAt' | 'runs' | 'tally' | 'leftover'> {
  now: Message & Pick<TicketMemo, 'status'>;
  known: Partial<Known>;
  /** The text of the issue or the request, or else why no model may read it. */
  task?: string;
  withheld?: string;
  /** The last whole look, and when one last differed from the one before. */
  seen?: { sight: string; stamp: string; at: number; changedAt: number; isCiRunning: boolean };

  /** Comments that are dealt with, and open ones that have had their say on whether a wait ends. */
  done: string[];
  heard: string[];
  /** From the command line, for the next run. */
  words: string[];
  /** Since the last decision, an operator has said a word, or has changed the means, or a writer has labelled anew. */
  hasWord?: boolean;
  isReleased?: boolean;
  /** Nothing runs until a person says something of the weight `needs`. */
  hold?: Message & { needs: number; isNew?: boolean };

  /** The run that the next one follows up, whether it left its work unfinished, and what it has asked. */
  lastRun?: string;
  goesOn?: boolean;
  question?: string;
  /** Only the publishing of that run's work is left. */
  unpublished?: Assignment & { report: string };
  retries: number;
  tries: { ci: number; conflict: number };
  /** The checks that a run has had on this commit, and those that the base has been seen to fail. */
  tried?: { head?: string; checks: string[] };
  excused: string[];

  /** The limits that it has told of, the comments that it owes, and how many it has made. */
  said: string[];
  outbox: Post[];
  posts: number;
  /** The status that the forge shows. */
  told?: string;
}

export interface Assignment {
  work: Work;
  brief: Omit<Brief, 'task'>;
}

/** A tender starts a ticket for a label, so without it the ticket ends at once. */
export function firstState(hasLabel: boolean): TicketState {
  return {
    ...{ startedAt: workflowInfo().startTime.toISOString(), runs: [], tally: emptyTally(), known: { hasLabel } },
    ...{ done: [], heard: [], words: [], retries: 0, tries: { ci: 0, conflict: 0 }, excused: [], said: [] },
    ...{ outbox: [], posts: 0, now: { status: 'working', says: 'Starting.' } },
  };
}

export function post(state: TicketState, comment: Omit<Post, 'key'>): void {
  const quote = comment.quote && clip(comment.quote, MAX_QUOTE);
  state.outbox.push({ ...comment, quote, key: `${workflowInfo().firstExecutionRunId} ${++state.posts}` });
}

/** What rounding leaves of a budget would otherwise pay for one more call. */
export const isSpent = ({ tally }: TicketState, maxCostUsd: number) => (tally.usage.costUsd ?? 0) + 1e-9 >= maxCostUsd;

export const triedOn = ({ tried }: TicketState, head?: string) => (tried && tried.head === head ? tried.checks : []);
