import type { Client } from '@temporalio/client';
import { CancelledFailure, rootCause } from '@temporalio/common';
import { temporal } from '@temporalio/proto';
import type { Activities, ActivityInput, ActivityResult } from '../../workflows/contract/activities';
import { BATCH_TYPE, runIdOf } from '../../workflows/contract/batch';
import {
  billOf,
  FAILURE,
  isFailure,
  isPodFault,
  modelFaultOf,
  resultInFailure,
} from '../../workflows/contract/failures';
import { TENDER_TYPE, TICKET_TYPE } from '../../workflows/contract/ticket';
import { callStateAfter } from '../../workflows/contract/rejoin';
import { type RunInput, STEER, type Steering } from '../../workflows/contract/run';
import type { AgentStart, ChildResult } from '../../workflows/contract/tree';
import { type EndedStep, type Fact, JOB_ACTIVITIES, type StartedStep } from './entries';
import type { HistoryEvent, Link } from './fetch';
import { payloadsOf } from './payloads';

type Step = { [Name in keyof Activities]: { name: Name; input: ActivityInput<Name> } }[keyof Activities];
type Scheduled = temporal.api.history.v1.IActivityTaskScheduledEventAttributes;
type TaskFailed = temporal.api.history.v1.IWorkflowTaskFailedEventAttributes;

const { WorkflowTaskFailedCause: Cause } = temporal.api.enums.v1;
/** The server fails a workflow task for these in the ordinary course of things. */
const PASSING_CAUSES: TaskFailed['cause'][] = [
  Cause.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND,
  Cause.WORKFLOW_TASK_FAILED_CAUSE_FORCE_CLOSE_COMMAND,
  Cause.WORKFLOW_TASK_FAILED_CAUSE_FAILOVER_CLOSE_COMMAND,
  Cause.WORKFLOW_TASK_FAILED_CAUSE_RESET_STICKY_TASK_QUEUE,
];

/** Turns one run's events into facts, through the client's data converter. A `rejoin` is read as what it rejoins. */
export class Decoder {
  /** By the id of the event that scheduled them. `stepId` differs from `activityId` in a rejoin. */
  private readonly activities = new Map<string, { activityId: string; stepId: string }>();
  private readonly openSteps = new Map<string, Step>();

  constructor(
    private readonly client: Client,
    private readonly link: Link,
  ) {}

  async decode(event: HistoryEvent): Promise<Fact[]> {
    const scheduled = event.activityTaskScheduledEventAttributes;
    if (scheduled) return this.activityScheduled(String(event.eventId), scheduled);
    if (event.workflowTaskCompletedEventAttributes) return [{ kind: 'taskCompleted' }];
    if (event.workflowTaskFailedEventAttributes) return this.taskFailed(event.workflowTaskFailedEventAttributes);
    return (await this.activityClosed(event)) ?? (await this.child(event)) ?? (await this.lifecycle(event));
  }

  private async activityScheduled(eventId: string, attributes: Scheduled): Promise<Fact[]> {
    const activityId = attributes.activityId ?? '';
    const [input] = await payloadsOf(this.client, this.link.id, activityId).values(attributes.input);
    const name = attributes.activityType?.name;
    const step = { name: name === 'pushJoin' ? 'pushBranch' : name, input } as Step;
    const stepId = step.name === 'rejoin' ? step.input.activityId : activityId;
    this.activities.set(eventId, { activityId, stepId });
    const lost = step.name === 'callModel' ? this.giveUpModelCalls('Its worker was lost.') : [];
    if (step.name !== 'rejoin') this.openSteps.set(stepId, step);

    if (step.name === 'callModel') return [...lost, { kind: 'modelStarted', input: step.input, activityId }];
    if (isJobStep(step)) return [{ kind: 'stepStarted', step }];
    return step.name === 'callTool' || step.name === 'finishTool' ? [{ kind: 'toolStarted', input: step.input }] : [];
  }

  private async activityClosed(event: HistoryEvent): Promise<Fact[] | undefined> {
    const completed = event.activityTaskCompletedEventAttributes;
    const failed = event.activityTaskFailedEventAttributes ?? event.activityTaskTimedOutEventAttributes;
    const cancelled = event.activityTaskCanceledEventAttributes;
    const eventId = String((completed ?? failed ?? cancelled)?.scheduledEventId);
    const activity = this.activities.get(eventId);
    const step = activity && this.openSteps.get(activity.stepId);
    if (!step) return undefined;
    this.activities.delete(eventId);
    const payloads = payloadsOf(this.client, this.link.id, activity.activityId);

    const cause = cancelled
      ? new CancelledFailure('The call was cancelled.', await payloads.values(cancelled.details))
      : await payloads.failure(failed?.failure);
    const rejoined = activity.activityId !== activity.stepId;
    const { call } = callStateAfter(cause, rejoined);
    if (call === 'running') return [];
    this.openSteps.delete(activity.stepId);
    if (completed) return returned(step, (await payloads.values(completed.result))[0]);
    // The run goes on where it is if these fail, so their failure holds nothing up.
    const isOptional =
      (step.name === 'moveRun' && step.input.atFault !== undefined) ||
      (step.name === 'openCheckout' && step.input.remote !== undefined);
    const isHeldUp = (isPodFault(cause) || isFailure(cause, FAILURE.full)) && !isOptional;
    const reason = `A worker cannot go on with it. ${rootCause(cause) ?? ''}`;
    const heldUp: Fact[] = isHeldUp ? [{ kind: 'heldUp', by: 'pod', reason }] : [];
    if (step.name !== 'callModel') return heldUp;

    const unstarted = cancelled ? !Number(cancelled.startedEventId) && !rejoined : call === 'unstarted';
    const bill = billOf({ cause, unstarted });
    const model = modelFaultOf(cause)?.model;
    return [{ kind: 'modelEnded', input: step.input, bill, model, error: rootCause(cause) }, ...heldUp];
  }

  private async taskFailed({ cause, failure }: TaskFailed): Promise<Fact[]> {
    if (cause === Cause.WORKFLOW_TASK_FAILED_CAUSE_RESET_WORKFLOW) return [{ kind: 'reset' }];
    const error = await payloadsOf(this.client, this.link.id).failure(failure);
    if (!error || PASSING_CAUSES.includes(cause)) return [];
    const outlook = 'Its workflow code fails, and is tried again until a deploy mends that or the run is terminated.';
    return [{ kind: 'heldUp', by: 'code', reason: `${outlook} ${error.message}` }];
  }

  private async child(event: HistoryEvent): Promise<Fact[] | undefined> {
    const started = event.childWorkflowExecutionStartedEventAttributes?.workflowExecution;
    if (started) return [{ kind: 'childStarted', child: { id: started.workflowId ?? '', runId: started.runId ?? '' } }];

    const completed = event.childWorkflowExecutionCompletedEventAttributes;
    const failed = event.childWorkflowExecutionFailedEventAttributes;
    const id = (
      completed ??
      failed ??
      event.childWorkflowExecutionCanceledEventAttributes ??
      event.childWorkflowExecutionTerminatedEventAttributes ??
      event.childWorkflowExecutionTimedOutEventAttributes
    )?.workflowExecution?.workflowId;
    if (!id) return undefined;
    const payloads = payloadsOf(this.client, id);
    const [value] = await payloads.values(completed?.result);
    const result = (value as ChildResult | undefined) ?? resultInFailure(await payloads.failure(failed?.failure));
    return [...(result ? [{ kind: 'childResult', result } as const] : []), { kind: 'childClosed', id }];
  }

  private async lifecycle(event: HistoryEvent): Promise<Fact[]> {
    const payloads = payloadsOf(this.client, this.link.id);
    const started = event.workflowExecutionStartedEventAttributes;
    if (started?.workflowType?.name === BATCH_TYPE) {
      throw new Error(`"${this.link.id}" is a batch. Name one of its runs, such as "${runIdOf(this.link.id, 1)}".`);
    }
    if ([TICKET_TYPE, TENDER_TYPE].includes(started?.workflowType?.name ?? '')) {
      throw new Error(`"${this.link.id}" is a ticket, not a run. "cyberine show" names its runs.`);
    }
    if (started) {
      const [given, agentStart] = (await payloads.values(started.input)) as [Partial<RunInput>?, AgentStart?];
      const input = { ...given, task: typeof given?.task === 'string' ? given.task : '' };
      return [{ kind: 'started', link: this.link, agent: started.workflowType?.name ?? '', input, agentStart }];
    }
    const update = event.workflowExecutionUpdateAcceptedEventAttributes?.acceptedRequest?.input;
    if (update?.name === STEER) {
      return [{ kind: 'steered', steering: (await payloads.values(update.args))[0] as Steering }];
    }
    const runId = event.workflowExecutionContinuedAsNewEventAttributes?.newExecutionRunId;
    if (runId) return [{ kind: 'continued', runId }];

    const closed = await this.closing(event);
    return closed ? [...this.giveUpModelCalls(), closed] : [];
  }

  /** No event ends a model call whose pod was lost, so it counts as over when the workflow asks again, or closes. */
  private giveUpModelCalls(error?: string): Fact[] {
    return [...this.openSteps].flatMap(([id, step]): Fact[] => {
      if (step.name !== 'callModel') return [];
      this.openSteps.delete(id);
      return [{ kind: 'modelEnded', input: step.input, bill: 'unmetered', error }];
    });
  }

  private async closing(event: HistoryEvent): Promise<Fact | undefined> {
    const payloads = payloadsOf(this.client, this.link.id);
    const completed = event.workflowExecutionCompletedEventAttributes;
    if (completed) {
      const [result] = (await payloads.values(completed.result)) as [ChildResult?];
      if (!result?.usage) throw new Error(`The workflow "${this.link.id}" is not an agent's run.`);
      return { kind: 'closed', ending: { status: result.status, error: result.error }, result };
    }
    const failure = await payloads.failure(event.workflowExecutionFailedEventAttributes?.failure);
    if (failure)
      return { kind: 'closed', ending: { status: 'failed', error: failure.message }, result: resultInFailure(failure) };
    if (event.workflowExecutionCanceledEventAttributes) return { kind: 'closed', ending: { status: 'cancelled' } };

    const terminated = event.workflowExecutionTerminatedEventAttributes;
    if (!terminated && !event.workflowExecutionTimedOutEventAttributes) return undefined;
    const error = terminated ? terminated.reason || undefined : 'The workflow timed out.';
    return { kind: 'closed', ending: { status: 'terminated', error } };
  }
}

const isJobStep = (step: Step): step is StartedStep => JOB_ACTIVITIES.some((name) => name === step.name);

function returned(step: Step, value: unknown): Fact[] {
  if (isJobStep(step)) return [{ kind: 'stepEnded', step: { ...step, outcome: value } as EndedStep }];
  switch (step.name) {
    case 'openRun':
      return [{ kind: 'opened', opening: value as ActivityResult<'openRun'> }];
    case 'moveRun':
    case 'openCheckout':
      return [{ kind: 'moved', queue: (value as ActivityResult<'moveRun'>).queue }];
    case 'copyTranscript':
      return [{ kind: 'copied', page: value as ActivityResult<'copyTranscript'> }];
    case 'callModel': {
      const outcome = value as ActivityResult<'callModel'>;
      if (outcome.kind === 'reply' && typeof outcome.bill === 'object') outcome.message.usage = outcome.bill;
      return [{ kind: 'modelEnded', input: step.input, bill: outcome.bill, model: outcome.model, outcome }];
    }
    case 'callTool':
    case 'finishTool':
      return [{ kind: 'toolEnded', input: step.input, outcome: value as ActivityResult<'callTool'> }];
    case 'stopProcesses':
      return step.input.save ? [{ kind: 'processesStopped', outcome: value as ActivityResult<'stopProcesses'> }] : [];
    case 'rebuildResult':
      return [{ kind: 'childResult', result: value as ChildResult }];
    default:
      return [];
  }
}
