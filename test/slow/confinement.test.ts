import { once } from 'node:events';
import { createServer } from 'node:http';
import { delimiter } from 'node:path';
import { AgentClient } from '../../client';
import { sourceRepo } from '../checkpoints/fixtures';
import { fleet } from '../fleet/fleet';
import { programs } from '../support/files';
import { cyberine, hasSandbox } from '../support/processes';
import { address, AGENT, agentOn, bash, byTask, call, defer, delegate, echo, rig, temporal } from '../support/rig';

const DEFAULT = { sandbox: undefined };

(hasSandbox ? describe : describe.skip)('with nothing configured', () => {
  test('refused hosts of a whole tree are in its result, its events and show, also after a cancel', async () => {
    const script = byTask({
      root: [bash(`curl -s ${address}`), delegate('child', ['run_bash']), { fault: 'hang' }],
      child: [bash('curl -s https://child.invalid'), echo],
    });
    const { start, asked } = await rig(script, { worker: { ...DEFAULT, onWarning() {} } });
    const run = await start('root');
    const events = [];
    for await (const outer of run.events()) {
      const event = outer.event ?? outer;
      if (event.type === 'hostBlocked') events.push(event.host);
      if (outer.type === 'turnStart' && outer.turnIndex === 3) await run.cancel();
    }

    const hosts = [address, 'child.invalid:443'];
    expect(events).toEqual(hosts);
    expect(await run.result()).toMatchObject({ status: 'cancelled', blockedHosts: hosts });
    expect(asked('root')[1].last).toContain(`--allow-host ${address}`);
    const { stdout } = await cyberine(['show', run.id], { env: { TEMPORAL_ADDRESS: address } });
    expect(stdout).toContain(`--allow-host ${address} --allow-host child.invalid:443`);
  });

  test("a batch's table names the hosts that its runs were refused", async () => {
    const script = byTask({ a: [bash('curl -s a.invalid'), echo], b: [bash('curl -s b.invalid a.invalid'), echo] });
    const { client } = await rig(script, { worker: { ...DEFAULT, onWarning() {} } });
    const batch = await client.startBatch(AGENT, [{ task: 'a' }, { task: 'b' }]);
    await batch.result();
    const { stdout } = await cyberine(['show', batch.id], { env: { TEMPORAL_ADDRESS: address } });
    expect(stdout).toContain('worker --allow-host a.invalid:80 --allow-host b.invalid:80\n');
  });

  test('the model and the check reach what the setup did, also from the cache, and no other tree does', async () => {
    // It stands for the internet: the worker's own proxy, which answers for two addresses that exist only in documentation.
    const outside = createServer(({ url }, answer) => answer.end(`${url} `)).listen(0, '127.0.0.1');
    await once(outside, 'listening');
    defer(() => outside.close());
    const fetchBoth = bash('curl -sf 198.51.100.1/model; curl -sf 198.51.100.2/model; :');
    const { spawn, taskQueue } = await fleet(byTask({ 'Fetch.': [fetchBoth, echo] }), DEFAULT);
    await spawn({ env: { http_proxy: `http://127.0.0.1:${outside.address().port}`, no_proxy: '127.0.0.1' } });
    const client = new AgentClient(temporal, { taskQueue });
    const run = async (input) => (await client.start(AGENT, { task: 'Fetch.', ...input })).result();
    const repo = sourceRepo();
    const job = { setup: `curl -sf 198.51.100.1/setup && ! curl -s ${address}`, check: 'curl -sf 198.51.100.1/check' };

    const [cold, warm] = [await run({ workspace: { repo }, ...job }), await run({ workspace: { repo }, ...job })];
    expect([cold.blockedHosts, warm.blockedHosts]).toEqual([[address, '198.51.100.2:80'], ['198.51.100.2:80']]);
    for (const result of [cold, warm])
      expect(result).toMatchObject({
        status: 'completed',
        text: expect.stringMatching(/^http:..198.51.100.1.model \n\[/),
      });
    expect((await run({ workspace: { repo } })).blockedHosts).toEqual(['198.51.100.1:80', '198.51.100.2:80']);
    // A folder may hold what an earlier model wrote.
    expect(await run({ workspace: { dir: repo }, ...job })).toMatchObject({
      status: 'failed',
      error: expect.stringContaining('--allow-host 198.51.100.1:80'),
    });
  });
});

(process.platform === 'linux' ? describe : describe.skip)('where the sandbox does not work', () => {
  const broken = programs({ bwrap: '#!/bin/sh\necho "bwrap: No permissions to create new namespace" >&2; exit 1' });
  const env = { PATH: `${broken}${delimiter}${process.env.PATH}` };
  const reader = { id: 'reader', tools: ['list_dir'] };

  test('a worker whose agents all run commands does not start', async () => {
    await expect(rig([], { worker: { ...DEFAULT, env } })).rejects.toThrow(/No permissions.*--no-sandbox/);
    const checked = { agent: { ...reader, check: 'true' }, worker: { ...DEFAULT, env } };
    await expect(rig([], checked)).rejects.toThrow('No command may run');
  });

  test('an agent that can run no command works, and any other is refused before it is paid for', async () => {
    const onWarning = jest.fn();
    const options = { others: [reader], worker: { ...DEFAULT, env, onWarning }, files: { a: '' } };
    const { run, client, dir, model } = await rig(byTask({ 'Look.': [call('list_dir'), echo] }), options);

    expect(await run()).toMatchObject({ status: 'failed', error: expect.stringContaining('No permissions') });
    expect(model.requests).toEqual([]);
    const read = await client.start(reader.id, { task: 'Look.', workspace: { dir } });
    expect(await read.result()).toMatchObject({ status: 'completed', text: expect.stringMatching(/^a/) });
    expect(onWarning.mock.calls).toEqual([[expect.stringContaining(`does not serve ${AGENT}`)]]);
  });

  test('--no-sandbox lets a worker run commands', async () => {
    const { spawn, run } = await fleet(byTask({ 'Run.': [bash('echo ran'), echo] }), DEFAULT);
    await spawn({ env, args: ['--no-sandbox'] });
    expect(await run('Run.')).toMatchObject({ text: 'ran\n' });
  });
});

test.each([
  [['--allow-host', 'https://example.test/'], {}, 'Expected a host'],
  [[], { sandboxNetwork: ['example.test/a'] }, 'Expected a host'],
  [['--allow-host', 'example.test'], { sandboxNetwork: false }, 'sandboxNetwork: false'],
])('a worker refuses %j with %j', async (args, settings, words) => {
  const config = JSON.stringify({ agents: [agentOn({ baseURL: 'http://localhost' })], ...settings });
  const cwd = programs({ 'cyberine.config.json': config });
  const refused = await cyberine(['worker', ...args], { cwd, env: { TEMPORAL_ADDRESS: address } });
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining(words) });
});
