import type { TranscriptDelta } from './contract/activities';
import type { UserMessage } from './contract/messages';

/** The workflow keeps no messages, only their number and what the next model activity has yet to hear of. */
export class Transcript {
  length = 0;
  /** The digest of the last recorded setup. */
  setup?: string;
  private fresh: string[] = [];

  add(...digests: string[]): void {
    this.fresh.push(...digests);
  }

  /** Each message goes into one delta. From then on history has it, whatever becomes of that activity. */
  delta(notes: UserMessage[]): TranscriptDelta {
    const delta = { at: this.length, fresh: this.fresh, ...(notes.length > 0 && { notes }) };
    this.length += this.fresh.length + notes.length;
    this.fresh = [];
    return delta;
  }
}
