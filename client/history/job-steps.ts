import { PUSH_REF } from '../../workflows/contract/job';
import type { CheckResult, Published } from '../../workflows/contract/run';
import type { EndedStep, Entry, StartedStep } from './entries';
import type { ApprovalRequest, EventBody } from './events';

const STEPS = { runSetup: 'setup', runCheck: 'check', pushBranch: 'publish', openPullRequest: 'pullRequest' } as const;

/** What a root's history says of the steps around its loop. */
export class JobSteps {
  check?: CheckResult;
  published?: Published;
  /** The request that waits, while a push that changes CI files needs approval. */
  request?: ApprovalRequest;
  private runId = '';
  /** The step that has had its `stepStart`. A step that is tried again gets no second one. */
  private begun?: StartedStep['name'];

  apply(entry: Entry): EventBody[] {
    if (entry.kind === 'started') this.runId = entry.link.id;
    // The agent goes on, so what has passed may not pass any more.
    if (entry.kind === 'modelStarted' && this.check?.passed) this.check = undefined;
    if (entry.kind === 'stepStarted') return this.started(entry.step);
    return entry.kind === 'stepEnded' ? this.ended(entry.step, entry.at) : [];
  }

  private started({ name, input }: StartedStep): EventBody[] {
    const wasAsked = this.request !== undefined;
    this.request = undefined;
    if (wasAsked && 'decision' in input && input.decision)
      return [{ type: 'permissionDecision', requestId: PUSH_REF, ...input.decision }];
    if (this.begun === name) return [];
    this.begun = name;
    return [{ type: 'stepStart', step: STEPS[name], subject: 'command' in input ? input.command : input.plan.branch }];
  }

  private ended(step: EndedStep, at: Date): EventBody[] {
    if (step.name === 'pushBranch' && step.outcome.kind === 'ask') {
      const { files, subject, timeoutMs } = step.outcome;
      const expiresAt = new Date(at.getTime() + timeoutMs).toISOString();
      const input = { branch: step.input.plan.branch, files };
      this.request = { id: PUSH_REF, runId: this.runId, toolName: 'publish', input, subject, expiresAt };
      return [{ type: 'permissionRequest', request: this.request }];
    }
    this.begun = undefined;
    return [{ type: 'stepEnd', step: STEPS[step.name], ...this.book(step) }];
  }

  private book(step: EndedStep): CheckResult {
    if (step.name === 'openPullRequest') {
      const pushed = this.published ?? step.input.plan.previous;
      this.published = pushed && { ...pushed, pullRequestUrl: step.outcome.url };
      return { passed: true, output: step.outcome.url };
    }
    if (step.name === 'pushBranch') {
      const { outcome, input } = step;
      if (outcome.kind === 'refused') return { passed: false, output: outcome.error };
      if (outcome.kind !== 'pushed') return { passed: true, output: 'There are no changes.' };
      this.published = { ...input.plan.previous, branch: input.plan.branch, commit: outcome.commit };
      return { passed: true, output: outcome.commit };
    }
    const result = { passed: step.outcome.passed, output: step.outcome.output };
    if (step.name === 'runCheck') this.check = result;
    return result;
  }
}
