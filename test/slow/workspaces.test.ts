import { existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { commitFiles, contents, git, shell, sourceRepo } from '../checkpoints/fixtures';
import { folder } from '../support/files';
import { cyberine, endless } from '../support/processes';
import { bash, byTask, call, delegate, echo, temporal } from '../support/rig';
import { until } from '../support/wait';
import { fleet, gate, moveNotices } from '../fleet/fleet';
import { checkoutsIn } from '../fleet/pods';

test("a tree works in one checkout, whose changes can be applied or fetched, and the source's bytes stay", async () => {
  const repo = sourceRepo({ 'a.txt': 'one\n', 'gone.txt': 'x\n', '.gitignore': 'build/\n' });
  git(repo, 'tag', 'v1');
  const expected = folder();
  git(expected, 'clone', repo, '.');
  commitFiles(repo, { 'a.txt': 'later\n' });
  const fingerprint = () => shell(repo, 'find . -type f | sort | xargs cksum');
  const before = fingerprint();
  const { serve, run, env } = await fleet(
    byTask({
      root: [bash('echo two >> a.txt; mkdir build; echo kept > build/x'), delegate('child', ['run_bash']), echo],
      child: [bash(String.raw`cat a.txt build/x; rm gone.txt; printf '\0\377' > tool; chmod +x tool`), echo],
    }),
  );
  await serve();
  const { id, text, checkpoint, checkpointSource } = await run('root', { repo, ref: 'v1' });
  expect(text).toBe('one\ntwo\nkept\n');

  const patch = join(folder(), 'patch');
  writeFileSync(patch, (await cyberine(['diff', id], { env: { TEMPORAL_ADDRESS: env.TEMPORAL_ADDRESS } })).stdout);
  git(expected, 'apply', patch);
  expect(JSON.parse((await cyberine(['diff', id, '--json'], { env })).stdout)).toEqual({
    ...{ id, base: git(repo, 'rev-parse', 'v1'), commit: checkpoint },
    ...{ encoding: 'utf8', patch: readFileSync(patch, 'utf8') },
  });
  expect(Object.keys(contents(expected)).sort()).toEqual(['.gitignore', 'a.txt', 'tool']);
  expect(readFileSync(join(expected, 'tool'))).toEqual(Buffer.from([0, 255]));

  const fetched = folder();
  git(fetched, 'init');
  git(fetched, 'fetch', checkpointSource.remote, `${checkpointSource.refs}:${checkpointSource.refs}`);
  git(fetched, 'checkout', checkpoint);
  expect(contents(fetched)).toEqual(contents(expected));
  expect(fingerprint()).toBe(before);
});

test('a checkout is removed, and its commands end, however its run ends', async () => {
  const [cancelled, terminated] = [endless(), endless()];
  const write = bash('mkdir -p cache/a; touch cache/a/b; chmod -R a-w cache');
  const { serve, start } = await fleet(
    byTask({
      completed: [write, 'Done.'],
      failed: [write, { status: 403 }],
      cancelled: [write, bash(cancelled.command)],
      terminated: [write, delegate('child', ['run_bash'])],
      child: [bash(terminated.command)],
    }),
  );
  const { home } = await serve();
  const endings = ['completed', 'failed', 'cancelled', 'terminated'];
  const runs = await Promise.all(endings.map((task) => start(task)));
  await until(() => cancelled.isRunning() && terminated.isRunning());
  expect(checkoutsIn(home).length).toBeGreaterThanOrEqual(2);
  await runs[2].cancel();
  await temporal.workflow.getHandle(runs[3].id).terminate();

  const results = await Promise.all(runs.map((run) => run.result()));
  expect(results).toMatchObject(endings.map((status) => ({ status, checkpoint: expect.any(String) })));
  await until(() => checkoutsIn(home).length === 0 && !cancelled.isRunning() && !terminated.isRunning());
});

test('prune deletes the checkpoints of old runs, but not of recent or open ones', async () => {
  const waiting = gate();
  const write = call('write_file', { path: 'a.txt', content: 'a' });
  const { serve, start, run, env, remote } = await fleet(
    byTask({ ended: [write, 'Done.'], open: [write, bash(waiting.command), 'Done.'] }),
  );
  await serve();
  const ended = await run('ended');
  const open = await start('open');
  await waiting.reached();
  const running = async (id) =>
    (await temporal.workflow.count(`WorkflowId='${id}' AND ExecutionStatus='Running'`)).count;
  await until(async () => (await running(open.id)) && !(await running(ended.id)));
  const prune = async (days) => JSON.parse((await cyberine(['prune', '--older-than', days, '--json'], { env })).stdout);

  expect(await prune('1')).toEqual({ pruned: [] });
  expect(await prune('0')).toEqual({ pruned: [ended.checkpointSource.refs.split('/')[2]] });
  expect(git(remote, 'for-each-ref', ended.checkpointSource.refs)).toBe('');
  waiting.open();
  const { checkpoint } = await open.result();
  expect(git(remote, 'for-each-ref', '--format=%(objectname)')).toContain(checkpoint);
});

test("a run's input can neither leave workspaceRoots nor give git an option or a helper", async () => {
  const outside = sourceRepo();
  const root = sourceRepo();
  symlinkSync(outside, join(root, 'link'));
  const linked = join(root, 'linked');
  git(outside, 'worktree', 'add', linked);
  const mark = join(folder(), 'mark');
  const { serve, run, model } = await fleet([], { workspaceRoots: [root] });
  const { home } = await serve();

  const refusals = [
    [{ dir: outside }, 'workspaceRoots'],
    [{ dir: `${root}/../${outside.split('/').at(-1)}` }, 'workspaceRoots'],
    [{ dir: join(root, 'link') }, 'workspaceRoots'],
    [{ dir: '.' }, 'absolute'],
    [{ repo: outside }, 'workspaceRoots'],
    [{ repo: `file://${outside}` }, 'workspaceRoots'],
    [{ repo: join(root, 'link') }, 'workspaceRoots'],
    [{ repo: linked }, 'workspaceRoots'],
    [{ repo: `--upload-pack=touch ${mark}` }, 'option'],
    [{ repo: `ext::touch ${mark}` }, 'transport helper'],
    [{ repo: root, ref: `--output=${mark}` }, 'not the name of a branch'],
    [{ repo: root, ref: 'missing' }, 'missing'],
  ];
  const results = await Promise.all(refusals.map(([workspace]) => run('Do it.', workspace)));
  expect(results).toMatchObject(refusals.map(([, why]) => ({ status: 'failed', error: expect.stringContaining(why) })));
  expect(existsSync(mark)).toBe(false);
  expect(model.received).toBe(0);
  await until(() => checkoutsIn(home).length === 0);
});

test('a change that the remote declines is undone and explained, and a second in a row fails the run', async () => {
  const script = byTask({
    mends: [bash('echo a > big'), bash('echo a > small; ls'), bash('echo a > big'), 'Done.'],
    insists: [bash('echo a > big'), bash('echo b > big')],
  });
  const { serve, run, asked, remote } = await fleet(script);
  git(folder(), 'init', '--bare', remote);
  const hook = '#!/bin/sh\nread old new ref; ! git ls-tree $new | grep -q big || { echo Too big; exit 1; }\n';
  writeFileSync(join(remote, 'hooks/pre-receive'), hook, { mode: 0o755 });
  await serve();
  const [mends, insists] = await Promise.all([run('mends'), run('insists')]);

  expect(mends.status).toBe('completed');
  expect(asked('mends')[1].last).toMatch(/could not be saved and are undone.*Too big/s);
  expect(asked('mends')[2].last).toBe('small\n');
  expect(git(remote, 'ls-tree', '--name-only', mends.checkpoint)).toBe('small');
  expect(insists).toMatchObject({ status: 'failed', error: expect.stringMatching(/in a row failed.*Too big/s) });
});

test('a checkout is made anew after a restart, without its source, and both child and parent are told', async () => {
  const script = byTask({ root: [delegate('child', ['run_bash']), echo], child: [bash('cat a.txt'), echo] });
  const agent = { permissions: [{ tool: 'run_bash', action: 'ask' }] };
  const { serve, start, asked } = await fleet(script, { agent });
  const home = folder();
  const first = await serve({ home });
  const repo = sourceRepo();
  const run = await start('root', { repo });
  await until(async () => (await run.approvals()).length);
  await first.stop();
  rmSync(repo, { recursive: true });
  await serve({ home });
  await run.approve();

  expect((await run.result()).text).toBe('one\n');
  for (const task of ['root', 'child']) expect(moveNotices(asked(task).at(-1))).toHaveLength(1);
});
