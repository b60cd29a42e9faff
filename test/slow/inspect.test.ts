import { atDepthTwo, bash, byTask, call, delegate, rig } from '../support/rig';
import { until } from '../support/wait';
import { cli, collect, expire, HANG, innermost, outcome, replay } from '../views/helpers';

const HOSTILE = 'a\x1b]0;title\x07b\x9b2Jc\rd\u202ee';
// eslint-disable-next-line no-control-regex -- they are what it looks for
const RAW = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]/;

test('list, show and watch give the tree and its cost with no worker, and pass on no control character', async () => {
  const steps = [{ ...call('read_file', { path: 'a.txt' }), text: HOSTILE }, HOSTILE];
  const { run, stop, taskQueue, client, model } = await rig(atDepthTwo(['read_file'], steps), {
    files: { 'a.txt': HOSTILE },
  });
  const { id } = await run('root');
  await stop();
  const waiting = await client.start('loop-test-build', { task: HOSTILE });
  await until(async () => (await client.list()).map(({ status }) => status).join() === 'running,completed');
  const outputs = await Promise.all([
    cli(['list', '--task-queue', taskQueue]),
    cli(['show', id, '--transcript']),
    cli(['watch', id]),
    cli(['watch', id, '--json']),
  ]);
  const [list, show, watch, json] = outputs.map(({ stdout }) => stdout);

  for (const { code, stdout, stderr } of outputs) {
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    expect(stdout).not.toMatch(RAW);
    expect(stdout).toContain('a\\u001b]0;title\\u0007b');
  }
  expect(list.trim().split('\n')).toEqual([
    expect.stringMatching(/^RUN/),
    expect.stringMatching(`^${waiting.id} +loop-test-build +running`),
    expect.stringMatching(`^${id} +loop-test-build +completed +\\S+ +660 +\\$0.0007 +root$`),
  ]);
  expect(show).toMatch(/^ {4}1\.1\/1\.1 +loop-test-build +completed +1 +\S+ +220 +\$0\.0002 +grandchild$/m);
  expect(show).toContain(`tokens:  660 (${model.billed.inputTokens} in, ${model.billed.outputTokens} out`);
  expect(show).toContain('--- user (task)\nroot\n\n--- assistant\n> delegate_subtask');
  expect(watch).toContain('\n    [1.1/1.1] > read_file: a.txt\n');
  const events = json.trim().split('\n');
  expect(events.map((line) => JSON.parse(line))).toEqual(await collect(client.attach(id).events()));
});

test("after a cancel, show's total is what was billed, and the cassette replays to the same ending", async () => {
  const usage = { prompt_tokens: 700, completion_tokens: 30, prompt_tokens_details: { cached_tokens: 500 } };
  const both = { calls: [...delegate('child', ['delegate_subtask', 'list_dir']).calls, ...bash('true').calls] };
  const { start, model, asked } = await rig(
    byTask({
      root: [both],
      child: [delegate('grandchild', ['list_dir'])],
      grandchild: [{ ...call('list_dir'), usage }, HANG],
    }),
  );
  const run = await start('root');
  await until(() => asked('grandchild').length === 2);
  await expect(run.exportCassette()).rejects.toThrow('still running');
  await run.cancel();
  const result = await run.result();
  const [text, json] = await Promise.all([cli(['show', run.id]), cli(['show', run.id, '--json'])]);

  const { calls, ...billed } = model.billed;
  const report = JSON.parse(json.stdout);
  expect(report).toMatchObject({ status: 'cancelled', usage: billed });
  expect(outcome(report)).toEqual(outcome(result));
  expect(report.unmeteredCalls).toBe(model.requests.length - calls);
  expect(text.stdout.match(/loop-test-build +cancelled/g)).toHaveLength(3);
  expect(text.stdout).toContain('unmetered calls: 1');
  expect(outcome(await replay(await run.exportCassette()))).toEqual(outcome(result));
});

test("a child's expired history is shown as a gap, stays in the totals, and stops an export", async () => {
  const { run, client } = await rig(atDepthTwo([], ['Found.']));
  const result = await run('root');
  await expire(`${result.id}/1.1`);
  const attached = client.attach(result.id);
  const [show, exported] = await Promise.all([
    cli(['show', result.id]),
    cli(['export', result.id, '--cassette', 'never.jsonl']),
  ]);

  expect(show.stdout).toMatch(/^ {2}1\.1 +- +completed +1 +- +330 +\$0\.0004 +\(history expired\)$/m);
  expect(show.stdout).toContain('tokens:  550');
  expect(exported).toMatchObject({ code: 1, stderr: expect.stringContaining(`"${result.id}/1.1" has expired`) });
  await expect(attached.exportHistories()).rejects.toThrow('incomplete');
  const events = (await collect(attached.events())).map(innermost);
  expect(events.slice(4, 7)).toMatchObject([
    { type: 'subagentStart' },
    { type: 'historyGap' },
    { type: 'subagentEnd', result: { text: 'Found.', subagents: 1 } },
  ]);
  await expect(client.attach('no-such-run').report()).rejects.toThrow('There is no run "no-such-run"');
});
