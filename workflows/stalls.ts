import { knows } from './capabilities';
import type { NonAnswer } from './contract/activities';
import type { AgentStart, Progress } from './contract/tree';
import type { Ending } from './contract/run';
import type { Run } from './run';

const MAX_NON_ANSWERS = 3;
/** How far back a round is looked for, so that going round in a short circle counts too. */
const ROUNDS_REMEMBERED = 3;
const REPEATS_BEFORE_NOTE = 2;
const MAX_REPEATS = 7;
/** A subagent with no more rounds than this may repeat itself in all of them, as long as its calls succeed. */
const FEW_ROUNDS = 20;

const NON_ANSWERS: Record<NonAnswer, { note: string; cause: string }> = {
  leaked: {
    note:
      'Your last reply has a tool call written as text, so nothing ran. Make it as a real tool call. ' +
      'If you only meant to show it, answer again with it in a code block and a sentence after it.',
    cause: 'wrote a tool call as text. Its server may lack the chat template or the tool parser for this model',
  },
  thought: {
    note: 'Your last reply held only your thinking, so nothing happened. Call a tool, or give your answer.',
    cause: 'sent only its thinking',
  },
  botched: {
    note: 'The tool call in your last reply was malformed, so nothing ran. Make it again, with valid JSON arguments.',
    cause: 'made a tool call that the provider could not read',
  },
};

/** Tells the model why its reply was no answer. After a few in a row, it gives the run's ending. */
export function askAgain(run: Run, kind: NonAnswer): Ending | undefined {
  const { note, cause } = NON_ANSWERS[kind];
  const count = (run.progress.nonAnswersInARow = (run.progress.nonAnswersInARow ?? 0) + 1);
  if (count >= MAX_NON_ANSWERS)
    return { status: 'failed', error: `${count} replies in a row were no answer. In the last, the model ${cause}.` };
  run.note('loop', note);
  return undefined;
}

/** Takes the calls of a round, and tells a model that repeats itself. */
export function noteRepeats(run: Run, calls: { fingerprint?: string; failed: boolean }[]): void {
  const fingerprints = calls.map(({ fingerprint }) => fingerprint);
  const { progress } = run;
  const round = fingerprints.every(Boolean) ? fingerprints.sort().join('') : undefined;
  const { recent = [], count = 0 } = progress.repeats ?? {};
  if (!round) return void (progress.repeats = undefined);
  progress.repeats = {
    recent: [...recent, round].slice(-ROUNDS_REMEMBERED),
    count: recent.includes(round) ? count + 1 : 0,
    failing: calls.some(({ failed }) => failed),
  };
  if (progress.repeats.count !== REPEATS_BEFORE_NOTE || !knows('repeat-notes')) return;
  run.note(
    'loop',
    'You are repeating the same calls and getting the same results. Try another way, or report what stops you. ' +
      'If you are waiting for something, wait for it inside one command. More repeats will end the run.',
  );
}

export function stuckInLoop({ repeats }: Progress, { grant, maxToolRounds }: AgentStart): Ending | undefined {
  if (!repeats || repeats.count < MAX_REPEATS) return undefined;
  const endsSoonAnyway = grant !== undefined && maxToolRounds <= FEW_ROUNDS;
  if ((endsSoonAnyway && !repeats.failing) || !knows('stalls')) return undefined;
  const error = `The model is stuck in a loop: ${repeats.count} rounds in a row repeated the same calls with identical results.`;
  return { status: 'failed', error };
}
