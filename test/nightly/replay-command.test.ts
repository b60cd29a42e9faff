import { execFile } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { replayHistories } from '../../workers/replay';
import { folder } from '../support/files';
import { cyberine } from '../support/processes';
import { address, agentOn, atDepthTwo, bash, byTask, call, delegate, echo, rig, scripted } from '../support/rig';
import { cli, saved } from '../views/helpers';

const config = (model, prompt) => `
  const { builtinTools, createSubagentTool } = require(${JSON.stringify(join(__dirname, '../../dist/workers'))});
  const factory = () => ({ systemPrompt: '${prompt}', tools: ['delegate_subtask', 'run_bash'] });
  const tools = [...builtinTools, createSubagentTool({ factory })];
  module.exports = { sandbox: 'off', agents: [{ ...${JSON.stringify(agentOn(model))}, tools }] };`;

test('a recorded run that deleted files replays elsewhere and deletes none; a changed word is found', async () => {
  const model = await scripted(
    byTask({
      root: [call('subagent', { task: 'child' }), echo],
      child: [delegate('grandchild', ['run_bash']), echo],
      grandchild: [bash('rm -v precious.txt'), 'Removed.'],
    }),
  );
  const project = (prompt) => folder({ 'cyberine.config.js': config(model, prompt), 'precious.txt': '' });
  const [first, second, changed] = ['You tidy up.', 'You tidy up.', 'You clean up.'].map(project);
  const cassette = join(folder(), 'new', 'run.jsonl');
  const recorded = await cyberine(['run', 'root', '--record', cassette, '--json'], { cwd: first });
  expect(recorded.code).toBe(0);
  expect(existsSync(join(first, 'precious.txt'))).toBe(false);
  await model.close();

  const damaged = saved(readFileSync(cassette, 'utf8').replace('\n{', '\n'));
  const [same, different, refused] = await Promise.all([
    cli(['replay', cassette, '--json'], { cwd: second }),
    cli(['replay', cassette], { cwd: changed }),
    cli(['replay', damaged], { cwd: second }),
  ]);
  const { text, usage } = JSON.parse(recorded.stdout);
  expect(same).toMatchObject({ code: 0, stderr: '' });
  expect(JSON.parse(same.stdout)).toMatchObject({ matched: true, status: 'completed', text, usage, subagents: 2 });
  expect(existsSync(join(second, 'precious.txt'))).toBe(true);
  expect(different).toMatchObject({
    code: 1,
    stdout:
      'The replay diverged at subagent 1.1 (loop-test-build), turn 1: ' +
      'the system prompt differs: recorded "You tidy up.", now "You clean up."\n',
  });
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('line 2') });
});

test("histories replay as exported and as Temporal's CLI saves them, and one that the code cannot follow fails", async () => {
  const { run } = await rig(atDepthTwo([], ['Found.']));
  const { id } = await run('root');
  const file = join(folder(), 'histories.json');
  const show = ['workflow', 'show', '--address', address, '--workflow-id', id, '--output', 'json'];
  const [, { stdout: shown }] = await Promise.all([
    cli(['export', id, '--history', file]),
    promisify(execFile)(process.env.TEMPORAL_CLI_PATH, show),
  ]);
  const [exported, other] = await Promise.all([
    cli(['replay', file]),
    cli(['replay', saved(shown.replace('"callTool"', '"otherActivity"'), 'history.json')]),
  ]);

  expect(exported).toMatchObject({ code: 0, stdout: `${id}: replays\n${id}/1.1: replays\n${id}/1.1/1.1: replays\n` });
  expect(other).toMatchObject({ code: 1, stdout: expect.stringMatching(`^${id}: .*otherActivity`) });
  expect(await replayHistories(JSON.parse(shown))).toEqual([{ workflowId: id }]);
  await expect(replayHistories({ events: [] })).rejects.toThrow('neither a cassette nor a Temporal history');
});
