import { bash, echo, rig } from '../support/rig';
import { cli, outcome, replay } from '../views/helpers';

const LOOK = bash('cat a.txt');
const script = (request) => {
  const said = request.messages.findLast(({ role, content }) => role === 'user' && /^(Look|Edit)/.test(content));
  if (said.content === 'Look.') return request.results.some((text) => /^(one|two)/.test(text)) ? echo(request) : LOOK;
  return [bash('echo one > a.txt'), bash('echo two > a.txt'), 'Edited.'][request.turn - 1];
};

test('a fork has the conversation and the files of its turn, a follow-up those of the end, and both replay', async () => {
  const { start, client, model } = await rig(script, { others: [{ id: 'other', model: 'second' }] });
  const { id } = await (await start('Edit.', { workspace: undefined })).result();
  const fork = await client.start('other', { task: 'Look.', from: { id, turn: 2 } });
  const forked = await fork.result();

  expect(forked).toMatchObject({ status: 'completed', text: expect.stringMatching(/^one/) });
  expect(forked.usage.inputTokens).toBe(200);
  const [, before, , first] = model.requests;
  expect(first.body.model).toBe('second');
  expect(first.messages.slice(1, before.messages.length)).toEqual(before.messages.slice(1));
  expect(model.requests).toHaveLength(5);
  expect(outcome(await replay(await fork.exportCassette(), { id: 'other', model: 'second' }))).toEqual(outcome(forked));

  const followUp = await client.start('loop-test-build', { task: 'Look.', from: { id } });
  expect((await followUp.result()).text).toMatch(/^two/);
  expect(model.requests[5].raw).toContain('Edited.');
  const beyond = await client.start('other', { task: '', from: { id, turn: 9 } });
  expect((await beyond.result()).error).toContain('has no turn 9. Its last turn is 3.');
});

test('a fork in a folder tells the person and the model that the files are not rewound', async () => {
  const { run, taskQueue, model } = await rig(script);
  const { id } = await run('Edit.');
  const { code, stdout, stderr } = await cli(['fork', id, '--turn', '2', '--task-queue', taskQueue, '--json']);

  expect(code).toBe(0);
  expect(stderr).toContain('are not rewound');
  expect(model.requests[3].last).toContain('The files are not as they were');
  expect(JSON.parse(stdout)).toMatchObject({ text: 'Edited.', rounds: 1, usage: { inputTokens: 200 } });
});
