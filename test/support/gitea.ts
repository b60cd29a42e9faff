import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, copyFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { spawnTethered } from '../../activities/support/programs';
import { freePort } from '../../dist/workers/embedded/dev-server';
import { program } from './conda';
import { folder } from './files';
import { until } from './wait';

const exec = promisify(execFile);
const NOBODY = 65534;

const settings = (dir, port) => `
WORK_PATH = ${dir}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = http://127.0.0.1:${port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
ENABLED = false
[actions]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
`;

/**
 * Starts a real Gitea on loopback, with LFS. It takes seconds, so start one for a file of `test/slow/`, and `stop` it.
 *
 * - `user` and `token` are those of an administrator. `addUser(name)` gives another's `{ user, token, api }`.
 * - `env` lets a worker, or any git, clone, push and open requests. `forge` is the entry for `publishing.forges`.
 * - `api(method, path, body)` resolves with the JSON of `/api/v1<path>`, and rejects on a refusal.
 * - `createRepo(files)` pushes the files to `main` of a new private repo. It gives `{ url, project, dir, git, pulls }`,
 *   where `await git(...args)` runs in the clone at `dir`, and `await pulls()` lists the open requests.
 */
export async function startGitea() {
  const dir = mkdtempSync(join(tmpdir(), 'gitea-'));
  const port = await freePort();
  const host = `127.0.0.1:${port}`;
  const url = `http://${host}`;
  const config = join(dir, 'app.ini');
  writeFileSync(config, settings(dir, port));
  const options = { cwd: dir, env: { PATH: process.env.PATH, HOME: dir, USER: 'gitea' } };
  let binary = await program('gitea');
  if (process.getuid() === 0) {
    // Gitea must not run as root, and another user cannot read root's cache.
    copyFileSync(binary, (binary = join(dir, 'gitea')));
    for (const path of [dir, config]) chownSync(path, NOBODY, NOBODY);
    Object.assign(options, { uid: NOBODY, gid: NOBODY });
  }

  const { child, kill } = spawnTethered(binary, ['web', '--config', config], options);
  const exited = once(child, 'exit');
  let log = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (log += chunk));
  await until(async () => {
    if (child.exitCode !== null) throw new Error(`Gitea did not start: ${log}`);
    return (await fetch(`${url}/api/healthz`).catch(() => undefined))?.ok;
  }, 180_000);

  async function addUser(user, ...flags) {
    const account = ['--username', user, '--email', `${user}@example.com`, '--random-password', ...flags];
    const command = ['admin', 'user', 'create', '--config', config, '--must-change-password=false', '--access-token'];
    const { stdout } = await exec(binary, [...command, ...account], options);
    const [token] = /\b[\da-f]{40}\b/.exec(stdout);
    return { user, token, api: apiOf(url, token) };
  }

  const { user, token, api } = await addUser('worker', '--admin');
  const env = {
    GITEA_TOKEN: token,
    GIT_CONFIG_COUNT: '1',
    GIT_CONFIG_KEY_0: `credential.${url}.helper`,
    GIT_CONFIG_VALUE_0: `!f() { echo username=${user}; echo password=${token}; }; f`,
  };

  let repos = 0;
  async function createRepo(files = { 'README.md': 'Hello\n' }) {
    const repo = await api('POST', '/user/repos', { name: `repo-${++repos}`, private: true, default_branch: 'main' });
    const { clone_url: url, full_name: project } = repo;
    const dir = folder(files);
    const git = async (...args) => {
      const identity = ['-c', 'user.name=Test', '-c', 'user.email=test@example.com'];
      return (await exec('git', [...identity, ...args], { cwd: dir, env: { ...process.env, ...env } })).stdout.trim();
    };
    await git('init', '--initial-branch=main');
    await git('remote', 'add', 'origin', url);
    await git('add', '--all');
    await git('commit', '--message=Start');
    await git('push', 'origin', 'main');
    // Gitea takes note of a push in the background.
    await until(async () => !(await api('GET', `/repos/${project}`)).empty);
    return { url, project, dir, git, pulls: () => api('GET', `/repos/${project}/pulls?state=open&limit=50`) };
  }

  async function stop() {
    kill();
    await exited;
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  }

  const forge = { kind: 'gitea', host, tokenEnv: 'GITEA_TOKEN' };
  return { url, user, token, env, forge, api, addUser, createRepo, stop };
}

const apiOf = (url, token) => async (method, path, body) => {
  const headers = { authorization: `token ${token}`, 'content-type': 'application/json' };
  const response = await fetch(`${url}/api/v1${path}`, { method, headers, body: body && JSON.stringify(body) });
  const text = await response.text();
  if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
  return text ? JSON.parse(text) : undefined;
};
