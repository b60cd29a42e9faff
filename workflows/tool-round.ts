import { neighbours, settleAll } from './support/concurrency';
import { callRef } from './contract/names';
import { LIMITS } from './contract/limits';
import { delegate, type Delegation } from './delegation';
import type { Reply } from './model-turn';
import type { Run } from './run';
import { noteRepeats } from './stalls';
import { PendingCall } from './tool-call';

/** Runs a reply's calls in the order asked. Only neighbours that cannot write to one place run together. */
export async function toolRound(run: Run, { message, labels, droppedCalls }: Reply): Promise<void> {
  const { progress } = run.state;
  progress.rounds++;
  const calls = message.toolCalls.flatMap((call, index) => {
    const label = labels[index];
    return label ? new PendingCall(run, callRef(progress.turn, index), call, label) : [];
  });

  let refused = 0;
  let failedEdit: string | undefined;
  for (const group of neighbours(calls, ({ label }) => (label.effect === 'writes' ? undefined : label.effect))) {
    const plans = await settleAll(group.map((call) => call.advance(failedEdit)));
    failedEdit = group.find((call) => call.failedEdit)?.failedEdit;
    const delegations = group.flatMap((call, index): Delegation[] => {
      const plan = plans[index];
      return plan ? [{ call, plan }] : [];
    });
    for (const together of neighbours(delegations, kindOfChild)) {
      refused += await delegate(run, together);
    }
  }

  run.transcript.add(...calls.map(({ digest }) => digest));
  progress.refusedRoundsInARow = refused === calls.length ? progress.refusedRoundsInARow + 1 : 0;
  noteRepeats(run.state, calls);
  if (droppedCalls) {
    const limit = `A turn may make ${LIMITS.callsPerTurn} tool calls.`;
    run.state.note('loop', `${limit} The last ${droppedCalls} of yours were dropped and did not run.`);
  }
}

function kindOfChild({ plan }: Delegation): string | undefined {
  if (plan.isolated) return 'isolated';
  return plan.readOnly ? 'readers' : undefined;
}
