import {
  CancellationScope,
  condition,
  defineSignal,
  getExternalWorkflowHandle,
  setHandler,
  sleep,
  uuid4,
  workflowInfo,
} from '@temporalio/workflow';
import { knows } from './capabilities';
import {
  type Amount,
  type Claim,
  CLAIM,
  CLAIM_ANSWER,
  type ClaimAnswer,
  type Forecast,
  type Tariff,
  UNITS,
} from './contract/budget';
import { type Bill, emptyTally, type Tally, totalTokens, type Usage } from './contract/usage';
import type { AgentStart, Progress } from './contract/tree';
import { SharedBudget } from './shared-budget';

/** A keeper that was terminated never answers, and an agent finds that out only by sending another claim. */
const ASK_AGAIN_MS = 600_000;
/** Both guesses make a call seem dear, whose only harm is that fewer agents call together as the budget runs out. */
const CHARACTERS_PER_TOKEN = 3;
const LIKELY_OUTPUT_TOKENS = 4096;

/** What this file needs of a `Run`. */
interface Spender {
  start: AgentStart;
  progress: Progress;
  transcript: { length: number };
  ancestors: string[];
  show(state: string): void;
}

const amountIn = (usage: Usage): Amount => ({ usd: usage.costUsd ?? 0, tokens: totalTokens(usage) });

function claimOf(agentId: string, { usage }: Tally): Omit<Claim, 'task'> {
  const { usd, tokens } = amountIn(usage);
  return { agentId, spent: usd, tokens };
}

/** Whether claims say what a call is likely to cost. A cassette's replay has no tariff, nor has a run that 4854d15 opened. */
export const foreseesCalls = (run: Spender) => run.start.tariff !== undefined && knows('foresee-calls');

/** What an agent may spend of a shared budget before it claims more from the keeper, which is a batch or an ancestor. */
export class Reservation {
  /** The agent's spend at which the reservation runs out. Undefined while nothing is reserved. */
  private upTo?: Amount;
  /** The call for which the last claim was granted has not been made yet. */
  private isGranted = false;
  private answer?: ClaimAnswer;

  constructor(
    private readonly run: Spender,
    private readonly keeperId: string,
  ) {
    setHandler(defineSignal<[ClaimAnswer]>(CLAIM_ANSWER), (answer) => void (this.answer = answer));
  }

  /** 4854d15 claims only from a batch, and 3c65ac1 not at all. An agent that cannot claim still has its own budget. */
  get isInUse(): boolean {
    const { terms, tariff } = this.run.start;
    return terms.batch || !tariff ? knows('claims') : knows('foresee-calls');
  }

  /** Comes before each attempt at a model call, and says why the attempt may not be made, if it may not. */
  async secure(): Promise<string | undefined> {
    if (this.isGranted || this.coversNextCall) return undefined;
    this.run.show('waiting for its part of the budget');
    for (;;) {
      const request = uuid4();
      if (!(await this.report({ request }))) {
        // The keeper was terminated, and this agent is about to be stopped for that reason.
        if (foreseesCalls(this.run)) await sleep(ASK_AGAIN_MS);
        return 'The batch has ended, and its budget with it.';
      }
      await condition(() => this.answer?.request === request, ASK_AGAIN_MS);
      if (this.answer?.request !== request) continue;
      if ('refusal' in this.answer) return this.answer.refusal;
      const { usd, tokens } = this.spent;
      this.upTo = { usd: usd + this.answer.reserved, tokens: tokens + (this.answer.tokens ?? Infinity) };
      this.isGranted = true;
      return undefined;
    }
  }

  /** Comes after each attempt. A rest that would not pay for another call goes back at once, since others may wait for it. */
  async book(bill: Bill): Promise<void> {
    this.isGranted = false;
    if (typeof bill === 'object') this.run.progress.lastCall = { usage: bill, charactersSince: 0 };
    if (foreseesCalls(this.run) && !this.coversNextCall) await this.giveBack();
  }

  /** Comes before the agent waits for subagents, which might otherwise wait for the money that it holds. */
  async giveBack(): Promise<void> {
    if (!this.upTo) return;
    this.upTo = undefined;
    await this.report();
  }

  /** Gives everything back while the agent waits for an approval, which may take a day. */
  async park(): Promise<void> {
    this.upTo = undefined;
    await this.report({ parked: true });
  }

  /** The parent speaks for a subagent that has ended, since a terminated one cannot. */
  async giveBackFor(agentId: string, tally: Tally): Promise<void> {
    await this.send(claimOf(agentId, tally));
  }

  private get spent(): Amount {
    return amountIn(this.run.progress.tally.usage);
  }

  private get coversNextCall(): boolean {
    const { upTo, spent } = this;
    const likely = this.forecast()?.likely;
    return upTo !== undefined && (likely ? UNITS.every((u) => spent[u] + likely[u] <= upTo[u]) : spent.usd < upTo.usd);
  }

  /** Reckons that the next call sends the whole conversation at the price of uncached input, and gets a long reply. */
  private forecast(): Forecast | undefined {
    const { start, progress, transcript, ancestors } = this.run;
    const { tariff, ceilings } = start;
    if (!tariff || !foreseesCalls(this.run)) return undefined;
    const { lastCall, notes } = progress;
    const last = lastCall && amountIn(lastCall.usage);
    const earlier = last?.tokens ?? (transcript.length > 0 ? Infinity : 0);
    const added = notes.reduce((sum, { content }) => sum + content.length, lastCall?.charactersSince ?? 0);
    const input = Math.min(tariff.contextWindow, earlier + added / CHARACTERS_PER_TOKEN);
    const output = Math.max(LIKELY_OUTPUT_TOKENS, 2 * (lastCall?.usage.outputTokens ?? 0));
    const unpriced = Number.MAX_SAFE_INTEGER;
    const usd = Math.max(priceOf(tariff, input, output) ?? (earlier === Infinity ? unpriced : 0), 2 * (last?.usd ?? 0));
    return {
      kind: `${ancestors.length} ${workflowInfo().workflowType}`,
      last,
      likely: { usd, tokens: input + output },
      worst: { usd: priceOf(tariff, tariff.contextWindow, output) ?? unpriced, tokens: tariff.contextWindow + output },
      ceilings,
    };
  }

  private report(more?: Pick<Claim, 'request' | 'parked'>): Promise<boolean> {
    const own = claimOf(workflowInfo().workflowId, this.run.progress.tally);
    return this.send({ ...own, ...more, call: this.forecast() });
  }

  private async send(claim: Omit<Claim, 'task'>): Promise<boolean> {
    const task = this.run.start.terms.batch?.task ?? LONE_TASK;
    try {
      await getExternalWorkflowHandle(this.keeperId).signal(CLAIM, { task, ...claim } satisfies Claim);
      return true;
    } catch (error) {
      if (CancellationScope.current().consideredCancelled) throw error;
      return false;
    }
  }
}

const priceOf = ({ usd }: Tariff, input: number, output: number) => usd && input * usd.input + output * usd.output;

/** A shared budget keeps its accounts by a batch's task, so a tree that is in no batch counts as a batch of one. */
const LONE_TASK = 1;

/** Makes this agent the keeper of a shared budget for the subagents that it is about to start together, and their descendants. */
export function keepSharedBudget({ start, progress }: Spender, places: number): Pick<Reservation, 'giveBackFor'> {
  const dearestCalls = (progress.dearestCalls ??= {});
  const books = { started: 1, running: [LONE_TASK], accounts: {}, waiting: [], tally: emptyTally(), dearestCalls };
  const shared = new SharedBudget(() => start.terms.rootId, { concurrency: places, taskCount: places }, books);
  const receive = (claim: Claim) => {
    shared.receive(claim);
    for (let next; (next = shared.answer());) {
      // An agent that has ended meanwhile cannot be told, and its parent gives back what it holds.
      getExternalWorkflowHandle(next.agentId)
        .signal(CLAIM_ANSWER, next.answer)
        .catch(() => undefined);
    }
  };
  receive({ task: LONE_TASK, ...claimOf(workflowInfo().workflowId, progress.tally) });
  setHandler(defineSignal<[Claim]>(CLAIM), receive);
  return { giveBackFor: (agentId, tally) => Promise.resolve(receive({ task: LONE_TASK, ...claimOf(agentId, tally) })) };
}
