import { setCurrentDetails, workflowInfo } from '@temporalio/workflow';
import { Reservation } from './reservation';
import type { AgentStart } from './contract/tree';
import { positionOf, turnRef } from './contract/names';
import type { Job } from './contract/job';
import { describeSpend } from './contract/usage';
import { uiMarkdown } from './contract/listing';
import type { UserMessage } from './contract/messages';
import { PodLink } from './pod-link';
import { loseProcesses } from './processes';
import type { RunState } from './run-state';
import { Transcript } from './transcript';

const MOVED =
  'The workspace was restored from its last checkpoint, on another machine or after a restart. Your edits are there. ' +
  'Files that git ignores, such as node_modules and build output, are gone.';

/** An agent that has a pod: all that the loop and its steps work with. */
export class Run {
  readonly transcript = new Transcript();
  readonly pod: PodLink;
  /** Only where other agents spend from the same budget at the same time. */
  readonly reservation?: Reservation;
  /** The calls that turned out to write though they were scheduled as readers. Each waits for the one before. */
  lateWriters: Promise<unknown> = Promise.resolve();
  private readonly title: string;
  private historyMark = { events: 0, bytes: 0 };

  constructor(
    readonly task: string,
    readonly start: AgentStart,
    readonly state: RunState,
  ) {
    this.pod = new PodLink(start, this);
    const purseId = start.terms.batch?.batchId ?? start.purseId;
    if (purseId !== undefined) this.reservation = new Reservation(this, purseId);
    this.title = uiMarkdown(task, 500);
  }

  /** A child has none of its own. */
  get job(): Job {
    return (this.start.grant ? undefined : this.start.terms.job) ?? {};
  }

  get ancestors(): string[] {
    return this.start.grant?.ancestors ?? [];
  }

  noteMove(): void {
    if (this.state.progress.processes?.queue !== this.pod.placement.queue) loseProcesses(this);
    if (this.start.terms.workspace.kind !== 'checkout') return;
    this.state.note('workspace', this.pod.placement.setup === undefined ? MOVED : `${MOVED} The setup has run again.`);
    this.state.progress.moved = true;
  }

  /** Counts a turn and gives its notes. The loop's own come last, so that a replay builds the same order. */
  beginTurn(): UserMessage[] {
    const notes = [...this.state.progress.notes.splice(0), ...this.interjections()];
    this.state.progress.turn++;
    return [...notes.filter(({ origin }) => origin !== 'loop'), ...notes.filter(({ origin }) => origin === 'loop')];
  }

  isSteered(): boolean {
    return this.state.inbox.steering.length > 0 || this.interjections().length > 0;
  }

  /** History up to here holds the copied transcript, which continuing as new would not make shorter. */
  markHistory(): void {
    const { historyLength, historySize } = workflowInfo();
    this.historyMark = { events: historyLength, bytes: historySize };
  }

  historyIsLong(): boolean {
    const { historyLength, historySize } = workflowInfo();
    const { events, bytes } = this.start.terms.historyGrowth;
    return historyLength - this.historyMark.events > events || historySize - this.historyMark.bytes > bytes;
  }

  handover(): AgentStart {
    const { terms, budget, tariff, purseId, ceilings, maxToolRounds, grant, systemPrompt, outputSchema } = this.start;
    const { placement } = this.pod;
    return {
      terms,
      placement,
      budget,
      tariff,
      purseId,
      ceilings,
      maxToolRounds,
      grant,
      systemPrompt,
      outputSchema,
      progress: this.state.progress,
    };
  }

  /** Where the work is: for a parent, which pod has it; for a root's caller, where to fetch it. */
  workLocation() {
    const { queue, checkpoint } = this.pod.placement;
    return this.start.grant
      ? { checkpoint, queue, moved: this.state.progress.moved }
      : { checkpoint, checkpointSource: this.start.terms.checkpointSource };
  }

  /** Shown in the Temporal UI. It adds nothing to history. */
  show(state: string): void {
    const { tally, rounds } = this.state.progress;
    const spend = `${describeSpend(tally.usage)} (rounds: ${rounds}, finished subagents: ${tally.subagents})`;
    setCurrentDetails(`**Task:** ${this.title}\n\n**State:** ${uiMarkdown(state, 300)}\n\n**Spend:** ${spend}`);
  }

  private interjections(): UserMessage[] {
    const { interjections, rootId } = this.start.terms;
    const position = positionOf(workflowInfo().workflowId, rootId);
    return interjections?.[turnRef(position, this.state.progress.turn + 1)] ?? [];
  }
}
