import { newBatchId, optionsProblem, shareFolder } from '../../client/agent-batch';
import type { AgentClient } from '../../client/agent-client';
import { findOrigin } from '../../client/history/origin';
import { isBlocked } from '../../workflows/contract/batch';
import type { RunInput } from '../../workflows/contract/run';
import { errorMessage } from '../../workflows/support/text';
import type { Flags } from '../flags';
import { forReader } from '../for-reader';
import { linesOf } from '../render/results';
import { defaultsOf } from '../run-input';
import { type CommandContext, connect, loadSettings, noAgent, warnOfWorkerFlags } from '../settings';
import { asUsage, exitCodeOf, printError, UsageError, warn } from '../terminal';
import { checkAgent, rootsOf, withOwnWorker } from '../worker';
import { readBatchFile } from './file';
import { finishBatch } from './follow';
import { notesOn } from './render';

interface Order {
  id: string;
  agent: string;
  tasks: RunInput[];
  concurrency?: number;
  maxCostUsd?: number;
  /** How a message names the task at this index. */
  nameOf: (index: number) => string;
}

export async function batch(flags: Flags, path?: string): Promise<number> {
  const { retry, concurrency, maxCost: maxCostUsd, scratch } = flags;
  const problem = optionsProblem({ id: flags.id, concurrency });
  if (problem) throw new UsageError(problem);
  if (retry !== undefined && path === undefined) return runAgain(flags, retry);
  if (path === undefined && typeof flags.review === 'string')
    throw new UsageError(`--review took "${flags.review}" for an agent's id. Put the file of tasks before it.`);
  if (retry !== undefined || path === undefined) throw new UsageError('Give either a file of tasks or --retry.');

  const { id = newBatchId() } = flags;
  const defaults = await asUsage(() => defaultsOf(flags));
  const { tasks, lines, warnings } = await asUsage(() => readBatchFile(path, { batchId: id, defaults, scratch }));
  for (const warning of warnings) warn(warning);
  const homeless = scratch ? 0 : tasks.filter(({ workspace, from }) => !workspace && !from).length;
  if (homeless > 0) warn(`Tasks that name no repo or folder work in an empty one: ${homeless} of ${tasks.length}.`);
  if ((concurrency ?? 1) > 1 && shareFolder(tasks))
    warn('Some tasks share a folder, and may write there at the same time. --concurrency 1 prevents that.');
  const settings = await loadSettings(flags);
  const agent = flags.agent ?? settings.agents[0]?.id;
  if (agent === undefined) throw noAgent();
  const nameOf = (index: number) => `${path}, line ${lines[index] ?? 0}`;
  return start(await connect(flags, settings), { id, agent, tasks, concurrency, maxCostUsd, nameOf });
}

/** The new id follows from the old one, so that the same command twice does not do the work twice. */
async function runAgain(flags: Flags, earlierId: string): Promise<number> {
  const context = await connect(flags);
  const earlier = context.runs.attachBatch(earlierId);
  const plan = await asUsage(() => earlier.progress());
  if (plan.status === 'running' || plan.running.some(({ status }) => status === 'running')) {
    throw new UsageError(`The batch "${earlierId}" is still running. Resume it or cancel it first.`);
  }
  const { maxRounds, concurrency = plan.concurrency, maxCost: maxCostUsd = plan.maxCostUsd } = flags;
  const tasks = (await earlier.unfinishedTasks()).map((task) => ({
    ...task,
    maxToolRounds: maxRounds ?? task.maxToolRounds,
  }));
  const blocked = (await earlier.result()).runs.filter(isBlocked).map(await forReader(context, earlierId));
  if (blocked.length > 0)
    printError(linesOf('Blocked tasks are not run again. Each needs its answer:', ...blocked.map(notesOn)));
  if (tasks.length === 0) {
    printError(`Every ${blocked.length > 0 ? 'other ' : ''}task of "${earlierId}" has completed.`);
    return exitCodeOf(blocked.length === 0);
  }
  const pushed = tasks.filter(({ from }) => from?.publishOnly).length;
  if (pushed > 0) printError(`Tasks that only finish their publishing, and call no model: ${pushed}.`);
  const [, stem = earlierId, count = 0] = /^(.+)\.retry-(\d+)$/.exec(earlierId) ?? [];
  const { id = `${stem}.retry-${Number(count) + 1}` } = flags;
  const agent = flags.agent ?? (flags.baseUrl ? context.agents[0]?.id : undefined) ?? plan.agent;
  return start(context, { id, agent, tasks, concurrency, maxCostUsd, nameOf: (index) => `task ${index + 1}` });
}

async function start(context: CommandContext, order: Order): Promise<number> {
  const { flags } = context;
  const { id, agent, tasks, concurrency, maxCostUsd } = order;
  const begin = (runs: AgentClient) => asUsage(() => runs.startBatch(agent, tasks, { id, concurrency, maxCostUsd }));
  if (!context.server.embedded) {
    warnOfWorkerFlags(flags);
    return finishBatch(context, await begin(context.runs));
  }

  checkAgent(context, agent);
  const { dir, repo } = flags;
  await asUsage(() => rootsOf({ task: '', workspace: repo ? { repo } : dir ? { dir } : undefined }));
  return withOwnWorker(context, { name: id, roots: await rootsOfAll(context, order) }, begin, finishBatch);
}

/** A missing folder or earlier run is only a warning here: that task fails by itself, as it does on a fleet. */
async function rootsOfAll({ client }: CommandContext, { tasks, nameOf }: Order): Promise<string[]> {
  const roots = new Set<string>();
  for (const [index, task] of tasks.entries()) {
    try {
      const origin = task.from && !task.workspace ? await findOrigin(client, task.from) : undefined;
      for (const root of rootsOf(task, origin)) roots.add(root);
    } catch (error) {
      warn(`${nameOf(index)}: ${errorMessage(error)} This task will fail.`);
    }
  }
  return [...roots];
}
