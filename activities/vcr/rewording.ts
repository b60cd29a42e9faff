import { isPersonsWords, SUMMARY_HEADING } from '../../client/history/conversation';
import { requestKey } from '../../client/support/digests';
import type { Preamble } from '../../workflows/contract/activities';
import type { Message } from '../../workflows/contract/messages';
import type { LlmRequest } from '../model/llm';
import type { TurnPlace } from '../pod/seam';
import { inEarlierWords, userPromptOf } from '../turn/own-words';
import type { Cassette } from './cassette';
import { notesOf } from './recording';

export const isMcp = (name: string) => name.startsWith('mcp__');

const isOwnNote = (message: Message) =>
  message.role === 'user' && !isPersonsWords(message) && !message.content.startsWith(SUMMARY_HEADING);

/** Today's setup in the product's words as they were recorded. What the user has changed stays changed. */
export function setupAsRecorded(cassette: Cassette, today: Preamble, { position, turn }: TurnPlace): Preamble {
  const recorded = cassette.setupAt(position, turn);
  if (!recorded) return today;
  const setup = inEarlierWords(today, recorded);
  if (userPromptOf(today) === userPromptOf(recorded)) return setup;
  return {
    ...today,
    tools: setup.tools,
    ownWords: setup.ownWords && { ...setup.ownWords, userPrompt: today.ownWords?.userPrompt },
  };
}

/** Puts requests into the product's words as they were recorded, so that only a change of the user's diverges. */
export class Rewording {
  /** By position: what stands in for each of today's notes. */
  private readonly notes = new Map<string, Map<string, string[]>>();

  constructor(private readonly cassette: Cassette) {}

  asRecorded(today: LlmRequest, place: TurnPlace): { request: LlmRequest; key: string } {
    const [next, afterNext] = this.cassette.unplayed(place.position);
    // A request for a summary is the product's words throughout. The turn itself is recorded after it.
    const asksForSummary = today.messages.every(isOwnNote);
    if (asksForSummary) {
      const wasRecorded = next?.turn === place.turn && afterNext?.turn === place.turn;
      return { request: today, key: wasRecorded ? next.key : requestKey(today) };
    }
    const messages = this.reword(today, place.position, next?.notes ?? []);
    const request = { ...today, ...setupAsRecorded(this.cassette, today, place), messages };
    return { request, key: requestKey(request) };
  }

  /** A note is paired with the recorded ones when it first ends a request, and stays so in the later requests. */
  private reword(today: LlmRequest, position: string, recorded: string[]): Message[] {
    const standIns = this.notes.get(position) ?? new Map<string, string[]>();
    this.notes.set(position, standIns);
    const ending = today.messages.slice(today.messages.length - notesOf(today).length);
    const present = ending.flatMap(({ content }) => standIns.get(content) ?? content);
    const unpaired = recorded.filter((note) => !present.includes(note));
    const reworded = ending
      .filter(isOwnNote)
      .filter(({ content }) => !standIns.has(content) && !recorded.includes(content));
    reworded.forEach(({ content }, index) => standIns.set(content, index === 0 ? unpaired : []));

    return today.messages.flatMap((message) => {
      const notes = isOwnNote(message) ? standIns.get(message.content) : undefined;
      return notes?.map((content) => ({ ...message, content })) ?? message;
    });
  }
}
