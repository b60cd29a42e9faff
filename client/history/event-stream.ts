import { setMaxListeners } from 'node:events';
import type { Client } from '@temporalio/client';
import type { RunResult } from '../../workflows/contract/run';
import { publicPart } from '../../workflows/contract/tree';
import { RunNotFoundError } from '../support/service-errors';
import type { AgentEvent, EventBody } from './events';
import type { Link } from './fetch';
import { type AgentRef, journal } from './journal';
import { watchText } from './live-text';
import { Narrator } from './narrator';
import { Outlet } from './outlet';
import { wholeResult, WIND_DOWN_MS } from './report';

export interface EventOptions {
  /** Also give `textProgress`, which is not in history and so reaches only those who watch as it happens. */
  liveText?: boolean;
  /** Ends the stream early. The run is not affected. */
  signal?: AbortSignal;
}

type Emit = (event: AgentEvent) => void;

/** A run's events from its start to its end, with its descendants' nested in them. It only reads history. */
export async function* streamEvents(
  client: Client,
  id: string,
  { liveText = false, signal }: EventOptions = {},
): AsyncGenerator<AgentEvent> {
  const stop = new AbortController();
  const stopped = signal ? AbortSignal.any([stop.signal, signal]) : stop.signal;
  const outlet = new Outlet(stopped);
  let failure: { error: unknown } | undefined;
  void new AgentStream({ client, liveText, outlet }, { id }, 0, (event) => outlet.push(event))
    .pump(stopped)
    .catch((error: unknown) => (failure = { error }))
    .finally(() => stop.abort());
  try {
    yield* outlet.events;
    if (failure && !signal?.aborted) throw failure.error;
  } finally {
    stop.abort();
  }
}

/** What the agents of one stream share. */
interface Tree {
  client: Client;
  liveText: boolean;
  outlet: Outlet;
}

class AgentStream {
  private readonly children = new Map<string, Promise<RunResult | undefined>>();
  private readonly recorded = new Map<string, RunResult>();
  private readonly orphans = new AbortController();
  private text?: { stop: AbortController; shown: boolean };

  constructor(
    private readonly tree: Tree,
    private readonly ref: AgentRef,
    private readonly depth: number,
    private readonly onEvent: Emit,
  ) {}

  async pump(signal: AbortSignal): Promise<RunResult | undefined> {
    setMaxListeners(0, signal);
    const { client, liveText, outlet } = this.tree;
    const narrator = new Narrator(this.ref.id);
    let closed;
    for await (const entry of journal(client, this.ref, { follow: true, signal, slots: outlet.slotsAt(this.depth) })) {
      await outlet.room();
      signal.throwIfAborted();
      // What follows the end may take long, and needs no page.
      if (entry.kind === 'closed') {
        closed = entry;
        break;
      }
      const { at } = entry;
      if (entry.kind === 'modelEnded') this.stopText(entry.input.turn, !entry.outcome);
      for (const body of narrator.tell(entry)) this.emit(body, at);

      if (entry.kind === 'modelStarted' && liveText) this.startText(entry.input.turn, entry.activityId, signal);
      if (entry.kind === 'childStarted') this.startChild(entry.child, at, signal);
      if (entry.kind === 'childResult') this.recorded.set(entry.result.id, publicPart(entry.result));
      if (entry.kind === 'childClosed') await this.endChild(entry.id, at);
    }
    if (!closed) return undefined;

    await this.endOrphans(closed.at);
    for (const body of narrator.tell(closed)) this.emit(body, closed.at);
    const result = await wholeResult(client, this.ref, closed.result);
    this.emit({ type: 'runEnd', result }, closed.at);
    return result;
  }

  private emit(body: EventBody, at = new Date()): void {
    this.onEvent({ ...body, runId: this.ref.id, at: at.toISOString() });
  }

  private startChild(child: Link, at: Date, signal: AbortSignal): void {
    const subagentId = child.id;
    this.emit({ type: 'subagentStart', subagentId }, at);
    const republish: Emit = (event) => this.emit({ type: 'subagentEvent', subagentId, event }, new Date(event.at));
    const done = new AgentStream(this.tree, child, this.depth + 1, republish)
      .pump(AbortSignal.any([signal, this.orphans.signal]))
      .catch((error: unknown) => {
        if (error instanceof RunNotFoundError) republish({ type: 'historyGap', runId: child.id, at: at.toISOString() });
        else if (!this.orphans.signal.aborted) throw error;
        return undefined;
      });
    // `endChild` awaits it, but only when the parent's history has come that far.
    done.catch(() => undefined);
    this.children.set(subagentId, done);
  }

  private async endChild(subagentId: string, at: Date): Promise<void> {
    const result = (await this.children.get(subagentId)) ?? this.recorded.get(subagentId);
    this.children.delete(subagentId);
    this.recorded.delete(subagentId);
    this.emit({ type: 'subagentEnd', subagentId, result }, at);
  }

  /** The children of a terminated run close after it, and only if a worker is there. */
  private async endOrphans(at: Date): Promise<void> {
    if (this.children.size === 0) return;
    const callOff = this.tree.outlet.afterSilence(WIND_DOWN_MS, () => this.orphans.abort());
    try {
      for (const id of [...this.children.keys()]) await this.endChild(id, at);
    } finally {
      callOff();
    }
  }

  private startText(turnIndex: number, activityId: string, signal: AbortSignal): void {
    const watch = { stop: new AbortController(), shown: false };
    this.text = watch;
    const onText = (text: string) => {
      watch.shown = true;
      this.emit({ type: 'textProgress', turnIndex, text });
    };
    const { client, outlet } = this.tree;
    const stopped = AbortSignal.any([signal, watch.stop.signal]);
    void watchText(client, { id: this.ref.id, activityId }, onText, stopped, () => outlet.room());
  }

  private stopText(turnIndex: number, failed: boolean): void {
    this.text?.stop.abort();
    if (failed && this.text?.shown) this.emit({ type: 'textProgress', turnIndex, text: '' });
  }
}
