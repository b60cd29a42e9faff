import { once, setMaxListeners } from 'node:events';
import { PassThrough } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { Semaphore } from 'async-mutex';
import type { RunResult } from '../../workflows/contract/run';
import { publicPart } from '../../workflows/contract/tree';
import { RunNotFoundError } from '../support/service-errors';
import type { AgentEvent, EventBody } from './events';
import type { Link } from './fetch';
import { type AgentRef, journal } from './journal';
import { Narrator } from './narrator';
import { payloadsOf } from './payloads';
import { wholeResult, WIND_DOWN_MS } from './report';

export interface EventOptions {
  /** Also give `textProgress`, which is not in history and so reaches only those who watch as it happens. */
  liveText?: boolean;
  /** Ends the stream early. The run is not affected. */
  signal?: AbortSignal;
}

const QUEUED_EVENTS = 8;
const PAGES_PER_DEPTH = 4;
const TEXT_POLL_MS = 500;

/** Resolves once the reader has room for more, so that history is read no faster than its events are taken. */
type Emit = (event: AgentEvent) => Promise<void>;

/** What the agents of one stream share. */
interface Tree {
  client: Client;
  liveText: boolean;
  queue: PassThrough;
  /** Each depth has its own, since a parent holds its page while it waits for a child's last events. */
  slots: Semaphore[];
  /** Timers that start again whenever an event has passed through the queue. */
  silences: Set<NodeJS.Timeout>;
}

/** A run's events from its start to its end, with its descendants' nested in them. It only reads history. */
export async function* streamEvents(
  client: Client,
  id: string,
  { liveText = false, signal }: EventOptions = {},
): AsyncGenerator<AgentEvent> {
  const stop = new AbortController();
  const stopped = signal ? AbortSignal.any([stop.signal, signal]) : stop.signal;
  const queue = new PassThrough({ objectMode: true, highWaterMark: QUEUED_EVENTS, signal }).setMaxListeners(0);
  const tree: Tree = { client, liveText, queue, slots: [], silences: new Set() };
  const enqueue: Emit = async (event) => {
    stopped.throwIfAborted();
    if (!queue.write(event)) await once(queue, 'drain', { signal: stopped });
    for (const timer of tree.silences) timer.refresh();
  };
  const pumped = new AgentStream(tree, { id }, 0, enqueue).pump(stopped).finally(() => {
    stop.abort();
    queue.end();
  });
  // A failure is thrown below, after the reader has taken the events that came before it.
  pumped.catch(() => undefined);
  try {
    yield* queue as AsyncIterable<AgentEvent>;
    await pumped;
  } catch (error) {
    if (!signal?.aborted) throw error;
  } finally {
    stop.abort();
  }
}

/** Emits one agent's events, and starts a stream of the same kind for each of its children. */
class AgentStream {
  private readonly children = new Map<string, Promise<RunResult | undefined>>();
  /** The results that this agent's own history holds, which serve if a child's history has expired. */
  private readonly recorded = new Map<string, RunResult>();
  private readonly orphans = new AbortController();
  private text?: { stop: AbortController; last?: string };

  constructor(
    private readonly tree: Tree,
    private readonly ref: AgentRef,
    private readonly depth: number,
    private readonly onEvent: Emit,
  ) {}

  async pump(signal: AbortSignal): Promise<RunResult | undefined> {
    setMaxListeners(0, signal);
    const { client, liveText } = this.tree;
    const slots = (this.tree.slots[this.depth] ??= new Semaphore(PAGES_PER_DEPTH));
    const narrator = new Narrator(this.ref.id);
    let closed;
    for await (const entry of journal(client, this.ref, { follow: true, signal, slots })) {
      signal.throwIfAborted();
      // Leaving the loop frees the page's slot before the wait for the children, which may be long.
      if (entry.kind === 'closed') {
        closed = entry;
        break;
      }
      const { at } = entry;
      if (entry.kind === 'modelEnded') await this.stopText(entry.input.turn, !entry.outcome);
      // A review ends with its child's result, and the child's own events come before that.
      if (entry.kind === 'childResult') await this.children.get(entry.result.id);
      for (const body of narrator.tell(entry)) await this.emit(body, at);

      if (entry.kind === 'modelStarted' && liveText) void this.watchText(entry.input.turn, entry.activityId, signal);
      if (entry.kind === 'childStarted') await this.startChild(entry.child, at, signal);
      if (entry.kind === 'childResult') this.recorded.set(entry.result.id, publicPart(entry.result));
      if (entry.kind === 'childClosed') await this.endChild(entry.id, at);
    }
    if (!closed) return undefined;

    await this.endOrphans(closed.at);
    for (const body of narrator.tell(closed)) await this.emit(body, closed.at);
    const result = await wholeResult(client, this.ref, closed.result);
    await this.emit({ type: 'runEnd', result }, closed.at);
    return result;
  }

  private emit(body: EventBody, at = new Date()): Promise<void> {
    return this.onEvent({ ...body, runId: this.ref.id, at: at.toISOString() });
  }

  private async startChild(child: Link, at: Date, signal: AbortSignal): Promise<void> {
    const subagentId = child.id;
    await this.emit({ type: 'subagentStart', subagentId }, at);
    const nest: Emit = (event) => this.emit({ type: 'subagentEvent', subagentId, event }, new Date(event.at));
    const stream = new AgentStream(this.tree, child, this.depth + 1, nest);
    const done = stream.pump(AbortSignal.any([signal, this.orphans.signal])).catch(async (error: unknown) => {
      if (error instanceof RunNotFoundError) await stream.emit({ type: 'historyGap' }, at);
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
    await this.emit({ type: 'subagentEnd', subagentId, result }, at);
  }

  /**
   * The children of a terminated run close after it, and only if a worker is there. They are given up once the stream
   * has been silent for a while, unless that is because the reader takes nothing.
   */
  private async endOrphans(at: Date): Promise<void> {
    const { queue, silences } = this.tree;
    const giveUp = () => (queue.writableNeedDrain ? silence.refresh() : this.orphans.abort());
    const silence: NodeJS.Timeout = setTimeout(giveUp, WIND_DOWN_MS).unref();
    silences.add(silence);
    try {
      for (const id of [...this.children.keys()]) await this.endChild(id, at);
    } finally {
      silences.delete(silence);
      clearTimeout(silence);
    }
  }

  /** Emits the text in a model activity's heartbeats whenever it changes, until `stopText`. Never rejects. */
  private async watchText(turnIndex: number, activityId: string, ended: AbortSignal): Promise<void> {
    const { client } = this.tree;
    this.text = { stop: new AbortController() };
    const watch = this.text;
    const signal = AbortSignal.any([ended, watch.stop.signal]);
    while (!signal.aborted) {
      try {
        await sleep(TEXT_POLL_MS, undefined, { signal });
        if (this.tree.queue.writableNeedDrain) continue;
        const { raw } = await client.workflow.getHandle(this.ref.id).describe();
        const pending = raw.pendingActivities?.find((activity) => activity.activityId === activityId);
        const [text] = await payloadsOf(client, this.ref.id, activityId).values(pending?.heartbeatDetails);
        signal.throwIfAborted();
        if (typeof text !== 'string' || text === (watch.last ?? '')) continue;
        watch.last = text;
        await this.emit({ type: 'textProgress', turnIndex, text });
      } catch {
        // Live text is best effort. The whole message comes from history.
      }
    }
  }

  private async stopText(turnIndex: number, failed: boolean): Promise<void> {
    this.text?.stop.abort();
    if (failed && this.text?.last !== undefined) await this.emit({ type: 'textProgress', turnIndex, text: '' });
  }
}
