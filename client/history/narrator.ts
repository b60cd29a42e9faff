import { parseArguments } from '../../workflows/contract/messages';
import { addUsage, emptyUsage, type Usage } from '../../workflows/contract/usage';
import { effectsOf, type Entry } from './entries';
import { approvalRequest, type EventBody, requestId } from './events';
import { JobSteps } from './job-steps';

type EntryOf<Kind> = Extract<Entry, { kind: Kind }>;

interface OpenTurn {
  turnIndex: number;
  usage: Usage;
  unanswered: number;
  /** The steps of calls that have had their event. A step that is tried again gets no second one. */
  told: Set<string>;
}

/** Turns one agent's entries into events. Those of its children and its result need other histories, so the stream adds them. */
export class Narrator {
  private begun = false;
  private turn?: OpenTurn;
  private readonly steps = new JobSteps();

  constructor(private readonly runId: string) {}

  tell(entry: Entry): EventBody[] {
    const blocked = effectsOf(entry).blockedHosts?.map((host) => ({ type: 'hostBlocked', host }) as const) ?? [];
    return [...blocked, ...this.steps.apply(entry), ...this.tellOfLoop(entry)];
  }

  private tellOfLoop(entry: Entry): EventBody[] {
    switch (entry.kind) {
      case 'started': {
        if (this.begun) return [];
        this.begun = true;
        const start = { type: 'runStart', agent: entry.agent, task: entry.input.task } as const;
        return entry.agentStart?.progress ? [start, { type: 'historyGap' }] : [start];
      }
      case 'modelStarted':
        if (this.turn) return [];
        this.turn = { turnIndex: entry.input.turn, usage: emptyUsage(), unanswered: 0, told: new Set() };
        return [{ type: 'turnStart', turnIndex: entry.input.turn }];
      case 'modelEnded':
        return this.turn ? this.modelEnded(entry, this.turn) : [];
      case 'toolStarted':
        return this.turn ? this.toolStarted(entry, this.turn) : [];
      case 'toolEnded':
        return this.turn ? this.toolEnded(entry, this.turn) : [];
      case 'heldUp':
        return [{ type: 'waiting', reason: entry.reason }];
      case 'closed':
        return this.endTurn();
      default:
        return [];
    }
  }

  private modelEnded({ bill, outcome, error }: EntryOf<'modelEnded'>, turn: OpenTurn): EventBody[] {
    const { turnIndex } = turn;
    if (typeof bill === 'object') turn.usage = addUsage(turn.usage, bill);
    if (error) return [{ type: 'turnError', turnIndex, error }];
    if (outcome?.kind === 'summary') return [{ type: 'compaction', turnIndex, summary: outcome.message.content }];
    if (outcome?.kind === 'empty') return this.endTurn();
    if (outcome?.kind !== 'reply') return [];
    turn.unanswered = outcome.message.toolCalls.length;
    return [{ type: 'messageEnd', turnIndex, message: outcome.message }, ...(turn.unanswered ? [] : this.endTurn())];
  }

  private toolStarted({ input }: EntryOf<'toolStarted'>, { told }: OpenTurn): EventBody[] {
    const { call, ref, resume } = input;
    const step = `${ref} ${resume?.kind ?? 'started'}`;
    if (told.has(step) || resume?.kind === 'settled') return [];
    told.add(step);
    if (!resume)
      return [{ type: 'toolStart', toolCallId: call.id, toolName: call.name, input: parseArguments(call) ?? {} }];
    const { allow, reason, by } = resume;
    return [{ type: 'permissionDecision', requestId: requestId(this.runId, input), allow, reason, by }];
  }

  private toolEnded({ input, outcome, at }: EntryOf<'toolEnded'>, turn: OpenTurn): EventBody[] {
    if (outcome.kind === 'delegate') return [];
    if (outcome.kind === 'ask') {
      return [{ type: 'permissionRequest', request: approvalRequest(this.runId, input, outcome, at) }];
    }
    const end = {
      type: 'toolEnd',
      toolCallId: input.call.id,
      toolName: input.call.name,
      result: outcome.message,
    } as const;
    return --turn.unanswered > 0 ? [end] : [end, ...this.endTurn()];
  }

  private endTurn(): EventBody[] {
    const { turn } = this;
    this.turn = undefined;
    return turn ? [{ type: 'turnEnd', turnIndex: turn.turnIndex, usage: turn.usage }] : [];
  }
}
