import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import which from 'which';
import { AgentClient } from '../../client';
import { freePort } from '../../workers/embedded/dev-server';
import { fleet, gate, held } from '../fleet/fleet';
import { cached } from '../support/cache';
import { collector } from '../support/collector';
import { folder } from '../support/files';
import { cyberine } from '../support/processes';
import { AGENT, bash, byTask, call, delegate, rig, scripted, temporal } from '../support/rig';
import { until } from '../support/wait';

const RULES = join(__dirname, '../../deploy/alerts.yaml');
const PROMPTLY = { OTEL_BSP_SCHEDULE_DELAY: '50' };
const never = () => new Promise(() => {});

test('a tree that moves and continues as new stays one trace, with one span for each agent and call', async () => {
  const otel = await collector();
  const waiting = gate();
  const script = byTask({
    root: [call('list_dir'), delegate('child', ['run_bash', 'list_dir']), 'Done.'],
    child: [call('list_dir'), bash(waiting.command), 'Done.'],
  });
  const { spawn, start } = await fleet(script, { podTimeoutSeconds: 3, drainSeconds: 0, continueAsNew: { events: 1 } });
  const first = await spawn({ env: otel.env });
  const run = await start('root');
  await waiting.reached();
  const second = await spawn({ env: otel.env });
  await first.end('SIGTERM');
  expect(await run.result()).toMatchObject({ status: 'completed' });
  await second.end('SIGTERM');

  expect(otel.outline()).toEqual([
    `invoke_agent ${AGENT}`,
    '  chat scripted',
    '  execute_tool list_dir',
    '  chat scripted',
    `  invoke_agent ${AGENT}`,
    '    chat scripted',
    '    execute_tool list_dir',
    '    chat scripted',
    '    execute_tool run_bash (tool_error)',
    '    chat scripted',
    '  execute_tool delegate_subtask',
    '  chat scripted',
  ]);
  expect(new Set(otel.spans.map(({ traceId }) => traceId)).size).toBe(1);
  expect(new Set(otel.spans.map(({ of }) => of['process.pid'])).size).toBe(2);
  for (const agent of otel.named('invoke_agent')) {
    const { runId, raw } = await temporal.workflow.getHandle(agent['cyberine.run.id']).describe();
    expect(runId).not.toBe(raw.workflowExecutionInfo.firstRunId);
    const below = otel.spans.filter(({ parentSpanId }) => parentSpanId === agent.spanId);
    expect(agent.start).toBeLessThan(Math.min(...below.map(({ start }) => start)));
  }
});

test('every ending gives an agent its span', async () => {
  const otel = await collector();
  const waiting = gate();
  const script = byTask({
    cancelled: [delegate('command', ['run_bash'])],
    command: [bash(waiting.command)],
    terminated: [never],
    parent: [delegate('child'), 'Done.'],
    child: [never],
  });
  const { start, run, asked } = await rig(script, { worker: { env: { ...otel.env, ...PROMPTLY } } });
  const expectTrace = async (...lines) => {
    await until(() => otel.outline().length >= lines.length);
    expect(otel.outline().toSorted()).toEqual(lines.toSorted());
    otel.spans.length = 0;
  };
  const agent = `invoke_agent ${AGENT}`;

  await run('unopened', { workspace: { dir: join(folder(), 'missing') } });
  await expectTrace(`${agent} (failed)`);

  const cancelled = await start('cancelled');
  await waiting.reached();
  await cancelled.cancel();
  await expectTrace(
    `${agent} (cancelled)`,
    '  chat scripted',
    `  ${agent} (cancelled)`,
    '    chat scripted',
    '    execute_tool run_bash (cancelled)',
  );

  const terminated = await start('terminated');
  await until(() => asked('terminated').length);
  await temporal.workflow.getHandle(terminated.id).terminate();
  await expectTrace(`${agent} (terminated)`, '  chat scripted (cancelled)');

  const parent = await start('parent');
  await until(() => asked('child').length);
  await temporal.workflow.getHandle(`${parent.id}/1.1`).terminate();
  await expectTrace(
    agent,
    '  chat scripted',
    `  ${agent} (terminated)`,
    '    chat scripted (cancelled)',
    '  execute_tool delegate_subtask (tool_error)',
    '  chat scripted',
  );
});

test('a summary is a model call with its own span', async () => {
  const otel = await collector();
  const steps = [call('list_dir'), call('list_dir'), { status: 400, error: 'maximum context length exceeded' }];
  const { run, stop, model } = await rig(() => steps.shift() ?? 'Done.', { worker: { env: otel.env } });
  await run();
  await stop();
  const kinds = otel.named('chat').map((span) => span['error.type'] ?? span['cyberine.summary']);
  expect(kinds).toEqual([undefined, undefined, 'overflow', true, undefined]);
  expect(model.requests).toHaveLength(5);
});

test('a collector that hangs changes no history, and holds up neither a run nor a drain', async () => {
  const otel = Object.assign(await collector(), { status: 0 });
  const script = byTask({ root: [call('list_dir'), delegate('child'), 'Done.'], child: ['Done.'] });
  const historyWith = async (env) => {
    const { spawn, run } = await fleet(script);
    const pod = await spawn({ env });
    const { events } = await temporal.workflow.getHandle((await run('root')).id).fetchHistory();
    return { types: events.map(({ eventType }) => eventType), ...(await pod.end('SIGTERM')) };
  };
  // The exporter would outwait the test.
  const patient = { ...otel.env, ...PROMPTLY, OTEL_EXPORTER_OTLP_TIMEOUT: '3600000', NODE_DEBUG: 'module' };
  const [traced, plain] = [await historyWith(patient), await historyWith({ NODE_DEBUG: 'module' })];

  expect(traced.types).toEqual(plain.types);
  expect([traced.code, otel.requests.length > 0]).toEqual([0, true]);
  expect(traced.stderr.match(/takes no traces/g)).toHaveLength(1);
  expect([traced, plain].map(({ stderr }) => stderr.includes('@opentelemetry/sdk-trace'))).toEqual([true, false]);
});

test('"cyberine run" sends its spans before it exits, and a replay of its cassette sends none', async () => {
  const otel = await collector();
  const { baseURL } = await scripted(['Done.']);
  const options = { cwd: folder(), env: { ...otel.env, CYBERINE_HOME: folder() } };
  const args = ['run', 'Do it.', '--scratch', '--base-url', baseURL, '--model', 'scripted', '--json'];
  const { id } = JSON.parse((await cyberine(args, options)).stdout);
  expect(otel.outline()).toEqual([expect.stringMatching(/^invoke_agent /), '  chat scripted']);

  await cyberine(['export', id, '--cassette', 'run.jsonl'], options);
  expect(await cyberine(['replay', 'run.jsonl'], options)).toMatchObject({ code: 0 });
  expect(otel.spans).toHaveLength(2);
});

/** Starts a pod with metrics. `total` sums the series that hold all of `parts`, and is undefined if there is none. */
async function measured(spawn) {
  const port = await freePort();
  const pod = await spawn({ args: ['--metrics-port', `${port}`] });
  async function total(name, ...parts) {
    const lines = (await (await fetch(`http://127.0.0.1:${port}/metrics`)).text()).split('\n');
    const found = lines.filter((line) => line.startsWith(`${name}{`) && parts.every((part) => line.includes(part)));
    return found.length > 0 ? found.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0) : undefined;
  }
  return { pod, total };
}

test('a worker counts endings and checks from zero, and serves every metric that the rules name', async () => {
  const script = byTask({
    mended: [delegate('child'), 'Done.', bash('touch ok'), 'Done.'],
    child: ['Done.'],
    refused: [{ status: 400, error: 'No.' }],
    terminated: [never],
  });
  const { spawn, start, run, asked, taskQueue } = await fleet(script, { podTimeoutSeconds: 3 });
  const { total } = await measured(spawn);
  const runs = (status) => total('cyberine_runs', `agent="${AGENT}"`, `status="${status}"`);
  expect([await runs('failed'), await total('cyberine_pull_requests', 'event="merged"')]).toEqual([0, 0]);

  await (await new AgentClient(temporal, { taskQueue }).start(AGENT, { task: 'mended', check: 'test -e ok' })).result();
  await run('refused');
  await temporal.workflow.execute('made-up', { workflowId: taskQueue, taskQueue, args: [{}] }).catch(() => {});
  const { id } = await start('terminated');
  await until(() => asked('terminated').length);
  await temporal.workflow.getHandle(id).terminate();
  await until(() => runs('terminated'));

  expect(await Promise.all(['completed', 'failed', 'terminated', 'cancelled'].map(runs))).toEqual([1, 1, 1, 0]);
  expect(await total('cyberine_runs', 'agent="unknown"')).toBe(1);
  expect(await total('cyberine_run_duration_seconds_bucket', 'le="3600"')).toBe(4);
  for (const outcome of ['passed', 'failed']) expect(await total('cyberine_checks', `outcome="${outcome}"`)).toBe(1);
  const named = [...readFileSync(RULES, 'utf8').matchAll(/(cyberine_\w+)(?:\{(\w+="\w+")\})?/g)];
  expect(named.length).toBeGreaterThan(10);
  for (const [selector, name, label = ''] of named)
    expect([selector, await total(name, label)]).toEqual([selector, expect.any(Number)]);
});

test('a new pod knows of an approval that waits, and counts nothing again when it replays the run', async () => {
  const last = held('Done.');
  const agent = { permissions: [{ tool: 'run_bash', action: 'ask' }] };
  const { spawn, taskQueue } = await fleet(['Done.', bash('touch ok'), last], { agent, podTimeoutSeconds: 3 });
  const first = await measured(spawn);
  const run = await new AgentClient(temporal, { taskQueue }).start(AGENT, { task: 'Do it.', check: 'test -e ok' });
  await until(async () => (await run.approvals()).length);
  expect(await first.total('cyberine_checks', 'outcome="failed"')).toBe(1);
  await first.pod.end('SIGTERM');

  const { total } = await measured(spawn);
  await until(async () => (await total('cyberine_waiting_for_approval')) === 1);
  await run.approve();
  await until(async () => (await total('cyberine_waiting_for_approval')) === 0);
  last.release();
  await run.result();
  await temporal.workflow.getHandle(run.id).query('__temporal_workflow_metadata');
  expect([await total('cyberine_checks', 'outcome="failed"'), await total('cyberine_runs')]).toEqual([0, 1]);
});

/** From `PATH`, or else unpacked from Debian's or Ubuntu's package, since conda-forge's `prometheus` lacks it. */
async function promtool() {
  const installed = await which('promtool', { nothrow: true });
  if (installed) return installed;
  const dir = await cached('promtool', (target) => {
    const cwd = folder();
    // With lists of its own, apt needs no root, nor that the machine has fetched any.
    const own = ['-o', `Dir::State::Lists=${folder()}`, '-o', `Dir::Cache=${folder()}`];
    const apt = (program, ...args) => execFileSync(program, [...own, ...args], { cwd, stdio: 'pipe' });
    apt('apt-get', 'update');
    apt('apt-get', 'download', apt('apt-cache', 'pkgnames', 'promtool').length ? 'promtool' : 'prometheus');
    execFileSync('dpkg', ['--extract', readdirSync(cwd)[0], target], { cwd });
  }).catch((cause) => {
    throw new Error('This test needs promtool on PATH, or apt to fetch it.', { cause });
  });
  return join(dir, 'usr/bin/promtool');
}

test('promtool accepts the rules, which fire for a fleet in trouble and not for a sound one', async () => {
  const path = await promtool();
  const run = (...args) => execFileSync(path, args, { encoding: 'utf8' });
  expect(run('check', 'rules', RULES)).toContain('SUCCESS: 7 rules found');
  expect(run('test', 'rules', join(__dirname, 'alerts.fixture.yaml'))).toContain('SUCCESS');
});
