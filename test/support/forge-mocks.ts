import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer, text } from 'node:stream/consumers';
import { github } from '../forges/mocks/github';
import { gitlab } from '../forges/mocks/gitlab';
import { folder } from './files';

const defined = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));

/**
 * A mock of one project on `github` or `gitlab`, with the branches `main` and `next` as bases. `stop` throws if a
 * request or an answer has broken the forge's description; docs/forges.md says what that covers.
 *
 * - `forge` is the entry for `publishing.forges`, and `env` holds its token. `url` is the project's web address, and
 *   `repo` its address for git. With `files`, it serves a repository that has them on `main`, to anyone, and
 *   `git(...args)` runs in that repository.
 * - `self` is the token's owner. `users` gives each login's right: `write`, `read` or `none`.
 * - `pulls` are `{ number, url, branch, base, title, body, draft, open, fork, comments }`, and `add(fields)` makes one.
 * - People act through `openIssue`, `label`, `editIssue`, `say`, `review`, `check`, `merge` and `close`. Each is by
 *   `writer` unless `by` says otherwise. `tick()` puts the forge's clock forward by a second.
 * - `calls` are the API's `{ method, path, headers, input }` so far. A list has `pageSize` entries on a page.
 * - `intercept(call)`, once set, sees each call first. It may answer with `[status, json, headers]`.
 */
export async function startForgeMock(kind, project = 'team/app', files = undefined) {
  const token = `${kind}-s3cret-token`;
  const violations = [];
  const server = createServer(async (request, response) => {
    const { pathname: path, searchParams } = new URL(request.url, url);
    if (dir && path.startsWith(`/${project}`)) return serveGit(request, response, dir, project);
    const input = JSON.parse((await text(request)) || '{}');
    const call = { method: request.method, path, headers: request.headers, input };
    mock.calls.push(call);
    let answer = await mock.intercept?.(call);
    try {
      answer ??= answerTo(call, Object.fromEntries(searchParams));
    } catch (error) {
      violations.push(`${call.method} ${request.url}: ${error.message}`);
      answer = [400, { message: violations.at(-1) }];
    }
    const [status, json, headers] = answer ?? [404, { message: 'Not Found' }];
    response.writeHead(status, { 'content-type': 'application/json', ...headers });
    response.end(Buffer.isBuffer(json) ? json : JSON.stringify(json));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const host = `127.0.0.1:${server.address().port}`;
  const url = `http://${host}`;

  const dir = files && folder(files);
  const identity = ['-c', 'user.name=Test', '-c', 'user.email=test@example.com'];
  const git = (...args) =>
    execFileSync('git', [...identity, ...args], { cwd: dir, encoding: 'utf8', stdio: 'pipe' }).trim();
  // With no branch checked out, each of them may be pushed to.
  const steps = [
    'init -b main',
    'add --all',
    'commit -m Start',
    'config core.bare true',
    'config http.receivepack true',
  ];
  if (dir) for (const step of steps) git(...step.split(' '));

  let [lastId, lastTime, skewMs] = [0, 0, 0];
  const now = () => (lastTime = Math.max(Date.now() + skewMs, lastTime + 1));
  const stamp = () => ({ id: ++lastId, at: now() });
  const touch = (it) => Object.assign(it, { updatedAt: now() });
  const record = (it, event) => (it.updatedAt = it.events[it.events.push({ ...stamp(), ...event }) - 1].at);
  const listsOf = (sort) =>
    kind === 'github' ? [mock.issues, mock.pulls] : [sort === 'issue' ? mock.issues : mock.pulls];
  const item = (number, sort) =>
    listsOf(sort)
      .flat()
      .find((it) => it.number === +number);

  function open(sort, fields) {
    const number = listsOf(sort).flat().length + 1;
    const address = `${url}/${project}/${api.pages[sort]}/${number}`;
    const it = {
      number,
      url: address,
      by: 'writer',
      open: true,
      labels: [],
      events: [],
      comments: [],
      reviews: [],
      createdAt: now(),
      ...fields,
    };
    (sort === 'issue' ? mock.issues : mock.pulls).push(touch(it));
    for (const label of it.labels) record(it, { kind: 'labeled', label, by: it.by });
    return it;
  }

  function addComment(it, { by = mock.self, ...fields }) {
    const comment = { ...stamp(), by, ...fields };
    // A reply is a review of its own.
    if (comment.thread && !comment.review)
      it.reviews.push((comment.review = { ...stamp(), by, body: '', verdict: 'comment' }));
    it.comments.push(comment);
    it.updatedAt = comment.at;
    return comment;
  }

  const tooLong = (fields) => Object.keys(api.limits).find((name) => fields[name]?.length > api.limits[name]);
  function create(fields) {
    if (tooLong(fields)) return api.invalid(`${tooLong(fields)} is too long`);
    if (!fields.title || !fields.branch) return api.invalid('A field is missing');
    if (!['main', 'next'].includes(fields.base)) return api.invalid(`The branch ${fields.base} does not exist`);
    const same = mock.pulls.find((it) => it.open && !it.fork && it.branch === fields.branch && it.base === fields.base);
    return same ? api.duplicate(same) : [201, api.showPull(mock.add({ ...defined(fields), by: mock.self }))];
  }
  function update(pull, fields) {
    if (tooLong(fields)) return api.invalid(`${tooLong(fields)} is too long`);
    return pull && [200, api.showPull(touch(Object.assign(pull, defined(fields))))];
  }

  function answerTo({ method, path, headers, input }, query) {
    const stored = mock.checks.find(({ id }) => path === `/storage/${id}`);
    if (stored && headers.authorization) throw new Error('The token was sent to the storage.');
    if (stored) return [200, Buffer.from(stored.log)];
    if (headers.authorization !== `Bearer ${mock.token}`) return api.unauthorized;
    if (path === '/api/graphql') return api.graphql?.(input);
    const asked = `${method} ${path.replace(api.root, '').replace(api.projectPath, '/~')}`;
    for (const [route, handle] of Object.entries(api.routes)) {
      const match = new RegExp(
        `^${route
          .split(' ', 2)
          .join(' ')
          .replace(/\{(\w+)\}/g, '(?<$1>[^/]+)')}$`,
      ).exec(asked);
      if (!match) continue;
      api.holdRequest?.(route, query, input);
      const page = (all, wrap = (some) => some) => {
        const end = Number(query.page ?? 1) * mock.pageSize;
        const next = `<${url}${path}?${new URLSearchParams({ ...query, page: end / mock.pageSize + 1 })}>; rel="next"`;
        return [200, wrap(all.slice(end - mock.pageSize, end)), all.length > end ? { link: next } : {}];
      };
      const [status, json, more] = handle({ ...query, ...input, ...match.groups, page }) ?? [
        404,
        { message: 'Not Found' },
      ];
      return [status, status < 400 ? api.holdAnswer(route, status, json) : json, more];
    }
    return undefined;
  }

  const tokenEnv = `MOCK_${kind.toUpperCase()}_TOKEN`;
  const mock = {
    url: `${url}/${project}`,
    repo: `${url}/${project}.git`,
    env: { [tokenEnv]: token },
    token,
    self: 'worker',
    users: { worker: 'write', writer: 'write', reader: 'read', stranger: 'none' },
    project: { default_branch: 'main' },
    pageSize: 2,
    issues: [],
    pulls: [],
    checks: [],
    calls: [],
    git,
    tip: (branch) => git('rev-parse', `refs/heads/${branch}`),
    tick: () => (skewMs += 1000),
    add: (fields) => open('request', { base: 'main', ...fields }),
    /** Takes `{ title, body, labels, by }`. */
    openIssue: (fields) => open('issue', fields),
    label(it, label, { by = 'writer', isOn = true } = {}) {
      it.labels = [...it.labels.filter((name) => name !== label), ...(isOn ? [label] : [])];
      record(it, { kind: isOn ? 'labeled' : 'unlabeled', label, by });
    },
    editIssue: (it, fields) =>
      record(Object.assign(it, fields), { kind: fields.title ? 'renamed' : 'edited', by: it.by }),
    /** A `thread` is that of one of `it.comments`. */
    say: (it, body, { by = 'writer', ...more } = {}) => addComment(it, { body, by, ...more }),
    /** `verdict` is `changes`, `approval` or `comment`, and `lines` are `{ path, line, body }`. */
    review(pull, { by = 'writer', verdict, body = '', lines = [], pending }) {
      const review = { ...stamp(), by, verdict, body, pending };
      for (const { body, ...place } of lines)
        addComment(pull, { body, by, review, thread: { id: lastId + 1, ...place } });
      touch(pull).reviews.push(Object.assign(review, { endId: ++lastId, at: now() }));
      return review;
    },
    /** Takes `{ name, state, description, log }`. `state` is `failed`, `passed` or `running`. With a log it is a job. */
    check: (commit, fields) => mock.checks.push({ ...stamp(), commit, ...fields }),
    close: (it) => touch(Object.assign(it, { open: false, closedAt: now() })),
    /** It throws on a conflict, and closes the issues that the body names. */
    merge(pull) {
      const tree = git('merge-tree', '--write-tree', pull.base, pull.branch);
      git(
        'update-ref',
        `refs/heads/${pull.base}`,
        git('commit-tree', tree, '-p', pull.base, '-p', pull.branch, '-m', 'Merge'),
      );
      mock.close(Object.assign(pull, { merged: true }));
      for (const [, number] of (pull.body ?? '').matchAll(/closes #(\d+)/gi)) mock.close(item(number, 'issue'));
    },
    stop() {
      server.close().closeAllConnections();
      if (violations.length > 0) throw new Error(violations.join('\n'));
    },
  };
  const api = { github, gitlab }[kind](mock, { name: project, url, item, addComment, create, update, touch });
  return Object.assign(mock, { forge: { kind, host, apiUrl: url + api.root, tokenEnv } });
}

async function serveGit(request, response, dir, project) {
  const { pathname, search } = new URL(request.url, 'http://localhost');
  const env = {
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: `${dir}/.git`,
    GIT_HTTP_EXPORT_ALL: '1',
    PATH_INFO: pathname.slice(project.length + 1).replace(/^\.git/, ''),
    QUERY_STRING: search.slice(1),
    REQUEST_METHOD: request.method,
    CONTENT_TYPE: request.headers['content-type'],
    HTTP_CONTENT_ENCODING: request.headers['content-encoding'],
    GIT_PROTOCOL: request.headers['git-protocol'],
  };
  const backend = spawn('git', ['http-backend'], { env, stdio: ['pipe', 'pipe', 'ignore'] });
  request.pipe(backend.stdin.on('error', () => undefined));
  const output = await buffer(backend.stdout);
  const end = output.indexOf('\r\n\r\n');
  const headers = Object.fromEntries(
    String(output.subarray(0, end))
      .split('\r\n')
      .map((line) => line.split(': ')),
  );
  response.writeHead(parseInt(headers.Status ?? '200'), headers).end(output.subarray(end + 4));
}
