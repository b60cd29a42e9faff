// A ticket owns one issue or pull request until it is merged or closed. A tender starts a repository's tickets.
import type { Leftover, RunInput, RunStatus } from './run';
import type { Tally } from './usage';

export const TICKET_TYPE = 'cyberineTicket';
export const TENDER_TYPE = 'cyberineTender';

/** The signals of both. `poke` has no argument and only makes them look now. `amend` takes an `Amendment`. */
export const POKE = 'poke';
export const AMEND = 'amend';

export const DEFAULT_ISSUE_LABEL = 'cyberine';

/** What a web address on a forge stands for. */
export interface Place {
  kind: 'repo' | 'issue' | 'request';
  /** The address with nothing after the number, or after the repository's name. */
  url: string;
  /** The repository's web address. */
  repo: string;
  number: number;
  /** The id of the workflow that tends it. Every spelling of the address gives the same. */
  id: string;
}

const PLACE =
  /^((?:\/[^/]+?){2,}?)(?:\.git)?(?:\/-)?(?:\/(issues|work_items|pulls?|merge_requests)\/(\d{1,9})(?:\/.*)?)?$/;
/** It leaves room in Temporal's 255 for the ids of runs and subagents. */
const MAX_ID = 200;

/** Undefined unless this is the web address of a repository, an issue or a pull request, with no credentials. */
export function placeOf(address: string): Place | undefined {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  const [, project, word, digits] = PLACE.exec(url?.pathname.replace(/\/+$/, '') ?? '') ?? [];
  if (!url || !project || !/^https?:$/.test(url.protocol) || url.username || url.password) return undefined;
  const repo = url.origin + project;
  const name = (url.host.replace(/^www\.(?=git(hub|lab)\.com$)/, '') + project).toLowerCase().replaceAll('/', ':');
  if (name.length > MAX_ID) return undefined;
  if (!word) return { kind: 'repo', url: repo, repo, number: 0, id: `tender:${name}` };
  const number = Number(digits);
  // Only GitLab counts its requests apart from its issues.
  const id = `ticket:${name}:${word === 'merge_requests' ? 'mr-' : ''}${number}`;
  const kind = /^(issues|work_items)$/.test(word) ? 'issue' : 'request';
  return { kind, url: `${repo}${url.pathname.includes('/-/') ? '/-' : ''}/${word}/${number}`, repo, number, id };
}

/** Runs count from 1. */
export const ticketRunId = (ticketId: string, number: number) => `${ticketId}.run-${number}`;

export interface TicketPlan {
  agent: string;
  /** For all the runs of one ticket together. */
  maxCostUsd: number;
  /** How often to look at the forge. Default: often after a change, and ever more seldom while there is none. */
  pollSeconds?: number;
  /** Default: `cyberine`. */
  issueLabel?: string;
  /** How many of a repository's tickets may be open at a time. Default: any number. */
  maxOpen?: number;
  /** What every run is given. `workspace.repo` is where git finds the repository, and `ref` an issue's base branch. */
  defaults?: Pick<RunInput, 'setup' | 'check' | 'checkFiles' | 'review' | 'labels' | 'maxToolRounds' | 'publish'> & {
    workspace?: { repo?: string; ref?: string; subdir?: string };
  };
}

export const cloneAddressOf = (place: Place, { defaults }: TicketPlan) =>
  defaults?.workspace?.repo ?? `${place.repo}.git`;

/** The input of both workflows. */
export interface TendInput<State = unknown> {
  url: string;
  plan: TicketPlan;
  /** The run that opened the request, which the ticket's first run follows up. With `tally`, its cost counts. */
  from?: { id: string; tally?: Tally };
  /** The labelling for which a tender has started the ticket. */
  labelledAt?: string;
  /** Only in a continued workflow. */
  state?: State;
}

/** From a person at the command line. A plan that differs, or a `word`, lets a ticket that waits go on. */
export interface Amendment {
  /** Its fields replace the plan's, and those of its `defaults` the defaults'. */
  plan?: Partial<TicketPlan>;
  /** For the model of the next run. */
  word?: string;
}

/** In the memo of a root: the `TicketPlan` with which it hands its pull request to a ticket. */
export const TEND_MEMO = 'cyberineTend';

export const TICKET_MEMO = 'cyberineTicket';

/** `stopped`: the label was taken off. `failed`: the place cannot be tended, and `says` why. */
export type TicketEnding = 'merged' | 'closed' | 'stopped' | 'cancelled' | 'failed';

/** The memo of both workflows, from which they are read with no worker. It is first written after the first look. */
export interface TicketMemo {
  url: string;
  plan: TicketPlan;
  startedAt: string;
  /** `waiting` is for the forge's people and CI, and `blocked` for a person's answer or for more budget. */
  status: 'working' | 'waiting' | 'blocked' | TicketEnding;
  /** What it does or waits for, or how it ended, in plain text. */
  says: string;
  /** Why the forge cannot be read or written to at the moment. */
  away?: string;
  title?: string;
  requestUrl?: string;
  labelledAt?: string;
  /** The latest runs, oldest first. One that is at work has no status. */
  runs: { id: string; reason: string; status?: RunStatus; costUsd?: number }[];
  /** Of all the runs that have ended. A ticket that is started again takes it over, with `runs` and `leftover`. */
  tally: Tally;
  leftover?: Leftover;
}
