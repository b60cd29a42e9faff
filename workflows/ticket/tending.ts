// What a ticket and a tender have in common: their signals, their waits, and what they show in Temporal.
import {
  type ActivityOptions,
  ApplicationFailure,
  CancelledFailure,
  condition,
  defineSignal,
  makeContinueAsNewFunc,
  scheduleActivity,
  setCurrentDetails,
  setHandler,
  sleep,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import { uiMarkdown, uiSummary } from '../contract/listing';
import { movesQueue } from '../contract/names';
import {
  AMEND,
  type Amendment,
  type Place,
  placeOf,
  POKE,
  type TendInput,
  TICKET_MEMO,
  type TicketMemo,
  type TicketPlan,
} from '../contract/ticket';
import type { Away, TicketActivities } from '../contract/ticket-activities';
import { describeSpend } from '../contract/usage';
import { ON_ANY_POD } from '../schedule';

const MAX_HISTORY = { events: 2000, bytes: 4_000_000 };

type Shown = Omit<TicketMemo, 'url' | 'plan' | 'away'>;

export class Tending {
  /** Why the last exchange with the forge failed, if it did. */
  away?: Away;
  /** It starts as true, since a poke may have come just before the workflow continued as new. */
  isPoked = true;
  readonly place: Place;
  private shown = '';

  /** `onAmend` hears a person's word, and whether runs are given other means. */
  constructor(
    readonly input: TendInput,
    onAmend?: (word: string, hasChanged: boolean) => void,
  ) {
    const { url = '', plan } = (input as Partial<TendInput> | undefined) ?? {};
    const place = placeOf(url);
    if (!place || !plan?.agent || !(plan.maxCostUsd > 0))
      throw ApplicationFailure.nonRetryable('Start this with "cyberine tend" or AgentClient.tend.');
    this.place = place;
    setHandler(defineSignal(POKE), () => void (this.isPoked = true));
    setHandler(defineSignal<[Amendment | null | undefined]>(AMEND), (amendment) => {
      const { plan: before } = input;
      const { plan: change, word } = amendment ?? {};
      const defaults = change?.defaults ? { ...before.defaults, ...change.defaults } : before.defaults;
      input.plan = { ...before, ...change, defaults };
      onAmend?.(typeof word === 'string' ? word : '', meansOf(input.plan) !== meansOf(before));
      this.isPoked = true;
    });
  }

  get subject() {
    return { url: this.input.url, plan: this.input.plan };
  }

  /** Undefined unless the user has set it. */
  get pollMs(): number | undefined {
    const { pollSeconds } = this.input.plan;
    return pollSeconds && pollSeconds * 1000;
  }

  /** Runs an activity until a pod answers. Undefined if the forge is away. */
  async ask<Name extends keyof TicketActivities>(
    name: Name,
    input: Parameters<TicketActivities[Name]>[0],
    step: string,
  ) {
    type Answer = Awaited<ReturnType<TicketActivities[Name]>>;
    const options: ActivityOptions = {
      ...ON_ANY_POD,
      taskQueue: movesQueue(workflowInfo().taskQueue),
      summary: uiSummary(step),
      cancellationType: 'TRY_CANCEL',
      retry: { maximumInterval: '30 seconds' },
    };
    const answer = await scheduleActivity<Answer>(name, [input], options);
    this.away = answer && 'kind' in answer && answer.kind === 'away' ? answer : undefined;
    return this.away ? undefined : (answer as Exclude<Answer, Away>);
  }

  /** Ends early when `isOver`, though not before a rate limit has ended. It holds no pod. */
  async wait(ms: number, says: string, isOver = () => this.isPoked): Promise<void> {
    const { reason = says, retryAfterMs = 0 } = this.away ?? {};
    const summary = uiSummary(reason);
    if (retryAfterMs > 0) await sleep(Math.ceil(retryAfterMs), { summary });
    else await condition(isOver, Math.ceil(ms), { summary });
  }

  get historyIsLong(): boolean {
    const { historyLength, historySize, continueAsNewSuggested } = workflowInfo();
    return historyLength > MAX_HISTORY.events || historySize > MAX_HISTORY.bytes || continueAsNewSuggested;
  }

  continue(state: unknown): Promise<never> {
    const next = makeContinueAsNewFunc<(input: TendInput) => Promise<never>>({ memo: workflowInfo().memo });
    return next({ ...this.input, state });
  }

  /** It writes only a change, since Temporal Cloud bills each write. */
  show(shown: Shown): TicketMemo {
    const memo = { ...this.subject, ...shown, away: this.away?.reason };
    if (JSON.stringify(memo) === this.shown) return memo;
    this.shown = JSON.stringify(memo);
    upsertMemo({ [TICKET_MEMO]: memo });
    const runs = memo.runs.map(({ reason, status = 'at work' }) => `- ${uiMarkdown(reason)}: ${status}`);
    const facts = {
      State: memo.says,
      'Held up': memo.away,
      Tends: memo.url,
      Request: memo.requestUrl,
      Spend: runs.length > 0 && `${describeSpend(memo.tally.usage)} of $${memo.plan.maxCostUsd}`,
    };
    const lines = Object.entries(facts).flatMap(([name, text]) =>
      text ? `**${name}:** ${uiMarkdown(text, 500)}` : [],
    );
    setCurrentDetails([...lines, runs.join('\n')].join('\n\n'));
    return memo;
  }

  /** Turns an ending into what Temporal shows. */
  end(shown: Shown): TicketMemo {
    const memo = this.show(shown);
    if (memo.status === 'cancelled') throw new CancelledFailure(memo.says);
    if (memo.status === 'failed') throw ApplicationFailure.nonRetryable(memo.says);
    return memo;
  }
}

const meansOf = ({ agent, maxCostUsd, defaults = {} }: TicketPlan) => JSON.stringify([agent, maxCostUsd, defaults]);
