import { workflowInfo } from '@temporalio/workflow';
import { knows } from './capabilities';
import type { CallTraits, ChildPlan, Resumption, ToolOutcome, ToolStep } from './contract/activities';
import { FAILURE, falseStartOf, isFailure } from './contract/failures';
import { RESULT_TOOL } from './contract/job';
import { LIMITS } from './contract/limits';
import { uiSummary } from './contract/listing';
import { describeCall, parseArguments, type ToolCall } from './contract/messages';
import { agentQueue, callRef } from './contract/names';
import type { Decision } from './contract/run';
import { delegate, type Delegation } from './delegation';
import type { Reply } from './model-turn';
import { whyItEnded } from './pod-link';
import { foreseesCalls } from './reservation';
import type { Run } from './run';
import { schedule, unknownOutcome } from './schedule';
import { noteRepeats } from './stalls';
import { neighbours, settleAll } from './support/concurrency';
import { oneLine } from './support/text';

type ApprovalRequest = Extract<ToolStep, { kind: 'ask' }>;

const EDITS = ['edit_file', 'write_file'];

/** Runs a reply's calls in the order asked. Only neighbours that cannot write to one place run together. */
export async function toolRound(run: Run, { message, labels, droppedCalls }: Reply): Promise<void> {
  const { progress } = run;
  progress.rounds++;
  const calls = message.toolCalls.flatMap((call, index) => {
    const traits = labels[index];
    return traits ? new PendingCall(run, callRef(progress.turn, index), call, traits) : [];
  });

  let refused = 0;
  let failedEdit: string | undefined;
  for (const group of neighbours(calls, ({ traits }) => (traits.effect === 'writes' ? undefined : traits.effect))) {
    const plans = await settleAll(group.map((call) => call.advance(failedEdit)));
    failedEdit = group.find((call) => call.failedEdit)?.failedEdit;
    const delegations = group.flatMap((call, index): Delegation[] => {
      const plan = plans[index];
      return plan ? [{ call, plan }] : [];
    });
    if (delegations.length > 0) refused += await delegate(run, delegations);
  }

  run.transcript.add(...calls.map(({ digest }) => digest));
  progress.refusedRoundsInARow = refused === calls.length ? progress.refusedRoundsInARow + 1 : 0;
  noteRepeats(run, calls);
  if (droppedCalls) {
    const limit = `A turn may make ${LIMITS.callsPerTurn} tool calls.`;
    run.note('loop', `${limit} The last ${droppedCalls} of yours were dropped and did not run.`);
  }
}

/** One tool call on its way to its one result. */
class PendingCall {
  /** The result's digest, once there is one. */
  digest = '';
  fingerprint?: string;
  failed = false;
  /** Names the call if it is an edit that has failed, or else the one that failed before it in its turn. */
  failedEdit?: string;
  private rewritten?: Record<string, unknown>;
  private readonly title: string;

  constructor(
    private readonly run: Run,
    readonly ref: string,
    private readonly call: ToolCall,
    public traits: CallTraits,
  ) {
    this.title = describeCall(call.name, parseArguments(call));
  }

  /** Takes the call to its result, or to the child that it asks for; `settle` then finishes it. */
  async advance(failedEdit?: string): Promise<ChildPlan | undefined> {
    this.failedEdit = failedEdit;
    this.run.show(this.title);
    // An activity that only brings back a request ends at once, so its summary must not say that the call has run.
    let outcome = await this.step(this.traits.asks ? `ask to run ${this.title}` : this.title);
    if (outcome?.kind === 'ask') {
      const decision = await awaitApproval(this.run, this.ref, this.title, outcome);
      const title = `${decision.allow ? 'approved' : 'denied'}${decision.by ? ` by ${oneLine(decision.by, 30)}:` : ''} ${this.title}`;
      this.run.show(title);
      outcome = await this.step(title, { kind: 'decided', ...decision });
    }
    return outcome?.kind === 'delegate' ? outcome.plan : undefined;
  }

  /** Gives the call a result that the workflow made. Hooks still see it. */
  async settle(content: string, isError: boolean): Promise<void> {
    const input = this.input({ kind: 'settled', content, isError });
    this.record(await this.run.pod.callOrFail('finishTool', input, uiSummary(`result of ${this.title}`)));
  }

  refuse(reason: string): Promise<void> {
    return this.settle(`Delegation refused. ${reason} Do this work yourself.`, true);
  }

  /** Sends the call to the pod. If that gives no outcome, it settles the call with an error and gives undefined. */
  private async step(title: string, resume?: Resumption): Promise<ToolOutcome | undefined> {
    const { effect, timeoutMs, repeatable } = this.traits;
    const isDenied = resume?.kind === 'decided' && !resume.allow;
    const assumed = effect === 'writes' ? 'repeatable' : 'harmless';
    const input = { ...this.input(resume), ...(repeatable && !isDenied && ({ assumed } as const)) };
    try {
      const options = { summary: uiSummary(title), timeoutMs, repeatable: repeatable || isDenied };
      const attempt = await this.run.pod.call(resume ? 'finishTool' : 'callTool', input, options);
      if (attempt.ok) {
        this.record(attempt.value);
        return attempt.value;
      }
      const stricter = attempt.unstarted && falseStartOf(attempt.cause)?.label;
      if (stricter) return await this.withTraits(stricter, () => this.step(title, resume));
      await this.settle(this.describeLoss(attempt.cause), true);
      return undefined;
    } catch (error) {
      if (!isFailure(error, FAILURE.unsaved)) throw error;
      await this.settle(error.message, true);
      return undefined;
    }
  }

  /** A deploy has changed the tool. A call that now writes must not run beside another that does. */
  private withTraits<Value>(traits: CallTraits, again: () => Promise<Value>): Promise<Value> {
    const wasAlone = this.traits.effect === 'writes';
    this.traits = traits;
    if (wasAlone) return again();
    const outcome = this.run.lateWriters.then(again);
    this.run.lateWriters = outcome;
    return outcome;
  }

  private input(resume?: Resumption) {
    const { extraContent, ...call } = this.call;
    const outputSchema = call.name === RESULT_TOOL ? this.run.start.outputSchema : undefined;
    return { ref: this.ref, call, outputSchema, rewritten: this.rewritten, failedEdit: this.failedEdit, resume };
  }

  private record(outcome: ToolOutcome): void {
    if (outcome.submitted) this.run.progress.result = outcome.submitted;
    if (outcome.blocked !== undefined) this.run.progress.blocked = outcome.blocked;
    this.run.trackProcesses(outcome, this.traits.effect === 'writes');
    this.run.noteEffects(outcome);
    const { lastCall } = this.run.progress;
    switch (outcome.kind) {
      case 'result':
        if (lastCall) lastCall.charactersSince += outcome.message.content.length;
        this.fingerprint = outcome.fingerprint;
        this.failed = outcome.message.isError;
        if (outcome.message.isError && !outcome.denied && EDITS.includes(this.call.name))
          this.failedEdit ??= this.title;
        return void (this.digest = outcome.digest);
      case 'ask':
      case 'delegate':
        return void (this.rewritten = outcome.rewritten);
      default:
        throw unknownOutcome(outcome);
    }
  }

  private describeLoss(cause: unknown): string {
    const files =
      this.run.start.terms.workspace.kind === 'checkout'
        ? 'The workspace files are as they were before the call, but anything it did elsewhere may have happened.'
        : 'The workspace files may hold none, some or all of its changes.';
    const why = falseStartOf(cause)?.label ? 'its worker was lost while it ran.' : whyItEnded(cause);
    return `The outcome of this call is unknown: ${why} ${files} Check before you repeat it.`;
  }
}

/** Makes it known that a call waits, and gives the answer. A request that nobody answers in time is denied. */
export function awaitApproval(run: Run, ref: string, title: string, request: ApprovalRequest): Promise<Decision> {
  run.show(`waiting for approval of call ${ref}, ${title}`);
  const decision = run.inbox.awaitDecision(ref, request.timeoutMs, uiSummary(`WAITS for approval: ${title}`));
  if (request.hasHook && knows('announce-requests')) announce(ref, request);
  const answer = run.listing.whileWaiting(decision);
  const { reservation } = run;
  return reservation && foreseesCalls(run) ? Promise.all([answer, reservation.park()]).then(() => answer) : answer;
}

/** Any pod that has the agent may call the hooks. The run does not wait for them, and no failure of theirs harms it. */
function announce(ref: string, { timeoutMs }: ApprovalRequest): void {
  const { taskQueue, workflowType } = workflowInfo();
  const options = {
    taskQueue: agentQueue(taskQueue, workflowType),
    summary: `announce request ${ref}`,
    startToCloseTimeout: 60_000,
    scheduleToCloseTimeout: timeoutMs + 60_000,
    retry: { maximumInterval: 300_000 },
  };
  schedule('announceRequest', { ref }, options).catch(() => undefined);
}
