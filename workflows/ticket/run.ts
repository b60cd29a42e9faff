// A ticket's runs. Each is an ordinary root, a child that follows up the last one.
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import { CancellationScope, workflowInfo } from '@temporalio/workflow';
import { BACKLOG_MEMO } from '../contract/batch';
import { publisherId } from '../contract/job';
import { uiMarkdown } from '../contract/listing';
import type { RunInput } from '../contract/run';
import { cloneAddressOf, type TicketMemo, ticketRunId } from '../contract/ticket';
import type { Work } from '../contract/ticket-activities';
import type { ChildResult } from '../contract/tree';
import { addChild } from '../contract/usage';
import { runRoot } from '../root-child';
import { oneLine, tail } from '../support/text';
import type { Assignment, TicketState } from './state';
import type { Tending } from './tending';

export const PUBLISH = 'Publish the work.';
const KEPT_RUNS = 50;
const MAX_LABEL = 128;

export interface PlannedRun extends Assignment {
  input: RunInput;
  /** The ids that it may take, from 1. */
  idOf: (number: number) => string;
  /** A tender has started the ticket, and this run answers no person. */
  isBacklog?: boolean;
}

/** Undefined if the forge is away. */
export async function planRun(state: TicketState, tending: Tending, work: Work): Promise<PlannedRun | undefined> {
  const { known, task: text, unpublished, lastRun, question, leftover, runs } = state;
  const { workflowId } = workflowInfo();
  const { plan } = tending.input;
  const { workspace, labels, publish, ...defaults } = plan.defaults ?? {};
  const repo = new URL(tending.place.repo).pathname.slice(1);
  const common = {
    publish: { ...publish, branch: known.branch, pullRequest: publish?.pullRequest || true },
    labels: { ticket: tail(workflowId, MAX_LABEL), repo: tail(repo, MAX_LABEL), ...labels },
  };
  if (unpublished && lastRun) {
    const input = { ...common, task: PUBLISH, from: { id: lastRun, publishOnly: true }, ticket: {} };
    return { ...unpublished, input, idOf: (number) => publisherId(lastRun, number) };
  }

  const request = { ...known, ...tending.subject, work, question, task: known.request ? undefined : text };
  const briefed = await tending.ask('briefRun', request, 'write the task');
  if (!briefed) return undefined;
  const { task, ...brief } = briefed;
  const input = {
    ...{ ...defaults, ...common, task },
    workspace: { ...workspace, repo: cloneAddressOf(tending.place, plan), ref: known.base },
    from: lastRun === undefined ? undefined : { id: lastRun },
    budget: { maxCostUsd: plan.maxCostUsd - (state.tally.usage.costUsd ?? 0) },
    ticket: { mergeBase: work.mergeBase || undefined, recap: known.request && text, leftover },
  };
  const last = Number(/\.run-(\d+)[\w.-]*$/.exec(runs.at(-1)?.id ?? '')?.[1] ?? 0);
  const isAnswer = work.words.length > 0 || (runs.length > 0 && work.remarks.length > 0);
  const isBacklog = tending.input.labelledAt !== undefined && !isAnswer;
  return { work, brief, input, isBacklog, idOf: (number) => ticketRunId(workflowId, last + number) };
}

/** A run that is under way. Whatever ends it, `result` books what it has spent and what it has left. */
export class TicketRun {
  isOver = false;
  readonly result: Promise<ChildResult>;
  readonly entry: TicketMemo['runs'][number];
  readonly scope = new CancellationScope();

  constructor(
    private readonly state: TicketState,
    private readonly agent: string,
    private readonly planned: PlannedRun,
  ) {
    this.entry = { id: planned.idOf(1), reason: oneLine(planned.input.task.split('\n', 1).join(), 80) };
    state.runs = [...state.runs, this.entry].slice(-KEPT_RUNS);
    state.heard = [...new Set([...state.heard, ...planned.brief.remarks])];
    this.result = this.scope.run(async () => this.book(await this.start(1))).finally(() => (this.isOver = true));
    // A cancel may come before the run has started.
    this.result.catch(() => (state.runs = state.runs.filter((entry) => entry !== this.entry)));
  }

  private async start(number: number): Promise<ChildResult> {
    const { entry, planned } = this;
    try {
      return await runRoot(this.agent, planned.input, {
        workflowId: (entry.id = planned.idOf(number)),
        workflowIdReusePolicy: 'REJECT_DUPLICATE',
        memo: planned.isBacklog ? { [BACKLOG_MEMO]: true } : undefined,
        staticSummary: uiMarkdown(entry.reason),
      });
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      return this.start(number + 1);
    }
  }

  private book(result: ChildResult): ChildResult {
    const { state, planned } = this;
    const { id, status, usage, leftover, checkpoint, published } = result;
    Object.assign(this.entry, { status, costUsd: usage.costUsd });
    state.tally = addChild(state.tally, result);
    if (leftover ?? published ?? status === 'completed') state.leftover = leftover;
    if (checkpoint && !planned.input.from?.publishOnly) {
      state.lastRun = id;
      state.words.splice(0, planned.work.words.length);
    }
    // A forge's list may not have the new request yet.
    const [url, number] = /^.*\/(\d+)$/.exec(published?.pullRequestUrl ?? '') ?? [];
    if (url) state.known.request ??= { url, number: Number(number) };
    return result;
  }
}
