import { z } from 'zod';
import { defineTool } from '../../workers';
import { AgentClient } from '../../client';
import { fleet, held } from '../fleet/fleet';
import { AGENT, agentOn, byTask, call, echo, rig, statusOf, temporal } from '../support/rig';
import { until } from '../support/wait';

test('runs of an agent that one pod has all reach it, and wait there for room', async () => {
  const answer = held('Done.');
  const { serve, model, taskQueue } = await fleet(answer);
  await serve();
  await serve({ agents: [agentOn(model, { id: 'added' })], maxRuns: 2 });
  const client = new AgentClient(temporal, { taskQueue });
  const runs = await Promise.all([1, 2, 3, 4, 5].map((number) => client.start('added', { task: `Task ${number}` })));
  const reasons = () => Promise.all(runs.map(async (run) => (await run.report()).waiting));
  await until(async () => (await reasons()).some((reason) => reason?.includes('"added" are full')));
  answer.release();

  for (const run of runs) expect(await run.result()).toMatchObject({ status: 'completed' });
});

test('a run whose pod has lost its agent waits, and says why', async () => {
  const agent = { permissions: [{ tool: 'list_dir', action: 'ask' }] };
  const { start, restart, model } = await rig([call('list_dir'), 'Done.'], { agent });
  const run = await start();
  await until(async () => (await run.approvals()).length);
  await restart({ agents: [agentOn(model, { id: 'other' })] });
  await run.approve();
  await until(async () => (await run.report()).waiting?.includes(`Unknown agent "${AGENT}"`));
  await restart();

  expect(await run.result()).toMatchObject({ status: 'completed', text: 'Done.' });
});

test('an outcome from a newer release leaves the run open, and the report says why', async () => {
  const execute = (info) => (input, next) => (info.activityType === 'callTool' ? { kind: 'novel' } : next(input));
  const interceptors = { worker: { activity: [({ info }) => ({ inbound: { execute: execute(info) } })] } };
  const { start } = await rig([call('list_dir')], { worker: { interceptors } });
  const run = await start();

  expect(await until(async () => (await run.report()).waiting)).toMatch(/workflow code fails.*"novel"/);
  expect(await statusOf(run.id)).toBe('RUNNING');
  await temporal.workflow.getHandle(run.id).terminate();
});

describe('a tool that a deploy has made unsafe', () => {
  const charge = (calls, options) =>
    defineTool({
      name: 'charge',
      description: 'Charges.',
      schema: z.object({}),
      execute: (_input, { signal }) => {
        calls.push(signal);
        return new Promise((_resolve, reject) => signal.addEventListener('abort', () => reject(new Error('Stopped.'))));
      },
      ...options,
    });

  test.each([{ idempotent: true }, { readOnly: true }])('is not repeated, though it was %j', async (was) => {
    const calls = [];
    const { start, restart, model } = await rig(byTask({ 'Do it.': [call('charge'), echo] }), {
      agent: { tools: [charge(calls, was)] },
    });
    const run = await start();
    await until(() => calls.length);
    await restart({ agents: [agentOn(model, { tools: [charge(calls)] })] });

    expect((await run.result()).text).toContain('The outcome of this call is unknown');
    expect(calls).toHaveLength(1);
  });

  test('still runs once, if it had not begun, and no later pod repeats it', async () => {
    const calls = [];
    const agent = { tools: [charge(calls, { readOnly: true })], permissions: [{ tool: '*', action: 'ask' }] };
    const { start, restart, model } = await rig(byTask({ root: [call('charge'), echo] }), { agent });
    const run = await start('root');
    await until(async () => (await run.approvals()).length);
    await restart({ agents: [agentOn(model, { tools: [charge(calls)] })] });
    await run.approve();
    await until(() => calls.length);
    await restart();

    expect((await run.result()).text).toContain('The outcome of this call is unknown');
    expect(calls).toHaveLength(1);
  });
});

test('an error of an activity is reported in its own words, not as a lost worker', async () => {
  const execute = (info) => (input, next) => {
    if (info.activityType === 'callTool') throw new TypeError('x is not a function');
    return next(input);
  };
  const interceptors = { worker: { activity: [({ info }) => ({ inbound: { execute: execute(info) } })] } };
  const { run } = await rig(byTask({ root: [call('run_bash', { command: 'true' }), echo] }), {
    worker: { interceptors },
  });

  expect((await run('root')).text).toMatch(/unknown: its worker reported "x is not a function"/);
});
