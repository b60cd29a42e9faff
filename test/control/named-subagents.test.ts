import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { definitionOf } from '../../activities/tools/tool';
import { builtinTools, createSubagentTool } from '../../workers';
import { bash, byTask, call, delegate, echo, rig, temporal } from '../support/rig';

const withTool = (options, more) => ({ tools: [...builtinTools, createSubagentTool(options)], ...more });
const cheap = { id: 'cheap', model: 'small', cost: { input: 0.1, output: 0.1 } };

test('the agent parameter is advertised only when names are given', () => {
  const parameters = (agentNames) =>
    definitionOf(createSubagentTool({ factory: () => ({}), agentNames })).parameters.properties;
  expect(Object.keys(parameters(undefined))).toEqual(['task']);
  expect(Object.keys(parameters([]))).toEqual(['task']);
  expect(parameters(['researcher']).agent.enum).toEqual(['researcher']);
});

test('the factory runs once for each delegation, and can put a grandchild on a cheaper agent', async () => {
  const factory = jest.fn((_, name) =>
    name ? { agent: 'cheap', systemPrompt: 'You research.', tools: ['grep_files'], maxTokens: 50 } : {},
  );
  const script = byTask({
    root: [delegate('child', ['subagent', 'list_dir']), echo],
    child: [call('subagent', { task: 'research', agent: 'researcher' }), call('subagent', { task: 'help' }), 'Done.'],
    research: ['Found.'],
    help: ['Helped.'],
  });
  const { run, asked } = await rig(script, {
    agent: withTool({ factory, agentNames: ['researcher'] }),
    others: [cheap],
  });
  const result = await run('root');

  expect(factory.mock.calls).toEqual([
    ['research', 'researcher'],
    ['help', undefined],
  ]);
  expect(asked('research')).toMatchObject([
    {
      system: expect.stringMatching(/^You research\.\n/),
      tools: ['grep_files'],
      body: { model: 'small', max_tokens: 50 },
    },
  ]);
  expect(asked('help')).toMatchObject([{ tools: ['list_dir'], body: { model: 'scripted' } }]);
  expect((await temporal.workflow.getHandle(`${result.id}/1.1/1.1`).describe()).type).toBe('cheap');
  expect(result.usage.costUsd).toBeCloseTo(6 * 0.00012 + 0.000011, 10);
});

test("a child of another agent is bound by its ancestors' rules and hooks, and by the nesting cap", async () => {
  const seen = [];
  const agent = withTool(
    { factory: () => ({ agent: 'cheap', tools: ['run_bash', 'subagent'] }) },
    {
      permissions: [{ tool: 'run_bash', specifier: 'touch *', action: 'deny' }],
      hooks: { afterToolCall: ({ agentId, depth, toolName }) => seen.push(`${agentId} ${depth} ${toolName}`) },
    },
  );
  const script = byTask({
    root: [call('subagent', { task: 'child' }), echo],
    child: [call('subagent', { task: 'grandchild' }), echo],
    grandchild: [{ calls: [...bash('touch a').calls, ['subagent', { task: 'more' }]] }, echo],
  });
  const { run, dir } = await rig(script, {
    agent,
    others: [{ ...cheap, permissions: [{ tool: '*', action: 'allow' }] }],
  });

  expect((await run('root')).text).toMatch(/Permission denied.*nesting cap of 2/s);
  expect(existsSync(join(dir, 'a'))).toBe(false);
  expect(seen[0]).toBe('cheap 2 run_bash');
});

test('what is wrong with a factory is an error result, and no child starts', async () => {
  const answers = {
    agent: { agent: 'nobody' },
    tool: { tools: ['browse'] },
    key: { maxTurns: 2 },
    price: { agent: 'free' },
  };
  const calls = [...Object.keys(answers), 'throws'].map((task) => ['subagent', { task }]);
  const factory = (task) => answers[task] ?? Promise.reject(new Error('No such kind.'));
  const { run, model } = await rig([{ calls }, 'Done.'], {
    agent: withTool({ factory }),
    others: [{ id: 'free', cost: undefined }],
  });

  expect(await run('root', { budget: { maxCostUsd: 1 } })).toMatchObject({ status: 'completed', subagents: 0 });
  const patterns = [/Unknown agent "nobody"/, /Unknown tool: browse/, /maxTurns/, /no price/, /No such kind/];
  expect(model.requests[1].results).toEqual(patterns.map((pattern) => expect.stringMatching(pattern)));
});
