import { randomUUID } from 'node:crypto';
import { Client } from '@temporalio/client';
import { ExternalStorage, StorageDriverClaim } from '@temporalio/common';
import { z } from 'zod';
import { AgentClient } from '../../client';
import { defineTool } from '../../workers';
import { AGENT, atDepthTwo, byTask, call, delegate, echo, historyText, rig, temporal } from '../support/rig';
import { until } from '../support/wait';
import { collect, replay } from '../views/helpers';

test('the descendants of a run with a long id get ids that fit, and every view still finds them', async () => {
  const agent = { permissions: [{ tool: 'list_dir', action: 'ask' }] };
  const { client, dir } = await rig(atDepthTwo(['list_dir'], [call('list_dir'), 'Deep.']), { agent });
  const run = await client.start(
    AGENT,
    { task: 'root', workspace: { dir } },
    { id: `team/${randomUUID()}`.padEnd(250, 'x') },
  );
  const [request] = await until(async () => (await run.approvals()).length && run.approvals());
  expect(request.id).toBe('1.1/1.1/1.1');
  expect(request.runId.length).toBeLessThanOrEqual(255);
  await run.approve();

  expect(await run.result()).toMatchObject({ text: 'Deep.', subagents: 2 });
  expect(await replay(await run.exportCassette())).toMatchObject({ text: 'Deep.', divergence: undefined });
});

test("a child's long answer is whole in its own result, and cut in its parent's history", async () => {
  const answer = '漢'.repeat(100_000);
  const { run, client, asked } = await rig(
    byTask({ root: [delegate('child', [], { max_tokens: 9000 }), 'Done.'], child: [answer] }),
    { agent: { maxTokens: 1000 } },
  );
  const { id } = await run('root');

  expect((await client.attach(`${id}/1.1`).result()).text).toBe(answer);
  expect((await historyText(id)).length).toBeLessThan(100_000);
  expect(asked('child')[0].body.max_tokens).toBe(1000);
});

test('a call has a new idempotency key after a Reset', async () => {
  const keys = [];
  const execute = (_input, { idempotencyKey }) => String(keys.push(idempotencyKey));
  const tools = [defineTool({ name: 'file', description: 'Files.', schema: z.object({}), execute })];
  const { run, client } = await rig(byTask({ root: [call('file'), echo] }), { agent: { tools } });
  const { id } = await run('root');
  const { events } = await temporal.workflow.getHandle(id).fetchHistory();
  await temporal.workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: id },
    workflowTaskFinishEventId: events.filter((event) => event.workflowTaskCompletedEventAttributes)[1].eventId,
    requestId: randomUUID(),
  });

  expect(await client.attach(id).result()).toMatchObject({ status: 'completed', text: '2' });
  expect(new Set(keys).size).toBe(2);
});

test('every view, and a pod that has lost its cache, reads payloads from external storage', async () => {
  const stored = [];
  const driver = {
    name: 'memory',
    type: 'memory',
    store: async (_context, payloads) =>
      payloads.map((payload) => new StorageDriverClaim({ at: `${stored.push(payload) - 1}` })),
    retrieve: async (_context, claims) => claims.map(({ claimData }) => stored[claimData.at]),
  };
  const dataConverter = { externalStorage: new ExternalStorage({ drivers: [driver], payloadSizeThreshold: 1 }) };
  const script = byTask({
    root: [delegate('child'), { status: 400, error: 'Stored failure.' }],
    child: ['Stored answer.'],
  });
  const { taskQueue, dir } = await rig(script, { worker: { dataConverter, continueAsNew: { events: 1 } } });
  const client = new AgentClient(new Client({ connection: temporal.connection, dataConverter }), { taskQueue });
  const run = await client.start(AGENT, { task: 'root', workspace: { dir } });

  expect(await run.result()).toMatchObject({
    status: 'failed',
    subagents: 1,
    error: expect.stringContaining('Stored'),
  });
  for (const view of [
    await collect(run.events()),
    await run.report(),
    await run.transcript(),
    await run.exportCassette(),
  ]) {
    expect(JSON.stringify(view)).toContain('Stored answer.');
  }
  expect(await historyText(run.id)).not.toContain('Stored answer.');
});
