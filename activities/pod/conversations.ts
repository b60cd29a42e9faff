import { getHeapStatistics } from 'node:v8';
import type { Client } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import { Conversation, readConversation } from '../../client/history/conversation';
import { linkJournal } from '../../client/history/journal';
import { digest } from '../../client/support/digests';
import type { ModelInput } from '../../workflows/contract/activities';
import type { Message, SummaryMessage } from '../../workflows/contract/messages';
import { sizeOf } from '../model/sizes';
import type { ActivityContext } from '../support/activity-context';

/** Node sizes its heap by the machine's or the container's memory, or by `--max-old-space-size`. */
const SHARE_OF_HEAP = 1 / 3;
const KEEP_MS = 15 * 60_000;
/** An agent that has used its conversation within this time will soon need it again. */
const AT_WORK_MS = 2 * 60_000;

interface Cached {
  runKey: string;
  conversation: Conversation;
  /** Messages that activities have returned, until the workflow says where they belong. */
  offered: Map<string, Message | SummaryMessage>;
  /** The headings that calls of this round have claimed. */
  claimed?: Set<string>;
}

const bytesOf = ({ messages }: Conversation) => messages.reduce((sum, message) => sum + sizeOf(message), 1000);

/** The conversations of the runs on this pod. It is only a cache: history has every message. */
export class Conversations {
  private readonly cache: LRUCache<string, Cached>;

  constructor(
    private readonly client: Client,
    maxBytes = Math.floor(getHeapStatistics().heap_size_limit * SHARE_OF_HEAP),
  ) {
    this.cache = new LRUCache({ maxSize: maxBytes, ttl: KEEP_MS, ttlAutopurge: true, updateAgeOnGet: true });
  }

  /** Keeps a message that an activity is about to return, and gives its digest. */
  offer({ runId }: ActivityContext, message: Message | SummaryMessage): string {
    const id = digest(message);
    this.cache.get(runId)?.offered.set(id, message);
    return id;
  }

  /** True for the first call of a round that asks to show the text under `heading`, unless the model has seen it. */
  claim({ runId }: ActivityContext, heading: string): boolean {
    const cached = this.cache.get(runId);
    if (!cached) return true;
    const claimed = (cached.claimed ??= new Set());
    if (claimed.has(heading)) return false;
    claimed.add(heading);
    return !cached.conversation.messages.some(({ role, content }) => role === 'tool' && content.includes(heading));
  }

  /** The conversation that this model activity is to go on from. */
  async advance(input: ModelInput, activity: ActivityContext): Promise<Conversation> {
    const conversation = this.fromCache(input, activity) ?? (await this.fromHistory(input, activity));
    if (this.cache.has(activity.runId) || this.hasRoomFor(conversation))
      this.keep(activity.runId, input.scope.key, conversation);
    return conversation;
  }

  /** Reads a conversation once for all the pages that are copied from it. */
  async source(runKey: string, { runId }: ActivityContext, read: () => Promise<Conversation>): Promise<Conversation> {
    const conversation = this.cache.get(`source ${runId}`)?.conversation ?? (await read());
    this.keep(`source ${runId}`, runKey, conversation);
    return conversation;
  }

  forget(runKey: string): void {
    for (const [runId, cached] of [...this.cache.entries()]) if (cached.runKey === runKey) this.cache.delete(runId);
  }

  private keep(id: string, runKey: string, conversation: Conversation): void {
    this.cache.set(id, { runKey, conversation, offered: new Map() }, { size: bytesOf(conversation) });
  }

  /** Agents take turns, so evicting the oldest conversation would make every turn miss. Only an idle one gives way. */
  private hasRoomFor(conversation: Conversation): boolean {
    const { cache } = this;
    if (cache.calculatedSize + bytesOf(conversation) <= cache.maxSize) return true;
    const [oldest = ''] = cache.rkeys();
    return KEEP_MS - cache.getRemainingTTL(oldest) > AT_WORK_MS;
  }

  private fromCache({ at, fresh, notes = [] }: ModelInput, { runId }: ActivityContext): Conversation | undefined {
    const cached = this.cache.get(runId);
    const conversation = cached?.conversation ?? new Conversation();
    const messages = fresh.flatMap((id) => cached?.offered.get(id) ?? []);
    if (conversation.length !== at || messages.length !== fresh.length) return undefined;
    for (const message of [...messages, ...notes]) conversation.append(message);
    return conversation;
  }

  private async fromHistory({ at, fresh, notes = [] }: ModelInput, activity: ActivityContext): Promise<Conversation> {
    const entries = linkJournal(this.client, { id: activity.workflowId, runId: activity.runId });
    const conversation = await readConversation(entries, ({ activityId }) => activityId === activity.activityId);
    const expected = at + fresh.length + notes.length;
    if (conversation.length === expected) return conversation;
    throw new Error(`History holds ${conversation.length} messages, where the workflow counts ${expected}.`);
  }
}
