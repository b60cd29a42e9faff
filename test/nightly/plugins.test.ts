import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@temporalio/client';
import { AgentClient } from '../../client';
import { folder } from '../support/files';
import { cyberine } from '../support/processes';
import { AGENT, byTask, call, delegate, echo, historyText, temporal } from '../support/rig';
import { until } from '../support/wait';
import { fleet } from '../fleet/fleet';
import plugins from '../fleet/plugins.fixture';

test('with a codec, history holds nothing readable and every view decodes it; interceptors see each step', async () => {
  const script = byTask({
    'secret task': [delegate('secret part', ['write_file']), echo, 'secret follow-up'],
    'secret part': [call('write_file', { path: 'a.txt', content: 'secret file\n' }), 'secret answer'],
  });
  const { spawn, config, env, taskQueue, asked } = await fleet(script, { continueAsNew: { events: 10 } });
  const [traceFile, saved] = [join(folder(), 'trace'), join(folder(), 'histories.json')];
  const plugged = `require(${JSON.stringify(require.resolve('../fleet/plugins.fixture'))})(${JSON.stringify(traceFile)})`;
  const { cwd } = await spawn({ config: `module.exports = { ...${JSON.stringify(config)}, ...${plugged} };` });
  const cli = async (...args) => {
    const { code, stdout, stderr } = await cyberine([...args, '--task-queue', taskQueue], { cwd, env });
    if (code !== 0) throw new Error(stdout + stderr);
    return stdout;
  };

  const { id, text } = JSON.parse(await cli('run', 'secret task', '--scratch', '--json'));
  expect(text).toBe('secret answer');
  for (const each of [id, `${id}/1.1`]) expect(await historyText(each)).not.toContain('secret');
  const traces = readFileSync(traceFile, 'utf8').trimEnd().split('\n');
  expect(traces).toEqual(expect.arrayContaining(['openRun trace-1', 'callTool trace-1', 'copyTranscript trace-1']));
  expect(traces.filter((line) => !line.endsWith(' trace-1'))).toEqual([]);

  expect(await cli('diff', id)).toContain('+secret file');
  await cli('export', id, '--history', saved);
  expect(await cli('replay', saved)).toContain('replays');

  const { dataConverter } = plugins(traceFile);
  const client = new AgentClient(new Client({ connection: temporal.connection, dataConverter }), { taskQueue });
  const run = client.attach(id);
  const events = [];
  for await (const event of run.events()) events.push(event);
  for (const view of [events, await run.report(), await run.transcript(), await run.exportCassette()]) {
    expect(JSON.stringify(view)).toContain('secret answer');
  }
  await until(async () => (await client.list()).some(({ task }) => task === 'secret task'));
  const followUp = await client.start(AGENT, { task: 'Go on.', from: { id } });
  expect(await followUp.result()).toMatchObject({ text: 'secret follow-up' });
  expect(asked('secret task').at(-1).raw).toContain('secret answer');
});
