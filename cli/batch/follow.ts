// What `batch`, `resume`, `cancel`, `show` and `watch` do with a batch that exists.
import { setTimeout as sleep } from 'node:timers/promises';
import type { AgentBatch, BatchProgressReport, TaskResult } from '../../client/agent-batch';
import { describeBatch } from '../../client/history/batches';
import { explainPending } from '../../client/history/pending';
import { flatten } from '../../client/history/report';
import { runIdOf } from '../../workflows/contract/batch';
import { errorMessage, oneLine } from '../../workflows/support/text';
import { cancelOnInterrupt } from '../follow';
import { followUpIn, forReader } from '../for-reader';
import { describeRequest, Screen } from '../render/progress';
import { cost, doubtLines } from '../render/results';
import { type CommandContext, uiLink } from '../settings';
import { EXIT, exitCodeOf, print, printError, printJson, UsageError } from '../terminal';
import { forgetLaunch } from '../worker';
import { batchAsCsv, progressBar, publishedAt, renderBatch, statusOf } from './render';

/** Undefined if the id is a run's. */
export async function findBatch({ flags, client, runs }: CommandContext, id: string): Promise<AgentBatch | undefined> {
  if (await describeBatch(client, id)) return runs.attachBatch(id);
  if (flags.csv) throw new UsageError(`--csv is for a batch, and "${id}" is not one.`);
  return undefined;
}

/** Follows a batch to its end and prints its result. Ctrl-C cancels it. */
export async function finishBatch(context: CommandContext, batch: AgentBatch): Promise<number> {
  const { taskCount, concurrency, maxCostUsd } = await batch.progress();
  const budget = maxCostUsd === undefined ? 'with no budget' : `for at most $${maxCostUsd}`;
  const link = uiLink(context, batch.id);
  printError(`batch ${batch.id}${link ? `  ${link}` : ''}\nTasks: ${taskCount}, ${concurrency} at a time, ${budget}.`);
  const view = new BatchView(context, batch, process.stderr);
  const wasInterrupted = cancelOnInterrupt('batch', batch, view);
  await view.follow();
  const runs = await printResult(context, batch);
  await forgetLaunch(batch.id, runs.some(followUpIn));
  return wasInterrupted() ? EXIT.interrupted : exitCodeOfAll(runs);
}

export async function watchBatch(context: CommandContext, batch: AgentBatch): Promise<number> {
  if (!context.flags.json) await new BatchView(context, batch, process.stdout).follow();
  else {
    let last = '';
    for await (const { running, ...progress } of looksAt(batch)) {
      const line = JSON.stringify({ ...progress, running: running.map(({ id }) => id) });
      if (line !== last) print((last = line));
    }
  }
  return exitCodeOfAll(await printResult(context, batch));
}

export async function showBatch(context: CommandContext, batch: AgentBatch): Promise<void> {
  const { flags } = context;
  const [report, tasks] = [await batch.report(), await batch.tasks()];
  report.runs = report.runs.map(await forReader(context, batch.id));
  if (flags.json) printJson({ ...report, tasks });
  else print(flags.csv ? batchAsCsv(report, tasks) : renderBatch(report, tasks, uiLink(context, batch.id)));
}

/** Waits for the batch's end, prints its result, and gives its runs. */
export async function printResult(context: CommandContext, batch: AgentBatch): Promise<TaskResult[]> {
  const { flags } = context;
  const result = await batch.result();
  result.runs = result.runs.map(await forReader(context, batch.id));
  if (flags.json) printJson(result);
  else {
    const [report, tasks] = [{ ...(await batch.progress()), ...result }, await batch.tasks()];
    print(flags.csv ? batchAsCsv(report, tasks) : `\n${renderBatch(report, tasks, uiLink(context, batch.id))}`);
  }
  return result.runs;
}

const exitCodeOfAll = (runs: TaskResult[]) => exitCodeOf(runs.every(({ status }) => status === 'completed'));

const MIN_PAUSE_MS = 1000;
/** A look reads the history of each run in progress, so the pause after it is this many times as long as it took. */
const PAUSE_PER_LOOK = 5;

/** Reads the batch's progress again and again. The last reading is from after its end. */
async function* looksAt(batch: AgentBatch): AsyncGenerator<BatchProgressReport> {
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

/** A line for each run that ends and for whatever needs a person, with the progress bar as the footer. */
class BatchView extends Screen {
  private bar = '';
  private last?: BatchProgressReport;
  private notices = new Set<string>();

  constructor(
    private readonly context: CommandContext,
    private readonly batch: AgentBatch,
    output: NodeJS.WriteStream,
  ) {
    super(output);
  }

  async follow(): Promise<void> {
    try {
      for await (const progress of looksAt(this.batch)) {
        const endings = this.endedSinceLastLook(progress);
        for (const task of endings) await this.logEnding(task);
        const notices = new Set(await this.noticesOf(progress));
        for (const notice of notices) if (!this.notices.has(notice)) this.log(notice);
        this.bar = progressBar(progress);
        if (this.output.isTTY) this.draw();
        else if (!this.last || endings.length > 0) this.log(this.bar);
        [this.last, this.notices] = [progress, notices];
      }
    } finally {
      this.close();
    }
  }

  protected footerRows(): string[] {
    return [this.bar];
  }

  private endedSinceLastLook(now: BatchProgressReport): number[] {
    const { last = now } = this;
    const endedAt = ({ id, started, running }: BatchProgressReport) => {
      const inProgress = new Set(running.map((run) => run.id));
      return (task: number) => task <= started && !inProgress.has(runIdOf(id, task));
    };
    const [hadEnded, hasEnded] = [endedAt(last), endedAt(now)];
    const tasks = Array.from({ length: now.started }, (_, index) => index + 1);
    return tasks.filter((task) => !hadEnded(task) && hasEnded(task));
  }

  private async logEnding(task: number): Promise<void> {
    const describe = (run: TaskResult) =>
      `${run.id}  ${statusOf(run)}  ${cost(run.usage)}  ${run.blocked ?? run.error ?? doubtLines(run)[0] ?? publishedAt(run) ?? ''}`;
    const line = await this.batch.resultOf(task).then(describe, errorMessage);
    this.log(oneLine(line, 300));
  }

  private async noticesOf({ id, status, running }: BatchProgressReport): Promise<string[]> {
    const agents = running.flatMap(flatten);
    const own = status === 'running' && (await explainPending(this.context.client, id).catch(() => undefined));
    const reasons = [own, ...agents.map(({ waiting }) => waiting)].flatMap((reason) => (reason ? [reason] : []));
    const requests = running.flatMap((run) =>
      flatten(run).flatMap(({ approvals }) => approvals.map((request) => describeRequest(run.id, request))),
    );
    return [...reasons.map((reason) => `waiting: ${oneLine(reason, 600)}`), ...requests];
  }
}
