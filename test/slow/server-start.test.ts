import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { freePort } from '../../workers/embedded/dev-server';
import { programs } from '../support/files';
import { spawnCli } from '../support/processes';
import { defer } from '../support/rig';
import { until } from '../support/wait';

/** Runs a command that needs the embedded server, with `script` in front of the real binary. */
function showWith(script) {
  const home = programs({ temporal: `#!/bin/sh\n${script}\nexec '${process.env.TEMPORAL_CLI_PATH}' "$@"` });
  const started = spawnCli(['show', 'absent'], {
    env: { CYBERINE_HOME: home, TEMPORAL_CLI_PATH: join(home, 'temporal') },
  });
  defer(() => started.kill());
  const port = () => Number(readFileSync(join(home, 'server-ports'), 'utf8').split(' ')[0]);
  return { home, port, exited: started.exited };
}

test('a server whose port is taken just before it starts comes up on another', async () => {
  const { home, port, exited } = showWith('touch "$0.waits"; until [ -e "$0.goes" ]; do sleep 0.05; done');
  await until(() => existsSync(join(home, 'temporal.waits')));
  const first = port();
  const other = createServer().listen(first, '127.0.0.1');
  defer(() => other.close());
  await once(other, 'listening');
  writeFileSync(join(home, 'temporal.goes'), '');

  expect((await exited).stderr).toMatch(/no run.*absent/i);
  expect(port()).not.toBe(first);
});

test('a server that cannot start says why, after three tries', async () => {
  const { home, exited } = showWith('echo try >> "$0.log"; echo "the disk is full" >&2; exit 1');
  const { code, stderr } = await exited;

  expect(stderr).toContain('The Temporal server did not start: the disk is full');
  expect(code).not.toBe(0);
  expect(readFileSync(join(home, 'temporal.log'), 'utf8')).toBe('try\n'.repeat(3));
});

test('freePort gives no port twice, and passes over a number that is none', async () => {
  const wanted = await freePort();
  const preferences = [wanted, wanted, NaN, -1, 80, 7233.5, 70_000, Infinity, ...Array(400)];
  const ports = await Promise.all(preferences.map((port) => freePort(port)));

  expect(new Set([wanted, ...ports]).size).toBe(ports.length + 1);
  expect(ports.filter((port) => !(Number.isInteger(port) && port >= 20_000 && port < 30_000))).toEqual([]);
});
