import { digest } from '../../client/support/digests';
import type { Preamble } from '../../workflows/contract/activities';
import type { ToolDefinition } from '../../workflows/contract/messages';
import type { LlmRequest } from '../model/llm';
import { userPromptOf } from '../turn/own-words';
import type { Cassette } from './cassette';
import { notesOf } from './recording';

const CONTEXT = 30;

/** Says what differs between a request that missed and the one that the recorded agent made next. */
export function explainMiss(cassette: Cassette, position: string, request: LlmRequest): string {
  const expected = cassette.nextTurn(position);
  if (!expected) return 'the recorded agent made no further request';
  const setup = cassette.setupAt(position, expected.turn);
  const differences = [
    compare('the model', setup?.model, request.model),
    compare('the system prompt', usersPart(setup), usersPart(request)),
    compareTools(setup?.tools ?? [], request.tools),
    compare('the token limit', setup?.maxTokens?.toString(), request.maxTokens?.toString()),
    compare(expected.turn === 1 ? 'the task' : 'a user message', expected.notes?.at(-1), notesOf(request).at(-1)),
  ];
  return differences.filter(Boolean).join('; ') || 'the conversation differs, in a tool result or an earlier message';
}

/** What the product adds after a user's prompt would only hide the difference. */
const usersPart = (setup?: Preamble) => setup && (userPromptOf(setup) ?? setup.system);

function compare(what: string, recorded = '', now = ''): string | undefined {
  if (recorded === now) return undefined;
  let at = 0;
  while (recorded[at] === now[at]) at++;
  const around = (text: string) => JSON.stringify(text.slice(Math.max(0, at - CONTEXT), at + CONTEXT).toWellFormed());
  return `${what} differs: recorded ${around(recorded)}, now ${around(now)}`;
}

function compareTools(recorded: readonly ToolDefinition[], now: readonly ToolDefinition[]): string | undefined {
  if (digest(recorded) === digest(now)) return undefined;
  const changes = [...new Set([...recorded, ...now].map(({ name }) => name))].flatMap((name) => {
    const [before, after] = [recorded, now].map((tools) => tools.find((tool) => tool.name === name));
    if (!before || !after) return `the tool ${name} is ${before ? 'gone' : 'new'}`;
    return digest(before) === digest(after) ? [] : `the definition of the tool ${name} differs`;
  });
  return changes.join('; ') || 'the tools are in another order';
}
