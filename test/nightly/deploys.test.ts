import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { temporal as proto } from '@temporalio/proto';
import { z } from 'zod';
import { AgentClient } from '../../client';
import { defineTool } from '../../workers';
import { git } from '../checkpoints/fixtures';
import { fleet, held } from '../fleet/fleet';
import { folder } from '../support/files';
import { cyberine } from '../support/processes';
import { AGENT, agentOn, bash, byTask, call, delegate, echo, rig, temporal } from '../support/rig';
import { until } from '../support/wait';

const { TaskQueueType } = proto.api.enums.v1;
const podTimeoutSeconds = 4;

test('ten runs on a branch complete through a rolling deploy that adds an agent and replaces the key', async () => {
  const repo = folder();
  git(repo, 'clone', '--quiet', '--no-hardlinks', join(__dirname, '../..'), '.');
  git(repo, 'checkout', '-b', 'work-in-progress');
  let accepted = ['sk-old-0123456789'];
  const midway = held(bash('echo second >> README.md'));
  const script = ({ task, turn, headers }) => {
    if (!accepted.includes(headers.authorization.replace('Bearer ', ''))) return { status: 401 };
    return turn === 2 ? midway() : ({ 1: bash(`echo ${task} > task.txt`), 3: call('list_dir') }[turn] ?? 'Done.');
  };
  const { spawn, config, model, taskQueue, env, asked } = await fleet(script, {
    agent: { apiKey: accepted[0] },
    podTimeoutSeconds,
  });
  const client = new AgentClient(temporal, { taskQueue });
  const start = (agent) => (task) =>
    client.start(agent, { task, workspace: { repo, ref: 'work-in-progress' } }, { id: `${task}-${taskQueue}` });
  const old = await Promise.all([spawn(), spawn()]);
  const tasks = Array.from({ length: 10 }, (_, index) => `task${index}`);
  const runs = await Promise.all(tasks.slice(0, 7).map(start(AGENT)));
  await until(() => tasks.slice(0, 7).every((task) => asked(task).length === 2));

  accepted = ['sk-new-0123456789'];
  midway.release();
  const next = { ...config, agents: [AGENT, 'added'].map((id) => agentOn(model, { id, apiKey: accepted[0] })) };
  await old[0].end('SIGTERM');
  await spawn({ config: next });
  runs.push(...(await Promise.all(tasks.slice(7).map(start('added')))));
  await runs[7].result();
  await old[1].end('SIGTERM');
  await spawn({ config: next });

  for (const [index, run] of runs.entries()) {
    expect(await run.result()).toMatchObject({ status: 'completed' });
    const patch = join(folder(), 'patch');
    writeFileSync(patch, (await cyberine(['diff', run.id], { env })).stdout);
    git(repo, 'apply', '--index', patch);
    expect(git(repo, 'diff', '--cached', '--numstat')).toBe('1\t0\tREADME.md\n1\t0\ttask.txt');
    expect(git(repo, 'show', ':task.txt')).toBe(tasks[index]);
    git(repo, 'reset', '--hard');
  }
});

test('a run leaves a live pod whose key is refused for one with a new key, and a mistyped id fails', async () => {
  const second = held(call('list_dir'));
  const steps = byTask({ root: [bash('echo kept > a'), second, bash('cat a'), echo] });
  const script = (request) =>
    request.turn > 2 && request.headers.authorization === 'Bearer old' ? { status: 401 } : steps(request);
  const { serve, start, asked, model, taskQueue } = await fleet(script, { agent: { apiKey: 'old' } });
  await serve();
  const run = await start('root');
  const mistyped = await new AgentClient(temporal, { taskQueue }).start('loop-nope-build', { task: 'Do it.' });
  await until(() => asked('root').length === 2);
  await serve({ agents: [agentOn(model, { apiKey: 'new' })] });
  second.release();

  expect(await run.result()).toMatchObject({ status: 'completed', text: 'kept\n' });
  expect((await mistyped.result()).error).toBe('Unknown agent "loop-nope-build". This worker serves: loop-test-build.');
});

test('a deploy rescues a run from a bug in workflow code', async () => {
  const { spawn, serve, start, config, env } = await fleet([call('list_dir'), 'Done.'], { podTimeoutSeconds });
  const interceptors = { worker: { workflowModules: [require.resolve('../faults/type-error.fixture.js')] } };
  const buggy = await spawn({ config: { ...config, interceptors } });
  const run = await start('root');
  await until(async () => (await run.report()).waiting?.includes('workflow code'));
  expect((await cyberine(['show', run.id], { env })).stdout).toMatch(/is waiting: .*missing is not a function/);
  await buggy.end('SIGTERM');
  await serve({ home: buggy.home });

  expect(await run.result()).toMatchObject({ status: 'completed', text: 'Done.' });
});

/** The deployment's own `routingConfigUpdateState` can stay in progress for good: temporalio/temporal#11842. */
function currentBuilds(name) {
  return Promise.all(
    ['TASK_QUEUE_TYPE_WORKFLOW', 'TASK_QUEUE_TYPE_ACTIVITY'].map(async (type) => {
      const request = { namespace: 'default', taskQueue: { name }, taskQueueType: TaskQueueType[type] };
      const { versioningInfo } = await temporal.workflowService.describeTaskQueue(request);
      return versioningInfo?.currentDeploymentVersion?.buildId;
    }),
  );
}

test.each([false, true])(
  'with deployment versions (pinned: %s), new runs go to the current one and old ones finish',
  async (pinned) => {
    const agent = { permissions: [{ tool: 'run_bash', action: 'ask' }] };
    const script = byTask({
      old: [delegate('child', ['run_bash']), echo],
      child: [bash('echo ok'), echo],
      new: ['Done.'],
    });
    const { serve, start, run, model, asked, taskQueue } = await fleet(script);
    const name = randomUUID();
    async function deploy(buildId) {
      await serve({
        deployment: { name, buildId, pinned },
        agents: [agentOn(model, { ...agent, systemPrompt: buildId })],
      });
      const request = { namespace: 'default', deploymentName: name, buildId };
      await until(() => temporal.workflowService.setWorkerDeploymentCurrentVersion(request).catch(() => false));
      await until(async () => (await currentBuilds(taskQueue)).every((current) => current === buildId));
    }
    await deploy('v1');
    const old = await start('old');
    await until(async () => (await old.approvals()).length);
    await deploy('v2');

    expect(await run('new')).toMatchObject({ status: 'completed' });
    expect(asked('new')[0].system).toMatch(/^v2/);
    await old.approve();
    expect(await old.result()).toMatchObject({ status: 'completed', text: 'ok\n' });
    const { versioningInfo } = (await temporal.workflow.getHandle(old.id).describe()).raw.workflowExecutionInfo;
    expect(versioningInfo.deploymentVersion.buildId).toBe(pinned ? 'v1' : 'v2');
  },
);

test('one turn may start children, and take their answers, that together pass 4 MB', async () => {
  const task = (index) => `${index} ${'問'.repeat(7000)}`;
  const calls = Array.from({ length: 64 }, (_, index) => delegate(task(index)).calls[0]);
  const children = held('答'.repeat(16_000));
  const script = ({ task, turn, results }) =>
    task !== 'root' ? children() : turn === 1 ? { calls } : `${results.join('').length}`;
  const agent = { budget: { maxSubagents: 64 }, contextWindow: 4_000_000 };
  const { start, model } = await rig(script, { agent });
  const run = await start('root');
  await until(() => model.inFlight === 64);
  children.release();

  expect(await run.result()).toMatchObject({ status: 'completed', text: `${64 * 16_000}`, subagents: 64 });
});

test('each run of a cron workflow has idempotency keys of its own', async () => {
  const keys = [];
  const execute = (_input, { idempotencyKey }) => String(keys.push(idempotencyKey));
  const tools = [defineTool({ name: 'file', description: 'Files.', schema: z.object({}), execute })];
  const { taskQueue } = await rig(byTask({ root: [call('file'), echo] }), { agent: { tools } });
  const options = { taskQueue, workflowId: taskQueue, args: [{ task: 'root' }], cronSchedule: '@every 1s' };
  await temporal.workflow.start(AGENT, options);
  await until(() => keys.length >= 2);
  await temporal.workflow.getHandle(taskQueue).terminate();

  expect(new Set(keys).size).toBe(keys.length);
});
