import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';

const PING_MS = 1000;
const DEADLINE_MS = 2000;
/** After an outage, the SDK waits up to 12 seconds before it polls again, and a workflow takes time to react. */
const RECONNECT_MS = 20_000;

/** Keeps track of whether the Temporal server answers this pod. */
export class ServerWatch {
  isAway = false;
  private lastAway = -Infinity;
  private readonly closed = new AbortController();
  private readonly watching: Promise<void>;

  constructor(private readonly client: Client) {
    this.watching = this.watch();
  }

  /** While this holds, other pods may be alive and yet not be polling. */
  get wasAwayLately(): boolean {
    return this.isAway || performance.now() - this.lastAway < RECONNECT_MS;
  }

  close(): Promise<void> {
    this.closed.abort();
    return this.watching;
  }

  private async watch(): Promise<void> {
    const { client } = this;
    while (await sleep(PING_MS, true, { signal: this.closed.signal }).catch(() => false)) {
      const ping = client.withDeadline(Date.now() + DEADLINE_MS, () => client.workflowService.getSystemInfo({}));
      // That deadline is for one attempt. The SDK retries a refused one for 10 seconds, which would hide a restart.
      const overdue = setTimeout(() => (this.isAway = true), DEADLINE_MS);
      const answer = await ping.catch(() => undefined);
      clearTimeout(overdue);
      if (this.isAway || !answer) this.lastAway = performance.now();
      this.isAway = !answer;
    }
  }
}
