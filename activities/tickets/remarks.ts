// Which comments a ticket reads, and what each of them can set off. No model takes part in that.
import { type Known, WEIGHT } from '../../workflows/contract/ticket-activities';
import { withoutCode } from '../forges/inert';
import { asShown } from '../forges/shown';
import type { Comment } from '../forges/trackers/tracker';
import { scrub } from '../support/secrets';
import { targetsOf, type Visit } from './visit';

/** Starts each comment of ours. After its key come the ids of the comments that it answers. */
export const markerOf = (key: string, answered: string[] = []) => `<!-- cyberine ${[key, ...answered].join(' ')} -->`;
const MARKER = /^<!-- cyberine ([\w -]+) -->/;
export const markerIn = ({ body }: Comment) => MARKER.exec(body)?.[1]?.split(' ');

/** A comment that has no other words than these is thanks or praise. One that is taken for more only costs a run. */
const PRAISE =
  /^(lgtm|thanks?|thx|ty|nice(ly)?|great|good|perfect|excellent|awesome|neat|cool|love|ship|approved|well)$/;
const FILLER =
  /^(a|all|done|for|here|i|is|it|job|look(s|ing)|lot|me|much|now|one|really|s|so|that|the|this|to|very|work|you)$/;
/** Emoji, and nouns that in another place may be orders, as in "Fix this, thanks". */
const NO_ORDER = /:[\w+-]+:|\+1|(?<=\b(the|this|that|nice|good|great) )(catch|change|fix)\b(?! (it|th))/g;

export interface Remark extends Comment {
  text: string;
  weight: number;
}

/**
 * The writers' comments that are neither `done` nor answered, and the ids of those that are of no more use. With
 * `isFirst`, what was said on the issue before its request was opened went into that request.
 */
export async function readRemarks(visit: Visit, known: Pick<Known, 'request'>, done: string[], isFirst = false) {
  const { tracker } = visit;
  const openedAt = known.request?.createdAt;
  const all: (Comment & { isTask: boolean })[] = [];
  for (const target of targetsOf(visit, known)) {
    const isTask = (at: string) => target.kind === 'issue' && (openedAt === undefined || at <= openedAt);
    all.push(...(await tracker.comments(target)).map((comment) => ({ ...comment, isTask: isTask(comment.at) })));
  }
  const self = all.length > 0 ? await tracker.self() : '';
  const ours = new Set<Comment>(all.filter((comment) => comment.author.login === self && markerIn(comment)));
  const closed = new Set([...done, ...[...ours].flatMap((comment) => [comment.id, ...(markerIn(comment) ?? [])])]);

  const found = { remarks: [] as Remark[], done: [] as string[], all, ours };
  for (const [at, comment] of all.entries()) {
    const { id, author, thread, isTask } = comment;
    if (closed.has(id) || thread?.isResolved) continue;
    const isOwn = (other: Comment) => other.author.login === author.login && !ours.has(other);
    // An approval takes back what its author had asked for.
    const hasApproved = !isTask && all.slice(at).some((other) => other.verdict === 'approval' && isOwn(other));
    const verdict = hasApproved ? 'approval' : comment.verdict;
    const isRead = !markerIn(comment) && !(isFirst && isTask && openedAt) && (await tracker.mayWrite(author));
    const text = isRead ? scrub(asShown(comment.body)).trim() : '';
    if (!isRead || (!text && verdict !== 'changes')) {
      found.done.push(id);
      continue;
    }
    const partner = thread && all.slice(0, at).findLast((other) => other.thread?.id === thread.id && !isOwn(other));
    const isToUs = thread ? !partner || ours.has(partner) || !(await tracker.mayWrite(partner.author)) : isTask;
    found.remarks.push({ ...comment, text, weight: await weigh(visit, { text, verdict, isToUs, self }) });
  }
  return found;
}

/** `isToUs`: by its place, a comment is meant for the agent. */
async function weigh(
  { tracker }: Visit,
  { text, verdict, isToUs, self }: Pick<Remark, 'text' | 'verdict'> & { isToUs: boolean; self: string },
): Promise<number> {
  if (verdict === 'changes') return WEIGHT.request;
  const said = withoutCode(text)
    .replace(/^ *>.*/gm, '')
    .trim();
  const mention = /(?<![\w/.@-])@(\w(?:[\w.-]*\w)?)(?:\[bot\])?/g;
  const mentioned = [...said.matchAll(mention)].map(([, login = '']) => login.toLowerCase());
  const namesUs = mentioned.some((login) => [self.toLowerCase().replace(/\[bot\]$/, ''), 'cyberine'].includes(login));
  if (!namesUs) {
    if (verdict === 'approval' || (said.startsWith('@') && mentioned.length > 0)) return WEIGHT.aside;
    for (const login of new Set(mentioned.slice(0, 5))) if (await tracker.mayWrite({ login })) return WEIGHT.aside;
  }
  if (text === withoutCode(text) && isPraise(said.replace(mention, '').toLowerCase(), text)) return WEIGHT.answer;
  return namesUs || isToUs ? WEIGHT.request : WEIGHT.word;
}

function isPraise(said: string, whole: string): boolean {
  const words = said.replace(NO_ORDER, '').match(/[\p{L}\p{N}]+|\?/gu) ?? [];
  if (words.length === 0) return /\p{Extended_Pictographic}|:[\w+-]+:|\+1/u.test(whole);
  return words.some((word) => PRAISE.test(word)) && words.every((word) => PRAISE.test(word) || FILLER.test(word));
}
