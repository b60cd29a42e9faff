import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AgentClient } from '../../client';
import { fleet, held, moveNotices } from '../fleet/fleet';
import { folder } from '../support/files';
import { spawnCli } from '../support/processes';
import { address, AGENT, agentOn, byTask, call, defer, delegate, echo, rig, scripted, temporal } from '../support/rig';
import { until } from '../support/wait';

test('huge files, endless output, 10 MB results and 500 calls in one turn all end, on a worker with a capped heap', async () => {
  const dir = folder({ 'línea 行.txt': 'x'.repeat(50_000_000), 'image.bin': Buffer.from([0x89, 0x50, 0, 0, 0xff]) });
  writeFileSync(join(dir, 'huge.log'), 'first line\n'.repeat(10_000));
  truncateSync(join(dir, 'huge.log'), 2 ** 31);
  const model = await scripted([
    { calls: ['huge.log', 'image.bin', 'línea 行.txt'].map((path) => ['read_file', { path }]) },
    call('run_bash', { command: 'yes', timeout_seconds: 1 }),
    { calls: [['big'], ['mcp__own__big', { length: 10_000_000 }]] },
    { calls: Array(500).fill(['list_dir']) },
    'Done.',
  ]);
  const server = { command: process.execPath, args: [join(__dirname, '../support/mcp-server.js')] };
  const cwd = folder({
    'mcp.json': JSON.stringify({ mcpServers: { own: server } }),
    'cyberine.config.mjs': `
      import { builtinTools } from 'cyberine-loop';
      import { z } from 'zod';
      const big = { name: 'big', description: 'Big.', schema: z.object({}), execute: () => '🙂'.repeat(5_000_000) };
      export default {
        agents: [{ ...${JSON.stringify(agentOn(model))}, tools: [...builtinTools, big], mcp: ['mcp.json'] }],
        workspaceRoots: [${JSON.stringify(dir)}],
      };`,
  });
  const taskQueue = 'limits';
  const options = { cwd, env: { TEMPORAL_ADDRESS: address }, nodeArgs: ['--max-old-space-size=200'] };
  const worker = spawnCli(['worker', '--task-queue', taskQueue], options);
  defer(() => worker.kill());
  const run = await new AgentClient(temporal, { taskQueue }).start(AGENT, { task: 'Do it.', workspace: { dir } });

  expect(await Promise.race([run.result(), worker.exited])).toMatchObject({ status: 'completed' });
  const [, files, yes, big, many] = model.requests;
  expect(files.results).toEqual([/first line/, /binary/i, /xxx/].map((pattern) => expect.stringMatching(pattern)));
  expect(yes.last).toMatch(/timed out/i);
  expect(big.results).toEqual(Array(2).fill(expect.stringContaining('characters cut')));
  for (const { results } of model.requests) for (const text of results) expect(text.length).toBeLessThanOrEqual(50_000);
  expect(many.results).toHaveLength(64);
  expect(many.last).toMatch(/64 tool calls. The last 436/);
});

test('a tree has 50 subagents unless told otherwise', async () => {
  const { run, asked } = await rig(
    byTask({ root: [{ calls: Array(51).fill(delegate('leaf').calls[0]) }, echo], leaf: ['Leaf.'] }),
  );

  expect((await run('root')).subagents).toBe(50);
  expect(asked('root')[1].results).toEqual([...Array(50).fill('Leaf.'), expect.stringContaining('maxSubagents')]);
});

test('50 runs against an endpoint that admits 5 at a time all finish', async () => {
  const slowly = () => new Promise((resolve) => setTimeout(resolve, 250, 'Done.'));
  const { run, model } = await rig(slowly, { provider: { maxConcurrent: 5 }, agent: { retry: { firstDelayMs: 100 } } });
  const results = await Promise.all(Array.from({ length: 50 }, () => run()));

  expect(results.map(({ status }) => status)).toEqual(Array(50).fill('completed'));
  expect(results.reduce((sum, { unmeteredCalls }) => sum + unmeteredCalls, 50)).toBe(model.received);
});

test('a pod with more long calls than Temporal has slots by default is not taken for dead', async () => {
  const reads = { calls: Array.from({ length: 55 }, () => ['list_dir', {}]) };
  let inFlight = 0;
  const release = held();
  const hooks = {
    async beforeToolCall() {
      inFlight++;
      await release();
    },
  };
  const script = ({ turn }) => (turn === 1 ? reads : 'Done.');
  const { serve, start, model } = await fleet(script, { agent: { hooks }, podTimeoutSeconds: 3 });
  await serve();
  const runs = [await start('one'), await start('two')];
  await until(() => inFlight === 110);
  await serve();
  const beyondTimeout = Date.now() + 4000;
  await until(() => Date.now() > beyondTimeout);
  release.release();

  for (const run of runs) expect(await run.result()).toMatchObject({ status: 'completed' });
  expect(inFlight).toBe(110);
  expect(model.requests.flatMap(moveNotices)).toEqual([]);
});
