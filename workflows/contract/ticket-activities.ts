// What a ticket and a tender learn of the forge, and what they have it told. The activities run on the moves queue.
import type { TicketEnding, TicketMemo, TicketPlan } from './ticket';

export interface TicketActivities {
  /** The memo of the last ticket that had this one's id. */
  readEarlierTicket(input: object): Promise<TicketMemo | undefined>;
  lookAtTicket(input: LookRequest): Promise<Glance | Sight | Away>;
  /** Writes the task of the next run. */
  briefRun(input: BriefRequest): Promise<Brief | Away>;
  /** Posts each of `posts` unless it is there, and brings the status comment up to date. */
  tellForge(input: Known & { posts: Post[]; status: Status }): Promise<{ kind: 'told' } | Away>;
  lookAtRepository(input: Subject & { survey: Survey }): Promise<Surveyed | Away>;
  /** The ids of the open tickets that this tender has started. */
  findTickets(input: Subject): Promise<string[]>;
}

export interface Subject {
  url: string;
  plan: TicketPlan;
}

/** The forge or the repository did not answer, or refused. With `isFinal`, the address or the settings are at fault. */
export interface Away {
  kind: 'away';
  reason: string;
  isFinal?: true;
  retryAfterMs?: number;
}

/** What earlier looks have settled. */
export interface Known extends Subject {
  title?: string;
  hasLabel?: boolean;
  labelledAt?: string;
  branch?: string;
  base?: string;
  request?: { number: number; url: string; createdAt?: string };
}

export interface LookRequest extends Known {
  /** The comments that need not be read again. */
  done: string[];
  /** The checks that the base has been seen to fail. */
  excused: string[];
  /** Asks for a glance, unless the `stamp` has changed from this. */
  stamp?: string;
  /** The run that is at work. It asks for a glance too. */
  run?: string;
}

/** What two requests to the forge can tell. */
export interface Glance {
  kind: 'glance';
  ending?: { status: TicketEnding; says: string };
  /** What the run that is at work waits for. */
  waits?: Message;
  known?: Partial<Known>;
}

export interface Sight {
  kind: 'sight';
  stamp: string;
  known: Partial<Known>;
  /** At the first look and after each labelling: the text of the issue or the request, or why no model may read it. */
  text?: { task: string } | { withheld: string };
  /** The branch's commit. */
  head?: string;
  hasConflict: boolean;
  /** The writers' comments that no run has dealt with. */
  remarks: { id: string; weight: number }[];
  /** Comments that have turned out to need no reading. */
  done: string[];
  /** By name. A check that the base fails too is `excused`. */
  checks: { failed: string[]; excused: string[]; running: string[] };
}

/** What a comment can do: nothing, answer a question, also lift a limit, or start a run at any time. */
export const WEIGHT = { aside: 0, answer: 1, word: 2, request: 3 } as const;

/** What a run is for. */
export interface Work {
  remarks: string[];
  /** What people have said from the command line. */
  words: string[];
  head?: string;
  checks: string[];
  mergeBase: boolean;
  hasConflict: boolean;
  /** The last run did not complete. */
  goesOn: boolean;
}

export interface BriefRequest extends Known {
  work: Work;
  /** The text, until there is a request. */
  task?: string;
  /** What the last run has asked. */
  question?: string;
}

export interface Brief {
  kind: 'brief';
  task: string;
  /** The remarks that the task has room for. */
  remarks: string[];
  /** Where an answer is owed. The task numbers the threads in this order, from 1. */
  answers: Pick<Post, 'thread' | 'remarks'>[];
}

export interface Message {
  /** Plain text, which may name files and checks. */
  says: string;
  /** For a person to paste. */
  command?: string;
}

/** A comment, on the request or else on the issue. */
export interface Post extends Message {
  /** No other post has it, so an attempt can tell that an earlier one has succeeded. */
  key: string;
  /** The model's Markdown, or an error. */
  quote?: string;
  thread?: string;
  /** The comments that it answers. */
  remarks?: string[];
}

export interface Status extends Message {
  /** Such as `$0.1200 of $10`. */
  spent: string;
  hasEnded: boolean;
}

/** What a tender keeps between its looks. */
export interface Survey {
  startedAt: string;
  /** The forge's time of the last change that it has seen. */
  changedAt: string;
  /** The labelled issues that are to get no ticket as they are, by number. */
  passed: Record<number, { updatedAt: string; labelledAt?: string }>;
}

export interface Surveyed {
  kind: 'surveyed';
  survey: Survey;
  start: { id: string; url: string; number: number; labelledAt: string }[];
  /** The tickets whose issue or request has changed. */
  poke: string[];
  open: number;
  /** How many labelled issues have no ticket for lack of room, or have not been read yet. */
  queued: number;
}
