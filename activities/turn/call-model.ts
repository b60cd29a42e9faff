import type { Conversation } from '../../client/history/conversation';
import { preambleDigest } from '../../client/support/digests';
import type { ModelInput, ModelOutcome, Preamble } from '../../workflows/contract/activities';
import type { Message, SummaryMessage } from '../../workflows/contract/messages';
import { clip } from '../../workflows/support/text';
import type { Model } from '../pod/agent';
import { type Caller, checkCanRun, resolveCaller } from '../pod/caller';
import { beforeAnyEffect } from '../support/failures';
import { count } from '../support/metrics';
import type { ActivityContext } from '../support/activity-context';
import type { Services } from '../pod/services';
import { effectsOf } from '../tools/tool';
import { ask } from './ask';
import { boundReply, checkSetupSize } from './bounded-reply';
import { withUniqueIds } from './call-ids';
import { canCompact, hasTooManyImages, isNearlyFull, planCompaction, unseenRound } from './compaction';
import { fitResults } from './fit-results';
import { foreseeRequest } from './foresee-request';
import { findNonAnswer } from './non-answers';
import { setupOf } from './setup';

interface Turn {
  services: Services;
  input: ModelInput;
  activity: ActivityContext;
  caller: Caller;
  conversation: Conversation;
  setup: Preamble;
  model: Model;
  contextWindow: number;
  /** How to enlarge the window, where a local server sets it. */
  advice?: string;
  isFirstRelease?: boolean;
}

/** By this much the newest results shrink each time that the provider finds a request too long. */
const SQUEEZE = 3;

export async function callModel(
  services: Services,
  input: ModelInput,
  activity: ActivityContext,
): Promise<ModelOutcome> {
  const turn = await beforeAnyEffect(async (): Promise<Turn> => {
    const caller = await resolveCaller(services, input, activity, input.turn);
    const conversation = await services.conversations.advance(input, activity);
    checkCanRun(caller.agent);
    const setup = (conversation.setup = await setupOf(services, caller, input, conversation.setup));
    checkSetupSize(setup);
    activity.signal.throwIfAborted();
    return { services, input, activity, caller, conversation, setup, ...(await chooseModel(caller, input)) };
  });
  const { model, contextWindow, advice, caller } = turn;
  const parent = input.scope.grant?.ancestors.at(-1);
  if (parent && input.at === 0) count('delegations', parent, { child: activity.agentId });

  const outcome = await (input.compact ? summarise(turn) : reply(turn));
  if (advice && 'error' in outcome) outcome.error = `${outcome.error ?? ''}\n${advice}`;
  return { ...outcome, model: model.model, ...(contextWindow !== caller.agent.contextWindow && { contextWindow }) };
}

async function chooseModel({ agent, recorded }: Caller, { fallback = 0 }: ModelInput) {
  // In a rolling deploy, this pod's agent may have fewer fallbacks.
  const model = agent.fallbacks[fallback - 1] ?? agent;
  const { tokens, advice } = await model.window();
  const { contextWindow = tokens, isFirstRelease } = recorded ?? {};
  return {
    model,
    contextWindow,
    isFirstRelease,
    advice: advice && `The server's window is ${tokens} tokens. ${advice}`,
  };
}

/** The conversation as the model is shown it, and where a round begins that no summary may replace. */
function shown({ conversation, setup, contextWindow, isFirstRelease }: Turn, squeezes: number) {
  if (isFirstRelease) return { messages: [...conversation.messages] };
  const messages = fitResults(setup, conversation.messages, contextWindow, SQUEEZE ** squeezes);
  const unseen = unseenRound(messages);
  return { messages, unseen, onlyUnseen: unseen !== undefined && !canCompact(messages.slice(0, unseen)) };
}

function askModel(
  { input, activity, caller, model, contextWindow }: Turn,
  request: Preamble & { messages: readonly Message[] },
) {
  return ask(request, caller, activity, { model, contextWindow, turn: input.turn });
}

async function reply(turn: Turn): Promise<ModelOutcome> {
  const { services, input, activity, caller, setup, contextWindow } = turn;
  const { overflows = 0, compact } = input;
  // A summary has answered the last overflow, unless there was nothing to summarise.
  const { messages, onlyUnseen } = shown(turn, compact ? overflows : Math.max(0, overflows - 1));
  const isFull = isNearlyFull(setup, messages, contextWindow) || hasTooManyImages(turn.conversation.messages);
  if (!overflows && isFull && !onlyUnseen) {
    return { kind: 'overflow', error: 'The context window is nearly full.', bill: 'unsent' };
  }

  const answer = await askModel(turn, { ...setup, messages });
  const setupDigest = preambleDigest(setup);
  const changed = setupDigest !== input.setup && { setup: { ...setup, digest: setupDigest } };
  if (answer.kind === 'overflow' && !canCompact(messages)) {
    const error = `The request does not fit, and nothing in it can be compacted. ${answer.error}`;
    return { kind: 'stop', status: 'failed', error, bill: answer.bill };
  }
  if (answer.kind !== 'answer') return { ...answer, ...changed };

  const { bill, key } = answer;
  const recorded = { bill, key, ...changed, cut: answer.reply.cut || undefined };
  const { message, droppedCalls } = boundReply(
    answer.reply,
    bill === 'unmetered' ? undefined : bill,
    input.withoutTools,
  );
  message.toolCalls = withUniqueIds(message.toolCalls, messages, input.turn);
  const nonAnswer = turn.isFirstRelease ? undefined : findNonAnswer(answer.reply, setup.tools);
  if (!nonAnswer && !message.content.trim() && message.toolCalls.length === 0) return { kind: 'empty', ...recorded };
  const labels = await Promise.all(
    message.toolCalls.map(async (call) => ({
      ...effectsOf(caller.tools.find(({ name }) => name === call.name)),
      asks: (await foreseeRequest(caller, call, activity.signal)) || undefined,
    })),
  );
  return {
    kind: 'reply',
    // History has the usage once, as the bill.
    message: { ...message, usage: undefined },
    digest: services.conversations.offer(activity, message),
    labels,
    droppedCalls,
    nonAnswer,
    ...recorded,
  };
}

async function summarise(turn: Turn): Promise<ModelOutcome> {
  const { services, input, activity, setup, contextWindow } = turn;
  const { overflows = 1 } = input;
  const { messages, unseen, onlyUnseen } = shown(turn, overflows - 1);
  if (onlyUnseen) return reply(turn);
  const plan = planCompaction(setup, messages, contextWindow, overflows, unseen);
  const answer = await askModel(turn, plan.request);
  if (answer.kind !== 'answer') return answer;

  const { bill, key } = answer;
  const { cut } = answer.reply;
  const text = clip(answer.reply.content.trim(), plan.maxLength);
  if (!text) return { kind: 'empty', cut: cut || undefined, bill, key };
  const content = cut ? `${text}\n[The token limit cut this summary short.]` : text;
  const message: SummaryMessage = { role: 'summary', content, keeps: plan.keeps };
  return { kind: 'summary', message, digest: services.conversations.offer(activity, message), bill, key };
}
