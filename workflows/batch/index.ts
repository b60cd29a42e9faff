import {
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  condition,
  defineSignal,
  getExternalWorkflowHandle,
  makeContinueAsNewFunc,
  setCurrentDetails,
  setHandler,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import { knows } from '../capabilities';
import { type BatchInput, type BatchMemo, type BatchProgress, type BatchState, runIdOf } from '../contract/batch';
import { type Claim, CLAIM, CLAIM_ANSWER } from '../contract/budget';
import { describeSpend, emptyTally } from '../contract/usage';
import { SharedBudget } from '../shared-budget';
import { Runs, Tasks } from './runs';

const MAX_HISTORY = { events: 4000, bytes: 8_000_000 };
const ANSWERS_AT_ONCE = 500;

/** Runs many tasks, each as a root of its own. Their results stay in their own histories. */
export async function cyberineBatch(input: BatchInput): Promise<BatchProgress> {
  if (!(input as Partial<BatchInput> | undefined)?.plan) {
    throw ApplicationFailure.nonRetryable('Start a batch with "cyberine batch" or AgentClient.startBatch.');
  }
  const scope = CancellationScope.current();
  // A cancelled batch still waits for its runs, and books what they have spent.
  return CancellationScope.nonCancellable(() => new Batch(input, scope).run());
}

class Batch {
  private readonly state: BatchState;
  private readonly tasks: Tasks;
  private readonly runs: Runs;
  private readonly sharedBudget: SharedBudget;
  private isCancelled = false;
  private shown = '';

  constructor(
    private readonly input: BatchInput,
    private readonly scope: CancellationScope,
  ) {
    const { workflowId } = workflowInfo();
    this.state = input.state ? resumed(input.state) : firstState();
    this.tasks = new Tasks(input.tasks, this.state);
    this.runs = new Runs(workflowId, input.plan, this.state);
    this.sharedBudget = new SharedBudget((task) => runIdOf(workflowId, task), input.plan, this.state);
    setHandler(defineSignal<[Claim]>(CLAIM), (claim) => this.sharedBudget.receive(understood(claim)));
  }

  async run(): Promise<BatchProgress> {
    for (;;) {
      this.bookEndings();
      await this.passCancelOn();
      await this.answerClaims();
      await this.startRuns();
      this.show();
      if (this.state.running.length === 0 && !this.mayStart) return this.end();
      if (this.historyIsLong) return this.continue();
      await condition(() => this.hasWork || this.historyIsLong);
    }
  }

  private get hasWork(): boolean {
    const cancelIsNew = this.scope.consideredCancelled && !this.isCancelled;
    return cancelIsNew || this.runs.endings.length > 0 || this.sharedBudget.canAnswer || this.mayStart;
  }

  private get mayStart(): boolean {
    const { taskCount, concurrency } = this.input.plan;
    const { started, running } = this.state;
    if (this.scope.consideredCancelled || this.tasks.problem) return false;
    return started < taskCount && running.length < concurrency && this.sharedBudget.affordsAnotherRun;
  }

  /** False after a cancel, which continuing as new would swallow. */
  private get historyIsLong(): boolean {
    const { historyLength, historySize, continueAsNewSuggested } = workflowInfo();
    const isLong = historyLength > MAX_HISTORY.events || historySize > MAX_HISTORY.bytes || continueAsNewSuggested;
    return isLong && !this.scope.consideredCancelled;
  }

  private async passCancelOn(): Promise<void> {
    if (this.isCancelled || !this.scope.consideredCancelled) return;
    this.isCancelled = true;
    await this.runs.cancel();
  }

  private bookEndings(): void {
    for (const ending of this.runs.endings.splice(0)) {
      this.runs.book(ending);
      this.sharedBudget.close(ending.task);
    }
  }

  /** An agent that has ended meanwhile cannot be told. What it holds comes back with its parent's claim or its run. */
  private async answerClaims(): Promise<void> {
    const signals: Promise<void>[] = [];
    for (let next; signals.length < ANSWERS_AT_ONCE && (next = this.sharedBudget.answer());) {
      signals.push(getExternalWorkflowHandle(next.agentId).signal(CLAIM_ANSWER, next.answer));
    }
    await Promise.allSettled(signals);
  }

  private async startRuns(): Promise<void> {
    if (this.mayStart) await this.tasks.load();
    const starts: Promise<void>[] = [];
    for (let task; this.mayStart && (task = this.tasks.take());) starts.push(this.runs.start(task));
    await Promise.all(starts);
  }

  private get progress(): BatchProgress {
    const { started, running, displaced, counts, tally } = this.state;
    return { started, running, displaced, counts, tally };
  }

  private show(): void {
    const { started, running, tally } = this.state;
    const ended = `${started - running.length} of ${this.input.plan.taskCount} tasks have ended`;
    const summary = `${ended}, for ${describeSpend(tally.usage)}. Running: ${running.length}.`;
    if (summary === this.shown) return;
    this.shown = summary;
    setCurrentDetails(summary);
    upsertMemo({ cyberineProgress: this.progress } satisfies BatchMemo);
  }

  private continue(): Promise<never> {
    this.bookEndings();
    upsertMemo({ cyberineProgress: this.progress, cyberineStatuses: this.state.statuses } satisfies BatchMemo);
    // Left to itself, the SDK hands on the memo that this Temporal run began with.
    return makeContinueAsNewFunc<typeof cyberineBatch>({ memo: workflowInfo().memo })({
      ...this.input,
      state: this.state,
    });
  }

  private async end(): Promise<BatchProgress> {
    upsertMemo({ cyberineStatuses: this.state.statuses } satisfies BatchMemo);
    await this.tasks.close();
    if (this.scope.consideredCancelled) throw new CancelledFailure('The batch was cancelled.');
    if (this.tasks.problem) throw ApplicationFailure.nonRetryable(this.tasks.problem);
    return this.progress;
  }
}

/** A workflow task of 4854d15 ignored the forecast in a claim, so its replay must too. */
function understood(claim: Claim): Claim {
  const { task, agentId, spent, request } = claim;
  return claim.call && knows('foresee-calls') ? claim : { task, agentId, spent, tokens: claim.tokens, request };
}

/** A workflow task of 4854d15 also ignored the newer fields of the state that it was continued with. */
function resumed(state: BatchState): BatchState {
  if (knows('foresee-calls')) return state;
  for (const account of Object.values(state.accounts).flatMap((tree) => Object.values(tree))) {
    account.parked = account.reservedTokens = undefined;
  }
  return { ...state, waiting: state.waiting.map(understood) };
}

function firstState(): BatchState {
  const progress = { started: 0, running: [], displaced: [], counts: {}, tally: emptyTally() };
  return { ...progress, page: 0, offset: 0, statuses: '', accounts: {}, waiting: [] };
}
