import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { commandHook } from '../../workers';
import { atDepthTwo, bash, call, echo, historyText, rig } from '../support/rig';

const together = (...steps) => ({ calls: steps.flatMap((step) => step.calls) });

test('at depth 2, beforeToolCall allows, rewrites and blocks, ahead of validation and permission', async () => {
  const hooks = {
    async beforeToolCall({ input }) {
      if (input.cmd) return { action: 'allow', input: { command: input.cmd } };
      if (input.command === 'touch blocked') return { action: 'block', reason: 'Not that one.' };
    },
  };
  const permissions = [{ tool: 'run_bash', specifier: 'touch denied', action: 'deny' }];
  const calls = [
    bash('touch plain'),
    call('run_bash', { cmd: 'touch mended' }),
    bash('touch blocked'),
    call('run_bash', { cmd: 'touch denied' }),
  ];
  const { run, dir, asked } = await rig(atDepthTwo(['run_bash'], [together(...calls), 'Done.']), {
    agent: { hooks, permissions },
  });
  await run('root');

  expect(['plain', 'mended', 'blocked', 'denied'].filter((name) => existsSync(join(dir, name)))).toEqual([
    'plain',
    'mended',
  ]);
  expect(asked('grandchild')[1].results.slice(2)).toEqual([
    'Not that one.',
    expect.stringMatching(/^Permission denied/),
  ]);
});

test('afterToolCall sees every call once: blocked, denied, unknown, failed, refused and delegated ones too', async () => {
  const [before, after] = [[], []];
  const hooks = {
    beforeToolCall({ toolName, toolCallId }) {
      before.push(toolCallId);
      return toolName === 'list_dir' ? { action: 'block', reason: 'No.' } : undefined;
    },
    afterToolCall: ({ depth, toolName }, { isError }) => after.push([depth, toolName, isError]),
  };
  const calls = [
    call('list_dir'),
    call('write_file', { path: 'a', content: '' }),
    call('nope'),
    bash('exit 1'),
    bash('true'),
  ];
  const tools = ['list_dir', 'write_file', 'run_bash', 'delegate_subtask'];
  const script = atDepthTwo(tools, [together(...calls, call('delegate_subtask', { task: 'too deep' })), 'Done.']);
  const { run } = await rig(script, { agent: { hooks, permissions: [{ tool: 'write_*', action: 'deny' }] } });
  await run('root');

  expect(after).toEqual([
    [2, 'list_dir', true],
    [2, 'write_file', true],
    [2, 'nope', true],
    [2, 'run_bash', true],
    [2, 'run_bash', false],
    [2, 'delegate_subtask', true],
    [1, 'delegate_subtask', false],
    [0, 'delegate_subtask', false],
  ]);
  expect([before.length, new Set(before).size]).toEqual([8, 8]);
});

test('output that a hook replaced, or failed on, is in no history', async () => {
  const hooks = {
    afterToolCall({ input }, result) {
      if (input.path === 'other') throw new Error(`Cannot parse ${result.content}`);
      return { ...result, content: result.content.replace(/hunter\d/, '***') };
    },
  };
  const reads = together(call('read_file', { path: 'secret' }), call('read_file', { path: 'other' }));
  const files = { secret: 'password hunter2', other: 'hunter3' };
  const { id, text } = await (
    await rig(atDepthTwo(['read_file'], [reads, echo]), { agent: { hooks }, files })
  ).run('root');

  expect(text).toMatch(/password \*\*\*.*withheld/s);
  for (const agent of [id, `${id}/1.1`, `${id}/1.1/1.1`]) expect(await historyText(agent)).not.toMatch(/hunter\d/);
});

test('a beforeToolCall that throws, or gives no known verdict, fails its call closed, and the run goes on', async () => {
  const beforeToolCall = ({ input }) => {
    if (input.command === 'touch a') throw new Error('The policy server is down.');
    if (input.command === 'touch b') return { action: 'deny' };
  };
  const script = atDepthTwo(['run_bash'], [together(bash('touch a'), bash('touch b')), echo]);
  const { run, dir } = await rig(script, { agent: { hooks: { beforeToolCall } } });
  const result = await run('root');

  expect(result).toMatchObject({
    status: 'completed',
    text: expect.stringMatching(/policy server is down.*not valid/s),
  });
  expect([existsSync(join(dir, 'a')), existsSync(join(dir, 'b'))]).toEqual([false, false]);
});

test('a commandHook reads the call on stdin, and blocks it with exit 2', async () => {
  const { run, dir, restart, model } = await rig(atDepthTwo(['run_bash'], [bash('touch $(echo forbidden)'), echo]));
  const log = join(dir, 'calls.jsonl');
  const beforeToolCall = commandHook(`if tee '${log}' | grep -q '"depth":2'; then echo 'Too deep.' >&2; exit 2; fi`);
  await restart({
    agents: [{ id: 'loop-test-build', model: 'scripted', baseURL: model.baseURL, hooks: { beforeToolCall } }],
  });

  expect((await run('root')).text).toBe('Too deep.');
  expect(JSON.parse(readFileSync(log, 'utf8'))).toMatchObject({
    toolName: 'run_bash',
    input: { command: 'touch $(echo forbidden)' },
  });
  expect(existsSync(join(dir, 'forbidden'))).toBe(false);
});
