import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { AgentClient } from '../../client';
import { AGENT, bash, rig, temporal } from '../support/rig';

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
