// A repository on a real Gitea, with a bot, two writers and a stranger, two pods and a scripted model.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, request as forward } from 'node:http';
import { join } from 'node:path';
import { AMEND, placeOf, TENDER_TYPE, TICKET_MEMO, TICKET_TYPE } from '../../workflows/contract/ticket';
import { fleet } from '../fleet/fleet';
import { startGitea } from '../support/gitea';
import { AGENT, defer, temporal } from '../support/rig';
import { until } from '../support/wait';

/** Starts the forge for a test file. The result makes one story. */
export function onGitea() {
  let gitea, people;
  beforeAll(async () => {
    gitea = await startGitea();
    people = {};
    for (const name of ['writer', 'colleague', 'stranger']) people[name] = await gitea.addUser(name);
    Object.assign(process.env, gitea.env);
  }, 300_000);
  afterAll(() => gitea?.stop());
  return (options) => story(gitea, people, options);
}

async function story(gitea, people, { files = { 'a.txt': 'one\n' }, publishing, ...settings } = {}) {
  const repo = await gitea.createRepo(files);
  const path = `/repos/${repo.project}`;
  for (const [name, permission] of Object.entries({ writer: 'write', colleague: 'write', stranger: 'read' }))
    await gitea.api('PUT', `${path}/collaborators/${name}`, { permission });
  const label = await gitea.api('POST', `${path}/labels`, { name: 'cyberine', color: '#00aabb' });
  const as = (name, method, below, body) => people[name].api(method, path + below, body);
  const get = (below) => gitea.api('GET', path + below);

  const proxy = await startProxy(gitea.url);
  const forges = [{ ...gitea.forge, apiUrl: `${proxy.url}/api/v1` }];
  const steps = [];
  const script = (request) => (typeof steps[0] === 'function' ? steps.shift()(request) : steps.shift());
  const pods = await fleet(script, { publishing: { forges, ...publishing }, ...settings });
  await Promise.all([pods.serve(), pods.serve()]);
  const web = repo.url.replace(/\.git$/, '');

  const attach = (url) => {
    const handle = temporal.workflow.getHandle(placeOf(url).id);
    const memo = async () => (await handle.describe().catch(() => undefined))?.memo?.[TICKET_MEMO];
    const looks = async () =>
      (await handle.fetchHistory()).events.filter(({ timerFiredEventAttributes: fired }) => fired).length;
    const reaches = (status, runs) =>
      until(async () => {
        const now = await memo();
        return now?.status === status && (runs === undefined || now.runs.length === runs) && now;
      }, 120_000).catch(async () => {
        throw new Error(`The ticket never became ${status}: ${JSON.stringify(await memo())}`);
      });
    /** Resolves when it has looked at the forge again, and has acted on that. */
    const settles = async () => {
      const before = await looks();
      await until(async () => (await looks()) >= before + 3);
      return memo();
    };
    defer(() => handle.terminate().catch(() => undefined));
    return { handle, memo, reaches, settles, amend: (amendment) => handle.signal(AMEND, amendment) };
  };

  return {
    ...{ repo, web, proxy, pods, as, get, attach, model: pods.model, bot: gitea.user },
    /** Adds to the model's script. */
    will: (...more) => steps.push(...more),
    /** What the model was told since it last spoke, in each of its requests. */
    told: () =>
      pods.model.requests.map(({ messages }) =>
        JSON.stringify(messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1)),
      ),
    async tend(url, plan = {}) {
      const { id, kind } = placeOf(url);
      const args = [{ url, plan: { agent: AGENT, maxCostUsd: 1, pollSeconds: 0.3, ...plan } }];
      const type = kind === 'repo' ? TENDER_TYPE : TICKET_TYPE;
      await temporal.workflow.start(type, { workflowId: id, taskQueue: pods.taskQueue, args });
      return attach(url);
    },
    async issue(title, body = '', author = 'writer') {
      const { number, html_url: url } = await as(author, 'POST', '/issues', { title, body });
      const setLabel = () => as('writer', 'POST', `/issues/${number}/labels`, { labels: [label.id] });
      await setLabel();
      return { number, url, setLabel, unlabel: () => as('writer', 'DELETE', `/issues/${number}/labels/${label.id}`) };
    },
    say: (name, number, body) => as(name, 'POST', `/issues/${number}/comments`, { body }),
    review: (name, number, event, body, comments = []) =>
      as(name, 'POST', `/pulls/${number}/reviews`, { event, body, comments }),
    /** The bot's comments in the conversation. */
    async comments(number) {
      const own = (await get(`/issues/${number}/comments`)).filter(({ user }) => user.login === gitea.user);
      const [status, others] = [true, false].map((is) =>
        own.map(({ body }) => body).filter((body) => body.startsWith('<!-- cyberine status') === is),
      );
      return { status, others };
    },
    /** The bot's answers in threads. */
    async replies(number) {
      const own = (await get(`/pulls/${number}/reviews`)).filter(({ user }) => user.login === gitea.user);
      return (await Promise.all(own.map(({ id }) => get(`/pulls/${number}/reviews/${id}/comments`)))).flat();
    },
    tip: async (branch) => (await repo.git('ls-remote', 'origin', `refs/heads/${branch}`)).slice(0, 40),
    report: (commit, context, state, description = '') =>
      gitea.api('POST', `${path}/statuses/${commit}`, { context, state, description }),
    /** A person's commit on `branch`, which starts at `from`. */
    async push(branch, name, text, from = branch) {
      await repo.git('fetch', 'origin');
      await repo.git('checkout', '--detach', `origin/${from}`);
      writeFileSync(join(repo.dir, name), text);
      await repo.git('add', '--all');
      await repo.git('commit', `--message=Change ${name}`);
      await repo.git('push', 'origin', `HEAD:refs/heads/${branch}`);
      return repo.git('rev-parse', 'HEAD');
    },
    file: async (branch, name) => (await repo.git('fetch', 'origin'), repo.git('show', `origin/${branch}:${name}`)),
    merge: (number) =>
      until(() =>
        as('writer', 'POST', `/pulls/${number}/merge`, { Do: 'merge' }).then(
          () => true,
          () => false,
        ),
      ),
  };
}

/** In front of the forge's API. `fault(request)` may give `{ status, headers }`, with `taken` if the forge still gets it. */
async function startProxy(target) {
  const proxy = { fault: undefined, url: '' };
  const server = createServer((incoming, response) => {
    const fault = proxy.fault?.(incoming);
    const refuse = () => response.writeHead(fault.status, fault.headers).end('{"message":"Not now"}');
    if (fault && !fault.taken) return refuse();
    const onward = forward(
      target + incoming.url,
      { method: incoming.method, headers: { ...incoming.headers, host: new URL(target).host } },
      (answer) =>
        fault ? answer.resume().on('end', refuse) : answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(onward.on('error', () => response.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close().closeAllConnections());
  proxy.url = `http://127.0.0.1:${server.address().port}`;
  return proxy;
}
