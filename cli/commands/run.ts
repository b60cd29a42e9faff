import { AgentClient, newRunId } from '../../client/agent-client';
import type { AgentRun } from '../../client/agent-run';
import { describeRun } from '../../client/history/fetch';
import { findOrigin } from '../../client/history/origin';
import { configuredTarget } from '../../workers/temporal';
import { batchIdOf } from '../../workflows/contract/batch';
import { taskProblem } from '../../workflows/contract/limits';
import type { RunInput } from '../../workflows/contract/run';
import { TEND_MEMO, type TicketPlan } from '../../workflows/contract/ticket';
import { tallyOf } from '../../workflows/contract/usage';
import { errorMessage } from '../../workflows/support/text';
import { findBatch, finishBatch } from '../batch/follow';
import type { Flags } from '../flags';
import { follow } from '../follow';
import { followUpIn, forReader } from '../for-reader';
import { checkWritable, writeOutput } from '../output-file';
import { renderResult } from '../render/results';
import { publishOf, runOptionsOf, workspaceOf } from '../run-input';
import {
  type CommandContext,
  connect,
  loadSettings,
  noAgent,
  resumedSettings,
  uiLink,
  warnOfWorkerFlags,
} from '../settings';
import { asUsage, EXIT, exitCodeOf, printAnswer, printError, UsageError } from '../terminal';
import { checkAgent, findLaunch, forgetLaunch, rootsOf, startOwnWorker, withOwnWorker } from '../worker';
import { resumeTicket, ticketNamed } from './tend';

export function run(flags: Flags, task = ''): Promise<number> {
  const from = flags.from === undefined ? undefined : { id: flags.from };
  return start(flags, { task, workspace: workspaceOf(flags), from });
}

export function fork(flags: Flags, id = '', task = ''): Promise<number> {
  return start(flags, { task, from: { id, turn: flags.turn } });
}

async function start(flags: Flags, given: RunInput): Promise<number> {
  const { id = newRunId(), baseUrl, maxCost, poll } = flags;
  if (flags.tend ? !flags.pr || !maxCost : poll)
    throw new UsageError(flags.tend ? '--tend needs --pr, and --max-cost above 0.' : '--poll needs --tend.');
  const tend = flags.tend && maxCost ? { maxCostUsd: maxCost, pollSeconds: poll } : undefined;
  const input = { ...given, ...(await runOptionsOf(flags)) };
  const problem = taskProblem(input);
  if (problem) throw new UsageError(problem);
  if (flags.record !== undefined) await checkWritable(flags.record);
  const settings = await loadSettings(flags);
  const { agents } = settings;
  const isOnlyClient = await asUsage(() => configuredTarget() !== undefined);
  if (isOnlyClient) warnOfWorkerFlags(flags);
  if (agents.length === 0 && !(isOnlyClient && (flags.agent ?? input.from))) throw noAgent();

  const context = await connect(flags, settings);
  const { from } = input;
  const origin = from && (await asUsage(() => findOrigin(context.client, from)));
  const agent = flags.agent ?? (baseUrl ? undefined : origin?.agent) ?? agents[0]?.id ?? '';
  if (origin?.terms.workspace.kind === 'dir' && from?.turn) {
    printError(`The files in ${origin.terms.workspace.dir} are not rewound: a folder has no checkpoints.`);
  }
  const begin = (runs: AgentClient) => runs.start(agent, input, { id, tend });
  if (isOnlyClient) return finish(context, await asUsage(() => begin(context.runs)));

  checkAgent(context, agent);
  const roots = await asUsage(() => rootsOf(input, origin));
  return withOwnWorker(context, { name: id, roots }, begin, finish);
}

export async function publish(flags: Flags, id = ''): Promise<number> {
  const context = await connect(flags);
  const begin = (runs: AgentClient) => runs.publish(id, publishOf(flags));
  if (!context.server.embedded) {
    warnOfWorkerFlags(flags);
    return finish(context, await asUsage(() => begin(context.runs)));
  }

  const origin = await asUsage(() => findOrigin(context.client, { id }));
  // No model is called, so neither the run's key nor its --base-url is needed.
  const standIn = { id: origin.agent ?? '', model: 'none', baseURL: 'http://localhost' };
  const agents = [context.agents.find((agent) => agent.id === standIn.id) ?? standIn];
  const place = { name: newRunId(), roots: rootsOf({ task: '' }, origin) };
  // A join is checked, which runs the model's code. Without a check no command is run.
  const confinement = origin.report?.check ? context.confinement : ({ sandbox: 'off' } as const);
  return withOwnWorker({ ...context, agents, confinement }, place, begin, finish);
}

export async function resume(flags: Flags, id = ''): Promise<number> {
  const launch = await findLaunch(id);
  const context = await connect(flags, await resumedSettings(flags, launch));
  const ticket = await ticketNamed(context, id);
  if (ticket) return resumeTicket(context, ticket);
  const [attached, batch] = [context.runs.attach(id), await findBatch(context, id)];
  const { status, agent = '' } = await (batch ? batch.progress() : attached.report());
  const seeThrough = () => (batch ? finishBatch(context, batch) : finish(context, attached));
  if (status !== 'running' || !context.server.embedded) return seeThrough();

  const batchId = batchIdOf(id);
  if (!launch && batchId && (await findLaunch(batchId))) {
    throw new UsageError(`The run shares its worker with its batch. Go on with "cyberine resume ${batchId}".`);
  }

  // The run would wait in vain for a worker that lacks the agent.
  if (!context.agents.some((known) => known.id === agent)) {
    throw new UsageError(`The run needs the agent "${agent}". Set its key or pass its config, and resume again.`);
  }
  const { taskQueue } = await context.client.workflow.getHandle(id).describe();
  const worker = await startOwnWorker(context, launch ?? { taskQueue, roots: [process.cwd()] });
  printError('Resuming. A call that was in flight takes some seconds to be given up.');
  return seeThrough().finally(() => worker.stop());
}

/** Follows a run to its end and prints its result. Ctrl-C cancels it. */
async function finish(context: CommandContext, started: AgentRun): Promise<number> {
  const { flags } = context;
  const { id } = started;
  const link = uiLink(context, id);
  printError(`run ${id}${link ? `  ${link}` : ''}`);
  const { interrupted } = await follow(context, started, process.stderr, true);
  const result = (await forReader(context, id))(await started.result());
  const url = interrupted ? undefined : result.published?.pullRequestUrl;
  const plan = url ? ((await describeRun(context.client, id)).memo?.[TEND_MEMO] as TicketPlan | undefined) : undefined;
  // With --json, the one value on standard output is then the ticket's.
  if (plan && flags.json) printError(renderResult(result, link));
  else printAnswer(flags, { ...result, uiUrl: link }, `\n${renderResult(result, link)}`);
  if (!plan) await forgetLaunch(id, followUpIn(result) !== undefined);
  if (flags.record) await record(started, flags.record);
  if (interrupted) return EXIT.interrupted;
  if (!plan || !url) return exitCodeOf(result.status === 'completed');

  // A pod of an older release starts no ticket.
  const { agent, ...options } = { ...plan, from: { id, tally: tallyOf(result) } };
  const runs = new AgentClient(context.client, await describeRun(context.client, id));
  return resumeTicket(context, (await runs.findTicket(url)) ?? (await runs.tend(agent, url, options)));
}

async function record(ended: AgentRun, path: string): Promise<void> {
  try {
    await writeOutput(path, await ended.exportCassette());
  } catch (error) {
    const again = `"cyberine export ${ended.id} --cassette FILE" tries again.`;
    throw new Error(`The cassette was not written: ${errorMessage(error)}\n${again}`, { cause: error });
  }
}
