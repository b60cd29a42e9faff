import { once } from 'node:events';
import { connect } from 'node:net';
import { spawnTethered } from '../../activities/support/programs';
import { freePort } from '../../dist/workers/embedded/dev-server';
import { git } from '../checkpoints/fixtures';
import { folder } from '../support/files';
import { until } from '../support/wait';

/** A checkpoint remote that `git daemon` serves on loopback. `stop` kills it, with the pushes that are under way. */
export async function startRemote() {
  const root = folder();
  git(root, 'init', '--bare', 'remote.git');
  const port = await freePort();
  const flags = [
    '--listen=127.0.0.1',
    `--port=${port}`,
    '--reuseaddr',
    '--max-connections=0',
    '--log-destination=none',
  ];
  const isListening = () =>
    new Promise((resolve) => {
      const socket = connect(port, '127.0.0.1', () => resolve(socket.destroy())).on('error', () => resolve(false));
    });
  let daemon, exited;

  async function start() {
    daemon = spawnTethered(
      'git',
      ['daemon', ...flags, '--export-all', '--enable=receive-pack', `--base-path=${root}`],
      {
        env: { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' },
      },
    );
    exited = once(daemon.child, 'exit');
    await until(isListening);
  }
  async function stop() {
    daemon.kill();
    await exited;
  }
  await start();
  return { url: `git://127.0.0.1:${port}/remote.git`, dir: `${root}/remote.git`, start, stop };
}
