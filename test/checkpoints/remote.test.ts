import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { RunFault } from '../../activities/support/failures';
import { pruneCheckpoints } from '../../activities/workspaces/prune';
import { diffCheckpoints } from '../../activities/workspaces/publish';
import { folder } from '../support/files';
import { begun, contents, git, overSsh, refs, sourceRepo, withEnv } from './fixtures';

const DAY = 86_400_000;

async function daysAgo(days, action) {
  const clock = jest.spyOn(Date, 'now').mockReturnValue(Date.now() - days * DAY);
  return action().finally(() => clock.mockRestore());
}

describe.each([
  ['a path', (path) => path],
  ['an ssh URL', (path) => `ssh://git@host.invalid${path}`],
])('with %s as the remote', (_, address) => {
  function bareRemote() {
    const path = folder();
    git(path, 'init', '--bare');
    return { path, remote: address(path) };
  }

  test('the diff applies to the base, whatever the user’s configuration says', () =>
    overSsh(async () => {
      const repo = sourceRepo({ 'a.txt': 'one\r\ntwo\r\n', gone: 'x', tool: 'x' });
      const run = await begun({ repo: address(repo), remote: bareRemote().remote });
      await run.edit({ 'a.txt': 'one\r\nthree', 'ü b.bin': Buffer.from([0, 1, 255]), latin: Buffer.from([233, 10]) });
      const commit = await run.edit('rm gone; chmod +x tool; ln -s a.txt link; touch empty');

      const home = folder({ '.gitconfig': '[diff]\nnoprefix = true\nexternal = false\n[color]\nui = always\n' });
      const patch = await withEnv({ HOME: home, GIT_DIFF_OPTS: '-u0' }, () => diffCheckpoints({ ...run, commit }));
      writeFileSync(join(home, 'patch'), patch);
      git(repo, 'apply', join(home, 'patch'));
      expect(contents(repo)).toEqual(contents(run.work));
      expect(await diffCheckpoints({ ...run, commit: run.base })).toHaveLength(0);
      await expect(diffCheckpoints({ ...run, commit: 'a'.repeat(40) })).rejects.toThrow(RunFault);
    }));

  test('pruning goes by each run’s newest checkpoint, and spares those to keep', () =>
    overSsh(async () => {
      const { path, remote } = bareRemote();
      const start = async () => {
        const run = await begun({ remote });
        await run.edit({ a: run.key });
        return run;
      };
      const [old, kept, active] = await daysAgo(10, () => Promise.all([start(), start(), start()]));
      await active.edit({ a: 'today' });
      const recent = await begun({ remote });

      expect(await pruneCheckpoints({ remote, olderThanMs: 7 * DAY, keep: new Set([kept.key]) })).toEqual([old.key]);
      expect(new Set(refs(path).map((ref) => ref.split('/')[2]))).toEqual(new Set([kept.key, active.key, recent.key]));
    }));
});

test('there is nothing to prune before the first run', async () => {
  expect(await pruneCheckpoints({ remote: join(folder(), 'none'), olderThanMs: 0, keep: new Set() })).toEqual([]);
});

test('the worker’s credentials are sent, and show in no error and no work tree', async () => {
  const sent = [];
  const server = createServer(({ headers }, response) => {
    if (headers.authorization) sent.push(atob(headers.authorization.slice('Basic '.length)));
    response.writeHead(headers.authorization ? 503 : 401, { 'WWW-Authenticate': 'Basic realm="git"' }).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const host = `127.0.0.1:${server.address().port}`;
  const helper = '[credential]\nhelper = "!f() { echo username=me; echo password=helper-secret; }; f"\n';
  const failure = (start, files) =>
    withEnv({ HOME: folder(files), no_proxy: '127.0.0.1' }, () => begun(start).catch((error) => error));
  try {
    expect(await failure({ repo: `http://${host}/a.git` })).toBeInstanceOf(RunFault);
    for (const error of [
      await failure({ repo: `http://${host}/a.git` }, { '.gitconfig': helper }),
      await failure({ remote: `http://me:url-secret@${host}/a.git` }),
      await failure({ remote: `http://token-secret@${host}/a.git` }),
    ]) {
      expect(error.name).toBe('GitError');
      expect(error.message).not.toContain('secret');
    }
    expect(sent).toEqual(expect.arrayContaining(['me:helper-secret', 'me:url-secret']));
  } finally {
    server.close();
  }
  const run = await begun({ repo: sourceRepo() });
  expect(readFileSync(join(run.work, '.git/config'), 'utf8')).not.toMatch(/remote|url|credential/);
});
