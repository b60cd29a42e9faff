// What the command line makes of runs that are blocked, or whose publishing was cut off.
import { execFile } from 'node:child_process';
import { delimiter } from 'node:path';
import { promisify } from 'node:util';
import { git, sourceRepo } from '../checkpoints/fixtures';
import { holdEmbeddedServer } from '../slow/helpers';
import { folder, programs } from '../support/files';
import { startForgeMock } from '../support/forge-mocks';
import { CLI, cyberine } from '../support/processes';
import { AGENT, bash, byTask, call, defer, rig, scripted } from '../support/rig';
import { until } from '../support/wait';
import { cli, collect, gate } from '../views/helpers';

const write = (path) => call('write_file', { path, content: 'new' });

describe('with a worker of its own', () => {
  const env = { CYBERINE_HOME: holdEmbeddedServer().home };

  test('a blocked task is counted apart, is not paid for again, and its answer works as shown', async () => {
    const model = await scripted(({ task, last, turn }) => {
      if (task === 'ask') return turn === 1 ? call('report_blocked', { reason: 'Which one?' }) : `Heard: ${last}`;
      return task === 'bad' ? { status: 400, error: { message: 'No.' } } : 'Done.';
    });
    const cwd = folder({ 'tasks.csv': 'task\nask\nbad\nfine\n' });
    const flags = ['--task-queue', "it's mine", '--base-url', model.baseURL, '--model', 'scripted', '--no-sandbox'];
    const run = (...args) => cyberine([...args, ...flags], { cwd, env });
    const asked = () => model.requests.filter(({ task }) => task === 'ask').length;

    const batch = await run('batch', 'tasks.csv', '--id', 'b', '--check', 'true');
    expect(batch.code).toBe(1);
    expect(batch.stdout).toContain('1 blocked, 1 failed, 1 completed');
    expect(batch.stderr).toMatch(/3\/3 .*1 blocked/);
    const retry = await run('batch', '--retry', 'b', '--json');
    expect(retry.stderr).toMatch(/Blocked tasks are not run again.*Which one\?/s);
    expect([JSON.parse(retry.stdout).runs.length, asked()]).toEqual([1, 1]);

    const list = () => cyberine(['list', '--task-queue', "it's mine"], { cwd, env });
    await until(async () => /b\.task-1 .* blocked/.test((await list()).stdout));

    const { stdout } = await cyberine(['show', 'b.task-1'], { cwd: folder(), env });
    const PATH = programs({ cyberine: `#!/bin/sh\nexec '${process.execPath}' '${CLI}' "$@"\n` });
    const options = { env: { ...process.env, ...env, PATH: PATH + delimiter + process.env.PATH } };
    const answered = await promisify(execFile)('sh', ['-c', /To answer: (.*)/.exec(stdout)[1]], options);
    expect(answered.stdout).toMatch(/^verdict: completed\..*Heard: /ms);
  });
});

test.each(['failed', 'cancelled'])(
  'the retry of a task that has pushed and then %s only opens its request',
  async (status) => {
    const forge = await startForgeMock('github');
    defer(() => forge.stop());
    const repo = sourceRepo();
    git(repo, 'branch', '--move', 'main');
    const redirect = {
      GIT_CONFIG_COUNT: '1',
      GIT_CONFIG_KEY_0: `url.${repo}.insteadOf`,
      GIT_CONFIG_VALUE_0: forge.repo,
    };
    Object.assign(process.env, forge.env, redirect);
    defer(() => Object.keys({ ...forge.env, ...redirect }).forEach((name) => delete process.env[name]));
    const done = gate('Done.');
    const { client, model } = await rig(byTask({ fix: [write('b.txt'), done.step] }), {
      worker: { publishing: { forges: [forge.forge] } },
    });
    const task = { task: 'fix', workspace: { repo: forge.repo }, check: 'true', publish: { pullRequest: true } };
    const first = await client.startBatch(AGENT, [task]);
    await until(() => model.requests.length === 2);
    forge.intercept = async ({ method }) => {
      if (method !== 'POST') return undefined;
      forge.intercept = undefined;
      if (status === 'failed') return [403, { message: 'Resource not accessible by personal access token' }];
      await client.attach(`${first.id}.task-1`).cancel();
    };
    done.open();
    const [refused] = (await first.result()).runs;
    expect(refused).toMatchObject({ status, published: { commit: refused.inspection.checked } });

    const { runs } = await (await client.startBatch(AGENT, await first.unfinishedTasks())).result();
    const published = { ...refused.published, pullRequestUrl: expect.any(String) };
    expect(runs).toMatchObject([{ status: 'completed', published, check: { passed: true } }]);
    expect([model.requests.length, forge.pulls.length]).toEqual([2, 1]);
    expect(git(repo, 'branch', '--list', 'cyberine/*').split('\n')).toHaveLength(1);
  },
);

test('a cancelled run has the verdict that it had reached, and counts its reviewer once', async () => {
  const steps = [bash('echo true > check.sh'), 'Done.', { fault: 'hang' }];
  const { client, model } = await rig(({ tools, turn }) =>
    tools.includes('submit_result') ? call('submit_result', { findings: ['It checks nothing.'] }) : steps[turn - 1],
  );
  const workspace = { repo: sourceRepo({ 'check.sh': 'false\n' }) };
  const run = await client.start(AGENT, { task: 'Fix it.', workspace, check: 'sh check.sh', review: true });
  await until(() => model.requests.length === 4);
  await run.cancel();

  const inspection = { checkFiles: ['check.sh'], findings: ['It checks nothing.'] };
  const result = await run.result();
  expect(result).toMatchObject({ status: 'cancelled', inspection, subagents: 1, usage: { inputTokens: 300 } });
  const told = (await collect(run.events())).filter(({ type }) => type === 'stepEnd' || type === 'subagentEnd');
  expect(told.map(({ step = 'child' }) => step).sort()).toEqual([
    'check',
    'checkWithOldFiles',
    'child',
    'look',
    'review',
  ]);
  expect((await cli(['show', run.id])).stdout).toMatch(/^verdict: cancelled.*2\.65 .*\(review\)/s);
  expect(await run.exportCassette()).toContain('"position":"/2.65"');
});
