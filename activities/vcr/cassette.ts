import type {
  CassetteEnd,
  CassetteEntry,
  CassetteHeader,
  CassetteLine,
  ModelEntry,
} from '../../client/history/cassette-format';
import { callDigest } from '../../client/support/digests';
import type { Preamble } from '../../workflows/contract/activities';
import type { TreeSettings } from '../../workflows/contract/tree';
import { turnRef } from '../../workflows/contract/names';
import type { ToolCall } from '../../workflows/contract/messages';

/** A request or a call that the cassette has no answer for. */
export interface CassetteMiss {
  type: 'model' | 'tool';
  /** The agent's place in its tree; `''` for the root. */
  position: string;
  key: string;
  agent?: string;
  turn?: number;
  difference: string;
}

export interface CassetteStats {
  /** In the order in which they happened. */
  misses: CassetteMiss[];
  /** Entries that nothing asked for. Any at all means that the run left its recording. */
  unused: { type: 'model' | 'tool'; position: string; key: string; seq: number; turn?: number; name?: string }[];
}

const depthOf = (position: string) => position.split('/').length;

/** A loaded recording, and how far it has been played. Load it again for each replay. */
export class Cassette {
  /** @internal */
  readonly run: CassetteHeader['run'];
  private readonly entries: CassetteEntry[];
  private readonly byKey = new Map<string, CassetteEntry[]>();
  private readonly endings = new Map<string, CassetteEnd>();
  private readonly setups: ModelEntry[];
  private readonly used = new Set<CassetteEntry>();
  private readonly misses: CassetteMiss[] = [];

  /** @internal */
  constructor(header: CassetteHeader, lines: Exclude<CassetteLine, CassetteHeader>[]) {
    this.run = header.run;
    this.entries = lines.filter((line) => line.type !== 'end');
    this.setups = this.modelEntries().filter(({ setup }) => setup);
    for (const line of lines) if (line.type === 'end') this.endings.set(line.position, line);
    for (const entry of this.entries.toSorted((a, b) => a.seq - b.seq)) {
      this.byKey.set(`${entry.position} ${entry.key}`, [...this.candidates(entry.position, entry.key), entry]);
    }
  }

  stats(): CassetteStats {
    const unused = this.entries
      .filter((entry) => !this.used.has(entry))
      .map(({ position, key, seq, ...entry }) =>
        entry.type === 'model'
          ? { type: entry.type, position, key, seq, turn: entry.turn }
          : { type: entry.type, position, key, seq, name: entry.name },
      );
    return { misses: [...this.misses], unused };
  }

  /** @internal Serves the entries of one key in their recorded order. */
  take<Type extends CassetteEntry['type']>(type: Type, position: string, key: string) {
    const entry = this.candidates(position, key).find((found) => found.type === type && !this.used.has(found));
    if (entry) this.used.add(entry);
    return entry as Extract<CassetteEntry, { type: Type }> | undefined;
  }

  /** @internal A turn more or less in its parent gives a subagent another position, where its calls were never made. */
  takeCall(position: string, key: string) {
    if (this.candidates(position, key).length > 0) return this.take('tool', position, key);
    const isSameCall = (entry: CassetteEntry) => entry.key === key && depthOf(entry.position) === depthOf(position);
    const moved = this.entries.find((entry) => isSameCall(entry) && !this.used.has(entry));
    return moved && this.take('tool', moved.position, key);
  }

  /** @internal An error that the same request later got past, as with a key that was replaced, is passed over. */
  takeTurn(position: string, key: string): ModelEntry | undefined {
    const entry = this.take('model', position, key);
    return entry?.error?.fault === 'permanent' ? (this.takeTurn(position, key) ?? entry) : entry;
  }

  /** @internal What history says became of this very call. It may be asked for twice: before a child and after it. */
  takeFinal(position: string, call: ToolCall) {
    const calls = this.candidates(position, callDigest(call)).filter((entry) => entry.type === 'tool');
    const same = calls.filter(({ final }) => final?.callId === call.id);
    const entry = same.find((found) => !this.used.has(found) || found.final?.delegated) ?? same.at(-1);
    if (!entry) return this.endedEarly(position) && { result: undefined, delegated: undefined };
    this.used.add(entry);
    return { result: entry.result, delegated: entry.final?.delegated };
  }

  /** @internal */
  miss(miss: CassetteMiss): void {
    this.misses.push(miss);
  }

  /** @internal */
  ending(position: string): CassetteEnd | undefined {
    return this.endings.get(position);
  }

  /** @internal How the recorded agent ended, if something outside it did that and all its turns have been played. */
  endedEarly(position: string) {
    // A child has no ending of its own when its tree was stopped just as it was to start.
    const { status, error } = this.ending(position) ?? this.ending('') ?? {};
    const early =
      status === 'budget_exceeded' || status === 'failed' || status === 'cancelled' || status === 'terminated';
    return early && !this.nextTurn(position) ? { status, error } : undefined;
  }

  /** @internal What came from outside the conversation, by `turnRef`. */
  interjections(): TreeSettings['interjections'] {
    if (this.run) return this.run.interjections;
    const found: TreeSettings['interjections'] = {};
    const last = new Map<string, ModelEntry>();
    for (const entry of this.modelEntries()) {
      const { position, turn, notices = [] } = entry;
      const before = last.get(position);
      last.set(position, entry);
      // An empty reply leaves no message, so the notices before it end the next request too.
      const wasEmpty = before?.reply && !before.reply.content.trim() && before.reply.toolCalls.length === 0;
      const isAdded = (notice: string) => !(wasEmpty && before.notices?.includes(notice));
      const added = notices.filter(isAdded).map((content) => ({ role: 'user', origin: 'workspace', content }) as const);
      if (added.length > 0) found[turnRef(position, turn)] = added;
    }
    return found;
  }

  /** @internal */
  nextTurn(position: string): ModelEntry | undefined {
    return this.unplayed(position)[0];
  }

  /** @internal */
  unplayed(position: string): ModelEntry[] {
    return this.modelEntries().filter((entry) => entry.position === position && !this.used.has(entry));
  }

  /** @internal */
  setupAt(position: string, turn: number): Preamble | undefined {
    return this.setups.findLast((entry) => entry.position === position && entry.turn <= turn)?.setup;
  }

  /** @internal */
  modelEntries(): ModelEntry[] {
    return this.entries.filter((entry) => entry.type === 'model');
  }

  private candidates(position: string, key: string): CassetteEntry[] {
    return this.byKey.get(`${position} ${key}`) ?? [];
  }
}
