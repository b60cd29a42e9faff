import { type CommandOutcome, type Look, PUSH_REF, inspectionAfter, type Work } from '../../workflows/contract/job';
import type { CheckResult, Inspection, Published } from '../../workflows/contract/run';
import type { Progress } from '../../workflows/contract/tree';
import type { EndedStep, Entry, StartedStep } from './entries';
import type { ApprovalRequest, EventBody, JobStep } from './events';

const STEPS = {
  runSetup: 'setup',
  runCheck: 'check',
  lookAtWork: 'look',
  checkCommit: 'check',
  planReview: 'review',
  joinBranch: 'join',
  pushBranch: 'publish',
  openPullRequest: 'pullRequest',
} as const;

/** What a root's history says of the steps around its loop. It keeps the books of `workflows/verdict.ts`. */
export class JobSteps {
  check?: CheckResult;
  inspection?: Inspection;
  blocked?: string;
  published?: Published;
  hasBegunPush = false;
  /** Given once the run has pushed. */
  pushed?: Pick<Work, 'since'>;
  private previous?: Published;
  private onlyPublishes = false;
  /** The request that waits, while a push needs approval. */
  request?: ApprovalRequest;
  private runId = '';
  /** The step that has had its `stepStart`. A step that is tried again gets no second one. */
  private begun?: JobStep;
  private look?: Look & { base: string };
  /** By commit. The workflow remembers them too, so a second look at a commit is followed by no activity. */
  private readonly checks = new Map<string, CommandOutcome>();
  private readonly reviews = new Map<string, string[]>();

  apply(entry: Entry): EventBody[] {
    if (entry.kind === 'started') this.runId = entry.link.id;
    if (entry.kind === 'started') this.takeOver(entry.agentStart?.progress);
    if (entry.kind === 'opened') this.takeOver(entry.opening.terms.job?.earlierWork);
    if (entry.kind === 'opened') this.onlyPublishes = entry.opening.terms.job?.earlierWork !== undefined;
    if (entry.kind === 'toolEnded') this.blocked = entry.outcome.blocked ?? this.blocked;
    if (entry.kind === 'stepEnded') return this.ended(entry.step, entry.at);
    const reviewEnd = this.begun === 'review' ? this.reviewed(entry) : [];
    if (entry.kind === 'modelStarted') this.goOn();
    return entry.kind === 'stepStarted' ? [...reviewEnd, ...this.started(entry.step)] : reviewEnd;
  }

  /** A run begins with a verdict if it only publishes, or has continued as new. Its earlier history may have expired. */
  private takeOver({ check, inspection, commits = [] }: Pick<Progress, 'check' | 'inspection' | 'commits'> = {}): void {
    this.check = check && { ...plain(check), ...(check.reliesOn && { reliesOn: check.reliesOn }) };
    this.inspection = inspection && { ...inspection };
    for (const { commit, check, findings } of commits) {
      if (check) this.checks.set(commit, check);
      if (findings) this.reviews.set(commit, findings);
    }
  }

  /** The agent goes on, so what has passed or was approved may not be so any more. */
  private goOn(): void {
    this.blocked = undefined;
    if (this.check?.passed) this.check = undefined;
    if (this.inspection?.findings?.length === 0) this.inspection.findings = undefined;
  }

  private started(step: StartedStep): EventBody[] {
    const wasAsked = this.request !== undefined;
    this.request = undefined;
    this.hasBegunPush ||= step.name === 'pushBranch';
    if (wasAsked && 'decision' in step.input && step.input.decision)
      return [{ type: 'permissionDecision', requestId: PUSH_REF, ...step.input.decision }];
    const name = this.nameOf(step);
    if (this.begun === name) return [];
    this.begun = name;
    return [{ type: 'stepStart', step: name, subject: subjectOf(step) }];
  }

  /** Another commit than the work's is checked with the old check files after a pass, and at the start after a failure. */
  private nameOf(step: StartedStep): JobStep {
    const { commit = '' } = this.look ?? {};
    if (step.name !== 'checkCommit' || step.input.commit === commit) return STEPS[step.name];
    return this.checks.get(commit)?.passed ? 'checkWithOldFiles' : 'checkAtStart';
  }

  private ended(step: EndedStep, at: Date): EventBody[] {
    if (step.name === 'planReview') return [];
    if (step.name === 'pushBranch' && step.outcome.kind === 'ask') {
      const { files, subject, timeoutMs } = step.outcome;
      const expiresAt = new Date(at.getTime() + timeoutMs).toISOString();
      const input = { branch: step.input.plan.branch, files };
      this.request = { id: PUSH_REF, runId: this.runId, toolName: 'publish', input, subject, expiresAt };
      return [{ type: 'permissionRequest', request: this.request }];
    }
    this.begun = undefined;
    const notice = 'notice' in step.outcome && { notice: step.outcome.notice };
    return [{ type: 'stepEnd', step: this.nameOf(step), ...this.book(step), ...notice }];
  }

  private book(step: Exclude<EndedStep, { name: 'planReview' }>): CheckResult {
    if (step.name === 'openPullRequest') {
      const { url, notice } = step.outcome;
      const pushed = step.input.onlyUpdate ? undefined : (this.published ?? this.previous);
      this.published = pushed && { ...pushed, pullRequestUrl: url, ...(notice && { notice }) };
      return { passed: true, output: url };
    }
    if (step.name === 'joinBranch') {
      const { outcome } = step;
      if (outcome.kind === 'conflict') return { passed: false, output: `There are conflicts in ${outcome.files}.` };
      return { passed: true, output: outcome.commit };
    }
    if (step.name === 'pushBranch') {
      const { outcome, input } = step;
      this.previous = input.plan.previous;
      if (outcome.kind === 'refused') return { passed: false, output: outcome.error };
      if (outcome.kind !== 'pushed') return { passed: true, output: 'There are no changes.' };
      // An earlier run's notice was about the request as it stood then.
      const { notice, ...previous } = { ...this.previous };
      this.published = { ...previous, branch: input.plan.branch, commit: outcome.commit };
      this.pushed = { since: input.work.since };
      return { passed: true, output: outcome.commit };
    }
    if (step.name === 'lookAtWork') {
      const { commit, concerns } = step.outcome;
      const findings = this.reviews.get(commit) ?? this.inspection?.findings;
      this.look = { ...step.outcome, base: step.input.work.base };
      this.inspection = {
        ...inspectionAfter(step.outcome, this, this.onlyPublishes),
        findings,
      };
      this.judge();
      const passed = concerns.length === 0;
      return { passed, output: passed ? commit : concerns.map(({ text }) => text).join('\n') };
    }
    if (step.name === 'runCheck') this.check = plain(step.outcome);
    if (step.name === 'checkCommit') {
      this.checks.set(step.input.commit, step.outcome);
      this.judge();
    }
    return plain(step.outcome);
  }

  /** Works out the run's `check` from the outcomes that are known for the last look. */
  private judge(): void {
    const { look, inspection, checks } = this;
    const own = look && checks.get(look.commit);
    if (!own || !inspection) return;
    const withOldFiles = own.passed && look.withOldCheckFiles ? checks.get(look.withOldCheckFiles) : own;
    // A pass does not count until it is known whether it relies on changed check files.
    this.check = withOldFiles && plain(own);
    if (!this.check) return;
    if (own.passed && !withOldFiles?.passed) this.check.reliesOn = look.checkFiles;
    Object.assign(inspection, { checked: look.commit, setupOfStart: own.setupOfStart });
    const atStart = checks.get(look.base);
    if (atStart && !own.passed && !own.blocked) inspection.checkAtStart = plain(atStart);
  }

  private reviewed(entry: Entry): EventBody[] {
    const findings = findingsIn(entry);
    if (!findings || !this.inspection) return [];
    this.begun = undefined;
    this.reviews.set(this.inspection.commit, (this.inspection.findings = findings));
    return [{ type: 'stepEnd', step: 'review', passed: findings.length === 0, output: findings.join('\n') }];
  }
}

const plain = ({ passed, output }: CheckResult): CheckResult => ({ passed, output });

function subjectOf({ name, input }: StartedStep): string {
  if (name === 'lookAtWork') return input.repo;
  if (name === 'planReview') return input.agent;
  return 'command' in input ? input.command : input.plan.branch;
}

/** The findings, if this entry ends a review. One that a limit refuses has no child, and the run goes on past it. */
function findingsIn(entry: Entry): string[] | undefined {
  if (entry.kind === 'closed') return entry.result?.inspection?.findings;
  if (entry.kind === 'childResult') {
    const { status, error, output } = entry.result;
    return status === 'completed' ? (output as Inspection).findings : [`It did not finish. ${error ?? status}`];
  }
  const isPast = entry.kind === 'modelStarted' || (entry.kind === 'stepStarted' && entry.step.name !== 'planReview');
  return isPast ? ['It did not finish.'] : undefined;
}
