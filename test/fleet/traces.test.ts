import { randomUUID } from 'node:crypto';
import { openSpanOutlet } from '../../workers/monitoring';
import { sourceRepo } from '../checkpoints/fixtures';
import { collector } from '../support/collector';
import { AGENT, bash, byTask, call, defer, delegate, echo, rig, temporal } from '../support/rig';
import { until } from '../support/wait';

const CAPTURE = { OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: 'true' };

test('a tree is one trace with a span for each agent, attempt and call, and none of their content', async () => {
  const otel = await collector();
  let attempts = 0;
  const usage = { prompt_tokens: 100, completion_tokens: 10, prompt_tokens_details: { cached_tokens: 60 } };
  const script = byTask({
    'PRIVATE task': [
      () => (attempts++ ? { ...bash('echo PRIVATE'), usage } : { status: 500, error: 'PRIVATE fault' }),
      delegate('PRIVATE part', ['read_file']),
      'PRIVATE answer',
    ],
    'PRIVATE part': [call('read_file', { path: 'PRIVATE.txt' }), call('PRIVATE_tool'), 'PRIVATE report'],
  });
  const env = { ...otel.env, OTEL_SERVICE_NAME: 'agents', OTEL_RESOURCE_ATTRIBUTES: 'region=north' };
  const agent = { permissions: [{ tool: 'run_bash', action: 'ask' }] };
  const { start, stop } = await rig(script, { agent, worker: { env } });
  const run = await start('PRIVATE task', { check: 'echo PRIVATE', labels: { team: 'web' } });
  await until(async () => (await run.approvals()).length);
  await run.approve();
  const result = await run.result();
  await stop();

  expect(otel.outline()).toEqual([
    `invoke_agent ${AGENT}`,
    '  chat scripted (transient)',
    '  chat scripted',
    '  execute_tool run_bash',
    '  chat scripted',
    `  invoke_agent ${AGENT}`,
    '    chat scripted',
    '    execute_tool read_file (tool_error)',
    '    chat scripted',
    '    execute_tool unknown (tool_error)',
    '    chat scripted',
    '  execute_tool delegate_subtask',
    '  chat scripted',
    '  check',
  ]);
  expect(otel.spans).toHaveLength(14);
  const { runId } = await temporal.workflow.getHandle(run.id).describe();
  expect([...new Set(otel.spans.map(({ traceId }) => traceId))]).toEqual([runId.replaceAll('-', '')]);
  expect(otel.text()).not.toContain('PRIVATE');

  const [child, root] = otel.named('invoke_agent');
  const sum = (name) => otel.spans.reduce((total, span) => total + (span[`gen_ai.usage.${name}`] ?? 0), 0);
  expect(['input_tokens', 'cache_read.input_tokens', 'output_tokens'].map(sum)).toEqual([600, 60, 60]);
  expect(sum('cost')).toBeCloseTo(result.usage.costUsd, 10);
  expect(root).toMatchObject({
    'gen_ai.conversation.id': run.id,
    'cyberine.total_tokens': 660,
    'cyberine.total_cost_usd': result.usage.costUsd,
    'cyberine.label.team': 'web',
    of: { 'service.name': 'agents', region: 'north' },
  });
  expect(otel.named('execute_tool run_bash')).toMatchObject([{ 'cyberine.approved': true }]);
  expect(otel.named('execute_tool delegate')[0].start).toBeLessThanOrEqual(child.start);
});

test("content is sent on request, bounded and without secrets, and commands get none of the collector's settings", async () => {
  const otel = await collector();
  const [key, token] = ['sk-model-0123456789', 'c0llector-t0ken-12345'];
  const env = { ...otel.env, ...CAPTURE, OTEL_EXPORTER_OTLP_HEADERS: `team=web,Authorization=Bearer%20${token}` };
  const script = (request) => (request.turn === 1 ? bash('env | grep -c ^OTEL_; cat notes.txt') : echo(request));
  const files = { 'notes.txt': `noted ${token}` };
  const { run, stop } = await rig(script, { files, agent: { apiKey: key }, worker: { env } });
  const { text } = await run(`Use ${key}. ${'long '.repeat(5000)}`);
  await stop();

  expect(text).toBe('0\nnoted [redacted]');
  expect(otel.requests[0].headers.authorization).toBe(`Bearer ${token}`);
  expect(otel.text()).not.toMatch(new RegExp(`${key}|${token}`));
  const [first, second] = otel.named('chat');
  expect(first['gen_ai.input.messages'].length).toBeLessThan(16_200);
  expect(JSON.parse(first['gen_ai.input.messages'])[0].parts[0].content).toMatch(/^Use \[redacted\]/);
  expect(JSON.parse(first['gen_ai.output.messages'])).toMatchObject([
    { role: 'assistant', finish_reason: 'tool_call', parts: [{ type: 'tool_call', name: 'run_bash' }] },
  ]);
  expect(JSON.parse(second['gen_ai.input.messages'])).toMatchObject([{ role: 'tool', parts: [{ response: text }] }]);
  expect(otel.named('execute_tool')).toMatchObject([{ 'gen_ai.tool.call.result': text }]);
});

test('a run that only publishes has a trace of its own', async () => {
  const otel = await collector();
  const { run, client, stop } = await rig([bash('touch new'), 'Done.'], { worker: { env: otel.env } });
  const { id } = await run('Add a file.', { workspace: { repo: sourceRepo() }, check: 'true' });
  expect(await (await client.publish(id)).result()).toMatchObject({ status: 'completed' });
  await stop();

  const [first, second] = otel.named('invoke_agent');
  expect(second.traceId).not.toBe(first.traceId);
  expect(otel.named('push')).toMatchObject([{ traceId: second.traceId, parentSpanId: second.spanId }]);
});

describe('the variables', () => {
  async function open(env, warn = () => {}, fromEnvFile = []) {
    Object.assign(process.env, env);
    defer(() => Object.keys(env).forEach((name) => delete process.env[name]));
    return openSpanOutlet(fromEnvFile, warn);
  }
  const span = (traceId, parentId = undefined) => {
    return { name: 'x', traceId, spanId: '1'.repeat(16), parentId, startedAt: new Date(), attributes: {} };
  };
  const newTraceId = () => randomUUID().replaceAll('-', '');

  test.each([{ OTEL_SDK_DISABLED: 'TRUE' }, { OTEL_TRACES_EXPORTER: 'none' }, { OTEL_EXPORTER_OTLP_ENDPOINT: ' ' }])(
    '%j turns traces off',
    async (off) => {
      expect(await open({ ...(await collector()).env, OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc', ...off })).toBeUndefined();
    },
  );

  test.each([
    [{ OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' }, /OTEL_EXPORTER_OTLP_PROTOCOL is "grpc".*http\/protobuf/],
    [{ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: 'collector:4318' }, /TRACES_ENDPOINT is no http or https address/],
  ])('%j turns traces off, and the log says why', async (wrong, message) => {
    const warn = jest.fn();
    expect(await open({ ...(await collector()).env, ...wrong }, warn)).toBeUndefined();
    expect(warn.mock.calls).toEqual([[expect.stringMatching(message)]]);
  });

  test('those for traces outrank the general ones, and an endpoint from a .env file is made known', async () => {
    const otel = await collector();
    const warnings = [];
    const env = {
      ...otel.env,
      OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc',
      OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: 'http/protobuf',
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${otel.url}/own`,
    };
    const outlet = await open(env, (message) => warnings.push(message), Object.keys(env));
    outlet.send(span(newTraceId()));
    await outlet.close();
    expect(otel.requests).toMatchObject([{ url: '/own', headers: { 'content-type': 'application/x-protobuf' } }]);
    expect(warnings).toEqual([`Because of a .env file, traces go to ${otel.url}.`]);
  });

  test.each(['traceidratio', 'parentbased_traceidratio'])(
    '%s keeps a whole trace or none, on all pods',
    async (name) => {
      const otel = await collector();
      const env = { ...otel.env, OTEL_TRACES_SAMPLER: name, OTEL_TRACES_SAMPLER_ARG: '0.5' };
      const [one, other] = [await open(env), await open(env)];
      for (const traceId of Array.from({ length: 60 }, newTraceId)) {
        one.send(span(traceId));
        other.send(span(traceId, '2'.repeat(16)));
      }
      await Promise.all([one.close(), other.close()]);
      const kept = (isRoot) => otel.spans.filter((it) => !it.parentSpanId === isRoot).map(({ traceId }) => traceId);
      expect(kept(false)).toEqual(kept(true));
      expect([0, 60]).not.toContain(kept(true).length);
    },
  );

  test('a collector that refuses is told of once', async () => {
    const otel = Object.assign(await collector(), { status: 401 });
    const warnings = [];
    const outlet = await open({ ...otel.env, OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '1' }, (it) => warnings.push(it));
    for (let sent = 0; sent < 3; sent++) outlet.send(span(newTraceId()));
    await until(() => otel.requests.length === 3);
    await outlet.close();
    expect(warnings).toEqual([expect.stringContaining(`${otel.url} takes no traces (401)`)]);
  });
});
