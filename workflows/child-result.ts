import type { ChildResult } from './contract/tree';
import { LIMITS } from './contract/limits';
import { clip } from './support/text';

const cutAnswer = (text: string) =>
  clip(text, LIMITS.subagentAnswer, 'Ask for a shorter answer, or for one part at a time.');

/** A child's result stands in its parent's history, which the long answers of one turn's children could fill. */
export function forParent(result: ChildResult): ChildResult {
  const text = cutAnswer(result.text);
  return text === result.text ? result : { ...result, text, textCut: true };
}

/** What a parent's model is told of its child. */
export function describeResult({ status, error, text, output }: ChildResult): string {
  const answer = cutAnswer(text);
  if (status === 'completed') return output === undefined ? answer : JSON.stringify(output);
  const ending = `The subagent did not finish (${status}).${error ? ` ${error}` : ''}`;
  return answer ? `${ending}\nIts last words:\n${answer}` : ending;
}
