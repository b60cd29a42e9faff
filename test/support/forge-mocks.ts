import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

const PAGE_SIZE = 2;

/** Each API as its documentation describes it. Neither has been compared with the real service. */
const APIS = {
  github: (project) => ({
    root: '/api/v3',
    projectPath: `/repos/${project}`,
    collection: 'pulls',
    updateMethod: 'PATCH',
    limits: { title: 256, body: 65_536 },
    read: ({ head, base, title, body, draft }) => ({ branch: head, base, title, body, draft }),
    // A fork under the same owner passes this filter too.
    matches: (pull, { state = 'open', head = '' }) =>
      (state === 'open') === pull.open && (!head.includes(':') || head === `${project.split('/')[0]}:${pull.branch}`),
    show: ({ number, url, title, body, branch, base, fork, draft }) => ({
      number,
      node_id: `PR_${number}`,
      draft,
      html_url: url,
      title,
      body: body || null,
      head: { ref: branch, repo: fork === 'deleted' ? null : { full_name: fork ? `${project}-fork` : project } },
      base: { ref: base, repo: { full_name: project } },
    }),
    unauthorized: [401, { message: 'Bad credentials' }],
    invalid: (message) => [422, { message: 'Validation Failed', errors: [{ code: 'custom', message }] }],
    duplicate({ branch }) {
      return this.invalid(`A pull request already exists for ${project.split('/')[0]}:${branch}.`);
    },
  }),
  gitlab: (project) => ({
    root: '/api/v4',
    projectPath: `/projects/${encodeURIComponent(project)}`,
    collection: 'merge_requests',
    updateMethod: 'PUT',
    limits: { title: 255, body: 1_048_576 },
    read: ({ source_branch, target_branch, title, description }) => ({
      branch: source_branch,
      base: target_branch,
      title,
      body: description,
      draft: title?.startsWith('Draft:'),
    }),
    matches: (pull, { state, source_branch = pull.branch }) =>
      (state !== 'opened' || pull.open) && source_branch === pull.branch,
    show: ({ number, url, title, body, branch, base, fork }) => ({
      id: 1000 + number,
      iid: number,
      web_url: url,
      title,
      description: body || null,
      source_branch: branch,
      target_branch: base,
      source_project_id: fork === 'deleted' ? null : fork ? 8 : 7,
      target_project_id: 7,
    }),
    unauthorized: [401, { message: '401 Unauthorized' }],
    invalid: (message) => [422, { message: [message] }],
    duplicate: ({ number }) => [
      409,
      { message: [`Another open merge request already exists for this source branch: !${number}`] },
    ],
  }),
};

/**
 * A mock of the pull requests of one project on `github` or `gitlab`, with the branches `main` and `next` as bases.
 *
 * - `forge` is the entry for `publishing.forges`, `env` holds its token, and `repo` is an address on it. It serves no git.
 * - `pulls` are `{ number, url, branch, base, title, body, draft, open, fork }`, and `add(fields)` makes one.
 * - `calls` are the `{ method, path, headers, input }` so far. `project` is what the forge says of the project.
 * - `intercept(call)`, once set, sees each call first. It may answer with `[status, json, headers]`.
 */
export async function startForgeMock(kind, project = 'team/app') {
  const api = APIS[kind](project);
  const token = `${kind}-s3cret-token`;
  const server = createServer(async (request, response) => {
    const { pathname: path, searchParams } = new URL(request.url, url);
    const input = JSON.parse((await text(request)) || '{}');
    const call = { method: request.method, path, headers: request.headers, input };
    mock.calls.push(call);
    const [status, json, headers] = (await mock.intercept?.(call)) ?? answer(call, searchParams, input);
    response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(json));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const host = `127.0.0.1:${server.address().port}`;
  const url = `http://${host}`;
  const pulls = [];

  function add(fields) {
    const number = pulls.length + 1;
    const pull = { number, url: `${url}/${project}/${api.collection}/${number}`, base: 'main', open: true, ...fields };
    pulls.push(pull);
    return pull;
  }

  function answer({ method, path, headers }, query, input) {
    if (headers.authorization !== `Bearer ${token}`) return api.unauthorized;
    const fields = Object.fromEntries(Object.entries(api.read(input)).filter(([, value]) => value !== undefined));
    const tooLong = Object.keys(api.limits).find((name) => fields[name]?.length > api.limits[name]);
    if (tooLong) return api.invalid(`${tooLong} is too long`);
    const collection = `${api.root}${api.projectPath}/${api.collection}`;
    if (method === 'GET' && path === api.root + api.projectPath) return [200, mock.project];
    if (kind === 'github' && path === '/api/graphql') return setDraft(input);
    if (method === 'GET' && path === collection) return list(collection, query);
    if (method === 'POST' && path === collection) return create(fields);
    const pull = pulls.find(({ number }) => path === `${collection}/${number}`);
    if (pull && method === api.updateMethod) return [200, api.show(Object.assign(pull, fields))];
    return [404, { message: 'Not Found' }];
  }

  function setDraft({ query, variables }) {
    const pull = pulls.find(({ number }) => variables.id === `PR_${number}`);
    const mutation = /convertPullRequestToDraft|markPullRequestReadyForReview/.exec(query)?.[0];
    if (!pull || !mutation) return [200, { errors: [{ message: 'Could not resolve to a node' }] }];
    pull.draft = mutation === 'convertPullRequestToDraft';
    return [200, { data: { [mutation]: { pullRequest: { isDraft: pull.draft } } } }];
  }

  function list(path, query) {
    const found = pulls.filter((pull) => api.matches(pull, Object.fromEntries(query)));
    const page = Number(query.get('page') ?? 1);
    query.set('page', page + 1);
    const headers = found.length > page * PAGE_SIZE ? { link: `<${url}${path}?${query}>; rel="next"` } : {};
    return [200, found.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map(api.show), headers];
  }

  function create(fields) {
    if (!fields.title || !fields.branch) return api.invalid('A field is missing');
    if (!['main', 'next'].includes(fields.base)) return api.invalid(`The branch ${fields.base} does not exist`);
    const same = pulls.find((it) => it.open && !it.fork && it.branch === fields.branch && it.base === fields.base);
    return same ? api.duplicate(same) : [201, api.show(add(fields))];
  }

  const tokenEnv = `MOCK_${kind.toUpperCase()}_TOKEN`;
  const mock = {
    repo: `${url}/${project}.git`,
    forge: { kind, host, apiUrl: url + api.root, tokenEnv },
    env: { [tokenEnv]: token },
    token,
    project: { default_branch: 'main' },
    pulls,
    calls: [],
    add,
    stop: () => server.close().closeAllConnections(),
  };
  return mock;
}
