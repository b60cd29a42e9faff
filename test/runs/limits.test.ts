import { existsSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AgentClient } from '../../client';
import { folder } from '../support/files';
import { spawnCli } from '../support/processes';
import { address, AGENT, agentOn, bash, call, defer, rig, scripted, temporal } from '../support/rig';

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

test('arguments past the limit are refused, and a reply never outgrows a payload', async () => {
  const write = (path, length) => ['write_file', { path, content: '字'.repeat(length) }];
  const calls = [write('over', 260_000), write('a', 240_000), write('b', 240_000), write('c', 240_000)];
  const steps = [{ calls }, bash('true'), 'y'.repeat(3_000_000)];
  const { run, model, dir } = await rig(steps, { agent: { contextWindow: 2_000_000 } });
  const result = await run();

  expect(model.requests[1].results[0]).toMatch(/did not run.*the limit is 250000/);
  expect(model.requests[1].results[3]).toMatch(/did not run.*bytes together/);
  expect(['over', 'a', 'b', 'c'].map((name) => existsSync(join(dir, name)))).toEqual([false, true, true, false]);
  expect(readFileSync(join(dir, 'b'), 'utf8')).toHaveLength(240_000);
  expect(result).toMatchObject({ status: 'completed', text: expect.stringContaining('characters cut') });
});

test('a prompt that history could not hold fails the run before anything is paid for', async () => {
  const { run, model } = await rig([], { agent: { systemPrompt: 'x'.repeat(600_000) } });

  expect(await run()).toMatchObject({ status: 'failed', error: expect.stringContaining('the limit is 500000') });
  expect(model.received).toBe(0);
});

test('a task past the limit, or a repo URL with a password, is refused before it reaches history', async () => {
  const client = new AgentClient(temporal);
  await expect(client.start(AGENT, { task: 'x'.repeat(5_000_000) })).rejects.toThrow('the limit is 200000');
  for (const repo of ['https://me:secret@127.0.0.1/repo.git', 'https://127.0.0.1/repo.git?token=secret']) {
    await expect(client.start(AGENT, { task: 'Do it.', workspace: { repo } })).rejects.toThrow('holds credentials');
  }
});
