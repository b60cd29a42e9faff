import { ApplicationFailure, patched, rootCause, sleep } from '@temporalio/workflow';
import { isPodFault } from './contract/failures';
import { uiSummary } from './contract/listing';
import { DEFAULT_MAX_WAIT_MS } from './contract/limits';
import { backoffMs } from './schedule';

const LONGEST_PAUSE_MS = 20_000;

/** The patch is for a workflow task that the first release handled, on a fault that a later pod reported. */
export const waitsFor = (cause: unknown) => isPodFault(cause) && patched('wait-for-pod');

/** One visible and bounded wait, over as many faults of pods as one piece of work meets. */
export class PodWait {
  faults = 0;
  /** The queues of the pods that were at fault. */
  readonly queues = new Set<string>();
  private since?: number;

  constructor(
    private readonly show: (state: string) => void,
    private readonly maxWaitMs = DEFAULT_MAX_WAIT_MS,
  ) {}

  /** Resolves when it is time to try again, and fails the run once it has waited long enough. */
  async after(cause: unknown): Promise<void> {
    const reason = rootCause(cause) ?? 'The worker gave no reason.';
    const leftMs = (this.since ??= Date.now()) + this.maxWaitMs - Date.now();
    if (leftMs <= 0) {
      const waited = `No worker could go on with this run for ${this.maxWaitMs / 1000} seconds (maxWaitSeconds).`;
      throw ApplicationFailure.nonRetryable(`${waited} ${reason}`);
    }
    this.show(`waiting for a worker: ${reason}`);
    await sleep(Math.min(backoffMs(++this.faults), LONGEST_PAUSE_MS, leftMs), {
      summary: uiSummary(`wait: ${reason}`),
    });
  }
}
