// What a ticket makes of a run's result: the comments that it owes, and whether it goes on, tries again or waits.
import { LIMITS } from '../contract/limits';
import { pastable } from '../contract/names';
import { type Post, WEIGHT } from '../contract/ticket-activities';
import type { ChildResult } from '../contract/tree';
import { clip } from '../support/text';
import { type Assignment, isSpent, MAX_TRIES, post, type TicketState, TO_GO_ON, triedOn } from './state';

/** How often it tries again after a failure that may pass. */
const MAX_RETRIES = 3;

/** False if the ticket is to try again after a pause. */
export function answer(state: TicketState, assignment: Assignment, result: ChildResult, maxCostUsd: number): boolean {
  const report = state.unpublished?.report ?? result.text;
  const { id, status, blocked, stoppedBy, checkpoint, error = '' } = result;
  const [cause = ''] = error.split('\n', 1);
  state.unpublished = undefined;
  state.goesOn = status !== 'completed';
  // A run that never opened has cost nothing, and the forge may only have been away.
  const mayPass = status === 'failed' && (stoppedBy !== undefined || checkpoint === undefined);
  if (mayPass && state.retries++ < MAX_RETRIES) {
    if (stoppedBy === 'publishing') state.unpublished = { ...assignment, report };
    state.now = { status: 'working', says: `It will try again. ${cause}` };
    return false;
  }

  if (status === 'completed') answerCompleted(state, assignment, result, report);
  else if (blocked !== undefined) {
    state.question = clip(blocked, 2 * LIMITS.errorText);
    hold(state, WEIGHT.answer, { says: "The agent has a question, and waits for a writer's answer.", quote: blocked });
  } else if (status !== 'budget_exceeded' || !isSpent(state, maxCostUsd)) {
    // Of the ticket's own budget, the next decision tells.
    const says = `The last run ended as ${status}, and its work is kept. ${TO_GO_ON}`;
    hold(state, WEIGHT.word, { says, quote: cause, command: `cyberine show ${pastable(id)}` });
  }
  return true;
}

function hold(state: TicketState, needs: number, comment: Omit<Post, 'key'>): void {
  state.hold = { needs, says: comment.says, command: comment.command, isNew: true };
  post(state, comment);
}

function answerCompleted(state: TicketState, { work, brief }: Assignment, { published }: ChildResult, report: string) {
  const { tries } = state;
  state.done.push(...brief.remarks);
  Object.assign(state, { question: undefined, retries: 0 });
  state.tried = { head: work.head, checks: [...triedOn(state, work.head), ...work.checks] };
  if (work.checks.length > 0) tries.ci++;
  if (work.hasConflict) tries.conflict = published ? tries.conflict + 1 : MAX_TRIES;
  // The limit of a problem is told anew only after a run has had that problem.
  const problems = [...(work.checks.length > 0 ? ['ci'] : []), ...(work.hasConflict ? ['conflict'] : [])];
  state.said = state.said.filter((name) => !problems.includes(name));

  const says = published ? `The agent has pushed ${published.commit.slice(0, 10)}.` : 'The agent has changed nothing.';
  for (const [at, owed] of brief.answers.entries())
    post(state, { ...owed, says, quote: owed.thread === undefined ? report : answerOn(at + 1, report) });
  if (published || brief.answers.length > 0) return;

  // People would otherwise not learn why the issue has no request, or why its problem stays.
  const explanation = { says: `${says} ${TO_GO_ON}`, quote: report };
  if (!state.known.request) return hold(state, WEIGHT.word, explanation);
  state.said.push(...problems);
  post(state, problems.length > 0 ? explanation : { says, quote: report });
}

const THREAD = /^[ #*_-]*Thread (\d+)[*_]*(?:, on .*?|\s*\(.*?\))?[*_]*(?::[*_]*(?!\S)|$)/im;

/** The part of a report that begins `Thread N:`, or else the part before all those, or else the whole. */
export function answerOn(thread: number, report: string): string {
  const [general = '', ...parts] = report.split(THREAD);
  const own = parts.filter((_, at) => at % 2 === 1 && Number(parts[at - 1]) === thread);
  return own.join('').trim() || general.trim() || report;
}
