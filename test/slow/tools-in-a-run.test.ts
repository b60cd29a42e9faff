import { readdirSync } from 'node:fs';
import { byTask, call, delegate, echo, rig } from '../support/rig';

const edit = (old_text, more) => ['edit_file', { path: 'a', old_text, new_text: 'new', ...more }];
const touch = (name) => ['run_bash', { command: `touch ${name}` }];

test('quoted arguments reach hooks as they run, and no command runs on top of a failed edit', async () => {
  const seen = [];
  const turn = [edit('old', { replace_all: 'true' }), touch('b'), edit('absent'), touch('c'), touch('asks')];
  const { run, dir, model } = await rig(
    [{ calls: [...turn, ['read_file', { path: 'a' }]] }, { calls: [touch('d')] }, 'Done.'],
    {
      files: { a: 'old old' },
      agent: {
        hooks: { beforeToolCall: ({ input }) => void seen.push(input) },
        permissions: [{ tool: 'run_bash', specifier: 'touch asks', action: 'ask' }],
      },
    },
  );
  await run();
  const skipped = expect.stringMatching(/did not run.*edit_file: a/);
  expect(seen[0].replace_all).toBe(true);
  expect(model.requests[1].results.slice(3)).toEqual([skipped, skipped, '1\tnew new']);
  expect(readdirSync(dir)).toEqual(['a', 'b', 'd']);
});

test('each agent with tools is briefed, and gets the instructions of a folder once', async () => {
  const read = (path) => ['read_file', { path }];
  const { run, asked } = await rig(
    byTask({
      root: [
        { calls: [read('web/a'), read('web/b')] },
        { calls: [read('web/a')] },
        delegate('child', ['read_file']),
        delegate('bare'),
        echo,
      ],
      child: [call('read_file', { path: 'web/a' }), echo],
      bare: ['Done.'],
    }),
    { files: { 'AGENTS.md': 'Use tabs.', 'web/CLAUDE.md': 'Use spaces.', 'web/a': 'a', 'web/b': 'b' } },
  );
  await run('root');
  expect(asked('root')[2].raw.match(/Use spaces/g)).toHaveLength(1);
  expect(asked('child')[0].system).toMatch(/platform[^]*6 rounds[^]*Use tabs\.$/);
  expect(asked('child')[1].results[0]).toMatch(/^1\ta\n\n.*web\/CLAUDE.md.*\nUse spaces\.$/);
  expect(asked('bare')[0].system).toBeUndefined();
});
