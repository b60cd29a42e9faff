import { setTimeout as sleep } from 'node:timers/promises';
import type { AgentRun } from '../../client/agent-run';
import { findBatch, printResult } from '../batch/follow';
import type { Flags } from '../flags';
import { followUpIn } from '../for-reader';
import { renderResult } from '../render/results';
import { type CommandContext, connect, resumedSettings } from '../settings';
import { printAnswer } from '../terminal';
import { findLaunch, forgetLaunch, launchOfQueue, startOwnWorker } from '../worker';
import { printTicket, ticketNamed } from './tend';

/** A live worker stops a tree within this time. After it, the command starts a worker of its own. */
const OWN_WORKER_AFTER_MS = 3000;
const PATIENCE_MS = 30_000;

export async function cancel(flags: Flags, id = ''): Promise<void> {
  const context = await connect(flags);
  const ticket = await ticketNamed(context, id);
  const batch = ticket ? undefined : await findBatch(context, id);
  if (ticket) {
    await ticket.cancel();
    printTicket(context, await untilStopped(context, ticket.id, ticket.result(), (await ticket.report()).taskQueue));
    await forgetLaunch(ticket.id);
  } else if (batch) {
    await batch.cancel();
    await untilStopped(context, id, batch.ended());
    await forgetLaunch(id, (await printResult(context, batch)).some(followUpIn));
  } else {
    const run = context.runs.attach(id);
    await run.cancel();
    const result = await untilStopped(context, id, run.result());
    printAnswer(flags, result, renderResult({ ...result, text: '' }));
    await forgetLaunch(id);
  }
}

async function untilStopped<Result>(
  context: CommandContext,
  id: string,
  ending: Promise<Result>,
  queue?: string,
): Promise<Result> {
  const endsWithin = (ms: number) => Promise.race([ending.then(() => true), sleep(ms, false)]);
  if (await endsWithin(OWN_WORKER_AFTER_MS)) return ending;

  // The process of an embedded run may have died, and a workflow needs a worker even to stop.
  const launch = context.server.embedded ? await (queue ? launchOfQueue(queue) : findLaunch(id)) : undefined;
  // A ticket has a last word on the forge, which its own config names.
  const settings = launch && queue ? await resumedSettings(context.flags, launch) : context;
  const worker = launch && (await startOwnWorker({ ...context, ...settings, agents: [] }, { ...launch, roots: [] }));
  const hasEnded = await endsWithin(PATIENCE_MS);
  await worker?.stop();
  if (hasEnded) return ending;
  throw new Error(`The cancel is recorded. "${id}" stops when a worker on its task queue takes it up.`);
}

export async function steer(flags: Flags, id = '', text = ''): Promise<void> {
  const context = await connect(flags);
  const ticket = await ticketNamed(context, id);
  await (ticket ?? context.runs.attach(id)).steer(text);
  const when = ticket ? "go into the ticket's next run" : "come before the agent's next turn";
  printAnswer(flags, { id: ticket?.id ?? id, steered: true }, `The message will ${when}.`);
}

/** A ticket stands for its latest run. */
async function runNamed(flags: Flags, id: string): Promise<AgentRun> {
  const context = await connect(flags);
  const ticket = await (await ticketNamed(context, id))?.report();
  if (ticket?.runs.length === 0) throw new Error(`No request of "${ticket.id}" is waiting.`);
  return context.runs.attach(ticket?.runs.at(-1)?.id ?? id);
}

export async function approve(flags: Flags, id = '', requestId?: string): Promise<void> {
  const request = await (await runNamed(flags, id)).approve(requestId, { by: flags.by });
  printAnswer(flags, request, `Approved ${request.id}, ${request.toolName}: ${request.subject}`);
}

export async function deny(flags: Flags, id = '', requestId?: string): Promise<void> {
  const request = await (await runNamed(flags, id)).deny(requestId, flags.reason, { by: flags.by });
  printAnswer(flags, request, `Denied ${request.id}, ${request.toolName}: ${request.subject}`);
}
