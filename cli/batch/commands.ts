// What `batch`, `resume`, `cancel`, `show` and `watch` do with a batch that exists.
import type { AgentBatch } from '../../client/agent-batch';
import { describeBatch } from '../../client/history/batches';
import { EXIT, UsageError } from '../exit';
import type { Flags } from '../flags';
import { cancelOnInterrupt } from '../interrupt';
import { forgetLaunch } from '../own-worker';
import { checkFormat } from '../render/csv';
import { print, printError, printJson } from '../render/terminal';
import { type CommandContext, uiLink } from '../settings';
import { BatchView, looksAt } from './follow';
import { batchAsCsv, renderBatch } from './render';

/** Undefined if the id is a run's. */
export async function findBatch(
  flags: Flags,
  { client, runs }: CommandContext,
  id: string,
): Promise<AgentBatch | undefined> {
  checkFormat(flags);
  if (await describeBatch(client, id)) return runs.attachBatch(id);
  if (flags.csv) throw new UsageError(`--csv is for a batch, and "${id}" is not one.`);
  return undefined;
}

/** Follows a batch to its end and prints its result. Ctrl-C cancels it. */
export async function finishBatch(flags: Flags, context: CommandContext, batch: AgentBatch): Promise<number> {
  const { taskCount, concurrency, maxCostUsd } = await batch.progress();
  const budget = maxCostUsd === undefined ? 'with no budget' : `for at most $${maxCostUsd}`;
  const link = uiLink(context, batch.id);
  printError(`batch ${batch.id}${link ? `  ${link}` : ''}\nTasks: ${taskCount}, ${concurrency} at a time, ${budget}.`);
  const view = new BatchView(context, batch, process.stderr);
  const wasInterrupted = cancelOnInterrupt('batch', batch, view);
  await view.follow();
  const code = await printResult(flags, context, batch);
  await forgetLaunch(batch.id);
  return wasInterrupted() ? EXIT.interrupted : code;
}

export async function watchBatch(flags: Flags, context: CommandContext, batch: AgentBatch): Promise<number> {
  if (!flags.json) await new BatchView(context, batch, process.stdout).follow();
  else {
    let last = '';
    for await (const { running, ...progress } of looksAt(batch)) {
      const line = JSON.stringify({ ...progress, running: running.map(({ id }) => id) });
      if (line !== last) print((last = line));
    }
  }
  return printResult(flags, context, batch);
}

export async function showBatch(flags: Flags, context: CommandContext, batch: AgentBatch): Promise<number> {
  const [report, tasks] = [await batch.report(), await batch.tasks()];
  if (flags.json) printJson({ ...report, tasks });
  else print(flags.csv ? batchAsCsv(report, tasks) : renderBatch(report, tasks, uiLink(context, batch.id)));
  return EXIT.ok;
}

/** Gives the exit code. */
export async function printResult(flags: Flags, context: CommandContext, batch: AgentBatch): Promise<number> {
  const result = await batch.result();
  if (flags.json) printJson(result);
  else {
    const [report, tasks] = [{ ...(await batch.progress()), ...result }, await batch.tasks()];
    print(flags.csv ? batchAsCsv(report, tasks) : `\n${renderBatch(report, tasks, uiLink(context, batch.id))}`);
  }
  return result.runs.every(({ status }) => status === 'completed') ? EXIT.ok : EXIT.notCompleted;
}
