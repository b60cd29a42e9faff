import { setTimeout as sleep } from 'node:timers/promises';
import type { ApprovalRequest } from '../../client/history/events';
import { findBatch, printResult } from '../batch/commands';
import { EXIT } from '../exit';
import type { Flags } from '../flags';
import { findLaunch, forgetLaunch, startOwnWorker } from '../own-worker';
import { renderResult } from '../render/results';
import { print, printJson } from '../render/terminal';
import { type CommandContext, connect } from '../settings';

/** Long enough for a live worker to stop a tree. */
const OWN_WORKER_AFTER_MS = 3000;
const PATIENCE_MS = 30_000;

export async function cancel(flags: Flags, id = ''): Promise<number> {
  const context = await connect(flags);
  const batch = await findBatch(flags, context, id);
  if (batch) {
    await batch.cancel();
    await untilStopped(context, id, batch.ended());
    await printResult(flags, context, batch);
  } else {
    const run = context.runs.attach(id);
    await run.cancel();
    const result = await untilStopped(context, id, run.result());
    if (flags.json) printJson(result);
    else print(renderResult({ ...result, text: '' }));
  }
  await forgetLaunch(id);
  return EXIT.ok;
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

export async function steer(flags: Flags, id = '', text = ''): Promise<number> {
  await (await connect(flags)).runs.attach(id).steer(text);
  if (flags.json) printJson({ id, steered: true });
  else print("The message will come before the agent's next turn.");
  return EXIT.ok;
}

export async function approve(flags: Flags, id = '', request?: string): Promise<number> {
  return decided(flags, 'Approved', await (await connect(flags)).runs.attach(id).approve(request, { by: flags.by }));
}

export async function deny(flags: Flags, id = '', request?: string): Promise<number> {
  return decided(
    flags,
    'Denied',
    await (await connect(flags)).runs.attach(id).deny(request, flags.reason, { by: flags.by }),
  );
}

function decided(flags: Flags, verb: string, request: ApprovalRequest): number {
  if (flags.json) printJson(request);
  else print(`${verb} ${request.id}, ${request.toolName}: ${request.subject}`);
  return EXIT.ok;
}
