import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import * as mini from 'zod/mini';
import { z as z3 } from 'zod/v3';
import { AgentClient } from '../../client';
import { toJsonSchema } from '../../client/output-schema';
import { builtinTools, createSubagentTool } from '../../workers';
import { AGENT, byTask, call, echo, rig, temporal } from '../support/rig';
import { outcome, replay } from '../views/helpers';

const submit = (value) => call('submit_result', value);

test('a wrong value goes back to the model, and a right one ends the run and replays', async () => {
  const script = byTask({
    root: [submit({ count: 'many', more: 1 }), 'It is three.', submit({ count: '3', on: '2026-01-02' })],
  });
  const { start, asked } = await rig(script);
  const outputSchema = z.strictObject({ count: z.int(), on: z.iso.date().transform((day) => new Date(day)) });
  const run = await start('root', { outputSchema });
  const result = await run.result();

  expect(result).toMatchObject({ status: 'completed', output: { count: 3, on: new Date('2026-01-02') } });
  expect(asked('root')[1].last).toMatch(/required property 'on'.*"more".*\/count must be integer/s);
  expect(asked('root')[2].last).toContain('submit_result');
  const replayed = await replay(await run.exportCassette());
  expect([outcome(replayed), replayed.output]).toEqual([outcome(result), { count: 3, on: '2026-01-02' }]);
});

test('any JSON value can be a result, a failed check asks for a new one, and a model that gives none fails', async () => {
  const script = byTask({
    list: [submit({ result: [1] }), submit({ result: ['a'] })],
    nothing: [submit({ result: null })],
    checked: [submit({ result: false }), call('write_file', { path: 'ok', content: '' }), submit({ result: true })],
    chatty: [
      'Done.',
      'Done.',
      submit({ result: 1 }),
      call('write_file', { path: 'fine', content: '' }),
      'Done.',
      submit({ result: 2 }),
    ],
    hasty: [
      {
        calls: [
          ['edit_file', { path: 'none', old_text: 'a', new_text: 'b' }],
          ['submit_result', { result: 1 }],
        ],
      },
      submit({ result: 2 }),
    ],
    mute: ['No.', 'No.', 'No.'],
  });
  const { run } = await rig(script);
  const list = {
    $schema: 'http://json-schema.org/draft-07/schema#',
    type: 'array',
    items: { $ref: '#/definitions/name' },
    definitions: { name: { type: 'string' } },
  };

  expect((await run('list', { outputSchema: list })).output).toEqual(['a']);
  expect(await run('nothing', { outputSchema: { type: ['string', 'null'] } })).toMatchObject({
    status: 'completed',
    output: null,
  });
  expect((await run('checked', { outputSchema: { type: 'boolean' }, check: 'test -e ok' })).output).toBe(true);
  expect((await run('chatty', { outputSchema: { type: 'number' }, check: 'test -e fine' })).output).toBe(2);
  expect((await run('hasty', { outputSchema: { type: 'number' } })).output).toBe(2);
  expect(await run('mute', { outputSchema: list })).toMatchObject({
    status: 'failed',
    error: expect.stringContaining('never gave'),
  });
});

test("a named subagent's typed result reaches its parent as JSON", async () => {
  const subagent = createSubagentTool({ factory: () => ({ tools: [], outputSchema: z.object({ line: z.int() }) }) });
  const script = byTask({
    root: [call('subagent', { task: 'child' }), echo],
    child: [{ ...submit({ line: 7 }), text: 'Found.' }],
  });
  const { run, asked, client } = await rig(script, { agent: { tools: [...builtinTools, subagent] } });
  const { id, text, output } = await run('root');

  expect([text, output]).toEqual(['{"line":7}', undefined]);
  expect(asked('child')[0].tools).toEqual(['submit_result']);
  expect(asked('root')[0].tools).not.toContain('submit_result');
  expect((await client.attach(`${id}/1.1`).result()).output).toEqual({ line: 7 });
});

test('a batch, a follow-up and a fork hold the result to a zod schema', async () => {
  const wrongThenRight = ({ last }) => submit(/must be integer/.test(last) ? { count: 3 } : { count: 'many' });
  const { client, start } = await rig(wrongThenRight);
  const outputSchema = z.object({ count: z.int().transform((count) => count * 2) });
  const tasks = [outputSchema, mini.object({ count: mini.int() }), outputSchema.refine(() => false, 'Too few')];
  const batch = await client.startBatch(
    AGENT,
    tasks.map((outputSchema) => ({ task: 'count', outputSchema })),
  );
  const { runs } = await batch.result();

  expect(runs.map(({ output, error }) => output ?? error)).toEqual([
    { count: 6 },
    { count: 3 },
    'The output does not fit its schema: Too few',
  ]);
  expect((await batch.tasks())[0].outputSchema).toMatchObject({ required: ['count'] });
  for (const from of [{ id: runs[0].id }, { id: runs[0].id, turn: 1 }]) {
    const run = await start('again', { from, outputSchema, workspace: undefined });
    expect((await run.result()).output).toEqual({ count: 6 });
  }
});

const asJson = (value) => JSON.parse(JSON.stringify(value));
const NOT_JSON_SCHEMAS = {
  'zod 3': z3.object({ line: z3.number() }),
  'a shape of zod schemas': { line: z.int() },
  'zod inside a JSON Schema': { type: 'object', properties: { place: z.object({ line: z.int() }) } },
  "another library's schema": { type: 'object', entries: {}, check: () => true },
  'zod 4 as JSON': asJson(z.object({ line: z.int() })),
  'zod/mini as JSON': asJson(mini.string()),
  'zod 3 as JSON': asJson(z3.object({ line: z3.number() })),
};

test.each(Object.entries(NOT_JSON_SCHEMAS))('%s is refused before anything starts', async (_kind, outputSchema) => {
  const client = new AgentClient(temporal, { taskQueue: randomUUID() });
  const input = { task: 'count', outputSchema };
  await expect(client.start(AGENT, input)).rejects.toThrow(/^outputSchema is not a JSON Schema.*zod 4/);
  await expect(client.startBatch(AGENT, [{ task: 'fine' }, input])).rejects.toThrow('Task 2: outputSchema is not');
});

test('a JSON Schema is taken as it is, even if zod made it or its properties have the names that zod uses', () => {
  const properties = { type: { type: 'string' }, def: { type: 'string' }, _def: { type: 'object' }, _zod: true };
  for (const schema of [z.toJSONSchema(z.object({ line: z.int() })), { type: 'object', properties }])
    expect(toJsonSchema(schema)).toBe(schema);
});

test('a zod schema that a plain client or a Schedule has serialised fails the run before any model call', async () => {
  const { client, taskQueue, model } = await rig(() => submit({ line: 'wrong' }));
  for (const outputSchema of [z.object({ line: z.int() }), z3.object({ line: z3.number() }), { line: z.int() }]) {
    const workflowId = randomUUID();
    await temporal.workflow.start(AGENT, { workflowId, taskQueue, args: [{ task: 'count', outputSchema }] });
    expect(await client.attach(workflowId).result()).toMatchObject({
      status: 'failed',
      error: expect.stringContaining('outputSchema is not a JSON Schema'),
    });
  }
  expect(model.requests).toEqual([]);
});

test('a cassette that holds a serialised zod schema is not refused', async () => {
  const { start } = await rig(() => submit({ line: 1 }));
  const run = await start('root', { outputSchema: { type: 'object' } });
  await run.result();
  const recorded = `"outputSchema":${JSON.stringify(z.object({ line: z.int() }))}`;
  const cassette = (await run.exportCassette()).replace('"outputSchema":{"type":"object"}', recorded);

  // The edit has changed the tool, so the replay gets as far as its first request and misses there.
  expect((await replay(cassette)).divergence).toContain('submit_result');
});
