import { awaitApproval } from './approval';
import type { CallTraits, ChildPlan, Resumption, ToolOutcome } from './contract/activities';
import { FAILURE, falseStartOf, isFailure } from './contract/failures';
import { RESULT_TOOL } from './contract/job';
import { describeCall, parseArguments, type ToolCall } from './contract/messages';
import { uiSummary } from './contract/listing';
import { oneLine } from './support/text';
import { whyItEnded } from './pod-link';
import { trackProcesses } from './processes';
import type { Run } from './run';
import { unknownOutcome } from './schedule';

const EDITS = ['edit_file', 'write_file'];

/** One tool call on its way to its one result. */
export class PendingCall {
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
    public label: CallTraits,
  ) {
    this.title = describeCall(call.name, parseArguments(call));
  }

  /** Takes the call to its result, or to the child that it asks for; `settle` then finishes it. */
  async advance(failedEdit?: string): Promise<ChildPlan | undefined> {
    this.failedEdit = failedEdit;
    this.run.show(this.title);
    // The activity that only brings the request ends at once, and must not read as if the call had run.
    let outcome = await this.step(this.label.asks ? `ask to run ${this.title}` : this.title);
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

  /** Undefined when the pod gave no outcome, and the call has been settled for that. */
  private async step(title: string, resume?: Resumption): Promise<ToolOutcome | undefined> {
    const { effect, timeoutMs, repeatable } = this.label;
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
      if (stricter) return await this.relabel(stricter, () => this.step(title, resume));
      await this.settle(this.describeLoss(attempt.cause), true);
      return undefined;
    } catch (error) {
      if (!isFailure(error, FAILURE.unsaved)) throw error;
      await this.settle(error.message, true);
      return undefined;
    }
  }

  /** A deploy has changed the tool. A call that now writes must not run beside another that does. */
  private relabel<Value>(label: CallTraits, again: () => Promise<Value>): Promise<Value> {
    const wasAlone = this.label.effect === 'writes';
    this.label = label;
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
    if (outcome.checkpoint) this.run.pod.placement.checkpoint = outcome.checkpoint;
    if (outcome.submitted) this.run.state.progress.result = outcome.submitted;
    this.run.state.noteBlocked(outcome);
    trackProcesses(this.run, outcome, this.label.effect === 'writes');
    if (outcome.remade) this.run.noteMove();
    const { lastCall } = this.run.state.progress;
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
