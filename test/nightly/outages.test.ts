import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { NativeConnection } from '@temporalio/worker';
import { ServerWatch } from '../../activities/pod/server-watch';
import { freePort, startDevServer } from '../../workers/embedded/dev-server';
import { git } from '../checkpoints/fixtures';
import { folder } from '../support/files';
import { AGENT, bash, byTask, defer, echo, temporal } from '../support/rig';
import { until } from '../support/wait';
import { fleet, gate, held, moveNotices } from '../fleet/fleet';
import { checkoutsIn } from '../fleet/pods';

const podTimeoutSeconds = 3;

test('a frozen pod that thaws cannot undo the work that was done meanwhile', async () => {
  const [old, pause] = [gate(), gate()];
  const script = byTask({
    root: [
      bash(`${old.command}; echo stale > a.txt`),
      bash('echo new > a.txt'),
      bash(pause.command),
      bash('cat a.txt'),
      echo,
    ],
  });
  const { spawn, serve, taskQueue, remote, asked } = await fleet(script, { podTimeoutSeconds });
  const frozen = await spawn();
  // The frozen pod's open polls swallow workflow tasks, each for this long.
  const options = { taskQueue, workflowId: taskQueue, args: [{ task: 'root' }], workflowTaskTimeout: '2 seconds' };
  const run = await temporal.workflow.start(AGENT, options);
  await old.reached();
  frozen.kill('SIGSTOP');
  old.open();
  await serve();
  await pause.reached();
  frozen.kill('SIGCONT');
  await until(() => /not found|NotFound/i.test(frozen.stderr));
  pause.open();

  const { text, checkpoint } = await run.result();
  expect(text).toBe('new\n');
  expect(git(remote, 'show', `${checkpoint}:a.txt`)).toBe('new');
  expect(asked('root')[1].results[0]).toContain('unknown');
  await until(() => checkoutsIn(frozen.home).length === 0);
});

test('a pod that is frozen inside a workflow task lives on', async () => {
  const { spawn, start, config } = await fleet(['Done.']);
  const interceptors = { worker: { workflowModules: [join(__dirname, '../fleet/busy.fixture.js')] } };
  const pod = await spawn({ config: `module.exports = ${JSON.stringify({ ...config, interceptors })};` });
  const run = await start('root');
  await sleep(700);
  pod.kill('SIGSTOP');
  await sleep(6000);
  pod.kill('SIGCONT');
  expect(await Promise.race([run.result(), pod.exited.then(() => pod.stderr)])).toMatchObject({ status: 'completed' });
  expect(pod.stderr).not.toContain('deadlock');
});

test('a server that is away for longer than the pod timeout costs no command, reply or ignored file', async () => {
  const options = { binary: process.env.TEMPORAL_CLI_PATH, port: await freePort(), database: join(folder(), 'db') };
  let server = await startDevServer(options);
  defer(() => server.stop('SIGKILL'));
  const connection = Connection.lazy({ address: server.address });
  defer(() => connection.close());

  const [during, after, reply] = [gate(), gate(), held('Paid for once.')];
  const log = join(folder(), 'log');
  const steps = ({ command }) => [
    bash(`echo ran >> ${log}; echo build > .gitignore; echo kept > build; ${command}; echo finished`),
    bash('cat build'),
    echo,
  ];
  const script = byTask({ during: steps(during), after: steps(after), reply: [reply] });
  const { serve, start, model, asked } = await fleet(script, {
    server: { address: server.address, client: new Client({ connection }) },
    podTimeoutSeconds,
  });
  const healthPort = await freePort();
  const readiness = async () => (await fetch(`http://127.0.0.1:${healthPort}/readyz`)).status;
  await serve({ healthPort });
  const runs = [await start('during'), await start('after'), await start('reply')];
  await Promise.all([during.reached(), after.reached(), until(() => asked('reply').length)]);
  await serve();

  await server.stop('SIGKILL');
  during.open();
  reply.release();
  await Promise.all([until(async () => (await readiness()) === 503), sleep((podTimeoutSeconds + 2) * 1000)]);
  server = await startDevServer(options);
  await runs[0].result();
  after.open();

  const results = await Promise.all(runs.map((run) => run.result()));
  expect(results).toMatchObject(['kept\n', 'kept\n', 'Paid for once.'].map((text) => ({ text, unmeteredCalls: 0 })));
  for (const task of ['during', 'after']) expect(asked(task)[1].results).toEqual(['finished\n']);
  expect(readFileSync(log, 'utf8')).toBe('ran\nran\n');
  expect(asked('reply')).toHaveLength(1);
  expect(model.requests.flatMap(moveNotices)).toEqual([]);
  await until(async () => (await readiness()) === 200);
});

test('a pod notices a restart of the server that is over before the SDK stops retrying', async () => {
  const options = { binary: process.env.TEMPORAL_CLI_PATH, port: await freePort() };
  let server = await startDevServer(options);
  defer(() => server.stop('SIGKILL'));
  const connection = await NativeConnection.connect({ address: server.address });
  defer(() => connection.close());
  const watch = new ServerWatch(new Client({ connection }));
  defer(() => watch.close());
  expect(watch.wasAwayLately).toBe(false);

  await server.stop('SIGKILL');
  await sleep(4000);
  server = await startDevServer(options);

  await until(() => watch.wasAwayLately);
  await until(() => !watch.isAway);
  expect(watch.wasAwayLately).toBe(true);
});
