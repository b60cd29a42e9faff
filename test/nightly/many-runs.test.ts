import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { Client } from '@temporalio/client';
import { AgentClient } from '../../client';
import { fleet } from '../fleet/fleet';
import { attributesOf, listedAsEnded, resetToTurn } from '../many/helpers';
import { folder } from '../support/files';
import { buildRelease, RELEASES } from '../support/release';
import {
  address,
  AGENT,
  agentOn,
  bash,
  byTask,
  call,
  delegate,
  echo,
  rig,
  scripted,
  serve,
  temporal,
} from '../support/rig';
import { until } from '../support/wait';
import { expire } from '../views/helpers';

const { operatorService, workflowService } = temporal.connection;
const TYPES = { keyword: 2, keywordList: 7 };

/** A worker in a namespace of its own, which `prepare` has had its way with. */
async function inNewNamespace(script, prepare, options = {}) {
  const namespace = randomUUID();
  await workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod: { seconds: 86_400 } });
  const client = new Client({ connection: temporal.connection, namespace });
  await until(() => client.workflow.count().catch(() => false));
  await prepare?.((name, type) =>
    operatorService.addSearchAttributes({ namespace, searchAttributes: { [name]: type } }),
  );
  const warnings = [];
  const agents = [agentOn(await scripted(script), { permissions: [{ tool: 'run_bash', action: 'ask' }] })];
  await serve({ agents, temporal: { address, namespace }, onWarning: (text) => warnings.push(text), ...options });
  const runs = new AgentClient(client);
  const start = (task, input) => runs.start(AGENT, { task, workspace: { dir: folder() }, ...input });
  return { namespace, client, runs, start, warnings: () => warnings.filter((text) => /search attributes/.test(text)) };
}

async function useUpKeywordLists(add) {
  for (let n = 0; await add(`Taken${n}`, TYPES.keywordList).catch(() => false);) n++;
}

test.each([
  ['has no room for them', useUpKeywordLists],
  ['has one with another type', (add) => add('CyberineLabels', TYPES.keyword)],
])('where the namespace %s, the worker says once how to add the attributes, and all else works', async (_, prepare) => {
  const script = byTask({ asks: [bash('true'), 'Done.'], spends: [call('list_dir')] });
  const { namespace, client, runs, start, warnings } = await inNewNamespace(script, prepare);
  const asks = await start('asks', { labels: { team: 'web', job: 'a' } });
  const spends = await start('spends', { labels: { team: 'api' }, budget: { maxTotalTokens: 1 } });
  await until(async () => (await asks.approvals()).length);
  await asks.approve();
  await listedAsEnded('cyberine', 2, client);

  expect(warnings()).toEqual([expect.stringContaining(`create --namespace ${namespace} --name CyberineLabels --type`)]);
  expect(await attributesOf(asks.id, client)).toEqual({});
  expect(await runs.list({ labels: { team: 'web' } })).toMatchObject([{ id: asks.id, status: 'completed' }]);
  expect(await runs.list({ status: 'budget_exceeded' })).toMatchObject([{ id: spends.id }]);
  expect((await runs.costs({ by: 'team' })).groups.map(({ key }) => key)).toEqual(['web', 'api']);
});

test('a run goes on when the attributes are removed under it', async () => {
  const script = [bash('true'), 'Done.'];
  const { namespace, client, start, warnings } = await inNewNamespace(script, undefined, {
    continueAsNew: { events: 1 },
  });
  const run = await start('Do it.', { labels: { team: 'web' } });
  await until(async () => (await attributesOf(run.id, client)).CyberineWaitsForApproval);
  const searchAttributes = ['CyberineLabels', 'CyberineStatus', 'CyberineWaitsForApproval'];
  await operatorService.removeSearchAttributes({ namespace, searchAttributes });
  await until(() =>
    client.workflow.count("CyberineStatus = 'x'").then(
      () => false,
      () => true,
    ),
  );
  // Until the worker looks again, the server refuses the workflow task, and the answer with it.
  await until(() => run.approve().catch(() => false));

  expect(await run.result()).toMatchObject({ status: 'completed' });
  expect(warnings()).toEqual([]);
});

test("the first release's runs are listed and summed beside today's", async () => {
  const script = byTask({ root: [delegate('child'), echo], child: ['Found.'], limited: [call('list_dir')] });
  const { spawn, serve, taskQueue } = await fleet(script);
  const runs = new AgentClient(temporal, { taskQueue });
  const run = async (task, input) => (await runs.start(AGENT, { task, ...input })).result();
  const released = await spawn({ main: join(await buildRelease(RELEASES[0]), 'cli/main.js') });
  const old = [await run('root'), await run('limited', { budget: { maxTotalTokens: 1 } })];
  await released.end('SIGTERM');
  await serve();
  const { id } = await run('root', { labels: { team: 'web' } });
  await listedAsEnded(taskQueue, 5);

  expect(await runs.list({ status: 'completed' })).toMatchObject([
    { id },
    { id: old[0].id, task: 'root', usage: old[0].usage },
  ]);
  expect(await runs.list({ status: 'budget_exceeded' })).toMatchObject([{ id: old[1].id }]);
  expect(await runs.list({ labels: { team: 'web' } })).toMatchObject([{ id }]);
  expect((await runs.costs({ by: 'model' })).total).toMatchObject({ runs: 3, usage: { inputTokens: 700 } });
}, 900_000);

test('spend before a Reset that cannot be counted is marked', async () => {
  const { run, client, taskQueue } = await rig(byTask({ root: [delegate('child'), echo], child: ['Found.'] }));
  const [first, second] = [await run('root'), await run('root')];
  for (const [id, turn] of [
    [first.id, 2],
    [`${second.id}/1.1`, 1],
  ]) {
    await resetToTurn(id, turn);
    await client.attach(id).result();
  }
  await listedAsEnded(taskQueue, 6);
  await expire(`${first.id}/1.1`);

  expect((await client.costs()).total).toMatchObject({ runs: 2, incompleteRuns: 2, usage: { inputTokens: 600 } });
});

test('a Reset takes a checkout back to the checkpoint of that moment', async () => {
  const steps = [bash('echo one > a'), bash('echo two >> a'), 'Done.', bash('cat a')];
  const { run, client } = await rig((request) => steps.shift() ?? echo(request));
  const { id } = await run('Do it.', { workspace: undefined });
  await resetToTurn(id, 2);

  expect(await client.attach(id).result()).toMatchObject({ status: 'completed', text: 'one\n' });
});
