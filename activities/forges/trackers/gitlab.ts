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
  requestState,
  text,
  time,
  unlessMissing,
  withLabel,
  worstOfEach,
} from './common';
import type { Check, Comment, Person, Request, Target, Tracker } from './tracker';

const DEVELOPER = 30;
/** The author of a note does not say whether it is a bot, but GitLab names the users of its tokens like this. */
const BOT = /^((project|group)_\d+_bot|service_account_)/;
/** An edit that also ticks a box leaves only the note about the box. */
const EDIT_NOTE = /^(<\w+>)*(changed (the )?(title|description)|marked the (task|checklist item))/;
const VERDICTS: Record<string, Comment['verdict']> = {
  'approved this merge request': 'approval',
  'requested changes': 'changes',
};
/** Nothing ties a review's notes to its verdict, but they are all written at the moment when it is sent. */
const REVIEW_SPAN_MS = 5000;

const person = z
  .object({ id: z.number(), username: z.string() })
  .nullish()
  .transform((user): Person => ({ login: user?.username ?? '', id: user?.id }));
const item = z
  .object({
    iid: z.int(),
    web_url: z.string(),
    title: z.string(),
    description: text,
    author: person,
    labels: listOf(z.string()),
    updated_at: time,
  })
  .transform(({ iid: number, web_url: url, description: body, updated_at: updatedAt, ...rest }) => {
    return { ...rest, number, url, body, updatedAt };
  });
const issue = item.and(
  z.object({ state: z.string() }).transform(({ state }) => ({ isOpen: state === 'opened', isRequest: false })),
);
const labelEvent = z.object({
  action: z.string(),
  user: person,
  created_at: time,
  label: z.object({ name: z.string() }).nullish(),
});
const [number, flag] = [z.number().nullish(), z.boolean().nullish()];
const position = z.object({ new_path: text, old_path: text, new_line: number, old_line: number }).nullish();
const note = z.object({
  id: z.number(),
  author: person,
  body: text,
  created_at: time,
  system: flag,
  internal: flag,
  resolved: flag,
  position,
});
const discussion = z.object({ id: z.string(), individual_note: z.boolean(), notes: z.array(note) });
const pipeline = z.object({ id: z.number(), project_id: number, sha: text, ref: text, status: z.string() });
/** A job, the trigger of another pipeline, or the status from an outside service. */
const job = z.object({
  id: z.number(),
  name: z.string(),
  status: z.string(),
  allow_failure: flag,
  failure_reason: text,
  description: text,
  downstream_pipeline: pipeline.nullish(),
});

const pathOf = ({ kind, number }: Target) => `/${kind === 'issue' ? 'issues' : 'merge_requests'}/${number}`;

export function gitlab(api: ForgeApi): Tracker {
  const { get, list, write, log, login, defaultBranch } = callsOf(api);
  const requestSchema: z.ZodType<Request> = api.protocol.schema.and(item).and(requestState);
  const discussions = (target: Target) => list(`${pathOf(target)}/discussions`, listOf(discussion));
  const memberOf = remembered((id) =>
    get(`/members/all/${id}`, z.object({ access_level: z.number() })).catch(unlessMissing),
  );
  const idOf = remembered(async (login) => {
    const path = `/users?username=${encodeURIComponent(login)}`;
    return (await api.call({ purpose: 'find a user', path, schema: listOf(person) })).value[0]?.id;
  });

  /** The commit's latest pipeline. A request's may have run on a merge of the commit with its base. */
  async function pipelineOf(commit: string, request?: Request) {
    const path = request ? `/merge_requests/${request.number}/pipelines` : `/pipelines?sha=${commit}`;
    // A project whose CI is turned off refuses.
    const all = ((await get(path, listOf(pipeline)).catch(unlessRefused)) ?? []).sort((a, b) => b.id - a.id);
    const [last] = all;
    const isMerge = last && /^refs\/merge-requests\/\d+\/(merge|train)$/.test(last.ref);
    const merge = isMerge
      ? await get(`/repository/commits/${last.sha}`, z.object({ parent_ids: z.array(z.string()) }))
      : undefined;
    return merge?.parent_ids.includes(commit) ? last : all.find(({ sha }) => sha === commit);
  }

  async function checksOf({ id, project_id, status }: z.infer<typeof pipeline>): Promise<Check[]> {
    const jobs = await list(`/pipelines/${id}/jobs`, listOf(job));
    const checks = jobs.map((it) => checkOf(it, () => log(`/jobs/${it.id}/trace`)));
    for (const trigger of (await list(`/pipelines/${id}/bridges`, listOf(job)).catch(unlessMissing)) ?? []) {
      const child = trigger.downstream_pipeline;
      const inner = child && child.project_id === project_id ? await checksOf(child) : [checkOf(trigger)];
      checks.push(...inner.map((check) => (trigger.allow_failure ? { ...check, state: 'passed' as const } : check)));
    }
    if (checks.length > 0) return checks;
    // A pipeline whose file is not valid has no job.
    const errors = async () => (await get(`/pipelines/${id}`, z.object({ yaml_errors: text }))).yaml_errors;
    return [checkOf(job.parse({ id, name: 'pipeline', status }), errors)];
  }

  return {
    self: remembered(() => login(person)),
    async mayWrite({ login, id: given }) {
      const id = login === '' || BOT.test(login) ? undefined : (given ?? (await idOf(login)));
      return id !== undefined && ((await memberOf(String(id)))?.access_level ?? 0) >= DEVELOPER;
    },
    defaultBranch,
    labelled: async (label) =>
      withLabel(await list('/issues', listOf(issue), { state: 'opened', labels: label }), label),
    changedSince: async (updated_after) => [
      ...(await list('/issues', listOf(item), { updated_after })),
      ...(await list('/merge_requests', listOf(item), { updated_after })),
    ],
    issue: (number) => get(`/issues/${number}`, issue),
    async labelling({ number }, label) {
      const events = await list(`/issues/${number}/resource_label_events`, listOf(labelEvent));
      const set = events.findLast((it) => it.action === 'add' && isSameName(it.label?.name, label));
      if (!set) return undefined;
      const notes = (await discussions({ kind: 'issue', number })).flatMap((it) => it.notes);
      const isEdited = notes.some((it) => it.system && it.created_at >= set.created_at && EDIT_NOTE.test(it.body));
      return { by: set.user, at: set.created_at, isEdited };
    },
    request: (number) => get(`/merge_requests/${number}`, requestSchema),
    requestOf: async (branch) =>
      requestFrom(branch, await list('/merge_requests', listOf(requestSchema), { source_branch: branch })),
    comments: async (target) => commentsOf(await discussions(target)),
    async checks(commit, request) {
      const latest = await pipelineOf(commit, request);
      const own = latest ? await checksOf(latest) : [];
      // These include the jobs, without their logs.
      const statuses = (await list(`/repository/commits/${commit}/statuses`, listOf(job)).catch(unlessRefused)) ?? [];
      const outside = latestOfEach(statuses, (it) => it.name).filter((it) => !own.some(({ name }) => name === it.name));
      // The statuses of outside services make up a pipeline that has no job either.
      const kept = own.filter(({ name }) => name !== 'pipeline' || outside.length === 0);
      return worstOfEach([...kept, ...outside.map((it) => checkOf(it, () => log(`/jobs/${it.id}/trace`)))]);
    },
    post: (target, body, thread) =>
      write('POST', `${pathOf(target)}${thread ? `/discussions/${thread.id}` : ''}/notes`, { body }),
    edit: (target, { id }, body) => write('PUT', `${pathOf(target)}/notes/${id}`, { body }),
    remove: (target, { id }) => write('DELETE', `${pathOf(target)}/notes/${id}`),
  };
}

function commentsOf(discussions: z.infer<typeof discussion>[]): Comment[] {
  const verdicts = discussions.flatMap(({ notes }) => notes).filter(({ system, body }) => system && VERDICTS[body]);
  const comments = discussions.flatMap(({ id, individual_note, notes }) => {
    const { position: on, resolved } = notes[0] ?? {};
    const thread = {
      id,
      path: [on?.new_path, on?.old_path].find(Boolean),
      line: on?.new_line ?? on?.old_line ?? undefined,
      isResolved: Boolean(resolved),
    };
    // An internal note is hidden from some who can read the request, where a run's task is shown.
    return notes.flatMap(({ id, author, body, created_at: at, system, internal }) => {
      if (system) return VERDICTS[body] ? { id: String(id), author, body: '', at, verdict: VERDICTS[body] } : [];
      const sent = verdicts.find(
        (it) => it.author.id === author.id && it.id > id && Date.parse(it.created_at) - Date.parse(at) < REVIEW_SPAN_MS,
      );
      const verdict = sent && VERDICTS[sent.body];
      return internal
        ? []
        : { id: String(id), author, body, at, verdict, thread: individual_note ? undefined : thread };
    });
  });
  return oldestFirst(comments);
}

function checkOf(
  { name, status, allow_failure, failure_reason, description }: z.infer<typeof job>,
  log?: () => Promise<string>,
): Check {
  const isHarmless = allow_failure === true || /^(success|skipped|cancel\w+)$/.test(status);
  return {
    name,
    state: isHarmless ? 'passed' : status === 'failed' ? 'failed' : 'running',
    output: async () => paragraphs([description, failure_reason, await log?.()]),
  };
}
