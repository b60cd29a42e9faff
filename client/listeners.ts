import { errorMessage } from '../workflows/support/text';
import type { EventOptions } from './history/event-stream';
import type { AgentEvent } from './history/events';

interface Subscription {
  type: AgentEvent['type'];
  listener: (event: AgentEvent) => void;
}

interface Group {
  members: Set<Subscription>;
  stop: AbortController;
}

/** Listeners that are added in one tick share a stream, so they hear events in one order. Later ones get their own. */
export class Listeners {
  private forming?: Group;
  private readonly streams: Promise<void>[] = [];

  constructor(private readonly open: (options: EventOptions) => AsyncIterable<AgentEvent>) {}

  add(type: Subscription['type'], listener: Subscription['listener']): () => void {
    if (!this.forming || this.forming.stop.signal.aborted) {
      const group = (this.forming = { members: new Set<Subscription>(), stop: new AbortController() });
      this.streams.push(Promise.resolve().then(() => this.deliver(group).catch(warn)));
    }
    const { members, stop } = this.forming;
    const subscription = { type, listener };
    members.add(subscription);
    return () => {
      members.delete(subscription);
      if (members.size === 0) stop.abort();
    };
  }

  async drained(): Promise<void> {
    await Promise.all(this.streams);
  }

  private async deliver({ members, stop }: Group): Promise<void> {
    this.forming = undefined;
    if (members.size === 0) return;
    const liveText = [...members].some(({ type }) => type === 'textProgress');
    for await (const event of this.open({ liveText, signal: stop.signal })) {
      for (const { type, listener } of members) {
        try {
          if (type === event.type) listener(event);
        } catch (error) {
          warn(error);
        }
      }
    }
  }
}

function warn(error: unknown): void {
  process.emitWarning(`An event listener missed an event: ${errorMessage(error)}`);
}
