import { z } from 'zod';
import { type ForgeApi, unlessRefused } from '../api';
import {
  callsOf,
  isSameName,
  latestOfEach,
  listOf,
  oldestFirst,
  paragraphs,
  remembered,
  requestFrom,
  text,
  time,
  under,
  unlessMissing,
  worstOfEach,
} from './common';
import {
  commentFields,
  commentOf,
  githubLike,
  hasUnexplainedChange,
  isOurs,
  person,
  stateOf,
  VERDICTS,
} from './github-like';
import type { Check, Comment, Person, Tracker } from './tracker';

/** What only GraphQL tells of an issue or a request. */
const DETAILS = `query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { item: issueOrPullRequest(number: $number) {
    ... on Issue { lastEditedAt comments(last: 100) { nodes { id isMinimized } } }
    ... on PullRequest {
      comments(last: 100) { nodes { id isMinimized } }
      reviews(last: 100) { nodes { id isMinimized } }
      reviewThreads(last: 100) { nodes { isResolved comments(first: 100) { nodes { id isMinimized } } } }
    }
  } }
}`;
const nodesOf = <Value>(node: z.ZodType<Value>) => under('nodes', node).default([]);
const hidable = nodesOf(z.object({ id: z.string(), isMinimized: z.boolean() }));
const reviewThreads = nodesOf(z.object({ isResolved: z.boolean(), comments: hidable }));
const item = z.object({ lastEditedAt: time.nullish(), comments: hidable, reviews: hidable, reviewThreads });

const event = z.object({
  event: z.string(),
  actor: person,
  created_at: time,
  label: z.object({ name: text }).optional(),
});
const comment = z.object({ ...commentFields, node_id: text });
const review = comment.omit({ created_at: true }).extend({ state: z.string(), submitted_at: time.nullish() });
const number = z.number().nullish();
const lineComment = comment.extend({
  path: z.string(),
  line: number,
  original_line: number,
  in_reply_to_id: number,
  pull_request_review_id: number,
});
const status = z.object({ context: z.string(), state: z.string(), description: text });
/** A check run, or a job of Actions, which has the id of its check run. */
const run = z.object({
  id: z.number(),
  name: z.string(),
  conclusion: z.string().nullish(),
  check_suite: z.object({ id: z.number() }).nullish(),
  app: z.object({ slug: text }).nullish(),
  output: z.object({ title: text, summary: text, text, annotations_count: number }).optional(),
});
const annotation = z.object({ path: z.string(), start_line: number, annotation_level: text, message: text });

function inThread(it: z.infer<typeof lineComment>) {
  const line = it.line ?? it.original_line ?? undefined;
  const thread = { id: String(it.in_reply_to_id ?? it.id), path: it.path, line, isResolved: false };
  return { ...commentOf(it), id: `t${it.id}`, node: it.node_id, thread };
}

export function github(api: ForgeApi): Tracker {
  const { get, list, write, log, login } = callsOf(api);
  const { shared, requestSchema, say } = githubLike(api);
  const conversation = (number: number) => list(`/issues/${number}/comments`, listOf(comment));
  const permissionOf = remembered((login) =>
    get(`/collaborators/${encodeURIComponent(login)}/permission`, z.object({ permission: z.string() })).catch(
      unlessMissing,
    ),
  );
  const mayWrite = async ({ login, isBot }: Person) =>
    login !== '' && !isBot && /^(admin|maintain|write)$/.test((await permissionOf(login))?.permission ?? '');

  async function detailsOf(number: number) {
    const [owner, name] = api.forge.project.split('/');
    const schema = z.object({ repository: z.object({ item }) });
    return (await api.graphql('show edits and hidden comments', DETAILS, { owner, name, number }, schema))?.repository
      .item;
  }

  async function reviewsOf(number: number): Promise<(Comment & { node: string })[]> {
    const readReviews = () => list(`/pulls/${number}/reviews`, listOf(review));
    let reviews = await readReviews();
    const lines = await list(`/pulls/${number}/comments`, listOf(lineComment));
    // A review that was sent between the two calls would be seen only in part.
    const isKnown = (reviewId: number) => reviews.some(({ id }) => id === reviewId);
    if (!lines.every((it) => isKnown(it.pull_request_review_id ?? 0))) reviews = await readReviews();
    const loose = lines.filter((it) => !isKnown(it.pull_request_review_id ?? 0)).map(inThread);
    const sent = reviews.flatMap(({ id, node_id: node, user: author, body, state, submitted_at: at }) => {
      const verdict = VERDICTS[state];
      if (!at || !verdict) return [];
      const own = lines
        .filter((it) => it.pull_request_review_id === id)
        .map((it) => ({ ...inThread(it), at, verdict }));
      return body || verdict !== 'comment' ? [{ id: `r${id}`, node, author, body, at, verdict }, ...own] : own;
    });
    return [...loose, ...sent];
  }

  /** A fine-grained token may not read check runs, but it may read the jobs of Actions. */
  async function runsOf(commit: string) {
    const runs = await list(`/commits/${commit}/check-runs`, under('check_runs', run)).catch(unlessRefused);
    if (runs) return latestOfEach(runs, ({ name, check_suite }) => `${check_suite?.id} ${name}`);
    const workflows = await list('/actions/runs', under('workflow_runs', z.object({ id: z.number() })), {
      head_sha: commit,
    });
    return (await Promise.all(workflows.map(({ id }) => list(`/actions/runs/${id}/jobs`, under('jobs', run))))).flat();
  }

  async function outputOf({ id, app, output }: z.infer<typeof run>): Promise<string> {
    const notes = output?.annotations_count
      ? await get(`/check-runs/${id}/annotations?per_page=50`, listOf(annotation)).catch(unlessRefused)
      : [];
    const lines = notes?.map((it) => `${it.path}:${it.start_line}: ${it.annotation_level}: ${it.message}`).join('\n');
    const trace = !app || app.slug === 'github-actions' ? await log(`/actions/jobs/${id}/logs`) : '';
    return paragraphs([output?.title, output?.summary, output?.text, lines, trace]);
  }

  return {
    ...shared,
    self: remembered(() =>
      login(person).catch(async (error: unknown) => {
        // An App's token has no user. Its comments bear the App's name with `[bot]`.
        unlessRefused(error);
        const schema = z.object({ viewer: person });
        const data = await api.graphql("name the token's owner", '{ viewer { login } }', {}, schema);
        if (!data) throw error;
        return data.viewer.login.replace(/(\[bot\])?$/, '[bot]');
      }),
    ),
    mayWrite,
    async labelling(issue, label) {
      const events = await list(`/issues/${issue.number}/events`, listOf(event));
      const set = events.findLast((it) => it.event === 'labeled' && isSameName(it.label?.name, label));
      if (!set) return undefined;
      const { actor: by, created_at: at } = set;
      if (events.slice(events.indexOf(set)).some((it) => it.event === 'renamed')) return { by, at, isEdited: true };
      const details = await detailsOf(issue.number);
      if (details) return { by, at, isEdited: (details.lastEditedAt ?? '') >= at };
      const said = (await conversation(issue.number)).map(commentOf);
      const done = events.map(({ actor, created_at }) => ({ author: actor, body: '', at: created_at }));
      return { by, at, isEdited: await hasUnexplainedChange(issue, at, [...said, ...done], mayWrite) };
    },
    async requestOf(branch) {
      const query = { ...api.protocol.listQuery(branch), state: 'all' };
      return requestFrom(branch, await list('/pulls', listOf(requestSchema), query));
    },
    async comments({ kind, number }) {
      const said = (await conversation(number)).map((it) => ({ ...commentOf(it), node: it.node_id }));
      const all = [...said, ...(kind === 'request' ? await reviewsOf(number) : [])];
      const details = all.every(({ body }) => isOurs(body)) ? undefined : await detailsOf(number);
      const { comments = [], reviews = [], reviewThreads: threads = [] } = details ?? {};
      const hidden = [...comments, ...reviews, ...threads.flatMap((it) => it.comments)].filter((it) => it.isMinimized);
      const resolved = threads.flatMap((it) => (it.isResolved ? it.comments : []));
      for (const { node, thread } of all) if (thread) thread.isResolved = resolved.some(({ id }) => id === node);
      // A comment of ours that was left out would be posted again.
      return oldestFirst(all.filter(({ node, body }) => isOurs(body) || !hidden.some(({ id }) => id === node)));
    },
    async checks(commit) {
      const statuses = await list(`/commits/${commit}/status`, under('statuses', status));
      const runs = await runsOf(commit);
      return worstOfEach([
        ...statuses.map((it): Check => ({
          name: it.context,
          state: stateOf(it.state),
          output: () => Promise.resolve(it.description),
        })),
        ...runs.map((it) => ({
          name: it.name,
          state: stateOf(it.conclusion ?? 'pending'),
          output: () => outputOf(it),
        })),
      ]);
    },
    post: (target, body, thread) =>
      thread ? write('POST', `/pulls/${target.number}/comments/${thread.id}/replies`, { body }) : say(target, body),
    remove: (_target, { id, thread }) =>
      write('DELETE', thread ? `/pulls/comments/${id.slice(1)}` : `/issues/comments/${id}`),
  };
}
