import type { Preamble } from '../../workflows/contract/activities';
import type { Message } from '../../workflows/contract/messages';
import { clip } from '../../workflows/support/text';
import type { LlmRequest } from '../model/llm';
import { BYTES_PER_TOKEN, estimateTokens, imagesIn, tokensIn } from '../model/sizes';

const PROMPT =
  "Summarise this record of a coding agent's work. The agent will go on from your summary, its task and its most " +
  'recent turns alone. Keep what it needs: what it learned, the files it changed, the commands that worked or ' +
  'failed, the decisions it made and what remains to do. Keep paths and names exact. Reply with the summary only.';

export const NEARLY_FULL = 0.8;
/** Images take few tokens but many bytes, so their number is limited too: this many in a round, twice as many in all. */
export const MAX_IMAGES = 15;
const MAX_SUMMARY = 20_000;
/** Results below this are not worth cutting further. */
const SMALL_RESULTS = 200;

export const summaryTokens = (contextWindow: number) => Math.min(MAX_SUMMARY / BYTES_PER_TOKEN, contextWindow / 8);

/** Only the model's own turns can go; a person's words always stay. */
export const canCompact = (messages: readonly Message[]) => messages.some(({ role }) => role === 'assistant');

export function isNearlyFull(setup: Preamble, messages: readonly Message[], contextWindow: number): boolean {
  return estimateTokens(setup, messages) > contextWindow * NEARLY_FULL && canCompact(messages);
}

export const hasTooManyImages = (messages: readonly Message[]) => imagesIn(messages) > 2 * MAX_IMAGES;

/** Where the newest round begins, if it must outlast a compaction: the model has yet to see its results. */
export function unseenRound(messages: readonly Message[]): number | undefined {
  const at = messages.findLastIndex(({ role }) => role === 'assistant');
  const results = tokensIn(messages.slice(at + 1).filter(({ role }) => role === 'tool'));
  // Where the reply itself is the bulk, only a summary makes room.
  return results > Math.max(SMALL_RESULTS, tokensIn(messages.slice(at, at + 1))) ? at : undefined;
}

/** Each further overflow in one turn halves both what is kept and what the summarising call is shown. */
export function planCompaction(
  setup: Preamble,
  messages: readonly Message[],
  contextWindow: number,
  overflows: number,
  keepsFrom = messages.length,
) {
  const room = Math.min(contextWindow, estimateTokens(setup, messages)) / 2 ** (overflows - 1);
  const cut = Math.min(findCut(messages, room, overflows === 1), keepsFrom);
  const content = render(messages.slice(0, cut), Math.floor((room * BYTES_PER_TOKEN) / 2));
  const request: LlmRequest = {
    model: setup.model,
    maxTokens: setup.maxTokens,
    system: PROMPT,
    tools: [],
    messages: [{ role: 'user', origin: 'loop', content }],
  };
  const maxLength = Math.floor(summaryTokens(contextWindow) * BYTES_PER_TOKEN);
  return { request, keeps: messages.length - cut, maxLength };
}

/** Where the kept part begins: at a reply, so that no call is parted from its result, and never at the first one. */
function findCut(messages: readonly Message[], room: number, generous: boolean): number {
  const first = messages.findIndex(({ role }) => role === 'assistant');
  const trailingNotes = messages.findLastIndex(({ role }) => role !== 'user') + 1;
  let cut = trailingNotes;
  let [tokens, images] = [0, 0];
  for (let index = messages.length - 1; index > first; index--) {
    tokens += tokensIn(messages.slice(index, index + 1));
    images += imagesIn(messages.slice(index, index + 1));
    if (images > MAX_IMAGES || tokens > (generous && cut === trailingNotes ? room / 2 : room / 4)) break;
    if (messages[index]?.role === 'assistant') cut = index;
  }
  return cut;
}

function render(messages: readonly Message[], limit: number): string {
  const share = Math.max(200, Math.floor(limit / messages.length));
  const lines = messages.map((message) => {
    if (message.role === 'user') return `USER: ${clip(message.content, Math.max(share, MAX_SUMMARY + 100))}`;
    if (message.role === 'tool') return `RESULT of ${message.toolName}: ${clip(message.content, share)}`;
    const calls = message.toolCalls.map((call) => `\nCALL ${call.name} ${call.arguments}`).join('');
    return `AGENT: ${clip(message.content + calls, share)}`;
  });
  return clip(lines.join('\n\n'), Math.max(limit, 1000));
}
