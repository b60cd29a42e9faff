import { create, type LogUpdate } from 'log-update';
import type { AgentEvent, ApprovalRequest, EventOf, JobStep } from '../../client/history/events';
import { describeCall } from '../../workflows/contract/messages';
import { positionOf, pastable, isReviewer } from '../../workflows/contract/names';
import { addUsage, describeBlocked, describeSpend, emptyUsage, type Usage } from '../../workflows/contract/usage';
import { oneLine, tail } from '../../workflows/support/text';
import { isNews, safe } from '../terminal';

const MAX_ROWS = 12;

const STEP_NAMES: Partial<Record<JobStep, string>> = {
  checkAtStart: 'check on the starting commit',
  checkWithOldFiles: 'check with the old check files',
};
const nameOf = ({ step }: { step: JobStep }) => STEP_NAMES[step] ?? step;

interface LiveAgent {
  task: string;
  doing: string;
  /** The last reason that was printed, so that a long wait prints it once. */
  waitsFor?: string;
}

export function innermost(event: AgentEvent): AgentEvent {
  return event.type === 'subagentEvent' ? innermost(event.event) : event;
}

/** A log of lines. On a terminal, a footer stays below them. */
export abstract class Screen {
  private footer?: LogUpdate;
  /** The lines that wait while a prompt has the terminal. */
  private held?: string[];

  constructor(protected readonly output: NodeJS.WriteStream) {
    if (output.isTTY) this.footer = create(output, { showCursor: true });
  }

  protected abstract footerRows(): string[];

  log(line: string): void {
    if (this.held) return void this.held.push(line);
    this.footer?.clear();
    this.output.write(`${safe(line)}\n`);
    this.draw();
  }

  /** Leaves the terminal to a prompt. */
  pause(): void {
    this.footer?.clear();
    this.held = [];
  }

  resume(): void {
    const lines = this.held ?? [];
    this.held = undefined;
    for (const line of lines) this.log(line);
  }

  close(): void {
    this.footer?.clear();
    this.footer = undefined;
  }

  protected draw(): void {
    if (!this.footer || this.held) return;
    const width = (this.output.columns || 80) - 1;
    const rows = this.footerRows().map((row) => safe(row).slice(0, width).toWellFormed());
    if (rows.length > 0) this.footer(rows.join('\n'));
  }
}

/** One line for each thing that happens in a run, with the tree of running agents as the footer. */
export class ProgressView extends Screen {
  private readonly agents = new Map<string, LiveAgent>();
  /** The cost of each reply whose calls still run. It joins `spent` when its turn ends. */
  private readonly openTurns = new Map<string, Usage>();
  private spent = emptyUsage();
  /** The root's answer. The result shows only the last, so one that is sent back is printed here. */
  private answer?: string;

  constructor(
    private readonly rootId: string,
    output: NodeJS.WriteStream,
  ) {
    super(output);
  }

  get runningIds(): string[] {
    return [...this.agents.keys()];
  }

  apply(event: AgentEvent): void {
    const { runId } = event;
    if (event.type === 'runStart') this.agents.set(runId, { task: event.task, doing: 'starting' });
    const agent = this.agents.get(runId);
    if (event.type === 'waiting' && (!agent || agent.waitsFor === event.reason)) return;
    if (agent) agent.doing = doing(event) ?? agent.doing;
    if (agent && event.type !== 'turnError') agent.waitsFor = event.type === 'waiting' ? event.reason : undefined;
    if (event.type === 'messageEnd' && event.message.usage) this.openTurns.set(runId, event.message.usage);
    if (event.type === 'turnEnd') {
      this.openTurns.delete(runId);
      this.spent = addUsage(this.spent, event.usage);
    }
    if (event.type === 'runEnd') this.agents.delete(runId);
    if (runId === this.rootId) this.noteAnswer(event);

    const line = describe(event, this.rootId);
    if (line) this.log(this.prefix(runId) + line);
    else this.draw();
  }

  override close(): void {
    this.agents.clear();
    super.close();
  }

  private noteAnswer(event: AgentEvent): void {
    if (event.type === 'messageEnd' && event.message.toolCalls.length === 0) this.answer = event.message.content;
    if (event.type !== 'turnStart' || !this.answer) return;
    this.log(`The agent had answered: ${this.answer.replaceAll('\n', '\n  ')}`);
    this.answer = undefined;
  }

  private prefix(id: string): string {
    const position = positionOf(id, this.rootId);
    return position && `${'  '.repeat(position.split('/').length - 1)}[${position.slice(1)}] `;
  }

  protected footerRows(): string[] {
    if (this.agents.size === 0) return [];
    const rows = [...this.agents]
      .sort(([a], [b]) => a.localeCompare(b, 'en', { numeric: true }))
      .slice(0, MAX_ROWS)
      .map(([id, agent]) => `${this.prefix(id)}${oneLine(agent.task, 30)} · ${oneLine(agent.doing, 200)}`);
    const spent = [...this.openTurns.values()].reduce(addUsage, this.spent);
    return [`── ${describeSpend(spent)}`, ...rows];
  }
}

function doing(event: AgentEvent): string | undefined {
  if (event.type === 'turnStart') return `turn ${event.turnIndex}`;
  if (event.type === 'textProgress') return `turn ${event.turnIndex} ${tail(event.text, 40)}`;
  if (event.type === 'toolStart') return describeCall(event.toolName, event.input);
  if (event.type === 'waiting') return `waiting: ${event.reason}`;
  if (event.type === 'stepStart') return `${nameOf(event)}: ${event.subject}`;
  if (event.type === 'subagentStart') return 'waiting for subagents';
  return event.type === 'permissionRequest' ? `waiting for approval ${event.request.id}` : undefined;
}

function describe(event: AgentEvent, rootId: string): string | undefined {
  const isChild = event.runId !== rootId;
  switch (event.type) {
    case 'runStart':
      if (isReviewer(event.runId)) return `reviewer: ${event.agent}`;
      return `${isChild ? 'subagent' : event.agent}: ${oneLine(event.task, 100)}`;
    case 'messageEnd':
      return isChild || event.message.toolCalls.length > 0 ? oneLine(event.message.content, 160) : undefined;
    case 'toolStart':
      return `> ${oneLine(describeCall(event.toolName, event.input), 120)}`;
    case 'toolEnd':
      return event.result.isError ? `! ${event.toolName}: ${oneLine(event.result.content, 160)}` : undefined;
    case 'turnError':
      return `! turn ${event.turnIndex}: ${oneLine(event.error, 300)}`;
    case 'waiting':
      return `waiting: ${oneLine(event.reason, 600)}`;
    case 'stepStart':
      return `> ${nameOf(event)}: ${oneLine(event.subject, 120)}`;
    case 'stepEnd':
      return describeStepEnd(event);
    case 'hostBlocked':
      return isNews(describeBlocked([event.host])) ? `! ${describeBlocked([event.host])}` : undefined;
    case 'compaction':
      return 'summarised the older turns';
    case 'permissionRequest':
      return describeRequest(rootId, event.request);
    case 'permissionDecision':
      return `${event.requestId} ${event.allow ? 'approved' : 'denied'}${event.by ? ` by ${event.by}` : ''}${event.reason ? `: ${event.reason}` : ''}`;
    case 'historyGap':
      return 'some history has expired, so events are missing here';
    case 'runEnd':
      return isChild ? `${event.result.status}: ${describeSpend(event.result.usage)}` : undefined;
    default:
      return undefined;
  }
}

function describeStepEnd(event: EventOf<'stepEnd'>): string | undefined {
  const { step, passed, output, notice } = event;
  if (passed) return notice && `! ${step}: ${oneLine(notice, Infinity)}`;
  // A command's output ends with its cause, and every concern or finding counts.
  return `! ${nameOf(event)}: ${oneLine(step === 'look' || step === 'review' ? output : tail(output, 300), Infinity)}`;
}

export function describeRequest(rootId: string, { id, toolName, input }: ApprovalRequest): string {
  return `? needs approval: ${oneLine(describeCall(toolName, input), 1000)} (cyberine approve|deny ${pastable(rootId)} ${pastable(id)})`;
}
