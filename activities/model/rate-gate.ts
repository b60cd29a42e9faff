/** A longer Retry-After is left to the workflow's durable timer. */
const LONGEST_PAUSE_MS = 60_000;
const DEFAULT_PAUSE_MS = 250;
const FORGET_AFTER_MS = 60_000;
/** The limit gains 1 in the first 10 replies after a 429, 9 in 30 and 100 in 100: few probes, then a quick recovery. */
const GROWTH = 1 / 50;

export type Outcome = { kind: 'replied' | 'failed' } | { kind: 'limited'; retryAfterMs?: number };

/** Admits calls in order of arrival. It limits nothing until the endpoint answers 429. */
export class RateGate {
  private limit = Infinity;
  private active = 0;
  private repliesSinceLimited = 0;
  private limitedAt = 0;
  private pause: { until: number; timer: NodeJS.Timeout } | undefined;
  private readonly waiting = new Set<(admitted: boolean) => void>();

  /** Resolves to false if `signal` aborts first. After true, the caller must `leave` once. */
  enter(signal: AbortSignal): Promise<boolean> {
    if (signal.aborted) return Promise.resolve(false);
    if (this.waiting.size === 0 && Date.now() - this.limitedAt > FORGET_AFTER_MS) this.limit = Infinity;
    return new Promise((resolve) => {
      const giveUp = () => settle(false);
      const settle = (admitted: boolean) => {
        this.waiting.delete(settle);
        signal.removeEventListener('abort', giveUp);
        if (this.waiting.size === 0) this.pause?.timer.unref();
        resolve(admitted);
      };
      signal.addEventListener('abort', giveUp);
      this.waiting.add(settle);
      this.admit();
    });
  }

  leave(outcome: Outcome): void {
    this.active--;
    if (outcome.kind === 'replied') this.limit += ++this.repliesSinceLimited * GROWTH;
    if (outcome.kind === 'limited') {
      // The calls still in flight are the best measure of what the endpoint admits.
      this.limit = Math.max(1, Math.min(this.limit, this.active));
      this.repliesSinceLimited = 0;
      this.limitedAt = Date.now();
      this.pauseFor(outcome.retryAfterMs ?? (this.active === 0 ? DEFAULT_PAUSE_MS : 0));
    }
    this.admit();
  }

  private pauseFor(wantedMs: number): void {
    const ms = Math.min(wantedMs, LONGEST_PAUSE_MS);
    const until = Date.now() + ms;
    if (ms === 0 || until <= (this.pause?.until ?? 0)) return;
    clearTimeout(this.pause?.timer);
    const resume = () => {
      this.pause = undefined;
      this.admit();
    };
    this.pause = { until, timer: setTimeout(resume, ms).unref() };
  }

  private admit(): void {
    // A pause keeps the process alive only while a call waits for it.
    if (this.waiting.size > 0) this.pause?.timer.ref();
    for (const settle of this.waiting) {
      if (this.pause || this.active + 1 > this.limit) return;
      this.active++;
      settle(true);
    }
  }
}

const gates = new Map<string, RateGate>();

/** All agents of this process that call one endpoint share its gate. */
export function gateFor(baseURL: string): RateGate {
  const endpoint = baseURL.replace(/\/+$/, '');
  const gate = gates.get(endpoint) ?? new RateGate();
  gates.set(endpoint, gate);
  return gate;
}
