import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startForgeMock } from '../../test/support/forge-mocks';
import { until } from '../../test/support/wait';
import { placeOf, TICKET_TYPE } from '../../workflows/contract/ticket';
import { startOurs } from '../support/ours';
import { bytes, figure, type Finding, MB } from '../support/report';
import { ANSWER, call } from '../support/script';
import { openStage, type Stage } from '../support/stage';

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
/** A slow forge costs heartbeats. */
const FORGE_MS = 600;
/** By default the server fires no timer in less than a second. */
const PROMPT_TIMERS = 'history.timerProcessorMaxTimeShift="5ms"';

/** What an idle ticket and a tender cost at the default pace, on the GitHub mock and with their waits skipped. */
export async function tickets({ quick, skipPeer }: Stage): Promise<Finding[]> {
  const stage = await openStage({ quick, skipPeer }, [PROMPT_TIMERS]);
  try {
    return await measure(stage);
  } finally {
    await Promise.all(stage.cleanups.map((cleanup) => cleanup()));
    await stage.close();
  }
}

async function measure(stage: Stage): Promise<Finding[]> {
  const [days, fleet] = stage.quick ? [3, 20] : [90, 500];
  const mock = await startForgeMock('github', 'team/app', { 'a.txt': 'one\n' });
  stage.cleanups.push(() => Promise.resolve(mock.stop()));
  mock.pageSize = 100;
  stage.script = ({ turn }) => (turn > 1 ? ANSWER : call('write_file', { path: 'b.txt', content: 'two\n' }));
  const interceptors = { worker: { workflowModules: [join(__dirname, '../support/skip-time.js')] } };
  const config = { publishing: { forges: [mock.forge] }, interceptors };
  const { runs, agentId } = await startOurs(stage, { config, env: mock.env, flags: ['--no-sandbox'] });
  const openIssue = () => mock.openIssue({ title: 'Add a file', labels: ['cyberine'] });

  /** Lets a workflow live until it has skipped `ms` in all, and gives what that has cost in each hour. */
  async function live(id: string, ms: number) {
    const handle = stage.client.workflow.getHandle(id);
    const skipped = async () => {
      for (; ; await sleep(1000)) {
        const time = await handle.query<{ skipped: number } | undefined>('skipped');
        if (time) return time.skipped;
      }
    };
    const from = await skipped();
    let hours = 0;
    mock.calls.length = 0;
    const counts = await stage.server.during('action', async () => {
      await handle.signal('skipUntil', ms);
      hours = ((await skipped()) - from) / HOUR_MS;
    });
    // The signal and the queries are the benchmark's own.
    const own = Object.entries(counts).filter(([name]) => !/^(Signal|Query)Workflow/.test(name));
    const actions = own.reduce((sum, [, count]) => sum + count, 0);
    return { actions: actions / hours, requests: mock.calls.length / hours };
  }

  const ticket = await runs.tend(agentId, openIssue().url, { maxCostUsd: 1 });
  await until(async () => (await ticket.report()).status === 'waiting');
  const [request] = mock.pulls;
  mock.check(mock.tip(request.branch), { name: 'tests', state: 'passed', log: '' });
  mock.review(request, { verdict: 'approval', body: 'Fine.', lines: [{ path: 'b.txt', line: 1, body: 'Nice.' }] });
  const first = await live(ticket.id, DAY_MS);
  mock.intercept = () => sleep(FORGE_MS);
  const idle = await live(ticket.id, 2 * DAY_MS);
  mock.intercept = undefined;
  await live(ticket.id, days * DAY_MS);
  const histories = await historiesOf(stage, ticket.id);
  mock.merge(request);
  await ticket.poke();
  assert.equal((await ticket.result()).status, 'merged');

  // To the tender, a workflow that no worker takes is an open ticket like any other.
  for (let index = 0; index < fleet; index++) {
    const workflowId = placeOf(openIssue().url)?.id ?? '';
    await stage.client.workflow.start(TICKET_TYPE, { workflowId, taskQueue: 'nobody' });
  }
  await sleep(2000);
  const tender = await live((await runs.tend(agentId, mock.url, { maxCostUsd: 1 })).id, HOUR_MS / 2);

  const requests = fleet * idle.requests + tender.requests;
  const [events, size] = [Math.max(...histories.map((it) => it.events)), Math.max(...histories.map((it) => it.size))];
  return [
    { measure: 'Actions of a ticket in the day after its run', ours: figure(24 * first.actions), target: '' },
    {
      measure: `Actions of an idle ticket in a day, the forge taking ${FORGE_MS} ms`,
      ours: figure(24 * idle.actions),
      target: '≤ 300',
      met: 24 * idle.actions <= 300,
    },
    { measure: `Actions of a tender of ${fleet} in a day`, ours: figure(24 * tender.actions), target: '' },
    { measure: 'Requests of a ticket in an hour, in the day after its run', ours: figure(first.requests), target: '' },
    {
      measure: `Requests in an hour of ${fleet} idle tickets and their tender`,
      ours: `${figure(requests)} = ${fleet} × ${figure(idle.requests)} + ${figure(tender.requests)}`,
      target: '≤ 5,000',
      met: requests <= 5000,
    },
    {
      measure: `The largest of a ticket's ${histories.length} histories in ${days} days`,
      ours: `${events} events, ${bytes(size)}`,
      target: '≤ 51,200 and 50 MB',
      met: events <= 51_200 && size <= 50 * MB,
    },
  ];
}

async function historiesOf({ client }: Stage, id: string) {
  const histories = [];
  for await (const { runId } of client.workflow.list({ query: `WorkflowId = '${id}'` })) {
    const { historyLength: events, historySize: size = 0 } = await client.workflow.getHandle(id, runId).describe();
    histories.push({ events, size });
  }
  return histories;
}
