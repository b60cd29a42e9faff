import type { Client } from '@temporalio/client';
import { describeBatch, stopRuns } from '../../client/history/batches';
import { RunNotFoundError } from '../../client/support/service-errors';
import { EXECUTION_STATUSES, onQueue, quote } from '../../client/history/listing';
import { BATCH_TYPE, batchIdOf, runIdOf } from '../../workflows/contract/batch';

/** Temporal allows a namespace few listings, so only one sweep in so many makes one. */
const SWEEPS_PER_LISTING = 15;

/** Stops the runs of terminated batches. Temporal cannot, since it would also end them when a batch continues as new. */
export class TerminatedBatches {
  private readonly stopped = new Set<string>();
  private sweeps = 0;

  constructor(
    private readonly client: Client,
    private readonly taskQueue: string,
  ) {}

  /** `held` are the roots on this pod. The listing finds the runs that no pod holds, as after a restart. */
  async sweep(held: string[]): Promise<void> {
    for (const batchId of new Set(held.flatMap((id) => batchIdOf(id) ?? []))) await this.check(batchId, held);
    if (this.sweeps++ % SWEEPS_PER_LISTING !== 0) return;
    const query = [
      `WorkflowType = ${quote(BATCH_TYPE)}`,
      `ExecutionStatus IN (${EXECUTION_STATUSES.terminated.map(quote).join(', ')})`,
      onQueue(this.taskQueue),
    ].join(' AND ');
    const unlisted = new Set(this.stopped);
    for await (const { workflowId } of this.client.workflow.list({ query })) {
      unlisted.delete(workflowId);
      if (!this.stopped.has(workflowId)) await this.check(workflowId, held);
    }
    // A batch leaves the listing when its history expires, and need not be remembered after that.
    for (const batchId of unlisted) this.stopped.delete(batchId);
  }

  private async check(batchId: string, held: string[]): Promise<void> {
    const batch = await describeBatch(this.client, batchId).catch((error: unknown) => {
      if (!(error instanceof RunNotFoundError)) throw error;
    });
    // A Reset brings a terminated batch back.
    if (batch?.status !== 'terminated') return void this.stopped.delete(batchId);
    const all = this.stopped.has(batchId) ? [] : batch.running.map((task) => runIdOf(batchId, task));
    await stopRuns(this.client, batchId, new Set([...held.filter((id) => batchIdOf(id) === batchId), ...all]));
    this.stopped.add(batchId);
  }
}
