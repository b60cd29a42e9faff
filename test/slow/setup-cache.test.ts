import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { SetupCache } from '../../activities/job/setup-cache';
import { folder, programs } from '../support/files';
import { until } from '../support/wait';

const signal = new AbortController().signal;

/** A folder for the start of `PATH`, whose `name` runs `body` with the real programs. */
const standIn = (name, body) => programs({ [name]: `#!/bin/sh\nPATH=\${PATH#*:}\n${body}\n` });

test('a worker that is killed as it saves leaves no entry, and its lock and files are cleared', async () => {
  const [dir, workTree] = [folder(), folder({ 'deps/a': '' })];
  const script = `
    const { SetupCache } = require('./dist/activities/job/setup-cache');
    const [, dir, workTree] = process.argv;
    const steps = { run: async () => ['deps'] };
    new SetupCache({ dir, maxBytes: 1e9 }).restoreOrRun('k', { workTree }, steps, new AbortController().signal);`;
  const copied = join(folder(), 'copied');
  const PATH = `${standIn('cp', `cp "$@"; touch ${copied}; sleep 600`)}:${process.env.PATH}`;
  const worker = spawn(process.execPath, ['-e', script, dir, workTree], {
    cwd: join(__dirname, '../..'),
    env: { PATH },
  });
  await until(() => existsSync(copied));
  worker.kill('SIGKILL');
  await once(worker, 'exit');

  const cache = new SetupCache({ dir, maxBytes: 1e9 });
  const next = folder({ 'deps/b': '' });
  expect(await cache.restoreOrRun('k', { workTree: next }, { run: async () => ['deps'] }, signal)).toBeUndefined();
  await until(async () => {
    await cache.save('other', { workTree: next }, [], signal);
    return readdirSync(join(dir, 'scratch')).length === 0;
  });
  const last = folder();
  await cache.restore('k', { workTree: last }, signal);
  expect([readdirSync(join(last, 'deps')), readdirSync(join(dir, 'locks'))]).toEqual([['b'], []]);
});

test('an entry that is evicted while it is copied is a miss', async () => {
  const [dir, workTree] = [folder(), folder()];
  const cache = new SetupCache({ dir, maxBytes: 1e9 });
  await cache.save('k', { workTree: folder({ 'deps/a': '' }) }, ['deps'], signal);
  const { PATH } = process.env;
  process.env.PATH = `${standIn('cp', `cp "$@"; rm -r ${dir}/entries/k`)}:${PATH}`;
  const restored = await cache.restore('k', { workTree }, signal).finally(() => (process.env.PATH = PATH));
  expect([restored, readdirSync(workTree)]).toEqual([undefined, []]);
});
