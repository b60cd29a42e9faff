import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { delimiter, dirname } from 'node:path';
import { AgentClient } from '../../client';
import { freePort } from '../../dist/workers/embedded/dev-server';
import { GIT, TOKENS } from '../contract/image';
import { program } from '../support/conda';
import { folder } from '../support/files';
import { ROOT } from '../support/markdown';
import { spawnCli } from '../support/processes';
import { address, AGENT, agentOn, bash, byTask, call, defer, echo, scripted, temporal } from '../support/rig';
import { hasSandbox } from '../tools/harness';

let PATH;
beforeAll(async () => (PATH = dirname(await program('docker-compose')) + delimiter + process.env.PATH));
const run = (command, args, env) => execFileSync(command, args, { cwd: ROOT, env: { PATH, ...env }, encoding: 'utf8' });

test('the compose file passes its offline checks', () => {
  expect(run('sh', ['scripts/check-deploy.sh'])).toContain('passes');
});

(hasSandbox ? describe : describe.skip)('in the sandbox', () => {
  test("the compose file's worker has a cost limit, and keeps its tokens from the model", async () => {
    const args = '--env-file /dev/null --file docker-compose.temporal.yml config --format json'.split(' ');
    const { command, environment } = JSON.parse(run('docker-compose', args, { ...TOKENS, CYBERINE_MAX_COST: '0.0003' }))
      .services.worker;
    const given = Object.fromEntries(Object.keys(TOKENS).map((name) => [name, environment[name]]));
    expect(given).toEqual(TOKENS);

    // It counts what it finds, which redaction would otherwise hide.
    const ask = `echo url=https://github.com | GIT_CONFIG_SYSTEM=${GIT.GIT_CONFIG_SYSTEM} git credential fill`;
    const search = `{ env; cat /proc/*/environ; ${ask}; } 2>/dev/null | grep -ac 'lea[k]-'; true`;
    const model = await scripted(byTask({ search: [bash(search), echo], spend: Array(9).fill(call('list_dir')) }));
    const agents = [agentOn(model), agentOn(model, { id: 'richer', budget: { maxCostUsd: 0.0006 } })];
    const taskQueue = randomUUID();
    const ports = { 8080: await freePort(), 9464: await freePort() };
    const worker = spawnCli(
      [...command.map((flag) => flag.replace(/8080|9464/, (port) => ports[port])), `--task-queue=${taskQueue}`],
      {
        cwd: folder({ 'cyberine.config.json': JSON.stringify({ agents }) }),
        env: { ...given, ...GIT, TEMPORAL_ADDRESS: address, CYBERINE_HOME: folder() },
      },
    );
    defer(() => worker.kill());
    const result = async (agent, task) =>
      (await new AgentClient(temporal, { taskQueue }).start(agent, { task })).result();

    expect(await result(AGENT, 'search')).toMatchObject({ text: '0\n' });
    expect(await result(AGENT, 'spend')).toMatchObject({
      status: 'budget_exceeded',
      error: expect.stringContaining('$0.0003'),
    });
    expect(await result('richer', 'spend')).toMatchObject({
      status: 'budget_exceeded',
      error: expect.stringContaining('$0.0006'),
    });
  });
});
