import { CancellationScope, ChildWorkflowFailure, patched, startChild, workflowInfo } from '@temporalio/workflow';
import { type Reservation, foreseesCalls, keepPurse } from './reservation';
import type { ChildPlan } from './contract/activities';
import { exhausted, limitsSpend, shares, tightest } from './contract/budget';
import { resultInFailure } from './contract/failures';
import type { AgentStart, ChildResult, TreeSettings } from './contract/tree';
import { positionOf, shortId } from './contract/names';
import { uiSummary } from './contract/listing';
import { MAX_ID_LENGTH } from './contract/limits';
import { settleAll } from './support/concurrency';
import type { RunInput } from './contract/run';
import { addChild } from './contract/usage';
import { errorMessage } from './support/text';
import { describeResult } from './child-result';
import { type EndedChild, mergeChildren } from './isolation';
import type { Run } from './run';
import type { PendingCall } from './tool-call';

export interface Delegation {
  call: PendingCall;
  plan: ChildPlan;
}

/** A child's share of the budget, and the purse that keeps its siblings and it within the whole. */
interface Funding extends Pick<AgentStart, 'budget' | 'purseId' | 'ceilings'> {
  purse?: Pick<Reservation, 'giveBackFor'>;
}

/** Runs children together, each on a share of the budget. Returns how many of them the budget refused. */
export async function delegate(run: Run, delegations: Delegation[]): Promise<number> {
  const { budget, terms } = run.start;
  const refuse = ({ call }: Delegation, reason: string) =>
    call.settle(`Delegation refused. ${reason} Do this work yourself.`, true);

  if (run.ancestors.length + 1 > terms.cap) {
    const reason = `It would exceed the nesting cap of ${terms.cap} (CYBERINE_SUBAGENT_NESTING_CAP).`;
    await settleAll(delegations.map((delegation) => refuse(delegation, reason)));
    return 0;
  }

  const { tally } = run.state.progress;
  const budgets = shares(budget, tally, delegations.length);
  const reason = exhausted(budget, tally) ?? 'The budget of subagents (maxSubagents) is spent.';
  if (run.reservation) await run.reservation.giveBack();
  const pool = poolFor(run, budgets.length);
  run.show(`waiting for subagents (${budgets.length})`);
  const isolated: EndedChild[] = [];
  await settleAll(
    delegations.map((delegation, index) => {
      const share = budgets[index];
      const onEnd = (result: ChildResult) => (isolated[index] = { call: delegation.call, result });
      return share ? runChild(run, delegation, { ...pool, budget: share }, onEnd) : refuse(delegation, reason);
    }),
  );
  if (isolated.length > 0) await mergeChildren(run, isolated.filter(Boolean));
  return delegations.length - budgets.length;
}

/** An agent that spends alone needs no purse, so the first to start several children keeps one for all below it. */
function poolFor(run: Run, children: number): Omit<Funding, 'budget'> {
  const { budget, terms, purseId, ceilings = [] } = run.start;
  const { workflowId } = workflowInfo();
  const withOwn = [...ceilings, { position: positionOf(workflowId, terms.rootId), budget }];
  if (run.reservation) return { purse: run.reservation, purseId, ceilings: withOwn };
  if (children < 2 || !limitsSpend(budget) || !foreseesCalls(run)) return {};
  return { purse: keepPurse(run, children), purseId: workflowId, ceilings: withOwn };
}

/** An isolated child's result goes to `onEnd`, and its call waits for the merge. */
async function runChild(
  run: Run,
  { call, plan }: Delegation,
  { purse, budget: share, ...pool }: Funding,
  onEnd: (result: ChildResult) => unknown,
): Promise<void> {
  const workflowId = childId(run.start.terms, call.ref);
  if (!workflowId) return call.settle("Delegation refused. The subagent's id would be too long at this depth.", true);
  const room = run.pod.commandSize.roomFor([plan, run.start.terms]);
  if (room) await room;
  const { workflowType } = workflowInfo();
  const handover: AgentStart = {
    terms: run.start.terms,
    placement: { ...run.pod.placement },
    budget: tightest(share, plan.budget),
    tariff: plan.tariff ?? (plan.agent === workflowType ? run.start.tariff : undefined),
    ...pool,
    maxToolRounds: plan.maxToolRounds,
    grant: { ancestors: [...run.ancestors, workflowType], tools: plan.tools, maxTokens: plan.maxTokens },
    systemPrompt: plan.systemPrompt,
    outputSchema: plan.outputSchema,
    isolated: (plan.isolated && run.start.terms.workspace.kind === 'checkout') || undefined,
  };

  let child;
  try {
    child = await startChild<(input: RunInput, handover: AgentStart) => Promise<ChildResult>>(plan.agent, {
      workflowId,
      args: [{ task: plan.task }, handover],
      staticSummary: uiSummary(plan.task),
      cancellationType: 'WAIT_CANCELLATION_COMPLETED',
      parentClosePolicy: 'REQUEST_CANCEL',
    });
  } catch (error) {
    if (CancellationScope.current().consideredCancelled) throw error;
    return call.settle(`The subagent could not be started: ${errorMessage(error)}`, true);
  }

  const { workflowId: id, firstExecutionRunId: runId } = child;
  const result = await child.result().catch((error: unknown): ChildResult | Promise<ChildResult> => {
    if (!(error instanceof ChildWorkflowFailure) || CancellationScope.current().consideredCancelled) throw error;
    return (
      resultInFailure(error.cause) ?? run.pod.callOrFail('rebuildResult', { id, runId }, "read the subagent's history")
    );
  });

  run.state.progress.tally = addChild(run.state.progress.tally, result);
  if (purse) await purse.giveBackFor(id, result);
  if (plan.isolated) return void onEnd(result);
  const { queue = handover.placement.queue } = result;
  if (queue !== handover.placement.queue) run.pod.placement.queue = queue;
  if (queue !== handover.placement.queue || result.moved) run.noteMove();
  // A child that changed nothing must not undo a checkpoint that was taken while it ran.
  if (result.checkpoint !== handover.placement.checkpoint) run.pod.placement.checkpoint = result.checkpoint;
  await call.settle(describeResult(result), result.status !== 'completed');
}

/** The server refuses an id that is too long by failing the parent's workflow task, for ever. */
function childId({ key, rootId }: TreeSettings, ref: string): string | undefined {
  const fits = (id: string) => new TextEncoder().encode(id).length <= MAX_ID_LENGTH;
  const usual = `${workflowInfo().workflowId}/${ref}`;
  if (fits(usual) || !patched('short-child-ids')) return usual;
  return [shortId(key, positionOf(usual, rootId))].find(fits);
}
