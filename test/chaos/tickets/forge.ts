import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { Mutex } from 'async-mutex';
import { folder } from '../../support/files';
import { startGitea } from '../../support/gitea';
import { lines } from '../sources';

const PAGE = 50;

/** A repository on a real Gitea, with files for each ticket, a writer, a stranger and a CI. */
export async function startForge(ids, defer) {
  const gitea = await startGitea();
  defer(() => gitea.stop());
  const files = ids.flatMap((id) => [`shared/${id}`, `work/${id}`]).map((path) => [path, 'start\n']);
  const rules = { '.cyberine.yml': 'check: test -d shared\n', 'mended/.keep': '' };
  const repo = await gitea.createRepo({ ...rules, ...Object.fromEntries(files) });
  const path = `/repos/${repo.project}`;
  const get = (below) => gitea.api('GET', path + below);

  async function addPerson(name, permission) {
    const { token, api } = await gitea.addUser(name);
    await gitea.api('PUT', `${path}/collaborators/${name}`, { permission });
    return { token, api: (method, below, body) => api(method, path + below, body) };
  }
  const [writer, stranger] = [await addPerson('writer', 'write'), await addPerson('stranger', 'read')];
  const label = await writer.api('POST', '/labels', { name: 'cyberine', color: '#00aabb' });

  const dir = folder();
  const helper = `!f() { echo username=writer; echo password=${writer.token}; }; f`;
  const env = { ...process.env, ...gitea.env, GIT_CONFIG_VALUE_0: helper };
  const identity = ['-c', 'user.name=writer', '-c', 'user.email=writer@example.com'];
  const git = async (...args) =>
    (await promisify(execFile)('git', [...identity, ...args], { cwd: dir, env })).stdout.trim();
  await git('clone', repo.url, '.');
  const turns = new Mutex();

  /** By branch, each tip that CI has seen, oldest first. */
  const tips = new Map();
  const checked = new Map();
  const reported = new Set();
  const holds = (...args) => repo.git(...args).then(Boolean);

  /** One round of CI. On the branch of a ticket that is `checked`, it fails each commit that lacks `mended/tN`. */
  async function runCi() {
    await repo.git('fetch', '--quiet', 'origin');
    const refs = await repo.git('for-each-ref', '--format=%(refname:lstrip=3) %(objectname)', 'refs/remotes/origin');
    for (const [branch, commit] of lines(refs).map((line) => line.split(' '))) {
      if (tips.get(branch)?.at(-1) !== commit) tips.set(branch, [...(tips.get(branch) ?? []), commit]);
      const ticket = checked.get(branch);
      if (!ticket || reported.has(commit)) continue;
      const isMended = await holds('ls-tree', commit, `mended/${ticket.id}`);
      const description = isMended ? 'Fine.' : `ci-output-${ticket.id} says that a file is missing.`;
      const state = isMended ? 'success' : 'failure';
      await writer.api('POST', `/statuses/${commit}`, { context: 'tests', state, description });
      reported.add(commit);
      ticket.states.push(state);
    }
  }

  async function getAll(below) {
    const all = [];
    for (let page = 1; all.length === (page - 1) * PAGE; page++)
      all.push(...(await get(`${below}${below.includes('?') ? '&' : '?'}limit=${PAGE}&page=${page}`)));
    return all;
  }

  /** The comments on the lines of a request. */
  async function lineComments(number) {
    const reviews = await getAll(`/pulls/${number}/reviews`);
    return (await Promise.all(reviews.map(({ id }) => get(`/pulls/${number}/reviews/${id}/comments`)))).flat();
  }

  return {
    ...{ web: repo.url.replace(/\.git$/, ''), bot: gitea.user, label, writer, stranger, get, getAll, lineComments },
    ...{ tips, checked, runCi, git: repo.git, env: gitea.env, config: { publishing: { forges: [gitea.forge] } } },
    /** The writer has one clone, and does one thing at a time there. */
    inClone: (body) => turns.runExclusive(() => body({ dir, git })),
  };
}
