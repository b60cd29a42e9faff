import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { begun, git, sourceRepo, withEnv } from '../checkpoints/fixtures';
import { programs } from '../support/files';

const SECONDS = 3;

async function serving(onConnection, action) {
  const server = createServer((socket) => onConnection(socket.on('error', () => undefined)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const ssh = join(programs({ ssh: '#!/bin/sh\nexec sleep 600\n' }), 'ssh');
  const env = { GIT_HTTP_LOW_SPEED_TIME: String(SECONDS), GIT_SSH: ssh, GIT_SSH_VARIANT: 'ssh', no_proxy: '127.0.0.1' };
  return withEnv(env, () => action(`127.0.0.1:${server.address().port}`)).finally(() => server.close());
}

test('a source or a remote that goes silent fails the attempt, and not the run', () =>
  serving(
    (socket) => socket.resume(),
    async (host) => {
      const starts = ['http', 'https', 'ssh', 'git']
        .map((scheme) => `${scheme}://${host}/a.git`)
        .flatMap((address) => [{ repo: address }, { remote: address }]);
      const errors = await Promise.all(starts.map((start) => begun(start).catch((error) => error)));
      for (const { name, message } of errors) {
        expect([name, message]).toEqual(['GitError', expect.stringMatching(/was silent|too slow/)]);
        expect(message).not.toContain('packet:');
      }
    },
  ));

test('a slow transfer goes on for longer than a silent one may', () => {
  const repo = sourceRepo({ big: randomBytes(1_500_000) });
  const throttled = async (socket) => {
    const daemon = spawn('git', ['daemon', '--inetd', '--export-all', `--base-path=${repo}`]);
    socket.pipe(daemon.stdin.on('error', () => undefined));
    for await (const chunk of daemon.stdout) {
      socket.write(chunk);
      await sleep(chunk.length / 150);
    }
    socket.end();
  };
  return serving(throttled, async (host) => {
    const started = Date.now();
    expect((await begun({ repo: `git://${host}/.git` })).base).toBe(git(repo, 'rev-parse', 'HEAD'));
    expect(Date.now() - started).toBeGreaterThan(2 * SECONDS * 1000);
  });
});
