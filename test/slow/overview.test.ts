import { sourceRepo } from '../checkpoints/fixtures';
import { held } from '../fleet/fleet';
import { AGENT, byTask, call, delegate, echo, rig, temporal } from '../support/rig';
import { until } from '../support/wait';
import { cli, HANG } from '../views/helpers';
import { attributesOf, listedAsEnded, resetToTurn } from '../many/helpers';

const ODD = `=it's "a\\b": 字*`;

test('runs are listed and summed by their labels, status, agent and time, and Temporal shows the same', async () => {
  const long = 'x'.repeat(400);
  const script = byTask({
    root: [delegate('child'), echo],
    child: ['Found.'],
    spends: [call('list_dir')],
    cancelled: [delegate('hangs', ['list_dir'])],
    hangs: [call('list_dir'), HANG],
    [long]: ['Done.'],
  });
  const options = { others: [{ id: 'other', model: 'second' }], worker: { continueAsNew: { events: 1 } } };
  const { start, run, client, asked, model, taskQueue, dir, stop } = await rig(script, options);
  const web = await run('root', { labels: { team: 'web' } });
  const since = new Date();
  const poor = await run('spends', { labels: { team: 'web', note: ODD }, budget: { maxTotalTokens: 1 } });
  const cancelled = await start('cancelled', { labels: { team: 'api' } });
  await until(() => asked('hangs').length === 2);
  await cancelled.cancel();
  await cancelled.result();
  const other = await (await client.start('other', { task: long, workspace: { dir } })).result();
  const bad = await temporal.workflow.start(AGENT, {
    taskQueue,
    workflowId: taskQueue,
    args: [{ task: 'x', labels: 1 }],
  });
  expect(await client.attach(bad.workflowId).result()).toMatchObject({ error: expect.stringMatching(/labels must/) });
  await stop();
  const queued = await start('queued', { labels: { team: 'api' } });
  await listedAsEnded(taskQueue, 7);
  await until(async () => (await client.list()).length === 6);

  const CyberineCostUsd = expect.closeTo(0.00036, 8);
  expect(
    await Promise.all([web.id, `${web.id}/1.1`, poor.id, cancelled.id].map((id) => attributesOf(id))),
  ).toMatchObject([
    { CyberineLabels: ['team=web'], CyberineStatus: 'completed', CyberineCostUsd },
    { CyberineLabels: ['team=web'], CyberineStatus: 'completed' },
    { CyberineLabels: ['team=web', `note=${ODD}`], CyberineStatus: 'budget_exceeded' },
    { CyberineStatus: 'cancelled', CyberineCostUsd: expect.closeTo(0.00024, 8) },
  ]);
  const { memo } = await temporal.workflow.getHandle(web.id).describe();
  const { startedAt } = await client.attach(web.id).report();
  expect(memo.cyberine).toMatchObject({ task: 'root', startedAt, ending: { tally: { usage: web.usage } } });
  const ids = async (filter) => (await client.list(filter)).map(({ id }) => id);
  expect(await ids({ labels: { team: 'web' } })).toEqual([poor.id, web.id]);
  expect(await ids({ labels: { team: 'api' } })).toEqual([queued.id, cancelled.id]);
  expect(await ids({ labels: { team: 'web', note: ODD } })).toEqual([poor.id]);
  expect(await ids({ labels: { team: 'we' } })).toEqual([]);
  expect(await ids({ status: 'completed' })).toEqual([other.id, web.id]);
  expect(await ids({ status: 'budget_exceeded', since })).toEqual([poor.id]);
  expect(await ids({ until: since })).toEqual([web.id]);
  expect(await ids({ agent: "x' OR WorkflowId != '" })).toEqual([]);
  expect(await client.list({ agent: 'other' })).toMatchObject([{ id: other.id, task: long, usage: other.usage }]);
  await expect(client.list({ status: 'done' })).rejects.toThrow('Choose from');
  expect((await client.attach(`${web.id}/1.1`).report()).labels).toEqual({ team: 'web' });

  const tokens = async (by) => (await client.costs({ by })).groups.map(({ key, usage }) => [key, usage.inputTokens]);
  expect(await tokens('label:team')).toEqual([
    ['web', 400],
    ['api', 200],
    [null, 100],
  ]);
  expect(await tokens('agent')).toEqual([
    [AGENT, 600],
    ['other', 100],
  ]);
  expect(await tokens('model')).toEqual([
    ['scripted', 600],
    ['second', 100],
  ]);
  expect((await tokens('day')).at(-1)[0]).toBe((await queued.report()).startedAt.slice(0, 10));
  expect((await client.costs()).total).toMatchObject({
    runs: 6,
    unmeteredCalls: 1,
    usage: { inputTokens: model.billed.inputTokens },
  });

  const [list, table, csv] = await Promise.all(
    ['list --label team=web --status budget_exceeded', 'costs --by team --since 1h', 'costs --by note --csv'].map(
      async (args) => (await cli([...args.split(' '), '--task-queue', taskQueue])).stdout,
    ),
  );
  expect(list).toMatch(new RegExp(`^RUN.*\n${poor.id} .* budget_exceeded .* team=web, note=.* spends\n$`));
  expect(table).toMatch(/^web +2 +440 +\$0\.0005$.*^total +6 +770 +\$0\.0008\nCalls that were sent.*: 1$/ms);
  expect(csv).toContain(`\n"'=it's ""a\\b"": 字*",1,100,10,0,0,0.000120,0,0,0\n`);
});

test('what was spent before a Reset is counted once', async () => {
  const script = byTask({ root: [delegate('child'), echo], child: ['Found.'] });
  const { run, client, taskQueue } = await rig(script);
  const { id } = await run('root');
  await resetToTurn(id, 2);
  await client.attach(id).result();
  await listedAsEnded(taskQueue, 3);

  expect(await client.attach(id).report()).toMatchObject({ wasReset: true, usage: { inputTokens: 300 } });
  expect(await client.list()).toHaveLength(1);
  expect((await client.costs()).total).toMatchObject({ runs: 1, incompleteRuns: 0, usage: { inputTokens: 400 } });
});

test("a list and a batch's timeline name each run's repository, and no credential", async () => {
  const { run, start, client, model, taskQueue } = await rig(['Done.', 'Done again.', HANG]);
  const repo = sourceRepo();
  const name = repo.split('/').slice(-2).join('/');
  const batch = await client.startBatch(AGENT, [{ task: 'Go', workspace: { repo } }]);
  await batch.result();
  const following = (id) => ({ workspace: undefined, from: { id } });
  const second = await run('More', following(`${batch.id}.task-1`));
  const third = await start('Still more', following(second.id));
  const args = [{ task: 'Go', workspace: { repo: 'https://user:hunter2@127.0.0.1:1/a.git' } }];
  await temporal.workflow.start(AGENT, { workflowId: taskQueue, taskQueue, args });
  await client.attach(taskQueue).result();
  await listedAsEnded(taskQueue, 4);
  await until(async () => model.requests.length === 3 && (await client.list()).length === 4);

  const repos = Object.fromEntries((await client.list()).map(({ id, repo }) => [id, repo]));
  expect(repos).toEqual({ [`${batch.id}.task-1`]: repo, [second.id]: repo, [third.id]: repo });
  const { stdout } = await cli(['list', '--task-queue', taskQueue]);
  expect(stdout).toMatch(new RegExp(`^RUN.* REPO .*\n${third.id} .* running .* ${name} `));
  const description = await temporal.workflow.getHandle(`${batch.id}.task-1`).describe();
  expect(await description.staticSummary()).toBe(`${name}: Go`);
});

test('a plain run writes nothing for lists until it ends, and is listed all along', async () => {
  const done = held('Done.');
  const { start, client, asked } = await rig(byTask({ plain: [done] }));
  const repo = sourceRepo({ a: '' });
  const run = await start('plain', { workspace: { repo } });
  await until(() => asked('plain').length);
  const writes = async () => {
    const { events } = await temporal.workflow.getHandle(run.id).fetchHistory();
    return events.flatMap((event) => /^marker|^upsert|^workflowProperties/.exec(event.attributes)?.[0] ?? []);
  };
  const open = await until(async () => (await client.list())[0]);
  expect([open, await writes()]).toMatchObject([{ task: 'plain', status: 'running', repo }, []]);

  done.release();
  await run.result();
  expect(await writes()).toEqual(['workflowProperties', 'marker', 'upsert']);
  const ended = await until(async () => (await client.list({ status: 'completed' }))[0]);
  expect(ended).toMatchObject({ startedAt: open.startedAt, repo, usage: { inputTokens: 100 } });
});
