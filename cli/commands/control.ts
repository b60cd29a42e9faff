import { setTimeout as sleep } from 'node:timers/promises';
import { findBatch, printResult } from '../batch/follow';
import type { Flags } from '../flags';
import { followUpIn } from '../for-reader';
import { renderResult } from '../render/results';
import { type CommandContext, connect } from '../settings';
import { printAnswer } from '../terminal';
import { findLaunch, forgetLaunch, startOwnWorker } from '../worker';

/** A live worker stops a tree within this time. After it, the command starts a worker of its own. */
const OWN_WORKER_AFTER_MS = 3000;
const PATIENCE_MS = 30_000;

export async function cancel(flags: Flags, id = ''): Promise<void> {
  const context = await connect(flags);
  const batch = await findBatch(context, id);
  if (batch) {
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

async function untilStopped<Result>(context: CommandContext, id: string, ending: Promise<Result>): Promise<Result> {
  const endsWithin = (ms: number) => Promise.race([ending.then(() => true), sleep(ms, false)]);
  if (await endsWithin(OWN_WORKER_AFTER_MS)) return ending;

  // The process of an embedded run may have died, and a workflow needs a worker even to stop.
  const launch = context.server.embedded ? await findLaunch(id) : undefined;
  const worker = launch && (await startOwnWorker({ ...context, agents: [] }, { ...launch, roots: [] }));
  const hasEnded = await endsWithin(PATIENCE_MS);
  await worker?.stop();
  if (hasEnded) return ending;
  throw new Error(`The cancel is recorded. "${id}" stops when a worker on its task queue takes it up.`);
}

export async function steer(flags: Flags, id = '', text = ''): Promise<void> {
  await (await connect(flags)).runs.attach(id).steer(text);
  printAnswer(flags, { id, steered: true }, "The message will come before the agent's next turn.");
}

export async function approve(flags: Flags, id = '', requestId?: string): Promise<void> {
  const request = await (await connect(flags)).runs.attach(id).approve(requestId, { by: flags.by });
  printAnswer(flags, request, `Approved ${request.id}, ${request.toolName}: ${request.subject}`);
}

export async function deny(flags: Flags, id = '', requestId?: string): Promise<void> {
  const request = await (await connect(flags)).runs.attach(id).deny(requestId, flags.reason, { by: flags.by });
  printAnswer(flags, request, `Denied ${request.id}, ${request.toolName}: ${request.subject}`);
}
