import { addBlocked, emptyTally } from './contract/usage';
import type { Progress } from './contract/tree';
import type { UserMessage } from './contract/messages';
import { Inbox } from './inbox';
import type { Listing } from './listing';

/** What an agent has done so far. It exists from the first moment, so even a run that fails to open has a result. */
export class RunState {
  readonly inbox: Inbox;

  constructor(
    readonly listing: Listing,
    readonly progress: Progress = {
      tally: emptyTally(),
      turn: 0,
      rounds: 0,
      text: '',
      notes: [],
      steeringIds: [],
      emptyTurnsInARow: 0,
      refusedRoundsInARow: 0,
    },
  ) {
    this.inbox = new Inbox(progress);
  }

  /** Puts a message before the next turn, unless the same one waits there already. */
  note(origin: UserMessage['origin'], content: string): void {
    const { notes } = this.progress;
    if (!notes.some((note) => note.content === content)) notes.push({ role: 'user', content, origin });
  }

  noteBlocked({ blockedHosts }: { blockedHosts?: string[] }): void {
    this.progress.tally = addBlocked(this.progress.tally, blockedHosts);
  }

  result() {
    const { text, tally, rounds, result, check, published, notPublished } = this.progress;
    const undelivered = this.inbox.steering;
    const ofJob = { output: result?.value, check, published, notPublished };
    return { text, ...tally, rounds, ...ofJob, ...(undelivered.length > 0 && { undelivered }) };
  }
}
