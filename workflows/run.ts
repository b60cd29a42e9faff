import { setCurrentDetails, workflowInfo } from '@temporalio/workflow';
import { knows } from './capabilities';
import type { Opening, ToolOutcome, TranscriptDelta } from './contract/activities';
import type { Job } from './contract/job';
import { uiMarkdown } from './contract/listing';
import type { UserMessage } from './contract/messages';
import { positionOf, turnRef } from './contract/names';
import type { AgentStart, Progress } from './contract/tree';
import { addBlocked, describeSpend } from './contract/usage';
import type { Inbox } from './inbox';
import type { Listing } from './listing';
import { PodLink } from './pod-link';
import { Reservation } from './reservation';

const MOVED =
  'The workspace was restored from its last checkpoint, on another machine or after a restart. Your edits are there. ' +
  'Files that git ignores, such as node_modules and build output, are gone.';
const PROCESSES_GONE =
  'The background processes that were running are gone, because the worker was lost or restarted. ' +
  'Start again those that you still need. Their ids and output files are gone too.';

/** An agent that has a pod: all that the loop and its steps work with. */
export class Run {
  readonly transcript = new Transcript();
  readonly pod: PodLink;
  /** The calls that turned out to write though they were scheduled as readers. Each waits for the one before. */
  lateWriters: Promise<unknown> = Promise.resolve();
  private readonly ownReservation?: Reservation;
  private readonly title: string;
  private historyMark = { events: 0, bytes: 0 };

  constructor(
    readonly task: string,
    readonly start: AgentStart,
    readonly progress: Progress,
    readonly inbox: Inbox,
    readonly listing: Listing,
  ) {
    this.pod = new PodLink(start, this);
    const keeperId = start.terms.batch?.batchId ?? start.purseId;
    if (keeperId !== undefined) this.ownReservation = new Reservation(this, keeperId);
    this.title = uiMarkdown(task, 500);
  }

  /** Only a root has a job. */
  get job(): Job {
    return (this.start.grant || !knows('jobs') ? undefined : this.start.terms.job) ?? {};
  }

  /** Whether the work is looked at, checked and reviewed as commits. */
  get inspects(): boolean {
    return this.job.inspects === true && knows('verdicts');
  }

  /** Only where other agents spend from the same budget at the same time. */
  get reservation(): Reservation | undefined {
    return this.ownReservation?.isInUse ? this.ownReservation : undefined;
  }

  get ancestors(): string[] {
    return this.start.grant?.ancestors ?? [];
  }

  /** Puts a message before the next turn, unless the same one waits there already. */
  note(origin: UserMessage['origin'], content: string): void {
    const { notes } = this.progress;
    if (!notes.some((note) => note.content === content)) notes.push({ role: 'user', content, origin });
  }

  /** Counts a turn and gives its notes. The loop's own come last, so that a cassette's replay builds the same order. */
  beginTurn(): UserMessage[] {
    const notes = [...this.progress.notes.splice(0), ...this.interjections()];
    this.progress.turn++;
    return [...notes.filter(({ origin }) => origin !== 'loop'), ...notes.filter(({ origin }) => origin === 'loop')];
  }

  isSteered(): boolean {
    return this.inbox.steering.length > 0 || this.interjections().length > 0;
  }

  private interjections(): UserMessage[] {
    const { interjections, rootId } = this.start.terms;
    const position = positionOf(workflowInfo().workflowId, rootId);
    return interjections?.[turnRef(position, this.progress.turn + 1)] ?? [];
  }

  /** Takes over what a call reports of the workspace. */
  noteEffects({ checkpoint, blockedHosts, remade }: Pick<ToolOutcome, 'checkpoint' | 'blockedHosts' | 'remade'>): void {
    if (checkpoint) this.pod.placement.checkpoint = checkpoint;
    this.progress.tally = addBlocked(this.progress.tally, blockedHosts);
    if (remade) this.noteMove();
  }

  noteMove(): void {
    if (this.progress.processes?.queue !== this.pod.placement.queue) this.loseProcesses();
    if (this.start.terms.workspace.kind !== 'checkout') return;
    this.note('workspace', this.pod.placement.setup === undefined ? MOVED : `${MOVED} The setup has run again.`);
    this.progress.moved = true;
  }

  /** Keeps track of the tree's background processes. Ended ones are forgotten once a checkpoint has their writes. */
  trackProcesses({ processes, remade }: ToolOutcome, isCheckpointed: boolean): void {
    if (remade || this.progress.processes?.id !== processes?.id) this.loseProcesses();
    if (processes?.running) this.progress.processes = { id: processes.id, queue: this.pod.placement.queue };
    else if (isCheckpointed) this.progress.processes = undefined;
  }

  /** Tells the model that its processes are gone. A pod that the run has left may be alive, and is told to stop them. */
  private loseProcesses(): void {
    const { processes } = this.progress;
    if (!processes) return;
    this.progress.processes = undefined;
    if (!knows('processes')) return;
    this.note('workspace', PROCESSES_GONE);
    if (processes.queue !== this.pod.placement.queue) this.pod.abandonProcesses(processes.queue);
  }

  /** Stops the workspace's background processes, and saves what they have written since the last checkpoint. */
  async stopProcesses(): Promise<void> {
    if (!this.pod.ownsWorkspace || !this.progress.processes || !knows('processes')) return;
    this.noteEffects(await this.pod.callOrFail('stopProcesses', { save: true }, 'stop background processes'));
    this.progress.processes = undefined;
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

  /** What the agent's next Temporal run starts with. The fields that only open a run are left out. */
  nextStart(): AgentStart {
    const { source, notice, isolated, ...kept }: Opening = this.start;
    return { ...kept, placement: this.pod.placement, progress: this.progress };
  }

  /** Where the work is: for a parent, which pod has it; for a root's caller, where to fetch it. */
  workLocation() {
    const { queue, checkpoint } = this.pod.placement;
    return this.start.grant
      ? { checkpoint, queue, moved: this.progress.moved }
      : { checkpoint, checkpointSource: this.start.terms.checkpointSource };
  }

  /** Shows the state in the Temporal UI. It adds nothing to history. */
  show(state: string): void {
    const { tally, rounds } = this.progress;
    const spend = `${describeSpend(tally.usage)} (rounds: ${rounds}, finished subagents: ${tally.subagents})`;
    setCurrentDetails(`**Task:** ${this.title}\n\n**State:** ${uiMarkdown(state, 300)}\n\n**Spend:** ${spend}`);
  }
}

/** The workflow keeps no messages, only their number and the digests that no model activity has been sent yet. */
class Transcript {
  length = 0;
  /** The digest of the last recorded preamble. */
  preamble?: string;
  private fresh: string[] = [];

  add(...digests: string[]): void {
    this.fresh.push(...digests);
  }

  /** Each message goes into one delta. From then on history has it, whatever becomes of that activity. */
  delta(notes: UserMessage[]): TranscriptDelta {
    const delta = { at: this.length, fresh: this.fresh, ...(notes.length > 0 && { notes }) };
    this.length += this.fresh.length + notes.length;
    this.fresh = [];
    return delta;
  }
}
