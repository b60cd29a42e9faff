import { ApplicationFailure } from '@temporalio/common';
import { requestKey } from '../../client/support/digests';
import type { ModelOutcome } from '../../workflows/contract/activities';
import { FAILURE, type ModelFault } from '../../workflows/contract/failures';
import { LIMITS } from '../../workflows/contract/limits';
import { clip, errorMessage, tail } from '../../workflows/support/text';
import type { Usage } from '../../workflows/contract/usage';
import { type Agent, isBilled, type Model } from '../pod/agent';
import type { Caller } from '../pod/caller';
import { countBill } from '../support/metrics';
import { scrub } from '../support/secrets';
import type { ActivityContext } from '../support/activity-context';
import { AgentEnded } from '../pod/cassettes';
import { LlmError, type LlmFailure, type LlmReply, type LlmRequest } from '../model/llm';
import { priceUsage } from '../model/prices';

const LIVE_TEXT = 2_000;
const MAX_RETRY_AFTER_MS = 3_600_000;

type Answer =
  | { kind: 'answer'; reply: LlmReply; bill: Usage | 'unmetered'; key: string }
  | Extract<ModelOutcome, { kind: 'overflow' | 'stop' }>;

/** Whom a turn asks, and with what window. */
export interface Asking {
  model: Model;
  contextWindow: number;
  turn: number;
}

/** Makes one attempt, and prices it however it ends. A failure that it throws carries the bill. */
export async function ask(
  request: LlmRequest,
  caller: Caller,
  activity: ActivityContext,
  asking: Asking,
): Promise<Answer> {
  const { agent, position } = caller;
  const { model, contextWindow, turn } = asking;
  const apiKey = model.apiKey.read() ?? '';
  const key = requestKey(request);
  const book = (usage?: Usage) => {
    const bill = usage ? priceUsage(model, usage) : 'unmetered';
    countBill(agent.id, bill);
    return bill;
  };
  try {
    const keyProblem = model.apiKey.problem();
    if (keyProblem && model !== agent) throw new LlmError(keyProblem, { fault: 'permanent', unsent: true });
    const onText = (text: string) => (activity.liveText = tail(text, LIVE_TEXT));
    const context = { signal: activity.signal, agentId: agent.id, position, turn, contextWindow, onText };
    const reply = await model.llm.complete(request, context);
    model.apiKey.refused = undefined;
    return { kind: 'answer', reply, bill: book(reply.usage), key };
  } catch (error) {
    if (error instanceof AgentEnded) return { kind: 'stop', ...error.ending, bill: 'unsent' };
    const failure: LlmFailure = error instanceof LlmError ? error.failure : { fault: 'transient' };
    const bill = failure.unsent ? 'unsent' : book(failure.usage);
    const message = clip(scrub(errorMessage(error)), LIMITS.errorText);
    if (failure.fault === 'overflow') return { kind: 'overflow', error: message, bill, key };
    if (failure.keyRefused) model.apiKey.refused = apiKey;
    const isReplaced = () => (model.apiKey.read() ?? '') !== apiKey;
    const podFault = (failure.keyRefused && (keyHasWorked(caller, turn) || isReplaced())) || undefined;
    throw modelFailure(agent, message, failure, { bill, model: model.model, podFault });
  }
}

/** In this tree: every turn after the first follows an answer, and so does every delegation. */
function keyHasWorked({ agent, lineage, scope }: Caller, turn: number): boolean {
  const key = agent.apiKey.read();
  const sharesKey = (other: Agent) =>
    other === agent || (key !== undefined && other.apiKey.read() === key && other.baseURL === agent.baseURL);
  return turn > 1 || lineage.some((other) => scope.grant?.ancestors.includes(other.id) && sharesKey(other));
}

function modelFailure(agent: Agent, message: string, failure: LlmFailure, known: ModelFault): ApplicationFailure {
  const notBeforeMs = Math.min(Math.ceil(failure.retryAfterMs ?? 0), MAX_RETRY_AFTER_MS);
  const maxAttempts = Math.min(agent.retry.maxAttempts, failure.maxAttempts ?? Infinity);
  const fault: ModelFault = {
    ...known,
    retry: { ...agent.retry, maxAttempts, notBeforeMs },
    quotaSpent: failure.quotaSpent,
    // A replay must never reach a real model.
    fallbacks: (isBilled(agent) && agent.fallbacks.length) || undefined,
  };
  const nonRetryable = failure.fault === 'permanent' && !known.podFault;
  return ApplicationFailure.create({ type: FAILURE.model, message, nonRetryable, details: [fault] });
}
