import { pastable } from '../contract/names';
import { type Message, type Sight, type Subject, WEIGHT, type Work } from '../contract/ticket-activities';
import { oneLine } from '../support/text';
import { isSpent, MAX_TRIES, post, type TicketState, TO_GO_ON, triedOn } from './state';

/** The work that is due, if any. Otherwise it notes in `state.now` what the ticket waits for. */
export function decide(state: TicketState, sight: Sight, { url, plan }: Subject): Work | undefined {
  const { hasConflict, checks } = sight;
  if (state.task === undefined && !state.known.request)
    return meetLimit(state, sight, `text ${state.known.labelledAt ?? ''}`, { says: state.withheld ?? '' });

  const isAsked = hearPeople(state, sight);
  if (state.hold) return void (state.now = { status: 'blocked', says: state.hold.says, command: state.hold.command });

  const work = findWork(state, sight, isAsked);
  if (work && (state.unpublished ?? !isSpent(state, plan.maxCostUsd))) return work;
  if (work) {
    return meetLimit(state, sight, `budget ${plan.maxCostUsd}`, {
      says: `The budget of $${plan.maxCostUsd} is spent, and work is left. An operator can raise it:`,
      command: `cyberine tend ${pastable(url)} --max-cost ${Number((2 * (state.tally.usage.costUsd ?? 0)).toPrecision(2))}`,
    });
  }
  const giveUp = (name: string, aim: string) =>
    meetLimit(state, sight, name, { says: `It could not ${aim}, and has stopped trying. ${TO_GO_ON}` });
  if (checks.failed.length > 0) giveUp('ci', `mend ${named(checks.failed)}`);
  if (hasConflict) giveUp('conflict', 'resolve the conflict with the base');
  if (hasConflict || checks.failed.length > 0) return undefined;

  const ci = checks.running.length > 0 ? `${named(checks.running)}, and for ` : '';
  const excused = checks.excused.length > 0 ? ` The base fails ${named(checks.excused)} too, so that is left.` : '';
  return void (state.now = { status: 'waiting', says: `Waiting for ${ci}a review or a merge.${excused}` });
}

/** Whether a person has said enough since the last decision. That ends any wait, and the tries count anew. */
function hearPeople(state: TicketState, { remarks, hasConflict, checks }: Sight): boolean {
  const { hold, said } = state;
  if (hold?.isNew) {
    // What was said in passing before the wait began is no answer.
    state.heard.push(...remarks.flatMap(({ id, weight }) => (weight < WEIGHT.request ? id : [])));
    hold.isNew = false;
  }
  const isStuck = (hasConflict && said.includes('conflict')) || (checks.failed.length > 0 && said.includes('ci'));
  const needs = hold?.needs ?? (isStuck ? WEIGHT.word : WEIGHT.request);
  const isAsked =
    Boolean(state.hasWord) ||
    (Boolean(state.isReleased) && needs === WEIGHT.word) ||
    remarks.some(({ id, weight }) => weight >= needs && !state.heard.includes(id));
  state.hasWord = state.isReleased = false;
  if (!isAsked) return false;
  Object.assign(state, { hold: undefined, tried: undefined, retries: 0, tries: { ci: 0, conflict: 0 } });
  state.heard = remarks.map(({ id }) => id);
  return true;
}

/** All that has come in goes into one run. */
function findWork(state: TicketState, { remarks, head, hasConflict, checks }: Sight, isAsked: boolean) {
  const { tries, words, goesOn = false } = state;
  if (!hasConflict) tries.conflict = 0;
  const resolves = hasConflict && tries.conflict < MAX_TRIES;
  const red = tries.ci < MAX_TRIES ? checks.failed.filter((name) => !triedOn(state, head).includes(name)) : [];
  const isOwed = isAsked || words.length > 0 || remarks.some(({ weight }) => weight === WEIGHT.request);
  if (!(isOwed || goesOn || !state.known.request || red.length > 0 || resolves)) return undefined;
  // A check that the base has failed, and passes again, was most likely mended there.
  const mergeBase = resolves || red.some((name) => state.excused.includes(name));
  const ids = remarks.map(({ id }) => id);
  return { remarks: ids, words: [...words], head, checks: red, mergeBase, hasConflict: resolves, goesOn };
}

/** Says so the first time. What people had said until then is no answer to it. */
function meetLimit(state: TicketState, { remarks }: Sight, name: string, message: Message): undefined {
  state.now = { status: 'blocked', ...message };
  if (state.said.includes(name)) return;
  state.said.push(name);
  state.heard = remarks.map(({ id }) => id);
  post(state, message);
}

const named = (checks: string[]) => `the ${checks.length > 1 ? 'checks' : 'check'} ${oneLine(checks.join(', '), 300)}`;
