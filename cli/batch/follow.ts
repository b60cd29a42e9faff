import { setTimeout as sleep } from 'node:timers/promises';
import { create } from 'log-update';
import type { AgentBatch, BatchProgressReport } from '../../client/agent-batch';
import { explainPending } from '../../client/history/pending';
import { flatten } from '../../client/history/report';
import { runIdOf } from '../../workflows/contract/batch';
import { describeCall } from '../../workflows/contract/messages';
import { errorMessage, oneLine } from '../../workflows/support/text';
import { cost } from '../render/results';
import { safe } from '../render/terminal';
import type { CommandContext } from '../settings';
import { progressBar, publishedAt, statusOf } from './render';

const MIN_PAUSE_MS = 1000;
/** A look reads the history of each run that is at work, so it is not repeated as fast as it could be. */
const PAUSE_PER_LOOK = 5;

/** How the batch stands, again and again. The last is from after its end. */
export async function* looksAt(batch: AgentBatch): AsyncGenerator<BatchProgressReport> {
  const ended = batch.ended().catch(() => undefined);
  for (;;) {
    const began = Date.now();
    const progress = await batch.progress();
    const pause = Math.max(MIN_PAUSE_MS, (Date.now() - began) * PAUSE_PER_LOOK);
    yield progress;
    if (progress.status !== 'running') return;
    await Promise.race([ended.then(() => sleep(50)), sleep(pause, undefined, { ref: false })]);
  }
}

/** A line for each run that ends and for whatever needs a person. On a terminal, the bar stays below them. */
export class BatchView {
  private readonly footer;
  private bar = '';
  private last?: BatchProgressReport;
  private notices = new Set<string>();

  constructor(
    private readonly context: CommandContext,
    private readonly batch: AgentBatch,
    private readonly output: NodeJS.WriteStream,
  ) {
    this.footer = output.isTTY ? create(output, { showCursor: true }) : undefined;
  }

  async follow(): Promise<void> {
    try {
      for await (const progress of looksAt(this.batch)) {
        const endings = this.endedSinceLastLook(progress);
        for (const task of endings) await this.logEnding(task);
        const notices = new Set(await this.noticesOf(progress));
        for (const notice of notices) if (!this.notices.has(notice)) this.log(notice);
        this.bar = progressBar(progress);
        if (this.footer) this.draw();
        else if (!this.last || endings.length > 0) this.log(this.bar);
        [this.last, this.notices] = [progress, notices];
      }
    } finally {
      this.close();
    }
  }

  log(line: string): void {
    this.footer?.clear();
    this.output.write(`${safe(line)}\n`);
    this.draw();
  }

  close(): void {
    this.footer?.clear();
  }

  private draw(): void {
    this.footer?.(this.bar.slice(0, (this.output.columns || 80) - 1));
  }

  private endedSinceLastLook(now: BatchProgressReport): number[] {
    const { last = now } = this;
    const endedAt = ({ id, started, running }: BatchProgressReport) => {
      const atWork = new Set(running.map((run) => run.id));
      return (task: number) => task <= started && !atWork.has(runIdOf(id, task));
    };
    const [hadEnded, hasEnded] = [endedAt(last), endedAt(now)];
    const tasks = Array.from({ length: now.started }, (_, index) => index + 1);
    return tasks.filter((task) => !hadEnded(task) && hasEnded(task));
  }

  private async logEnding(task: number): Promise<void> {
    const line = await this.batch
      .resultOf(task)
      .then(
        (run) => `${run.id}  ${statusOf(run)}  ${cost(run.usage)}  ${run.error ?? publishedAt(run) ?? ''}`,
        errorMessage,
      );
    this.log(oneLine(line, 300));
  }

  private async noticesOf({ id, status, running }: BatchProgressReport): Promise<string[]> {
    const agents = running.flatMap(flatten);
    const own = status === 'running' && (await explainPending(this.context.client, id).catch(() => undefined));
    const reasons = [own, ...agents.map(({ waiting }) => waiting)].flatMap((reason) => (reason ? [reason] : []));
    const requests = running.flatMap((run) =>
      flatten(run)
        .flatMap(({ approvals }) => approvals)
        .map(({ id, toolName, input }) => {
          const call = oneLine(describeCall(toolName, input), 1000);
          return `? needs approval: ${call} (cyberine approve|deny ${run.id} ${id})`;
        }),
    );
    return [...reasons.map((reason) => `waiting: ${oneLine(reason, 600)}`), ...requests];
  }
}
