// GitHub's API on a mock's state. `/~` stands for the project's path. github.jsonl describes each route and query.
import { readFileSync } from 'node:fs';
import { describedBy } from './description';

const lines = readFileSync(`${__dirname}/github.jsonl`, 'utf8').trim().split('\n');
const description = new Map(lines.map((line) => JSON.parse(line)));
const held = describedBy(description);
const STATES = { changes: 'CHANGES_REQUESTED', approval: 'APPROVED', comment: 'COMMENTED' };
const CONCLUSIONS = { failed: 'failure', passed: 'success', running: null, cancelled: 'cancelled' };

export function github(mock, { name: project, url, item, addComment, create, update, touch }) {
  const time = (ms) => (ms ? new Date(ms).toISOString().replace(/\.\d+/, '') : null);
  const user = (login) => (login ? { login, type: login.endsWith('[bot]') ? 'Bot' : 'User' } : null);
  const common = (it) => ({
    number: it.number,
    node_id: `PR_${it.number}`,
    html_url: it.url,
    title: it.title ?? '',
    body: it.body || null,
    user: user(it.by),
    labels: it.labels.map((name) => ({ name })),
    state: it.open ? 'open' : 'closed',
    created_at: time(it.createdAt),
    updated_at: time(it.updatedAt),
    closed_at: time(it.closedAt),
  });
  const issue = (it) => ({ ...common(it), pull_request: it.branch && { html_url: it.url } });
  const pull = (it) => ({
    ...common(it),
    draft: it.draft,
    merged_at: time(it.merged && it.closedAt),
    head: { ref: it.branch, repo: { full_name: it.fork ? `${project}-${it.fork}` : project } },
    base: { ref: it.base, repo: { full_name: project } },
  });
  const comment = (it) => ({
    id: it.id,
    node_id: `C_${it.id}`,
    user: user(it.by),
    body: it.body,
    created_at: time(it.at),
  });
  const onLine = (it) => ({
    ...comment(it),
    path: it.thread.path,
    line: it.thread.outdated ? undefined : it.thread.line,
    original_line: it.thread.line,
    in_reply_to_id: it.thread.id === it.id ? undefined : it.thread.id,
    pull_request_review_id: it.review.id,
  });
  const nodes = (all) => ({ nodes: all.map((it) => ({ id: `C_${it.id}`, isMinimized: Boolean(it.hidden) })) });
  const said = (it) => it.comments.filter(({ thread }) => !thread);
  const jobs = (commit) => mock.checks.filter((it) => it.commit === commit && it.log !== undefined);
  const job = (it) => ({
    id: it.id,
    name: it.name,
    status: it.state === 'running' ? 'in_progress' : 'completed',
    conclusion: CONCLUSIONS[it.state],
  });
  const inState =
    (state = 'open') =>
    (it) =>
      state === 'all' || (state === 'open') === it.open;
  const holder = (id) => [...mock.issues, ...mock.pulls].find((it) => it.comments.some((each) => each.id === +id));
  const remove = ({ comment_id }) => {
    const it = holder(comment_id);
    if (it) it.comments = it.comments.filter(({ id }) => id !== +comment_id);
    return it && [204];
  };
  const refused = [403, { message: 'Resource not accessible by integration' }];
  const invalid = (message) => [422, { message: 'Validation Failed', errors: [{ code: 'custom', message }] }];

  const routes = {
    'GET /user': () => (mock.self.endsWith('[bot]') ? refused : [200, user(mock.self)]),
    // Tests set default_branch, archived, private, has_pull_requests and permissions, with pull and push.
    'GET /~': () => [200, mock.project],
    'GET /~/collaborators/{username}/permission': ({ username }) =>
      mock.users[username] && [
        200,
        { permission: mock.users[username] === 'write' ? 'write' : 'read', user: user(username) },
      ],
    'GET /~/issues': ({ state, labels, since, page }) => {
      const found = [...mock.issues, ...mock.pulls].filter(inState(state)).sort((a, b) => b.number - a.number);
      const matches = (it) => (!labels || it.labels.includes(labels)) && (!since || time(it.updatedAt) >= since);
      return page(found.filter(matches).map(issue));
    },
    'GET /~/issues/{issue_number}': ({ issue_number }) => item(issue_number) && [200, issue(item(issue_number))],
    'GET /~/issues/{issue_number}/events': ({ issue_number, page }) =>
      page(
        item(issue_number).events.flatMap(({ id, kind, by, at, label }) => {
          const details = {
            labeled: { label: { name: label } },
            unlabeled: { label: { name: label } },
            renamed: { rename: {} },
          }[kind];
          return details ? { id, event: kind, actor: user(by ?? 'ghost'), created_at: time(at), ...details } : [];
        }),
      ),
    'GET /~/issues/{issue_number}/comments': ({ issue_number, page }) => page(said(item(issue_number)).map(comment)),
    'POST /~/issues/{issue_number}/comments': ({ issue_number, body }) => [
      201,
      comment(addComment(item(issue_number), { body })),
    ],
    'PATCH /~/issues/comments/{comment_id}': ({ comment_id, body }) =>
      holder(comment_id) && [
        200,
        comment(
          Object.assign(
            touch(holder(comment_id)).comments.find(({ id }) => id === +comment_id),
            { body },
          ),
        ),
      ],
    'DELETE /~/issues/comments/{comment_id}': remove,
    'DELETE /~/pulls/comments/{comment_id}': remove,
    // A fork under the same owner passes this filter too.
    'GET /~/pulls': ({ state, head = '', page }) =>
      page(
        mock.pulls
          .filter(inState(state))
          .filter((it) => !head.includes(':') || head === `${project.split('/')[0]}:${it.branch}`)
          .map(pull),
      ),
    'POST /~/pulls': ({ head, base, title, body, draft }) => create({ branch: head, base, title, body, draft }),
    'GET /~/pulls/{pull_number}': ({ pull_number }) => {
      if (!item(pull_number)?.branch) return undefined;
      return [200, pull(item(pull_number))];
    },
    'PATCH /~/pulls/{pull_number}': ({ pull_number, title, body }) => update(item(pull_number), { title, body }),
    'GET /~/pulls/{pull_number}/reviews': ({ pull_number, page }) =>
      page(
        item(pull_number).reviews.map((it) => ({
          ...comment(it),
          created_at: undefined,
          state: it.pending ? 'PENDING' : it.dismissed ? 'DISMISSED' : STATES[it.verdict],
          submitted_at: it.pending ? undefined : time(it.at),
        })),
      ),
    'GET /~/pulls/{pull_number}/comments': ({ pull_number, page }) =>
      page(
        item(pull_number)
          .comments.filter((it) => it.thread)
          .map(onLine),
      ),
    'POST /~/pulls/{pull_number}/comments/{comment_id}/replies': ({ pull_number, comment_id, body }) => {
      const { thread } = item(pull_number).comments.find((it) => it.thread?.id === +comment_id) ?? {};
      return thread && [201, onLine(addComment(item(pull_number), { body, thread }))];
    },
    'GET /~/commits/{ref}/status': ({ ref, page }) => {
      const latest = new Map(
        mock.checks.filter((it) => it.commit === ref && it.log === undefined).map((it) => [it.name, it]),
      );
      const statuses = [...latest.values()].map((it) => ({
        context: it.name,
        state: CONCLUSIONS[it.state] ?? 'pending',
        description: it.description ?? null,
      }));
      return page(statuses, (statuses) => ({ state: 'pending', statuses }));
    },
    'GET /~/commits/{ref}/check-runs': ({ ref, page }) => {
      const run = (it) => ({
        ...job(it),
        check_suite: { id: 1 },
        app: { slug: it.app ?? 'github-actions' },
        output: { summary: it.description ?? null, annotations_count: it.annotation ? 1 : 0 },
      });
      return mock.isFineGrained ? refused : page(jobs(ref).map(run), (check_runs) => ({ check_runs }));
    },
    'GET /~/check-runs/{check_run_id}/annotations': ({ check_run_id, page }) =>
      page([
        {
          path: 'a.js',
          start_line: 3,
          annotation_level: 'failure',
          message: mock.checks.find(({ id }) => id === +check_run_id).annotation,
        },
      ]),
    'GET /~/actions/runs': ({ head_sha, page }) =>
      page(
        jobs(head_sha)
          .slice(0, 1)
          .map(({ id }) => ({ id })),
        (workflow_runs) => ({ workflow_runs }),
      ),
    'GET /~/actions/runs/{run_id}/jobs': ({ run_id, page }) =>
      page(jobs(mock.checks.find(({ id }) => id === +run_id).commit).map(job), (jobs) => ({ jobs })),
    'GET /~/actions/jobs/{job_id}/logs': ({ job_id }) => [302, undefined, { location: `${url}/storage/${job_id}` }],
  };

  function dataOf(query, { id, number }) {
    if (query.includes('viewer')) return { viewer: { login: mock.self } };
    const [mutation] = /convertPullRequestToDraft|markPullRequestReadyForReview/.exec(query) ?? [];
    const it = item(number ?? id.slice(3));
    if (mutation) return { [mutation]: { pullRequest: { isDraft: (it.draft = mutation.startsWith('convert')) } } };
    const threads = [...new Set(it.comments.flatMap(({ thread }) => thread ?? []))].map((thread) => ({
      isResolved: Boolean(thread.resolved),
      comments: nodes(it.comments.filter((each) => each.thread === thread)),
    }));
    const own = it.branch
      ? { reviews: nodes(it.reviews), reviewThreads: { nodes: threads } }
      : { lastEditedAt: time(it.events.findLast(({ kind }) => kind === 'edited')?.at) };
    return { repository: { item: { comments: nodes(said(it)), ...own } } };
  }

  return {
    root: '/api/v3',
    projectPath: `/repos/${project}`,
    pages: { issue: 'issues', request: 'pull' },
    limits: { title: 256, body: 65_536 },
    routes,
    showPull: pull,
    unauthorized: [401, { message: 'Bad credentials' }],
    invalid,
    duplicate: ({ branch }) => invalid(`A pull request already exists for ${project.split('/')[0]}:${branch}.`),
    graphql({ query, variables }) {
      const schema = description.get(query.replace(/\s+/g, ''));
      if (!schema) throw new Error(`github.graphql lacks the query ${query}`);
      return [200, { data: held.answer(schema, dataOf(query, variables), 'data') }];
    },
    holdRequest(route, query, input) {
      const { query: parameters, body } = description.get(route);
      const typed = Object.entries(query).map(([key, value]) => [
        key,
        parameters.properties[key]?.type === 'integer' ? +value : value,
      ]);
      held.request(parameters, Object.fromEntries(typed), 'query');
      if (body) held.request(body, input, 'body');
    },
    holdAnswer(route, status, json) {
      const schema = description.get(route).responses[status];
      if (schema === undefined) throw new Error(`It has no status ${status}.`);
      const answer = schema ? held.answer(schema, json, 'answer') : json;
      // GitHub gives null for a fork that has been deleted, although its description does not allow that.
      for (const { head } of [answer ?? {}].flat()) if (head?.repo.full_name.endsWith('-deleted')) head.repo = null;
      return answer;
    },
  };
}
