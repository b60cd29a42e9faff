import type { Client } from '@temporalio/client';
import type { ModelOutcome, ToolInput } from '../../workflows/contract/activities';
import { parseArguments, type UserMessage } from '../../workflows/contract/messages';
import { positionOf, turnRef } from '../../workflows/contract/names';
import { callDigest } from '../support/digests';
import {
  CASSETTE_VERSION,
  type CassetteHeader,
  type CassetteLine,
  type ModelEntry,
  sequencer,
  toLine,
  type ToolEntry,
} from './cassette-format';
import type { Entry } from './entries';
import { visitTree } from './journal';
import { Ledger } from './ledger';

/** The text of a cassette for a root that has ended, and for all its descendants. */
export async function exportCassette(client: Client, rootId: string): Promise<string> {
  const run: NonNullable<CassetteHeader['run']> = { agent: '', input: { task: '' }, inherited: [], interjections: {} };
  const lines: CassetteLine[] = [{ type: 'cassette', version: CASSETTE_VERSION, run }];
  await visitTree(client, { id: rootId }, (id) => {
    const agent = new AgentCassette(positionOf(id, rootId), run, lines);
    return (entry) => agent.apply(entry);
  });
  if (!lines.some((line) => line.type === 'end' && line.position === '')) {
    throw new Error(`The run "${rootId}" is still running. Export it when it has ended.`);
  }
  return lines.map(toLine).join('');
}

class AgentCassette {
  private readonly ledger = new Ledger();
  private readonly seq = sequencer();
  private readonly calls = new Map<string, ToolEntry>();
  private notes: UserMessage[] = [];
  private continued = false;

  constructor(
    private readonly position: string,
    private readonly run: NonNullable<CassetteHeader['run']>,
    private readonly lines: CassetteLine[],
  ) {}

  apply(entry: Entry): void {
    this.ledger.apply(entry);
    const { position } = this;
    switch (entry.kind) {
      case 'started': {
        if (position || this.continued) return;
        const parent = entry.agentStart?.terms.rootId;
        if (parent) throw new Error(`"${entry.link.id}" is a subagent. Export its root, "${parent}".`);
        const { task, maxToolRounds, budget, outputSchema } = entry.input;
        this.run.agent = entry.agent;
        this.run.input = { task, maxToolRounds, budget, outputSchema };
        return;
      }
      case 'continued':
        this.continued = true;
        return;
      case 'copied':
        if (!this.continued) this.run.inherited.push(...entry.page.messages);
        return;
      case 'modelStarted': {
        const notes = entry.input.notes ?? [];
        const outside = notes.filter(({ origin }) => origin === 'steer' || origin === 'workspace');
        if (outside.length > 0) this.run.interjections[turnRef(position, entry.input.turn)] = outside;
        return void this.notes.push(...notes);
      }
      case 'modelEnded':
        if (entry.outcome) this.model(entry.input.turn, entry.outcome);
        return;
      case 'toolEnded': {
        const { outcome, input } = entry;
        if (outcome.kind === 'ask') return;
        const line = this.tool(input);
        if (outcome.kind === 'result') {
          const { content, isError, images } = outcome.message;
          line.result = { content, isError, images };
        } else line.final = { callId: input.call.id, delegated: { rewritten: outcome.rewritten } };
        return;
      }
      case 'toolStarted':
        return void this.tool(entry.input);
      case 'closed':
        this.lines.push({ type: 'end', position, ...entry.ending, text: this.ledger.text });
    }
  }

  private model(turn: number, outcome: ModelOutcome): void {
    const { position } = this;
    const { key } = outcome;
    if (!key) return;
    const { digest, ...setup } = outcome.setup ?? { digest: undefined, model: '', tools: [] };
    this.lines.push({
      type: 'model',
      position,
      key,
      seq: this.seq({ position, key }),
      agent: this.ledger.started?.agent ?? '',
      turn,
      contextWindow: outcome.contextWindow,
      ...(digest && { setup }),
      ...(this.notes.length > 0 && { notes: this.notes.map(({ content }) => content) }),
      ...response(outcome),
    });
    if (outcome.kind === 'reply') this.notes = [];
  }

  private tool({ ref, call }: ToolInput): ToolEntry {
    let line = this.calls.get(ref);
    if (!line) {
      const keyed = { position: this.position, key: callDigest(call) };
      const input = parseArguments(call) ?? call.arguments;
      line = { type: 'tool', ...keyed, seq: this.seq(keyed), name: call.name, input, final: { callId: call.id } };
      this.calls.set(ref, line);
      this.lines.push(line);
    }
    return line;
  }
}

function response(outcome: ModelOutcome): Pick<ModelEntry, 'reply' | 'error'> {
  const usage = typeof outcome.bill === 'object' ? outcome.bill : undefined;
  switch (outcome.kind) {
    case 'reply': {
      const { role, ...message } = outcome.message;
      const botched = outcome.nonAnswer === 'botched' || undefined;
      return { reply: { ...message, botched, cut: outcome.cut, droppedCalls: outcome.droppedCalls, usage } };
    }
    case 'empty':
      return { reply: { content: '', toolCalls: [], cut: outcome.cut, usage } };
    case 'summary':
      return { reply: { content: outcome.message.content, toolCalls: [], usage } };
    default:
      return {
        error: { fault: outcome.kind === 'overflow' ? 'overflow' : 'permanent', message: outcome.error ?? '', usage },
      };
  }
}
