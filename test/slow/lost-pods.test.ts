import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { git, sourceRepo } from '../checkpoints/fixtures';
import { folder } from '../support/files';
import { endless } from '../support/processes';
import { bash, byTask, delegate, echo } from '../support/rig';
import { until } from '../support/wait';
import { fleet, gate, moveNotices } from '../fleet/fleet';
import { checkoutsIn } from '../fleet/pods';

const podTimeoutSeconds = 3;
const UNKNOWN = 'The outcome of this call is unknown';

test('after kill -9, checkouts and shared folders move, while a plain folder waits for its pod', async () => {
  const commands = { child: endless(), shared: endless(), pinned: endless() };
  const thought = (step, reasoning) => ({ ...step, reasoning });
  let stalled = false;
  const script = byTask({
    root: [
      thought(bash('echo two >> a.txt; mkdir build; touch build/x'), 'First I edit.'),
      delegate('child', ['run_bash']),
      bash('cat a.txt; ls'),
      echo,
    ],
    child: [bash('echo three >> a.txt'), bash(`echo half >> a.txt; ${commands.child.command}`), echo],
    shared: [bash(`echo once >> log; ${commands.shared.command}`), echo],
    pinned: [bash(`echo once >> log; ${commands.pinned.command}`), echo],
    thinking: [() => (stalled ? 'Done.' : ((stalled = true), { text: 'Hm', fault: 'hang' }))],
  });
  const provider = { dialect: 'deepseek' };
  const agent = { provider: 'deepseek:scripted' };
  const { spawn, serve, start, asked, remote } = await fleet(script, { provider, agent, podTimeoutSeconds });
  const killed = await spawn();
  const dirs = { shared: folder(), pinned: folder() };
  const root = await start('root', { repo: sourceRepo() });
  const shared = await start('shared', { dir: dirs.shared, shared: true });
  const pinned = await start('pinned', { dir: dirs.pinned });
  const thinking = await start('thinking');
  await until(() => stalled && Object.values(commands).every(({ isRunning }) => isRunning()));
  await serve();
  await killed.end('SIGKILL');
  await until(() => !Object.values(commands).some(({ isRunning }) => isRunning()));

  const { text, checkpoint } = await root.result();
  expect(text).toBe('one\ntwo\nthree\na.txt\n');
  expect(git(remote, 'show', `${checkpoint}:a.txt`)).toBe('one\ntwo\nthree');
  expect(asked('child').at(-1).results[0]).toContain(UNKNOWN);
  for (const task of ['root', 'child']) expect(moveNotices(asked(task).at(-1))).toHaveLength(1);
  expect(asked('root').at(-1).messages).toContainEqual(expect.objectContaining({ reasoning_content: 'First I edit.' }));

  expect(await thinking.result()).toMatchObject({ text: 'Done.', unmeteredCalls: 1 });
  const events = [];
  for await (const { type } of thinking.events()) events.push(type);
  expect(events.filter((type) => type === 'turnError')).toHaveLength(1);

  expect((await shared.result()).text).toContain(UNKNOWN);
  expect(asked('pinned')).toHaveLength(1);
  expect(checkoutsIn(killed.home)).not.toEqual([]);
  await serve({ home: killed.home });
  expect((await pinned.result()).text).toContain(UNKNOWN);
  for (const dir of Object.values(dirs)) expect(readFileSync(join(dir, 'log'), 'utf8')).toBe('once\n');
  await until(() => checkoutsIn(killed.home).length === 0);
});

test('SIGTERM lets a call finish, stops one that outlasts the grace time, and moves both runs', async () => {
  const [quick, slow] = [gate(), endless()];
  const script = byTask({
    quick: [bash(`${quick.command}; echo finished | tee a.txt`), bash('cat a.txt'), echo],
    slow: [bash(slow.command), echo],
    late: ['Done.'],
  });
  const { spawn, serve, start, asked } = await fleet(script, { podTimeoutSeconds });
  const pod = await spawn({ args: ['--drain-seconds', '4'] });
  const runs = [await start('quick'), await start('slow')];
  await Promise.all([quick.reached(), until(slow.isRunning)]);
  pod.kill('SIGTERM');
  await until(() => pod.stderr.includes('Draining'));
  quick.open();
  runs.push(await start('late'));

  expect(await pod.exited).toMatchObject({ code: 0 });
  expect(slow.isRunning()).toBe(false);
  expect(checkoutsIn(pod.home)).toEqual([]);
  expect(asked('late')).toEqual([]);
  await serve();
  const texts = await Promise.all(runs.map(async (run) => (await run.result()).text));
  expect(texts).toEqual(['finished\n', expect.stringContaining(UNKNOWN), 'Done.']);
  expect(asked('quick')[1].results).toEqual(['finished\n']);
});
