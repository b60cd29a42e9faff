import type { Client } from '@temporalio/client';
import { rebuildResult } from '../../client/history/report';
import { unlessExpired, unlessGone } from '../../client/support/service-errors';
import { addChild } from '../../workflows/contract/usage';
import { TICKET_MEMO, type TicketMemo } from '../../workflows/contract/ticket';
import type { Away, Subject, TicketActivities } from '../../workflows/contract/ticket-activities';
import { quote } from '../../client/history/listing';
import { LIMITS } from '../../workflows/contract/limits';
import { errorMessage, oneLine } from '../../workflows/support/text';
import { RateLimited, Refusal } from '../forges/api';
import type { Calls } from '../pod/calls';
import type { Services } from '../pod/services';
import type { ActivityContext } from '../support/activity-context';
import { RunFault } from '../support/failures';
import { scrub } from '../support/secrets';
import { briefRun } from './brief';
import { lookAtTicket } from './look';
import { findTickets, lookAtRepository } from './repository';
import { tellForge } from './tell';
import { type Visit, visit } from './visit';

export function ticketActivities(services: Services, calls: Calls): TicketActivities {
  /** A failure is an answer, so that the workflow can show it and choose when to try again. */
  const onForge =
    <Input extends Subject, Value>(body: (visit: Visit, input: Input) => Promise<Value>) =>
    (input: Input) =>
      calls.runOnce(async (activity): Promise<Value | Away> => {
        try {
          return await body(visit(services, input, activity), input);
        } catch (error) {
          activity.signal.throwIfAborted();
          return awayFor(error);
        }
      }, false);
  return {
    lookAtTicket: onForge(lookAtTicket),
    briefRun: onForge(briefRun),
    tellForge: onForge(tellForge),
    lookAtRepository: onForge(lookAtRepository),
    findTickets: ({ url }) => calls.runOnce(async () => (await findTickets(services.client, url)).own),
    readEarlierTicket: () => calls.runOnce((activity) => readEarlierTicket(services.client, activity)),
  };
}

async function readEarlierTicket(client: Client, { workflowId: id, runId: own }: ActivityContext) {
  const query = `WorkflowId = ${quote(id)} AND ExecutionStatus != 'ContinuedAsNew'`;
  for await (const { runId } of client.workflow.list({ query })) {
    // The list lags, and may still show the earlier ticket as open, with an older bill.
    const { memo } = (runId !== own && (await client.workflow.getHandle(id, runId).describe().catch(unlessGone))) || {};
    const earlier = memo?.[TICKET_MEMO] as TicketMemo | undefined;
    const last = earlier?.runs.at(-1);
    if (!earlier || !last) continue;
    if (last.status) return earlier;
    // A ticket that was terminated has not booked its last run.
    const result = await rebuildResult(client, { id: last.id }).catch(unlessExpired);
    Object.assign(last, { status: result?.status ?? 'terminated', costUsd: result?.usage.costUsd });
    return { ...earlier, tally: result ? addChild(earlier.tally, result) : earlier.tally };
  }
  return undefined;
}

function awayFor(error: unknown): Away {
  // A token that is refused may only have expired.
  const isFinal = error instanceof Refusal ? ![401, 403].includes(error.status) : error instanceof RunFault;
  return {
    kind: 'away',
    reason: oneLine(scrub(errorMessage(error)), LIMITS.errorText),
    ...(isFinal && { isFinal }),
    ...(error instanceof RateLimited && { retryAfterMs: error.retryAfterMs }),
  };
}
