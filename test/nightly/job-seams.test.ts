import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { unstarted } from '../../activities/support/failures';
import {
  builtinTools,
  createCassetteRecorder,
  createLlm,
  loadCassette,
  recordingClient,
  replayingClient,
  replayTools,
  wrapToolsWithRecorder,
} from '../../workers';
import { commitFiles, git, sourceRepo } from '../checkpoints/fixtures';
import { fleet, moveNotices } from '../fleet/fleet';
import { resetToTurn } from '../many/helpers';
import { faulty, isGone } from '../mcp/servers';
import { folder } from '../support/files';
import { hasSandbox } from '../support/processes';
import { agentOn, bash, byTask, call, delegate, echo, rig } from '../support/rig';
import { until } from '../support/wait';
import { GONE, replay, saved } from '../views/helpers';

const write = (path, content) => call('write_file', { path, content });
const configOf = (mcpServers) => join(folder({ 'mcp.json': JSON.stringify({ mcpServers }) }), 'mcp.json');

test('a run that comes back to a pod which had it before its setup is set up there', async () => {
  const { serve, start, asked } = await fleet(byTask({ root: [bash('cat build/dep'), echo] }), {
    agent: { setup: 'mkdir build; echo dep > build/dep' },
  });
  const refused = [];
  const failingAt = (activityType) => ({
    interceptors: {
      worker: {
        activity: [
          ({ info }) => ({
            inbound: {
              execute(input, next) {
                if (info.activityType !== activityType) return next(input);
                refused.push(activityType);
                throw unstarted('The disk is full.', { podFault: true });
              },
            },
          }),
        ],
      },
    },
  });
  await serve(failingAt('runSetup'));
  const run = await start('root', { repo: sourceRepo() });
  await until(() => refused.length > 0);
  await serve(failingAt('callTool'));

  expect(await run.result()).toMatchObject({ status: 'completed', text: 'dep\n' });
  expect(refused).toContain('callTool');
  expect(moveNotices(asked('root').at(-1)).at(-1).content).toContain('The setup has run again');
});

test('more tools than the provider takes are refused before the setup', async () => {
  const server = faulty(...Array.from({ length: 128 }, (_, n) => ['--tool', `t${n}`]).flat());
  const agent = { provider: 'openai', mcp: [configOf({ server })], setup: 'touch set-up' };
  const { run, dir, model } = await rig([], { agent, provider: { dialect: 'openai' }, worker: { onWarning() {} } });

  expect(await run()).toMatchObject({ status: 'failed', error: expect.stringMatching(/takes 128 at most/) });
  expect([existsSync(join(dir, 'set-up')), model.received]).toEqual([false, 0]);
});

test('a setup or check that was turned off stays off in follow-ups, until one names its own', async () => {
  const { run, dir } = await rig(() => 'Done.', { agent: { setup: 'echo setup >> log', check: 'echo check >> log' } });
  const follow = ({ id }, input?) => run('More.', { workspace: undefined, from: { id }, ...input });
  const third = await follow(await follow(await run('Do it.', { setup: '', check: '' })));

  expect([third.status, third.check, existsSync(join(dir, 'log'))]).toEqual(['completed', undefined, false]);
  await follow(third, { check: 'echo own >> log' });
  expect(readFileSync(join(dir, 'log'), 'utf8')).toBe('own\n');
});

test("after a Reset, a run adds to what it had pushed, and keeps someone else's commit", async () => {
  const repo = sourceRepo();
  const files = ['first', 'second', 'second', 'third'];
  const { start } = await rig(({ turn }) => (turn === 1 ? write(files.shift(), 'x') : 'Done.'));
  const run = await start('root', { workspace: { repo }, publish: { branch: 'cyberine/again' } });
  const tip = () => git(repo, 'rev-parse', 'cyberine/again');
  const again = () => resetToTurn(run.id, 1).then(() => run.result());
  const first = (await run.result()).published.commit;

  const second = await again();
  expect(second).toMatchObject({ status: 'completed', published: { commit: tip() } });
  expect(git(repo, 'diff', '--name-status', 'trunk', tip())).toBe('A\tsecond');
  expect(git(repo, 'rev-parse', `${tip()}^`)).toBe(first);
  expect((await again()).published).toEqual(second.published);

  git(repo, 'checkout', 'cyberine/again');
  const theirs = commitFiles(repo, { theirs: 'x' });
  git(repo, 'checkout', 'trunk');
  expect(await again()).toMatchObject({ status: 'completed', published: { commit: tip() } });
  expect(git(repo, 'rev-parse', `${tip()}^`)).toBe(theirs);
});

test('a recording made through the SDK replays a check that failed', async () => {
  const { model, run, restart } = await rig(['Done.', { text: '' }, write('fixed', ''), 'Really done.']);
  const path = join(folder(), 'run.jsonl');
  const recorder = createCassetteRecorder(path);
  const job = { check: 'test -e fixed' };
  const llm = recordingClient(createLlm({ baseURL: model.baseURL }), recorder);
  await restart({ agents: [agentOn(model, { ...job, llm, tools: wrapToolsWithRecorder(builtinTools, recorder) })] });
  expect(await run('root')).toMatchObject({ text: 'Really done.', check: { passed: true } });
  await recorder.close();

  const cassette = await loadCassette(path);
  const replaying = { llm: replayingClient(cassette), tools: replayTools(builtinTools, cassette) };
  await restart({ agents: [agentOn(GONE, { ...job, ...replaying })] });
  expect(await run('root')).toMatchObject({ status: 'completed', text: 'Really done.' });
  expect(cassette.stats()).toEqual({ misses: [], unused: [] });
  expect(await replay(readFileSync(path, 'utf8'), job)).toMatchObject({ text: 'Really done.', divergence: undefined });
});

test('a wrapper that spreads a replayingClient starts no MCP server', async () => {
  const server = faulty();
  const agent = { mcp: [configOf({ server })] };
  const { start, run, restart } = await rig(byTask({ root: ['Done.'] }), { agent });
  const recorded = await start('root');
  await recorded.result();
  const inner = replayingClient(await loadCassette(saved(await recorded.exportCassette())));
  const llm = { ...inner, complete: jest.fn(inner.complete) };
  await restart({ agents: [agentOn(GONE, { ...agent, llm })] });

  expect(await run('root')).toMatchObject({ status: 'completed', text: 'Done.' });
  expect(llm.complete).toHaveBeenCalledTimes(1);
  expect(server.events('start')).toHaveLength(1);
});

test("what a child's background process writes after the child's last call is published", async () => {
  const [repo, signals] = [sourceRepo(), folder()];
  const command = `echo $$ > ${signals}/pid; echo on; until [ -e ${signals}/go ]; do sleep 0.02; done; touch late`;
  async function finish() {
    writeFileSync(join(signals, 'go'), '');
    await until(() => isGone(Number(readFileSync(join(signals, 'pid'), 'utf8'))));
    return 'Done.';
  }
  const script = byTask({
    root: [delegate('child', ['run_bash']), 'Done.'],
    child: [call('run_bash', { command, background: true }), finish],
  });
  const { run } = await rig(script);
  const result = await run('root', { workspace: { repo }, publish: { branch: 'cyberine/late' } });

  expect(result).toMatchObject({ status: 'completed', published: { branch: 'cyberine/late' } });
  expect(git(repo, 'diff', '--name-status', 'trunk', 'cyberine/late')).toBe('A\tlate');
});

(hasSandbox ? describe : describe.skip)('with the sandbox', () => {
  test("a checkout that is made again puts none of the model's home in the cache", async () => {
    let restarted;
    async function damage({ results }) {
      if (!restarted) rmSync(join(results[0].trim(), '../git/complete'));
      await (restarted ??= restart());
      return bash('true');
    }
    const script = byTask({
      first: [bash('touch ~/mine; pwd'), damage, 'Done.'],
      second: [bash('ls ~'), echo],
    });
    const { run, asked, restart } = await rig(script, { worker: { sandbox: 'required' } });
    const job = { workspace: { repo: sourceRepo() }, setup: 'mkdir -p ~/tool' };

    expect(await run('first', job)).toMatchObject({ status: 'completed' });
    expect(JSON.stringify(asked('first').at(-1))).toContain('The setup has run again');
    expect((await run('second', job)).text).toBe('tool\n');
  });
});
