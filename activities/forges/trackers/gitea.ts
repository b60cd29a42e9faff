import { z } from 'zod';
import { parseJson } from '../../support/json';
import { type ForgeApi, unlessRefused } from '../api';
import {
  callsOf,
  isSameName,
  listOf,
  oldestFirst,
  paragraphs,
  remembered,
  requestFrom,
  text,
  time,
  under,
  worstOfEach,
} from './common';
import { commentFields, commentOf, githubLike, hasUnexplainedChange, person, stateOf, VERDICTS } from './github-like';
import type { Comment, Person, Tracker } from './tracker';

const ACTIONS_JOB = /(\/actions\/runs\/(\d+))\/jobs\/\d+$/;

const event = z.object({
  ...commentFields,
  type: z.string(),
  review_id: z.number().optional(),
  label: z.object({ name: z.string() }).nullish(),
});
const review = z.object({
  id: z.number(),
  user: person,
  body: text,
  state: z.string(),
  dismissed: z.boolean(),
  comments_count: z.number(),
  submitted_at: time,
});
const lineComment = z.object({
  ...commentFields,
  path: z.string(),
  position: z.number(),
  original_position: z.number(),
  resolver: z.unknown().optional(),
});
const status = z.object({ context: z.string(), status: z.string(), description: text, target_url: text });
const linked = z.object({ id: z.number(), html_url: z.string() });

export function gitea(api: ForgeApi): Tracker {
  const { get, list, write, log, login } = callsOf(api);
  const { shared, requestSchema, say } = githubLike(api);
  const site = `${api.forge.apiUrl.replace(/\/api\/v1$/, '')}/${api.forge.project}`;
  const timeline = (number: number) => list(`/issues/${number}/timeline`, listOf(event), {}, true);
  // Gitea tells only an administrator what another user may do, and leaves out what teams may do even then.
  const writers = remembered(() => get('/assignees', listOf(person)));
  const mayWrite = async ({ login }: Person) => (await writers()).some((writer) => isSameName(writer.login, login));

  /** The times of the text's versions, latest first. They are not in the API, so only a public repository has them. */
  async function versionsOf(number: number): Promise<string[] | undefined> {
    const page = await api.readPublic(`${site}/issues/${number}/content-history/list?comment_id=0`);
    const name = z
      .string()
      .transform((html) => /datetime="(\d{4}-[\d:TZ+-]+)"/.exec(html)?.[1])
      .pipe(time);
    const versions = z.object({ results: listOf(z.object({ name })).nonoptional() }).safeParse(parseJson(page)).data;
    return versions?.results.map((version) => version.name);
  }

  async function reviewsOf(number: number): Promise<Comment[]> {
    const reviews = (await list(`/pulls/${number}/reviews`, listOf(review), {}, true)).filter(
      (it) => VERDICTS[it.state],
    );
    const events = reviews.length > 0 ? await timeline(number) : [];
    const eventOf = (type: string, id: number) => events.find((it) => it.type === type && it.review_id === id);
    const found: Comment[] = [];
    for (const { id, user: author, body, state, dismissed, comments_count, submitted_at } of reviews) {
      // Gitea also calls a review dismissed once its author has given another verdict, and such a review still stands.
      const since = reviews.filter((it) => it.id >= id && it.user.login === author.login);
      if (dismissed && since.some((it) => eventOf('dismiss_review', it.id))) continue;
      // `submitted_at` is the time at which the review was begun.
      const sent = eventOf('review', id) ?? { id: Infinity, created_at: submitted_at };
      const verdict = VERDICTS[state];
      if (body || verdict !== 'comment') found.push({ id: `r${id}`, author, body, at: sent.created_at, verdict });
      const lines = comments_count > 0 ? await get(`/pulls/${number}/reviews/${id}/comments`, listOf(lineComment)) : [];
      for (const it of lines.sort((a, b) => a.id - b.id)) {
        const isResolved = lines.some((other) => other.resolver && threadIdOf(other) === threadIdOf(it));
        const thread = {
          id: threadIdOf(it),
          path: it.path,
          line: it.position || it.original_position || undefined,
          isResolved,
        };
        // A reply in the browser is added to the review that it answers, whoever has written it.
        found.push({
          ...commentOf(it),
          id: `r${id}-${it.id}`,
          thread,
          ...(it.id < sent.id && { verdict, at: sent.created_at }),
        });
      }
    }
    return found;
  }

  /** A job's address has other numbers than its ids, and only the repository's owner may list the runs to find those. */
  async function logOf(commit: string, address: string): Promise<string | undefined> {
    const [page, runPage = '', number] = ACTIONS_JOB.exec(address) ?? [];
    if (!page) return undefined;
    const runs = await get(`/actions/runs?head_sha=${commit}`, under('workflow_runs', linked)).catch(unlessRefused);
    const runId = runs?.find(({ html_url }) => html_url.endsWith(runPage))?.id ?? number;
    const jobs = await list(`/actions/runs/${runId}/jobs`, under('jobs', linked)).catch(unlessRefused);
    const job = jobs?.find(({ html_url }) => html_url.endsWith(page));
    return job ? log(`/actions/jobs/${job.id}/logs`) : api.readPublic(`${site}${page}/logs`);
  }

  return {
    ...shared,
    self: remembered(() => login(person)),
    mayWrite,
    async labelling(issue, label) {
      const events = await timeline(issue.number);
      const set = events.findLast((it) => it.type === 'label' && it.body === '1' && isSameName(it.label?.name, label));
      if (!set) return undefined;
      const { user: by, created_at: at } = set;
      if (events.some(({ type, id }) => type === 'change_title' && id > set.id)) return { by, at, isEdited: true };
      // The oldest version is the text with which the issue was opened.
      const isEdited = (await versionsOf(issue.number))?.slice(0, -1).some((editedAt) => editedAt >= at);
      return { by, at, isEdited: isEdited ?? (await hasUnexplainedChange(issue, at, events.map(commentOf), mayWrite)) };
    },
    async requestOf(branch) {
      // Gitea cannot filter by branch, so of the closed requests only the latest are read.
      const open = requestFrom(branch, await list('/pulls', listOf(requestSchema), api.protocol.listQuery(branch)));
      return (
        open ?? requestFrom(branch, await get('/pulls?state=all&sort=recentupdate&limit=50', listOf(requestSchema)))
      );
    },
    async comments({ kind, number }) {
      const said = await get(`/issues/${number}/comments`, listOf(z.object(commentFields)));
      return oldestFirst([...said.map(commentOf), ...(kind === 'request' ? await reviewsOf(number) : [])]);
    },
    async checks(commit) {
      const statuses = await list(`/commits/${commit}/status`, under('statuses', status), {}, true);
      return worstOfEach(
        statuses.map(({ context, status, description, target_url }) => ({
          // Actions add the event to a job's name, and give a cancelled job the status of a failure.
          name: context.replace(/ \((push|pull_request\w*)\)$/, ''),
          state: description === 'Has been cancelled' ? 'passed' : stateOf(status),
          output: async () => paragraphs([description, await logOf(commit, target_url)]),
        })),
      );
    },
    post(target, body, thread) {
      if (!thread) return say(target, body);
      const comments = [
        { path: thread.path, body, [thread.id.startsWith('old') ? 'old_position' : 'new_position']: thread.line },
      ];
      return write('POST', `/pulls/${target.number}/reviews`, { event: 'COMMENT', comments });
    },
    remove: ({ number }, { id, thread }) =>
      write('DELETE', thread ? `/pulls/${number}/reviews/${parseInt(id.slice(1))}` : `/issues/comments/${id}`),
  };
}

/** Gitea has no id for a thread. A comment keeps its line's number whatever is pushed later. */
const threadIdOf = ({ path, position, original_position }: z.infer<typeof lineComment>) =>
  `${position ? `new-${position}` : `old-${original_position}`}-${path}`;
