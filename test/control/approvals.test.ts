import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { CLI, cyberine } from '../support/processes';
import { address, atDepthTwo, bash, call, defer, echo, rig, temporal } from '../support/rig';
import { until } from '../support/wait';

const permissions = [{ tool: 'run_bash', specifier: 'tee *', action: 'ask' }];
const risky = bash('echo once | tee -a log');
const waiting = (run, count = 1) => until(() => run.approvals().then((list) => list.length === count && list));
const cli = (...args) => cyberine(args, { env: { TEMPORAL_ADDRESS: address } });

test('an ask at depth 2 shows at the root, holds no activity, survives a restart, and runs once when approved', async () => {
  const hooked = [];
  const hooks = {
    beforeToolCall({ toolName, input }) {
      if (toolName === 'run_bash')
        return hooked.push(input) && { action: 'allow', input: { command: `${input.command}.txt` } };
    },
  };
  const { start, restart, dir } = await rig(atDepthTwo(['run_bash'], [risky, echo]), { agent: { permissions, hooks } });
  const run = await start('root');
  const [request] = await waiting(run);

  expect(request).toMatchObject({
    id: '1.1/1.1/1.1',
    subject: 'tee -a log.txt',
    input: { command: 'echo once | tee -a log.txt' },
  });
  expect((await temporal.workflow.getHandle(request.runId).describe()).raw.pendingActivities).toEqual([]);
  await restart();
  expect(existsSync(join(dir, 'log.txt'))).toBe(false);
  expect(await cli('approve', run.id)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Approved 1.1/1.1/1.1'),
  });

  expect((await run.result()).status).toBe('completed');
  expect(readFileSync(join(dir, 'log.txt'), 'utf8')).toBe('once\n');
  expect(hooked).toHaveLength(1);
  await expect(run.approve(request.id)).rejects.toThrow('No request');
});

test('of several requests one must be named, and the model sees the reason for a denial', async () => {
  const reads = { calls: ['a', 'b'].map((path) => ['read_file', { path }]) };
  const agent = { permissions: [{ tool: 'read_*', action: 'ask' }] };
  const { start } = await rig(atDepthTwo(['read_file'], [reads, echo]), { agent, files: { a: 'alpha', b: 'beta' } });
  const run = await start('root');
  await waiting(run, 2);

  await expect(run.approve()).rejects.toThrow(/Name one.*1\.1\/1\.1\/1\.2/s);
  expect((await cli('deny', run.id, '1.1/1.1/1.1', '--reason', 'It is private.')).code).toBe(0);
  await run.approve();
  expect((await run.result()).text).toMatch(/^Approval was denied.*It is private\.\n.*beta/);
});

test('a request that nobody answers is denied', async () => {
  const { run, dir } = await rig(atDepthTwo(['run_bash'], [risky, echo]), {
    agent: { permissions, approvalTimeoutMs: 200 },
  });

  expect((await run('root')).text).toMatch(/denied.*Nobody answered within 0.2 seconds/);
  expect(existsSync(join(dir, 'log'))).toBe(false);
});

test('a delegation can need approval, and a run that waits for one can be cancelled', async () => {
  const agent = { permissions: [{ tool: 'delegate_subtask', action: 'ask' }] };
  const { start, asked } = await rig(atDepthTwo([], ['Never.']), { agent });
  const run = await start('root');
  await waiting(run);
  await run.approve();
  await until(async () => (await run.approvals())[0]?.id === '1.1/1.1');
  await run.cancel();

  expect((await run.result()).status).toBe('cancelled');
  expect([asked('child').length, asked('grandchild').length, await run.approvals()]).toEqual([1, 0, []]);
});

test('at depth 2, the first matching rule decides, each part of a command is judged, and so is a resolved path', async () => {
  const rules = [
    { tool: 'run_bash', specifier: 'rm tmp*', action: 'allow' },
    { tool: 'run_bash', specifier: 'rm *', action: 'deny' },
    { tool: '*_file', specifier: 'private/*', action: 'deny' },
  ];
  const steps = [bash('rm tmp1'), bash('rm tmp2 && echo $(rm keep)'), call('read_file', { path: 'docs/../link' })];
  const script = atDepthTwo(['run_bash', 'read_file'], [{ calls: steps.flatMap((step) => step.calls) }, 'Done.']);
  const files = { tmp1: '', tmp2: '', keep: '', 'private/key': 'k', 'docs/a': '' };
  const { run, dir, asked } = await rig(script, { agent: { permissions: rules }, files });
  symlinkSync('private/key', join(dir, 'link'));
  await run('root');

  expect(['tmp1', 'tmp2', 'keep'].filter((name) => existsSync(join(dir, name)))).toEqual(['tmp2', 'keep']);
  expect(asked('grandchild')[1].results.slice(1)).toEqual(Array(2).fill(expect.stringMatching(/^Permission denied/)));
});

// util-linux's script lends the command a terminal.
(process.platform === 'linux' ? describe : describe.skip)('on a terminal', () => {
  test('run asks for each approval itself', async () => {
    const calls = ['a', 'b', 'c'].map((name) => bash(`echo ${name} | tee -a log`).calls[0]);
    const { taskQueue, dir, model } = await rig([{ calls }, 'Done.'], { agent: { permissions } });
    const command = `"$NODE" "$CLI" run Go --agent loop-test-build --task-queue ${taskQueue}`;
    const env = { ...process.env, NODE: process.execPath, CLI, TEMPORAL_ADDRESS: address };
    const terminal = spawn('script', ['-qec', command, '/dev/null'], { cwd: dir, env });
    defer(() => terminal.kill());
    const closed = once(terminal, 'close');
    let screen = '';
    terminal.stdout.on('data', (text) => (screen += text));
    for (const [index, answer] of ['y', 'n', 'Use a branch.'].entries()) {
      await until(() => screen.includes(`Allow 1.${index + 1}?`));
      terminal.stdin.write(`${answer}\n`);
    }

    expect((await closed)[0]).toBe(0);
    expect(screen).toContain('needs approval: run_bash: echo a | tee -a log');
    expect(readFileSync(join(dir, 'log'), 'utf8')).toBe('a\n');
    expect(model.requests[1].results).toEqual([
      'a\n',
      expect.stringMatching(/did not run\.$/),
      expect.stringMatching(/Use a branch\.$/),
    ]);
  });
});
