import type { Preamble } from '../../workflows/contract/activities';
import type { Message, ToolResultMessage } from '../../workflows/contract/messages';
import { clip } from '../../workflows/support/text';
import { imagesIn, TOKENS_PER_IMAGE, tokensBySize, tokensIn } from '../model/sizes';
import { MAX_IMAGES, NEARLY_FULL, summaryTokens } from './compaction';

const ADVICE =
  'The whole does not fit your context window. Ask for the rest in smaller parts: a range of lines, a narrower search.';
/** A round that had to be cut leaves room for the next. */
const SHARE_WHEN_CUT = 0.75;
const MIN_LENGTH = 400;

/**
 * The conversation with each round's results cut to what the window can hold beside the prompt, the task and a summary.
 * A round is cut in the same way in every request, so that caches hit. Only the newest is also made `squeeze` times
 * smaller, for a provider that has found the request too long. History keeps every result whole.
 */
export function fitResults(
  setup: Preamble,
  messages: readonly Message[],
  contextWindow: number,
  squeeze = 1,
): Message[] {
  const free = contextWindow * NEARLY_FULL - tokensBySize(setup, messages.slice(0, 1)) - summaryTokens(contextWindow);
  const newest = messages.findLastIndex(({ role }) => role === 'assistant');
  const fitted = [...messages];
  messages.forEach((reply, at) => {
    if (reply.role !== 'assistant') return;
    const results = messages.slice(at + 1, at + 1 + reply.toolCalls.length).filter((next) => next.role === 'tool');
    const room = Math.max(free - tokensIn([reply]), contextWindow / 10);
    const tokens = tokensIn(results);
    const allowed = (tokens > room ? room * SHARE_WHEN_CUT : tokens) / (at === newest ? squeeze : 1);
    if (allowed < tokens || imagesIn(results) > MAX_IMAGES)
      fitted.splice(at + 1, results.length, ...share(results, allowed));
  });
  return fitted;
}

/** Small results stay whole, and the others get equal shares of what is left. */
function share(results: ToolResultMessage[], tokens: number): ToolResultMessage[] {
  let imagesLeft = Math.min(MAX_IMAGES, Math.floor(tokens / TOKENS_PER_IMAGE));
  const cut = new Map<ToolResultMessage, ToolResultMessage>();
  const kept = results.map(({ images = [], ...result }) => {
    const shown = images.slice(0, imagesLeft);
    imagesLeft -= shown.length;
    tokens -= shown.length * TOKENS_PER_IMAGE;
    const note = shown.length < images.length ? '\n[An image was left out: too many at once. Ask for it alone.]' : '';
    return { text: { ...result, content: result.content + note }, images: shown };
  });
  kept
    .map(({ text }) => text)
    .sort((a, b) => tokensIn([a]) - tokensIn([b]))
    .forEach((text, index) => {
      const length = Math.floor((text.content.length * tokens) / (kept.length - index) / tokensIn([text]));
      const shorter = { ...text, content: clip(text.content, Math.max(length, MIN_LENGTH), ADVICE) };
      tokens -= tokensIn([shorter]);
      cut.set(text, shorter);
    });
  return kept.map(({ text, images }) => ({ ...(cut.get(text) ?? text), ...(images.length > 0 && { images }) }));
}
