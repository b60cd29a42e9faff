// The part of GitHub's API that Gitea has too.
import { z } from 'zod';
import type { ForgeApi } from '../api';
import { callsOf, listOf, requestState, text, time, withLabel } from './common';
import type { Check, Comment, Issue, Person, Request, Target, Tracker } from './tracker';

/** A user who has been deleted is null, and gets a login that nobody can have. */
export const person = z
  .object({ login: z.string(), type: z.string().optional() })
  .nullish()
  .transform((user): Person => ({ login: user?.login ?? '', isBot: user?.type === 'Bot' }));

export const commentFields = { id: z.number(), user: person, body: text, created_at: time };

const item = z
  .object({
    number: z.int(),
    html_url: z.string(),
    title: z.string(),
    body: text,
    user: person,
    labels: listOf(z.object({ name: z.string() })),
    updated_at: time,
  })
  .transform(({ html_url: url, user: author, labels, updated_at: updatedAt, ...rest }) => {
    return { ...rest, url, author, labels: labels.map(({ name }) => name), updatedAt };
  });

const issueState = z
  .object({ state: z.string(), pull_request: z.unknown().optional() })
  .transform(({ state, pull_request }) => ({ isOpen: state === 'open', isRequest: Boolean(pull_request) }));
const issue = item.and(issueState);

/** A review in any other state is pending, dismissed or only asked for. */
export const VERDICTS: Record<string, Comment['verdict']> = {
  APPROVED: 'approval',
  CHANGES_REQUESTED: 'changes',
  REQUEST_CHANGES: 'changes',
  COMMENTED: 'comment',
  COMMENT: 'comment',
};

export const isOurs = (body: string) => body.startsWith('<!-- cyberine ');

export function githubLike(api: ForgeApi) {
  const { get, list, write, defaultBranch } = callsOf(api);
  const requestSchema: z.ZodType<Request> = api.protocol.schema.and(item).and(requestState);
  const shared = {
    defaultBranch,
    labelled: async (label) => withLabel(await list('/issues', listOf(issue), { state: 'open', labels: label }), label),
    changedSince: (since) => list('/issues', listOf(item), { state: 'all', since: since.replace(/\.\d+Z$/, 'Z') }),
    issue: (number) => get(`/issues/${number}`, issue),
    request: (number) => get(`/pulls/${number}`, requestSchema),
    edit: (_target, { id }, body) => write('PATCH', `/issues/comments/${id}`, { body }),
  } satisfies Partial<Tracker>;
  const say = ({ number }: Target, body: string) => write('POST', `/issues/${number}/comments`, { body });
  return { shared, requestSchema, say };
}

export const commentOf = ({ id, user, body, created_at }: z.infer<z.ZodObject<typeof commentFields>>): Comment => ({
  id: String(id),
  author: user,
  body,
  at: created_at,
});

export const stateOf = (word: string): Check['state'] =>
  /^(failure|error|timed_out|startup_failure)$/.test(word)
    ? 'failed'
    : /^(pending|action_required)$/.test(word)
      ? 'running'
      : 'passed';

/**
 * For a forge that tells of no edit: whether the issue's last change is one that no event explains. A stranger could
 * hide an edit behind a comment, or behind our own word that the text is withheld, so on their issue neither counts.
 */
export async function hasUnexplainedChange(
  { author, updatedAt }: Issue,
  labelledAt: string,
  events: Omit<Comment, 'id'>[],
  mayWrite: Tracker['mayWrite'],
): Promise<boolean> {
  if (updatedAt <= labelledAt) return false;
  // Gitea may stamp an issue in the second after its event. Only on a writer's issue is a missed edit a writer's too.
  if (await mayWrite(author)) return !events.some(({ at }) => Math.abs(Date.parse(updatedAt) - Date.parse(at)) <= 1000);
  for (const { at, body, author } of events)
    if (at === updatedAt && !isOurs(body) && (await mayWrite(author))) return false;
  return true;
}
