import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import {
  CancellationScope,
  getExternalWorkflowHandle,
  isCancellation,
  startChild,
  workflowInfo,
} from '@temporalio/workflow';
import { uiMarkdown } from '../contract/listing';
import {
  DEFAULT_ISSUE_LABEL,
  placeOf,
  POKE,
  TEND_MEMO,
  type TendInput,
  TICKET_TYPE,
  type TicketMemo,
  type TicketPlan,
} from '../contract/ticket';
import type { Survey } from '../contract/ticket-activities';
import type { Progress } from '../contract/tree';
import { emptyTally, tallyOf } from '../contract/usage';
import { knows } from '../capabilities';
import { Tending } from './tending';

const POLL_MS = 60_000;

/** Starts a ticket for each issue of a repository that a writer has labelled, and pokes those that have news. */
export async function cyberineTender(input: TendInput<Survey>): Promise<TicketMemo> {
  const tending = new Tending(input);
  const startedAt = input.state?.startedAt ?? workflowInfo().startTime.toISOString();
  let survey = input.state;
  let says = 'Starting.';
  let justStarted: string[] = [];
  const memo = (status: TicketMemo['status']) => ({ startedAt, status, says, runs: [], tally: emptyTally() });
  try {
    do {
      tending.isPoked = false;
      const request = { ...tending.subject, survey: survey ?? { startedAt, changedAt: startedAt, passed: {} } };
      const found = await tending.ask('lookAtRepository', request, 'look for labelled issues');
      if (tending.away?.isFinal && !survey) return tending.end({ ...memo('failed'), says: tending.away.reason });
      if (found) {
        ({ survey } = found);
        justStarted = found.start.map(({ id }) => id);
        await Promise.all(
          found.start.map(({ number, ...issue }) => startTicket({ ...issue, plan: planOf(input.plan, number) })),
        );
        await Promise.allSettled(found.poke.map((id) => getExternalWorkflowHandle(id).signal(POKE)));
        const label = input.plan.issueLabel ?? DEFAULT_ISSUE_LABEL;
        says = `Watching for the label ${label}. Open tickets: ${found.open}. Issues in line: ${found.queued}.`;
      }
      tending.show(memo('waiting'));
      await tending.wait(tending.pollMs ?? POLL_MS, says);
    } while (!tending.historyIsLong || CancellationScope.current().consideredCancelled);
    return await tending.continue(survey);
  } catch (error) {
    if (!isCancellation(error)) throw error;
    await CancellationScope.nonCancellable(async () => {
      const listed = (await tending.ask('findTickets', tending.subject, 'find its tickets')) ?? [];
      // Temporal's list of workflows lags behind their start.
      const ids = new Set([...listed, ...justStarted]);
      await Promise.allSettled([...ids].map((id) => getExternalWorkflowHandle(id).cancel()));
    });
    return tending.end({ ...memo('cancelled'), says: 'An operator has cancelled it, with its tickets.' });
  }
}

/** A branch that is given for a whole repository is the start of each issue's own. */
function planOf({ maxOpen, ...plan }: TicketPlan, number: number): TicketPlan {
  const { publish } = plan.defaults ?? {};
  if (!publish?.branch) return plan;
  return { ...plan, defaults: { ...plan.defaults, publish: { ...publish, branch: `${publish.branch}-${number}` } } };
}

/** Starts a ticket for the request that a root has opened, if the root was started to be tended. */
export async function handOver({ published, tally }: Progress): Promise<void> {
  const { memo, workflowId } = workflowInfo();
  const plan = memo?.[TEND_MEMO] as TicketPlan | undefined;
  const place = plan && placeOf(published?.pullRequestUrl ?? '');
  if (!place || !knows('tickets')) return;
  await startTicket({ id: place.id, url: place.url, plan, from: { id: workflowId, tally: tallyOf(tally) } });
}

/** The ticket outlives its starter. One that is open already is left as it is. */
async function startTicket({ id, ...input }: TendInput & { id: string }): Promise<void> {
  const options = { workflowId: id, args: [input], staticSummary: uiMarkdown(input.url) };
  await CancellationScope.nonCancellable(() =>
    startChild(TICKET_TYPE, { ...options, parentClosePolicy: 'ABANDON' }),
  ).catch((error: unknown) => {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
  });
}
