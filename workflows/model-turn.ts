import { ApplicationFailure, rootCause, sleep } from '@temporalio/workflow';
import type { ModelInput, ModelOutcome } from './contract/activities';
import { exhausted, limitsSpend } from './contract/budget';
import { billOf, modelFaultOf } from './contract/failures';
import type { UserMessage } from './contract/messages';
import { neverTaken } from './contract/rejoin';
import type { Ending } from './contract/run';
import { addBill } from './contract/usage';
import { ModelChoice } from './model-choice';
import { waitsFor } from './pod-wait';
import type { Run } from './run';
import { unknownOutcome } from './schedule';

export type Reply = Extract<ModelOutcome, { kind: 'reply' }>;
type Ended = { kind: 'ended'; ending: Ending };
type Turn = Reply | Extract<ModelOutcome, { kind: 'empty' }> | Ended;

const MAX_OVERFLOWS = 4;

/** One turn, with its retries and any compaction that it needs. With a `limit`, it is the last and has no tools. */
export async function modelTurn(run: Run, limit?: Ending): Promise<Turn> {
  const outOfBudget = overBudget(run) ?? (run.reservation && (await overSharedBudget(run)));
  if (outOfBudget) return outOfBudget;
  if (limit) {
    run.state.note('loop', `${limit.error ?? ''} You have no tools now. Report what you found and what is left to do.`);
  }
  const notes = run.beginTurn();

  const choice = new ModelChoice();
  let overflows: number | undefined;
  let compact: true | undefined;
  for (;;) {
    const outcome = await callModel(run, choice, notes.splice(0), { withoutTools: limit && true, overflows, compact });
    switch (outcome.kind) {
      case 'overflow':
        overflows = (overflows ?? 0) + 1;
        compact = true;
        if (overflows > MAX_OVERFLOWS) return ended('failed', `Compaction did not help. ${outcome.error}`);
        break;
      case 'summary':
        run.transcript.add(outcome.digest);
        compact = undefined;
        break;
      case 'reply':
        run.transcript.add(outcome.digest);
        if (!outcome.nonAnswer) run.state.progress.text = outcome.message.content || run.state.progress.text;
        return spendsBlindly(run, outcome) ?? outcome;
      case 'stop':
        return ended(outcome.status, outcome.error);
      case 'empty':
      case 'ended':
        return outcome;
      default:
        throw unknownOutcome(outcome);
    }
  }
}

/** Retries on durable timers, turns to the agent's fallbacks, and books every attempt. */
async function callModel(
  run: Run,
  choice: ModelChoice,
  notes: UserMessage[],
  mode: Pick<ModelInput, 'withoutTools' | 'overflows' | 'compact'>,
): Promise<ModelOutcome | Ended> {
  const { transcript, start } = run;
  const { progress } = run.state;
  const { turn } = progress;
  const name = mode.compact ? `compact before turn ${turn}` : `turn ${turn}`;

  const wait = run.pod.beginWait();
  for (;;) {
    const outOfBudget = overBudget(run) ?? (run.reservation && (await overSharedBudget(run)));
    if (outOfBudget) return outOfBudget;
    const summary = choice.describe(name);
    run.show(summary);
    const { systemPrompt, maxToolRounds, budget } = start;
    const limits = { maxToolRounds, budget, setup: start.terms.job?.setup, check: start.terms.job?.check };
    const prompt = transcript.setup ? { setup: transcript.setup } : { systemPrompt, limits };
    const input = {
      turn,
      ...transcript.delta(notes.splice(0)),
      ...prompt,
      outputSchema: start.outputSchema,
      ...mode,
      fallback: choice.index || undefined,
    };
    const attempt = await run.pod.attempt('callModel', input, { summary });

    if (attempt.ok) {
      progress.tally = addBill(progress.tally, attempt.value.bill, attempt.value.model);
      transcript.setup = attempt.value.setup?.digest ?? transcript.setup;
      choice.answered();
      if (run.reservation) await run.reservation.book(attempt.value.bill);
      return attempt.value;
    }
    const { cause } = attempt;
    const fault = modelFaultOf(cause);
    progress.tally = addBill(progress.tally, billOf(attempt), fault?.model);
    if (run.reservation) await run.reservation.book(billOf(attempt));
    if (neverTaken(cause)) continue;
    // Only a key that has worked is waited for, and a fallback's has not until that model has answered.
    const keyNeverWorked = choice.index > 0 && fault?.podFault && !progress.tally.usageByModel?.[fault.model ?? ''];
    if (!keyNeverWorked && waitsFor(cause)) {
      await run.pod.waitOut(cause, wait);
      continue;
    }
    const error = rootCause(cause) ?? 'The model call was lost.';
    const next = choice.failed(
      error,
      keyNeverWorked || (cause instanceof ApplicationFailure && !!cause.nonRetryable),
      fault,
    );
    if ('error' in next) return ended('failed', next.error);
    run.show(`waiting to retry ${name}: ${error}`);
    if (next.waitMs > 0) await sleep(next.waitMs, { summary: `wait to retry ${name}` });
  }
}

function overBudget(run: Run): Ended | undefined {
  const limit = exhausted(run.start.budget, run.state.progress.tally);
  return limit === undefined ? undefined : ended('budget_exceeded', limit);
}

async function overSharedBudget(run: Run): Promise<Ended | undefined> {
  const refusal = await run.reservation?.secure();
  return refusal === undefined ? undefined : ended('budget_exceeded', refusal);
}

/** An endpoint that reports no usage would let the run go on as if it were free. */
function spendsBlindly({ start: { budget } }: Run, { bill, message }: Reply): Ended | undefined {
  if (!limitsSpend(budget) || bill !== 'unmetered' || message.toolCalls.length === 0) return undefined;
  return ended('failed', 'The budget cannot be kept, because the endpoint sent a reply with no usage.');
}

function ended(status: Ending['status'], error?: string): Ended {
  return { kind: 'ended', ending: { status, error } };
}
