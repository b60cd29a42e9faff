// GitLab's API on a mock's state. `/~` stands for the project's path, and a route ends with the name of its answer.
import { describedBy } from './description';
import { GITLAB } from './gitlab-description';

const held = describedBy(new Map());
const STATUSES = { failed: 'failed', passed: 'success', running: 'running', cancelled: 'canceled' };
const NOTES = {
  renamed: '<p>changed title from <code class="idiff">a</code> to <code class="idiff">b</code></p>',
  edited: 'changed the description',
  changes: 'requested changes',
  approval: 'approved this merge request',
};

export function gitlab(mock, { name: project, item, addComment, create, update, touch }) {
  const time = (ms) => (ms ? new Date(ms).toISOString() : null);
  const user = (username) => ({ id: Object.keys(mock.users).indexOf(username) + 2, username: username ?? 'ghost' });
  const stateOf = (it) => (it.open ? 'opened' : it.merged ? 'merged' : 'closed');
  const issue = (it) => ({
    id: 1000 + it.number,
    iid: it.number,
    web_url: it.url,
    title: it.title ?? '',
    description: it.body || null,
    author: user(it.by),
    labels: it.labels,
    state: stateOf(it),
    created_at: time(it.createdAt),
    updated_at: time(it.updatedAt),
    closed_at: time(!it.merged && it.closedAt),
  });
  const pull = (it) => ({
    ...issue(it),
    merged_at: time(it.merged && it.closedAt),
    source_branch: it.branch,
    target_branch: it.base,
    source_project_id: it.fork === 'deleted' ? null : it.fork ? 8 : 7,
    target_project_id: 7,
  });
  const note = ({ id, by, body, at, system = false, hidden, thread }) => ({
    ...{ id, author: user(by), body, created_at: time(at), system, internal: Boolean(hidden) },
    ...(thread && {
      resolved: Boolean(thread.resolved),
      position: { new_path: thread.path, old_path: thread.path, new_line: thread.line, old_line: null },
    }),
  });
  function discussions(it) {
    const system = [...it.events, ...it.reviews].flatMap((each) => {
      const body = !each.pending && NOTES[each.kind ?? each.verdict];
      return body ? { ...each, id: each.endId ?? each.id, body, system: true } : [];
    });
    const summaries = it.reviews.filter(({ body, pending }) => body && !pending);
    const notes = [...it.comments.filter(({ review }) => !review?.pending), ...summaries, ...system].sort(
      (a, b) => a.id - b.id,
    );
    const idOf = ({ id, thread }) => String(thread?.id ?? id).padStart(40, 'd');
    return [...new Set(notes.map(idOf))].map((id) => {
      const own = notes.filter((each) => idOf(each) === id);
      return { id, individual_note: !own[0].thread, notes: own.map(note) };
    });
  }
  const filtered = (all, { state = 'all', labels, updated_after = '', source_branch }) =>
    all.filter(
      (it) =>
        ['all', stateOf(it)].includes(state) &&
        (!labels || it.labels.includes(labels)) &&
        time(it.updatedAt) >= updated_after &&
        it.branch === (source_branch ?? it.branch),
    );
  const fieldsOf = ({ title, description }) => ({ title, body: description, draft: title?.startsWith('Draft:') });

  // A commit's pipeline has the id of its first check, and the child pipeline has the next.
  const checksOn = (commit) => [
    ...new Map(mock.checks.filter((it) => it.commit === commit).map((it) => [it.name, it])).values(),
  ];
  const jobsOf = (id) => checksOn(mock.checks[Math.floor(id / 2) - 1].commit).filter((it) => it.log !== undefined);
  const pipelineOf = (sha, more = 0) => ({
    id: 2 * mock.checks.findIndex((it) => it.commit === sha) + 2 + more,
    project_id: 7,
    sha,
    ref: 'main',
    status: 'running',
  });
  const pipelinesOf = (sha) => (checksOn(sha).length > 0 ? [pipelineOf(sha)] : []);
  const job = (it) => ({ id: it.id, name: it.name, status: STATUSES[it.state], allow_failure: Boolean(it.mayFail) });

  const notesOf = (collection, kind) => ({
    [`GET /~/${collection}/{iid}/discussions discussion`]: ({ iid, page }) => page(discussions(item(iid, kind))),
    [`POST /~/${collection}/{iid}/notes note`]: ({ iid, body }) => [201, note(addComment(item(iid, kind), { body }))],
    [`POST /~/${collection}/{iid}/discussions/{id}/notes note`]: ({ iid, id, body }) => {
      const { thread } = item(iid, kind).comments.find((it) => it.thread?.id === +id.replace(/^d+/, '')) ?? {};
      return thread && [201, note(addComment(item(iid, kind), { body, thread }))];
    },
    [`PUT /~/${collection}/{iid}/notes/{id} note`]: ({ iid, id, body }) => {
      const found = touch(item(iid, kind)).comments.find((it) => it.id === +id);
      return found && [200, note(Object.assign(found, { body }))];
    },
    [`DELETE /~/${collection}/{iid}/notes/{id}`]: ({ iid, id }) => {
      const at = item(iid, kind).comments.findIndex((it) => it.id === +id);
      return at < 0 ? undefined : item(iid, kind).comments.splice(at, 1) && [204];
    },
  });
  const routes = {
    'GET /user user': () => [200, user(mock.self)],
    'GET /users user': ({ username }) => [200, mock.users[username] ? [user(username)] : []],
    'GET /~': () => [200, mock.project],
    'GET /~/members/all/{id} member': ({ id }) => {
      const [name, right] = Object.entries(mock.users)[id - 2] ?? [];
      const level = { write: 30, read: 20 }[right];
      return level && [200, { ...user(name), access_level: level }];
    },
    'GET /~/issues issue': (query) => query.page(filtered(mock.issues, query).reverse().map(issue)),
    'GET /~/issues/{iid} issue': ({ iid }) => item(iid, 'issue') && [200, issue(item(iid, 'issue'))],
    'GET /~/issues/{iid}/resource_label_events labelEvent': ({ iid, page }) =>
      page(
        item(iid, 'issue').events.flatMap(({ id, kind, by, at, label }) =>
          label
            ? {
                id,
                user: user(by),
                created_at: time(at),
                label: { name: label },
                action: kind === 'labeled' ? 'add' : 'remove',
              }
            : [],
        ),
      ),
    'GET /~/merge_requests request': (query) => query.page(filtered(mock.pulls, query).map(pull)),
    'POST /~/merge_requests request': (input) =>
      create({ ...fieldsOf(input), branch: input.source_branch, base: input.target_branch }),
    'GET /~/merge_requests/{iid} request': ({ iid }) => item(iid, 'request') && [200, pull(item(iid, 'request'))],
    'PUT /~/merge_requests/{iid} request': (input) => update(item(input.iid, 'request'), fieldsOf(input)),
    ...notesOf('issues', 'issue'),
    ...notesOf('merge_requests', 'request'),
    'GET /~/merge_requests/{iid}/pipelines pipeline': ({ iid, page }) =>
      page(pipelinesOf(mock.tip(item(iid, 'request').branch))),
    'GET /~/pipelines pipeline': ({ sha, page }) => page(pipelinesOf(sha)),
    'GET /~/pipelines/{id}/jobs job': ({ id, page }) =>
      page(
        jobsOf(id)
          .filter((it) => Boolean(it.inChild) === (id % 2 === 1))
          .map(job),
      ),
    'GET /~/pipelines/{id}/bridges bridge': ({ id, page }) =>
      page(
        jobsOf(id)
          .filter((it) => it.inChild && id % 2 === 0)
          .slice(0, 1)
          .map((it) => ({ ...job(it), name: 'trigger', downstream_pipeline: pipelineOf(it.commit, 1) })),
      ),
    'GET /~/repository/commits/{sha}/statuses status': ({ sha, page }) =>
      page(checksOn(sha).map((it) => ({ ...job(it), description: it.description ?? null }))),
    'GET /~/jobs/{id}/trace': ({ id }) => {
      const { log } = mock.checks.find((it) => it.id === +id);
      return log && [200, Buffer.from(log)];
    },
  };

  return {
    root: '/api/v4',
    projectPath: `/projects/${encodeURIComponent(project)}`,
    pages: { issue: '-/issues', request: '-/merge_requests' },
    limits: { title: 255, body: 1_048_576 },
    routes,
    showPull: pull,
    unauthorized: [401, { message: '401 Unauthorized' }],
    invalid: (message) => [422, { message: [message] }],
    duplicate: ({ number }) => [
      409,
      { message: [`Another open merge request already exists for this source branch: !${number}`] },
    ],
    holdAnswer(route, _status, json) {
      const hold = (one) => held.answer(GITLAB[route.split(' ')[2]], one, 'answer');
      return !route.split(' ')[2] ? json : Array.isArray(json) ? json.map(hold) : hold(json);
    },
  };
}
