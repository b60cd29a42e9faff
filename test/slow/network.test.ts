import { once } from 'node:events';
import { createServer } from 'node:http';
import { AgentClient } from '../../client';
import { git, sourceRepo, write } from '../checkpoints/fixtures';
import { fleet, held } from '../fleet/fleet';
import { folder } from '../support/files';
import { cyberine, hasSandbox, spawnCli } from '../support/processes';
import { AGENT, bash, byTask, defer, echo, scripted, temporal } from '../support/rig';
import { until } from '../support/wait';
import { holdEmbeddedServer, sandboxedBash, serveFiles } from './helpers';

(hasSandbox ? describe : describe.skip)('in the sandbox', () => {
  test('git clones from a host that is allowed', async () => {
    const repo = sourceRepo();
    git(repo, 'update-server-info');
    const { host, url } = await serveFiles(repo);
    expect(await (await sandboxedBash([host]))(`git clone -q ${url}/.git copy && cat copy/a.txt`)).toBe('one\n');
    expect(await (await sandboxedBash([]))(`git clone -q ${url}/.git copy`)).toContain(`--allow-host ${host}`);
  });
});

(hasSandbox ? describe : describe.skip)('cyberine run, with no config', () => {
  const { home } = holdEmbeddedServer();

  test('tells of a refusal while the command still runs, and --allow-host lifts it', async () => {
    const { host } = await serveFiles(folder({ a: 'fetched' }));
    const cwd = folder();
    const steps = [bash(`curl -sf ${host}/a; until [ -e opened ]; do sleep 0.1; done`), echo];
    const model = await scripted(byTask({ 'Fetch.': steps }));
    const args = ['run', 'Fetch.', '--base-url', model.baseURL, '--model', 'scripted'];
    const options = { cwd, env: { CYBERINE_HOME: home } };
    const run = spawnCli(args, options);
    defer(() => run.kill());
    await until(() => run.stderr.includes(`--allow-host ${host}`));
    write(cwd, { opened: '' });

    expect((await run.exited).stdout).toContain(`network: The sandbox refused ${host}`);
    expect((await cyberine([...args, '--allow-host', host], options)).stdout).toMatch(/^\nfetched\n\nstatus/);
  });
});

(hasSandbox ? describe : describe.skip)('after kill -9 of its pod', () => {
  test.each([
    ['on another', false],
    ['on that pod, restarted', true],
  ])('a run still reaches the hosts of its setup %s, and keeps its refusals', async (_, sameHome) => {
    // The worker's own proxy stands for the internet, and answers for addresses that exist only in documentation.
    const outside = createServer((_, answer) => answer.end('reached')).listen(0, '127.0.0.1');
    await once(outside, 'listening');
    defer(() => outside.close());
    const env = { http_proxy: `http://127.0.0.1:${outside.address().port}`, no_proxy: '127.0.0.1' };
    const later = held(bash('curl -sf 198.51.100.1'));
    const script = byTask({ task: [bash('curl -sf 198.51.100.2'), later, echo] });
    const { spawn, asked, taskQueue } = await fleet(script, { sandbox: undefined, podTimeoutSeconds: 3 });
    const first = await spawn({ env });
    const job = { task: 'task', workspace: { repo: sourceRepo() }, setup: 'curl -sf 198.51.100.1' };
    const run = await new AgentClient(temporal, { taskQueue }).start(AGENT, job);
    await until(() => asked('task').length === 2);
    await first.end('SIGKILL');
    // Not a pod in this process, which would have the proxy's variable only while it starts.
    await spawn({ env, home: sameHome ? first.home : undefined });
    later.release();

    expect(await run.result()).toMatchObject({ text: 'reached', blockedHosts: ['198.51.100.2:80'] });
  });
});
