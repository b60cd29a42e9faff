import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fleet, held } from '../fleet/fleet';
import { folder } from '../support/files';
import { bash, byTask, call, delegate, echo, rig } from '../support/rig';
import { until } from '../support/wait';
import { git, repository, sleeper } from '../tools/harness';

const background = (command) => call('run_bash', { command, background: true });
const notices = ({ messages }) => messages.filter(({ content }) => /background processes.*gone/.test(content ?? ''));

test.each(['completed', 'failed', 'cancelled'])("a child's process is gone when its root has %s", async (status) => {
  const { command, count } = sleeper();
  const last = held(status === 'failed' ? { status: 400 } : 'Done.');
  const { start, asked } = await rig(
    byTask({ root: [delegate('child', ['run_bash']), last], child: [background(command), 'Started.'] }),
  );
  const run = await start('root');
  await until(() => asked('root').length === 2);
  expect(count()).toBe(1);
  await (status === 'cancelled' ? run.cancel() : last.release());
  expect([(await run.result()).status, count()]).toEqual([status, 0]);
});

test('each checkpoint is of one moment, and the last has what a process wrote after the last call', async () => {
  const signals = folder();
  const pair = 'i=0; while :; do i=$((i + 1)); echo $i >>a; echo $i >>z; done';
  const late = `until [ -e ${signals}/go ]; do sleep 0.02; done; echo late >late; touch ${signals}/done`;
  async function finish() {
    writeFileSync(join(signals, 'go'), '');
    await until(() => existsSync(join(signals, 'done')));
    return 'Done.';
  }
  const { serve, run, remote } = await fleet(
    byTask({ root: [background(pair), background(late), bash('true'), finish] }),
  );
  await serve();
  const { checkpoint } = await run('root', { repo: repository({ kept: '' }) });
  expect(git(remote, 'show', `${checkpoint}:late`)).toBe('late\n');
  const commits = git(remote, 'rev-list', checkpoint, '--', 'a').trim().split('\n');
  const size = (commit, name) => Number(git(remote, 'cat-file', '-s', `${commit}:${name}`));
  expect(commits.length).toBeGreaterThan(2);
  for (const commit of commits) expect(Math.abs(size(commit, 'a') - size(commit, 'z'))).toBeLessThan(10);
});

test("a merge undoes nothing that a process wrote, in the parent's checkout or the child's", async () => {
  const signals = folder();
  const { command, count } = sleeper();
  const writer = (name) =>
    background(`until [ -e ${signals}/go ]; do sleep 0.02; done; echo ${name} >${name}; ${command}`);
  async function finish() {
    writeFileSync(join(signals, 'go'), '');
    await until(() => count() === 2);
    return 'Done.';
  }
  const { serve, run } = await fleet(
    byTask({
      root: [
        writer('mine'),
        delegate('child', ['run_bash'], { isolated: true }),
        bash('cat mine theirs'),
        (asked) => `${asked.results}${count()} running`,
      ],
      child: [writer('theirs'), finish],
    }),
  );
  await serve();
  expect((await run('root', { repo: repository({ a: '' }) })).text).toBe('mine\ntheirs\n1 running');
});

test('after a move they are gone, and the model is told once', async () => {
  const { command, count } = sleeper();
  const read = held(call('run_bash', { command: 'read', process: 'bg1' }));
  const { spawn, serve, start, asked } = await fleet(
    byTask({ root: [background(command), read, bash('true'), echo] }),
    { podTimeoutSeconds: 3 },
  );
  const pod = await spawn();
  const run = await start('root', { repo: repository({ a: '' }) });
  await until(() => asked('root').length === 2);
  await pod.end();
  await until(() => count() === 0);
  await serve();
  read.release();
  await run.result();
  expect(notices(asked('root').at(-1))).toHaveLength(1);
  expect(asked('root').at(-1).raw).toContain('no background process bg1');
});

test('after a restart of the worker that has its folder, the model is told too', async () => {
  const next = held(bash('true'));
  const { start, restart, asked } = await rig(byTask({ root: [background('sleep 600'), next, echo] }));
  const run = await start('root');
  await until(() => asked('root').length === 2);
  await restart();
  next.release();
  await run.result();
  expect(notices(asked('root').at(-1))).toHaveLength(1);
});
