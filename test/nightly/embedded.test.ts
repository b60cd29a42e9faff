import { execFile } from 'node:child_process';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Connection } from '@temporalio/client';
import { embeddedUiAt } from '../../workers/embedded/lease';
import { commitFiles, git, sourceRepo } from '../checkpoints/fixtures';
import { checkoutsIn } from '../fleet/pods';
import { folder } from '../support/files';
import { endless, hasSandbox, spawnCli } from '../support/processes';
import { agentOn, bash, byTask, defer, delegate, echo, scripted } from '../support/rig';
import { until } from '../support/wait';
import { holdEmbeddedServer } from '../slow/helpers';

// Longer than a socket's path may be.
const home = join(folder(), 'a home with spaces, 字, and a long name;'.repeat(3));
const env = { CYBERINE_HOME: home };
const answers = (url) =>
  fetch(url).then(
    ({ ok }) => ok,
    () => false,
  );

function cli(args, options = {}) {
  const started = spawnCli(args, { ...options, env: { ...env, ...options.env } });
  defer(() => started.kill());
  return started;
}

const project = (model, files = {}) =>
  folder({ 'cyberine.config.json': JSON.stringify({ agents: [agentOn(model)], podTimeoutSeconds: 3 }), ...files });

describe('while the embedded server is held', () => {
  const server = holdEmbeddedServer(home);

  test('a worker that is given its address knows it from any other server', async () => {
    expect(await embeddedUiAt(server.address, home)).toBe(server.uiUrl);
    expect(await embeddedUiAt('127.0.0.1:1', home)).toBeUndefined();
    expect(await embeddedUiAt(server.address, folder())).toBeUndefined();
  });

  test('npm start fixes the failing test through two subagents, and says that its model is scripted', async () => {
    const demo = join(__dirname, '../../examples/demo');
    const cwd = folder();
    const { stdout, stderr } = await promisify(execFile)(process.execPath, [demo], {
      cwd,
      env: { ...process.env, ...env, TMPDIR: cwd },
    });

    expect(stdout).toMatch(
      /Model: SCRIPTED.*Before: .* fail\..*pass 2, fail 0.*tokens: +990.*cost:.*After: .* pass\./s,
    );
    expect(stderr).toMatch(/\[1\.1] > read_file: cart\.js.*> edit_file: cart\.js.*\[3\.1] > run_bash: npm test/s);
    expect(stdout).toContain(`UI:      ${server.uiUrl}/namespaces/default/workflows/run-`);
  });

  (hasSandbox ? describe : describe.skip)('with the sandbox', () => {
    test('publish checks a join in it', async () => {
      const [repo, outside] = [sourceRepo(), join(folder(), 'escaped')];
      const hook = join(repo, '.git/hooks/update');
      const refusePushes = () => (writeFileSync(hook, '#!/bin/sh\nexit 1\n', { mode: 0o755 }), 'Done.');
      const steps = [bash(`echo 'touch ${outside}; true' > check.sh`), refusePushes];
      const cwd = project(await scripted(byTask({ 'Go.': steps })));
      const json = async (...args) => JSON.parse((await cli([...args, '--json'], { cwd }).exited).stdout);
      const { id, error } = await json(
        'run',
        'Go.',
        '--repo',
        repo,
        '--check',
        'sh check.sh',
        '--branch',
        'cyberine/out',
      );
      expect(error).toContain('cyberine publish');
      rmSync(hook);
      git(repo, 'checkout', '-b', 'cyberine/out');
      commitFiles(repo, { theirs: '' });
      git(repo, 'checkout', 'trunk');

      const { inspection, published } = await json('publish', id);
      expect(git(repo, 'diff', '--name-only', 'trunk', published.commit)).toBe('check.sh\ntheirs');
      expect([inspection.checked, existsSync(outside)]).toEqual([published.commit, false]);
    });
  });

  test('it is on loopback, has a UI and a SQLite file, and keeps histories for 30 days', async () => {
    const connection = await Connection.connect({ address: server.address });
    defer(() => connection.close());
    const { config } = await connection.workflowService.describeNamespace({ namespace: 'default' });

    expect(Number(config.workflowExecutionRetentionTtl.seconds)).toBe(30 * 86_400);
    expect(server.address).toMatch(/^127\.0\.0\.1:/);
    expect([await answers(server.uiUrl), existsSync(join(home, 'temporal.db'))]).toEqual([true, true]);
  });

  test('Ctrl-C cancels the run, kills its command, and prints the usage so far', async () => {
    const { command, isRunning } = endless();
    const model = await scripted(byTask({ root: [delegate('child', ['run_bash'])], child: [bash(command)] }));
    const run = cli(['run', 'root', '--json'], { cwd: project(model) });
    await until(isRunning);
    run.kill('SIGINT');
    const { code, stdout } = await run.exited;

    expect([code, isRunning()]).toEqual([130, false]);
    expect(JSON.parse(stdout)).toMatchObject({ status: 'cancelled', usage: { inputTokens: 200 } });
  });

  test('after kill -9, resume finishes the run from any folder and repeats no completed call', async () => {
    const { command, isRunning } = endless();
    const model = await scripted(
      byTask({
        root: [bash('echo root >> log'), delegate('child', ['run_bash']), echo],
        child: [bash('echo child >> log'), bash(`echo cut >> log; ${command}`), echo],
      }),
    );
    const cwd = project(model);
    const run = cli(['run', 'root', '--id', 'killed'], { cwd });
    await until(isRunning);
    run.kill('SIGKILL');
    await until(() => !isRunning());
    const { code, stdout } = await cli(['resume', 'killed', '--json']).exited;

    expect(JSON.parse(stdout)).toMatchObject({
      status: 'completed',
      text: expect.stringContaining('outcome of this call is unknown'),
    });
    expect(readFileSync(join(cwd, 'log'), 'utf8')).toBe('root\nchild\ncut\n');
    expect([code, model.received]).toEqual([0, 6]);
  });

  test('cancel ends a run whose process has died, and removes its checkout', async () => {
    const model = await scripted([{ fault: 'hang' }]);
    const run = cli(['run', 'Do it.', '--id', 'orphan', '--scratch'], { cwd: project(model) });
    await until(() => model.received);
    run.kill('SIGKILL');
    const { code, stdout } = await cli(['cancel', 'orphan', '--json']).exited;

    expect([code, JSON.parse(stdout)]).toMatchObject([0, { status: 'cancelled', unmeteredCalls: 1 }]);
    expect(checkoutsIn(home)).toEqual([]);
  });

  test("dev serves a run that Temporal's own CLI starts", async () => {
    const model = await scripted([bash('touch made'), 'Done.']);
    const cwd = project(model);
    const dev = cli(['dev'], { cwd });
    await until(() => dev.stdout.includes(`TEMPORAL_ADDRESS=${server.address}`));
    const input = JSON.stringify({ task: 'Do it.', workspace: { dir: cwd } });
    const args = [
      '--address',
      server.address,
      '--type',
      'loop-test-build',
      '--task-queue',
      'cyberine',
      '--input',
      input,
    ];
    const { stdout } = await promisify(execFile)(process.env.TEMPORAL_CLI_PATH, [
      'workflow',
      'execute',
      ...args,
      '-o',
      'json',
    ]);

    expect(JSON.parse(stdout).result).toMatchObject({ status: 'completed', text: 'Done.' });
    expect(existsSync(join(cwd, 'made'))).toBe(true);
    dev.kill('SIGTERM');
    expect((await dev.exited).code).toBe(0);
  });
});

test('two runs at once share one server, which stops when they have left and keeps their histories', async () => {
  const model = await scripted(async ({ task, turn }) => {
    await until(() => model.received >= 2);
    return turn === 1 ? bash(`echo ${task} > who`) : 'Done.';
  });
  const fresh = { CYBERINE_HOME: folder() };
  const folders = { one: folder(), two: folder() };
  const runs = Object.entries(folders).map(([task, cwd]) =>
    cli(['run', task, '--id', task, '--json', '--base-url', model.baseURL, '--model', 'scripted'], { cwd, env: fresh }),
  );
  const ended = await Promise.all(runs.map(({ exited }) => exited));
  expect(ended.filter(({ code }) => code !== 0)).toEqual([]);
  const links = ended.map(({ stdout }) => new URL(JSON.parse(stdout).uiUrl));

  expect(Object.values(folders).map((dir) => readFileSync(join(dir, 'who'), 'utf8'))).toEqual(['one\n', 'two\n']);
  expect(links[0].origin).toBe(links[1].origin);
  await until(async () => !(await answers(links[0].origin)));
  expect((await cli(['show', 'two'], { env: fresh }).exited).stdout).toMatch(/status: +completed/);
});
