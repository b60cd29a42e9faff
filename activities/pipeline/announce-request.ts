import { Context, log } from '@temporalio/activity';
import { linkJournal } from '../../client/history/journal';
import { Ledger } from '../../client/history/ledger';
import { errorMessage } from '../../workflows/support/text';
import { findAgent } from '../pod/caller';
import type { Services } from '../pod/services';
import { type ApprovalNotice, hooksOf } from '../policy/hooks';
import { scrubLog } from '../support/secrets';
import { untilAborted } from './pipeline';

/** This is less than the activity's own limit, so that two attempts never run at once. */
const HOOK_TIMEOUT_MS = 30_000;

/** Calls each `onApprovalRequest` of the agent and its ancestors. Temporal repeats it until none fails, or someone answers. */
export async function announceRequest(services: Services, ref: string): Promise<void> {
  const { info, cancellationSignal } = Context.current();
  const { workflowId: id = '', runId = '' } = info.workflowExecution ?? {};
  const ledger = new Ledger();
  let request;
  for await (const entry of linkJournal(services.client, { id, runId })) {
    ledger.apply(entry);
    request ??= ledger.approvals.get(ref);
  }
  const { started, terms } = ledger;
  if (!request || !started || !terms) throw new Error(`The history of "${id}" has no request ${ref}.`);
  if (info.attempt > 1 && !ledger.approvals.has(ref)) return;

  const notice: ApprovalNotice = {
    ...request,
    rootId: terms.rootId,
    agentId: started.agent,
    labels: terms.labels ?? {},
  };
  const agentIds = [started.agent, ...(started.agentStart?.grant?.ancestors.toReversed() ?? [])];
  const lineage = agentIds.map((agentId) => findAgent(services, agentId));
  const signal = AbortSignal.any([cancellationSignal, AbortSignal.timeout(HOOK_TIMEOUT_MS)]);
  const outcomes = await Promise.allSettled(
    hooksOf(lineage, 'onApprovalRequest').map(async (hooks) =>
      untilAborted(signal, Promise.resolve(hooks.onApprovalRequest?.(notice, { signal }))),
    ),
  );
  const failure = outcomes.find((outcome) => outcome.status === 'rejected');
  if (!failure) return;
  // The error may quote a webhook's secret address, so it stays out of history.
  log.warn('An onApprovalRequest hook failed', { error: scrubLog(errorMessage(failure.reason)) });
  throw new Error(
    `Nobody may know that request ${request.id} waits: an onApprovalRequest hook failed. See the worker's log.`,
  );
}
