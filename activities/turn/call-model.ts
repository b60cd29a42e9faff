import { ApplicationFailure } from '@temporalio/common';
import { type Conversation, isPersonsWords } from '../../client/history/conversation';
import { preambleDigest, requestKey } from '../../client/support/digests';
import type { ModelInput, ModelOutcome, Preamble } from '../../workflows/contract/activities';
import { FAILURE, type ModelFault } from '../../workflows/contract/failures';
import { LIMITS } from '../../workflows/contract/limits';
import type { SummaryMessage } from '../../workflows/contract/messages';
import type { Bill, Usage } from '../../workflows/contract/usage';
import { clip, errorMessage, tail } from '../../workflows/support/text';
import { type LlmContext, LlmError, type LlmFailure, type LlmReply, type LlmRequest } from '../model/llm';
import { priceUsage } from '../model/prices';
import { tokensBySize } from '../model/sizes';
import { type Agent, isBilled, type Model } from '../pod/agent';
import { type Caller, checkCanRun, resolveCaller } from '../pod/caller';
import { AgentEnded } from '../pod/cassettes';
import type { Services } from '../pod/services';
import type { ActivityContext } from '../support/activity-context';
import { beforeAnyEffect } from '../support/failures';
import { count, countBill } from '../support/metrics';
import { scrub } from '../support/secrets';
import { canCompact, fitResults, hasTooManyImages, isNearlyFull, planCompaction, unseenRound } from './compaction';
import { findNonAnswer } from './non-answers';
import { preambleOf } from './preamble';
import { boundReply, foreseeTraits, withUniqueIds } from './reply';

type Answer =
  | { kind: 'answer'; reply: LlmReply; bill: Usage | 'unmetered'; key: string }
  | Extract<ModelOutcome, { kind: 'overflow' | 'stop' }>;

interface Turn {
  services: Services;
  input: ModelInput;
  activity: ActivityContext;
  caller: Caller;
  conversation: Conversation;
  preamble: Preamble;
  model: Model;
  contextWindow: number;
  /** How to enlarge the window, where a local server sets it. */
  advice?: string;
  isFirstRelease?: boolean;
}

/** By this much the newest results shrink each time that the provider finds a request too long. */
const SQUEEZE = 3;
/** After this many overflows of one turn, or failures at one summary, the turn goes on without it. */
const ATTEMPTS_AT_SUMMARY = 4;
const LIVE_TEXT = 2_000;
const MAX_RETRY_AFTER_MS = 3_600_000;

/** One attempt at a turn: a reply or, with `compact`, a summary. The workflow decides whether another follows. */
export async function callModel(
  services: Services,
  input: ModelInput,
  activity: ActivityContext,
): Promise<ModelOutcome> {
  const turn = await beforeAnyEffect(async (): Promise<Turn> => {
    const caller = await resolveCaller(services, input, activity, input.turn);
    const conversation = await services.conversations.advance(input, activity);
    checkCanRun(caller.agent);
    const preamble = (conversation.setup = await preambleOf(services, caller, input, conversation));
    activity.signal.throwIfAborted();
    return {
      services,
      input,
      activity,
      caller,
      conversation,
      preamble,
      ...(await modelFor(caller, input, preamble, conversation)),
    };
  });
  const { model, contextWindow, advice, caller } = turn;
  const parent = input.scope.grant?.ancestors.at(-1);
  if (parent && input.at === 0) count('delegations', parent, { child: activity.agentId });

  const outcome = await (input.compact ? summarise(turn) : reply(turn));
  if (advice && 'error' in outcome) outcome.error = `${outcome.error ?? ''}\n${advice}`;
  return { ...outcome, model: model.model, ...(contextWindow !== caller.agent.contextWindow && { contextWindow }) };
}

async function modelFor(
  { agent, recorded }: Caller,
  { fallback = 0 }: ModelInput,
  preamble: Preamble,
  { messages }: Conversation,
) {
  // In a rolling deploy, this pod's agent may have fewer fallbacks.
  const model = agent.fallbacks[fallback - 1] ?? agent;
  const { tokens, advice } = await model.window();
  const { priceStep } = model;
  // Where the prompt and the task alone fill much of the cheaper range, staying in it would take endless summaries.
  const keepsCheap =
    priceStep !== undefined &&
    isBilled(agent) &&
    tokensBySize(preamble, messages.filter(isPersonsWords)) < priceStep / 2;
  const { contextWindow = keepsCheap ? Math.min(tokens, priceStep) : tokens, isFirstRelease } = recorded ?? {};
  return {
    model,
    contextWindow,
    isFirstRelease,
    advice: advice && `The server's window is ${tokens} tokens. ${advice}`,
  };
}

/** The conversation as the model is shown it, and where a round begins that no summary may replace. */
function shown({ conversation, preamble, contextWindow, isFirstRelease }: Turn, squeezes: number) {
  if (isFirstRelease) return { messages: [...conversation.messages] };
  const messages = fitResults(preamble, conversation.messages, contextWindow, SQUEEZE ** squeezes);
  const unseen = unseenRound(messages);
  return { messages, unseen, onlyUnseen: unseen !== undefined && !canCompact(messages.slice(0, unseen)) };
}

async function reply(turn: Turn): Promise<ModelOutcome> {
  const { services, input, activity, caller, preamble, contextWindow } = turn;
  const { overflows = 0, compact } = input;
  // After a summary, results need no shrinking for the last overflow. If `compact` is still set, none was possible.
  const { messages, onlyUnseen } = shown(turn, compact ? overflows : Math.max(0, overflows - 1));
  const isFull = isNearlyFull(preamble, messages, contextWindow) || hasTooManyImages(turn.conversation.messages);
  if (!overflows && isFull && !onlyUnseen) {
    return { kind: 'overflow', error: 'The context window is nearly full.', bill: 'unsent' };
  }

  // A command, a subagent or an approval can outlast a five-minute cache. An hour's costs more to write.
  const cacheLife = caller.tools.every(({ readOnly }) => readOnly) ? '5m' : '1h';
  const answer = await ask(turn, { ...preamble, messages }, { cacheLife, forbidsCalls: input.insists });
  const digest = preambleDigest(preamble);
  const changed = digest !== input.setup && { setup: { ...preamble, digest } };
  if (answer.kind === 'overflow' && !canCompact(messages)) {
    const error = `The request does not fit, and nothing in it can be compacted. ${answer.error}`;
    return { kind: 'stop', status: 'failed', error, bill: answer.bill };
  }
  if (answer.kind !== 'answer') return { ...answer, ...changed };

  const { bill, key } = answer;
  const recorded = { bill, key, ...changed, cut: answer.reply.cut || undefined };
  const usage = bill === 'unmetered' ? undefined : bill;
  const { message, droppedCalls } = boundReply(answer.reply, usage, input.withoutTools);
  message.toolCalls = withUniqueIds(message.toolCalls, messages, input.turn);
  const nonAnswer = turn.isFirstRelease ? undefined : findNonAnswer(answer.reply, preamble.tools);
  if (!nonAnswer && !message.content.trim() && message.toolCalls.length === 0) return { kind: 'empty', ...recorded };
  const labels = await Promise.all(message.toolCalls.map((call) => foreseeTraits(caller, call, activity.signal)));
  return {
    kind: 'reply',
    // History has the usage once, as the bill.
    message: { ...message, usage: undefined },
    digest: services.conversations.offer(activity, message),
    labels,
    // A last turn that had no tools would answer no better if it were asked again.
    droppedCalls: input.withoutTools && preamble.tools.length === 0 ? undefined : droppedCalls,
    nonAnswer,
    ...recorded,
  };
}

async function summarise(turn: Turn): Promise<ModelOutcome> {
  const { services, input, activity, preamble, contextWindow } = turn;
  const { overflows = 1 } = input;
  const { messages, unseen, onlyUnseen } = shown(turn, overflows - 1);
  if (onlyUnseen) return reply(turn);
  const plan = planCompaction(preamble, messages, contextWindow, overflows, unseen);
  const summary = (content: string, bill: Bill): ModelOutcome => {
    const message: SummaryMessage = { role: 'summary', content, keeps: plan.keeps };
    return {
      kind: 'summary',
      message,
      digest: services.conversations.offer(activity, message),
      bill,
      key: requestKey(plan.request),
    };
  };
  if (input.drops) return summary(plan.withoutSummary(), 'unsent');
  const answer = await ask(turn, plan.request, { cacheLife: 'none' });
  if (answer.kind === 'overflow' && overflows >= ATTEMPTS_AT_SUMMARY)
    return summary(plan.withoutSummary(), answer.bill);
  if (answer.kind !== 'answer') return answer;

  const { bill, key } = answer;
  const { cut } = answer.reply;
  const onlyThought = cut && findNonAnswer({ ...answer.reply, cut: false }, []) === 'thought';
  const text = onlyThought ? '' : clip(answer.reply.content.trim(), plan.maxLength);
  // In cassettes of some releases, an empty summary ends its turn.
  if (!text && turn.caller.recorded?.isOver()) return { kind: 'empty', cut: cut || undefined, bill, key };
  if (!text) return summary(plan.withoutSummary(), bill);
  return summary(cut ? `${text}\n[The token limit cut this summary short.]` : text, bill);
}

/** Makes one attempt, and prices it however it ends. A failure that it throws carries the bill. */
async function ask(
  { services, input, activity, caller, model, contextWindow }: Turn,
  request: LlmRequest,
  terms: Pick<LlmContext, 'cacheLife' | 'forbidsCalls'>,
): Promise<Answer> {
  const { agent, position } = caller;
  const { turn } = input;
  const apiKey = model.apiKey.read() ?? '';
  const key = requestKey(request);
  const book = (usage?: Usage) => {
    const bill = usage ? priceUsage(model, usage) : 'unmetered';
    countBill(agent.id, bill);
    return bill;
  };
  const endSpan = services.monitor.traces?.chat(input.scope, activity, model, request, terms.cacheLife === 'none');
  try {
    const keyProblem = model.apiKey.problem();
    if (keyProblem && model !== agent) throw new LlmError(keyProblem, { fault: 'permanent', unsent: true });
    const onText = (text: string) => (activity.liveText = tail(text, LIVE_TEXT));
    const context = { signal: activity.signal, agentId: agent.id, position, turn, contextWindow, onText };
    // A subagent's limit is for its answer, and only the agent's own binds its reasoning too.
    const reasoningRoom = request.maxTokens && (agent.maxTokens ?? Infinity) - request.maxTokens;
    const reply = await model.llm.complete(request, { ...context, ...terms, reasoningRoom });
    model.apiKey.refused = undefined;
    const bill = book(reply.usage);
    endSpan?.(bill, reply);
    return { kind: 'answer', reply, bill, key };
  } catch (error) {
    if (error instanceof AgentEnded) return { kind: 'stop', ...error.ending, bill: 'unsent' };
    const failure: LlmFailure = error instanceof LlmError ? error.failure : { fault: 'transient' };
    const bill = failure.unsent ? 'unsent' : book(failure.usage);
    endSpan?.(bill, activity.signal.aborted ? 'cancelled' : failure.fault);
    const message = clip(scrub(errorMessage(error)), LIMITS.errorText);
    if (failure.fault === 'overflow') return { kind: 'overflow', error: message, bill, key };
    // While the provider is away or busy, the turn after the summary could not be had either.
    const isOutage = failure.unsent === true || failure.retryAfterMs !== undefined;
    if (terms.cacheLife === 'none' && !isOutage) failure.maxAttempts ??= ATTEMPTS_AT_SUMMARY;
    if (failure.keyRefused) model.apiKey.refused = apiKey;
    const isReplaced = () => (model.apiKey.read() ?? '') !== apiKey;
    const podFault = (failure.keyRefused && (keyHasWorked(caller, turn) || isReplaced())) || undefined;
    throw modelFailure(agent, message, failure, { bill, model: model.model, podFault });
  }
}

/** Whether the API key has had an answer in this tree. Every turn after the first, and every child, follows one. */
function keyHasWorked({ agent, lineage, scope }: Caller, turn: number): boolean {
  const apiKey = agent.apiKey.read();
  const sharesKey = (other: Agent) =>
    other === agent || (apiKey !== undefined && other.apiKey.read() === apiKey && other.baseURL === agent.baseURL);
  return turn > 1 || lineage.some((other) => scope.grant?.ancestors.includes(other.id) && sharesKey(other));
}

/** Tells the workflow what it needs in order to decide whether to try again. */
function modelFailure(agent: Agent, message: string, failure: LlmFailure, known: ModelFault): ApplicationFailure {
  const notBeforeMs = Math.min(Math.ceil(failure.retryAfterMs ?? 0), MAX_RETRY_AFTER_MS);
  const maxAttempts = Math.min(agent.retry.maxAttempts, failure.maxAttempts ?? Infinity);
  const fault: ModelFault = {
    ...known,
    retry: { ...agent.retry, maxAttempts, notBeforeMs },
    quotaSpent: failure.quotaSpent,
    declined: failure.declined,
    stalled: failure.stalled,
    // A replay must never reach a real model.
    fallbacks: (isBilled(agent) && agent.fallbacks.length) || undefined,
  };
  const nonRetryable = failure.fault === 'permanent' && !known.podFault;
  return ApplicationFailure.create({ type: FAILURE.model, message, nonRetryable, details: [fault] });
}
