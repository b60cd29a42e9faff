// A ticket's comments. Each starts with a marker, by which an attempt finds what an earlier one has posted.
import { createHash } from 'node:crypto';
import { pastable } from '../../workflows/contract/names';
import type { Known, Message, Post, Status } from '../../workflows/contract/ticket-activities';
import { Refusal } from '../forges/api';
import { containedMarkdown, inertMarkdown } from '../forges/inert';
import type { Comment, Target } from '../forges/trackers/tracker';
import { scrub } from '../support/secrets';
import { markerIn, markerOf } from './remarks';
import { targetsOf, type Visit } from './visit';

const STATUS = 'status';

export async function tellForge(visit: Visit, input: Known & { posts: Post[]; status: Status }) {
  const { tracker, activity, forge } = visit;
  const self = await tracker.self();
  const targets = targetsOf(visit, input);
  for (const target of targets) {
    const comments = await tracker.comments(target);
    const ofSelf = comments.filter(({ author }) => author.login === self);
    const own = await withoutTwins(visit, target, ofSelf);
    const isLast = target === targets.at(-1);
    for (const { key: unique, thread: id, remarks, quote = '', ...message } of isLast ? input.posts : []) {
      // After a Reset, the same key may come with other words.
      const key = createHash('sha256').update(`${unique} ${message.says} ${quote}`).digest('hex').slice(0, 16);
      if (own.has(key)) continue;
      const words = quote.trim() && inertMarkdown(scrub(quote.trim())).replace(/^/gm, '> ');
      const body = [markerOf(key, remarks), written(message), words].filter(Boolean).join('\n\n');
      await activity.confirm();
      const thread = comments.find((comment) => id !== undefined && comment.thread?.id === id)?.thread;
      // If a thread is gone, or takes no reply, its answer goes into the conversation.
      await tracker.post(target, body, thread).catch((error: unknown) => {
        if (!thread || !(error instanceof Refusal)) throw error;
        return tracker.post(target, body);
      });
    }

    const request = `${forge.kind === 'gitlab' ? '!' : '#'}${input.request?.number ?? ''}`;
    const text = isLast
      ? statusText(activity.workflowId, self, input)
      : `The work is in ${request}, which has its status.`;
    const body = `${markerOf(STATUS)}\n\n${text}`;
    const status = own.get(STATUS);
    if (status?.body.replaceAll('\r', '').trim() === body || !(status ?? isLast)) continue;
    await activity.confirm();
    await (status ? tracker.edit(target, status, body) : tracker.post(target, body));
  }
  return { kind: 'told' } as const;
}

/** Our comments by key. A forge may take the post of a dead pod after its repeat, and the later one is then removed. */
async function withoutTwins({ tracker }: Visit, target: Target, comments: Comment[]): Promise<Map<string, Comment>> {
  const byKey = new Map<string, Comment>();
  for (const comment of comments) {
    const [key] = markerIn(comment) ?? [];
    if (key === undefined) continue;
    if (byKey.has(key)) await tracker.remove(target, comment);
    else byKey.set(key, comment);
  }
  return byKey;
}

const code = (text: string) => containedMarkdown(`\`${text.replaceAll('`', "'")}\``);

const written = ({ says, command }: Message) => inertMarkdown(scrub(says)) + (command ? `\n\n${code(command)}` : '');

function statusText(id: string, self: string, { status, request }: Known & { status: Status }): string {
  const advice = `To have it change something, ask for changes in a review, comment on a line, or mention ${code(`@${self}`)}.`;
  return [
    `**cyberine:** ${written(status)}`,
    `Spent: ${status.spent}. See ${code(`cyberine show ${pastable(id)}`)}.`,
    request && !status.hasEnded && advice,
  ]
    .filter(Boolean)
    .join('\n\n');
}
