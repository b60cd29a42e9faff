import { Readable } from 'node:stream';
import { Semaphore } from 'async-mutex';
import type { AgentEvent } from './events';

const BUFFERED_EVENTS = 16;
const PAGES_PER_DEPTH = 4;

/** Where the agents of one stream put their events. They go no faster than the reader takes them. It ends with `stopped`. */
export class Outlet {
  private readonly buffer = new Readable({ objectMode: true, highWaterMark: BUFFERED_EVENTS, read: () => this.open() });
  readonly events: AsyncIterable<AgentEvent> = this.buffer;
  private readonly slots: Semaphore[] = [];
  private full?: { opened: Promise<void>; open: () => void };
  private lastMoved = 0;

  constructor(private readonly stopped: AbortSignal) {
    const end = () => {
      this.buffer.push(null);
      this.open();
    };
    if (stopped.aborted) end();
    else stopped.addEventListener('abort', end, { once: true });
  }

  push(event: AgentEvent): void {
    if (this.stopped.aborted) return;
    this.lastMoved = performance.now();
    if (this.buffer.push(event) || this.full) return;
    let open!: () => void;
    this.full = { opened: new Promise((resolve) => (open = resolve)), open };
  }

  /** Resolves once the reader wants more, or has gone. */
  async room(): Promise<void> {
    while (this.full) await this.full.opened;
  }

  /** Each depth has its own, since a parent holds its page while it waits for a child's last events. */
  slotsAt(depth: number): Semaphore {
    return (this.slots[depth] ??= new Semaphore(PAGES_PER_DEPTH));
  }

  /** Acts once nothing has come for so long, though there was room. Returns a function that calls it off. */
  afterSilence(ms: number, act: () => void): () => void {
    const look = () => {
      const left = this.full ? ms : this.lastMoved + ms - performance.now();
      if (left > 0) timer = setTimeout(look, left).unref();
      else act();
    };
    let timer = setTimeout(look, ms).unref();
    return () => clearTimeout(timer);
  }

  private open(): void {
    if (this.full) this.lastMoved = performance.now();
    this.full?.open();
    this.full = undefined;
  }
}
