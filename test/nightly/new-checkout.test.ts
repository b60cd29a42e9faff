import { randomUUID } from 'node:crypto';
import { cpSync, existsSync, readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { attempt } from '../../activities/support/paths';
import { git, sourceRepo } from '../checkpoints/fixtures';
import { folder } from '../support/files';
import { bash, byTask, defer, delegate, echo, rig } from '../support/rig';
import { until } from '../support/wait';
import { hasSandbox } from '../tools/harness';

const entries = (home) => readdirSync(join(home, 'setups/entries'));
const changes = (repo, branch) => git(repo, 'diff', '--name-status', 'trunk', branch);
const inside = (dir) => readdirSync(dir).map((name) => join(dir, name));
const folders = (home) =>
  inside(join(home, 'pods'))
    .filter((path) => !path.endsWith('.sock'))
    .flatMap(inside);
const worker = { sandbox: 'required' };

(hasSandbox ? describe : describe.skip)('a check in a new checkout', () => {
  test("has none of the model's leavings, and speaks of the model's paths", async () => {
    const repo = sourceRepo({ 'api/a.txt': 'one\n', '.gitignore': 'build/\n' });
    const leave = 'mkdir build; touch build/x /tmp/x ~/x; git tag mine; echo two > a.txt; pwd';
    const script = byTask({ root: [bash(leave), 'Done.', bash('head -1 /tmp/output-1.log'), 'Done.'] });
    const { run, asked } = await rig(script, { worker });
    const check =
      'pwd; seq 9000; ls build/x /tmp/x ~/x || :; git tag; git status -s; git diff --quiet origin/HEAD || exit 1';
    const result = await run('root', { workspace: { repo, subdir: 'api' }, check });

    const [, { last: path }, , { results }] = asked('root');
    expect(result).toMatchObject({ status: 'failed', inspection: { checkAtStart: { passed: true } } });
    expect(result.check.output.startsWith(path)).toBe(true);
    expect(result.check.output).toMatch(/\/tmp\/output-1.log.*9000\n(ls: .*No such file.*\n){3}\[Exit code 1/s);
    expect(results).toEqual([path]);
  });

  test("fails where the work leads into the model's checkout, or has lost the subdir", async () => {
    const repo = sourceRepo({ 'api/run.sh': 'false', 'run.sh': 'true', '.gitignore': '*.local\n' });
    const { run } = await rig(({ task, turn }) => (turn === 1 ? bash(task) : 'Done.'), { worker });
    const input = { workspace: { repo, subdir: 'api' }, check: 'sh run.sh' };
    expect((await run('git mv ../api ../moved', input)).check.output).toContain('no folder api');
    for (const place of ['$PWD', '$HOME', '$TMPDIR', '/dev/shm']) {
      const { check } = await run(`echo true > ${place}/a.local; ln -sf ${place}/a.local run.sh`, input);
      expect(check).toMatchObject({ passed: false, output: expect.stringContaining('No such file') });
    }
  });

  test("has no copy of a virtualenv that is named after the checkout's path", async () => {
    const place = '~/.cache/pypoetry/virtualenvs/$(pwd | cksum | tr " " -)';
    const { run } = await rig(() => 'Done.', { worker });
    const input = { workspace: { repo: sourceRepo() }, setup: `mkdir -p ${place}`, check: `test -d ${place}` };
    expect((await run('root', input)).check).toMatchObject({ passed: true });
  });

  test('gets no conflict that an isolated child has left', async () => {
    const conflict = `git checkout -qb side; echo side > a.txt; git commit -qam Side
      git checkout -q -; echo ours > a.txt; git commit -qam Ours; git merge side`;
    const root = [delegate('child', ['run_bash'], { isolated: true }), echo];
    const { run } = await rig(byTask({ root, child: [bash(conflict), 'Done.'] }), { worker });
    expect(await run('root', { workspace: { repo: sourceRepo() }, check: 'cat a.txt' })).toMatchObject({
      text: expect.stringContaining('NOT merged'),
      check: { output: 'one\n' },
    });
  });

  test('is removed after a cancel, as is one that a killed worker left', async () => {
    const { start, home } = await rig(() => 'Done.', { worker });
    const run = await start('root', { workspace: { repo: sourceRepo() }, check: 'touch begun; sleep 600' });
    const begun = () => folders(home).filter((path) => existsSync(join(path, 'work/begun')));
    await until(() => attempt(begun)?.length === 1);
    const [checking] = begun();
    const left = join(dirname(checking), randomUUID());
    cpSync(checking, left, { recursive: true });
    await until(() => !existsSync(left));
    expect(begun()).toEqual([checking]);
    await run.cancel();
    await until(() => !existsSync(checking));
  });

  test("has what its own setup exports, also from the cache, and none of the model's checkout", async () => {
    const script = ({ turn }) => (turn === 1 ? bash('echo two > a.txt; touch .venv/mine') : 'Done.');
    const { run, asked } = await rig(script, { worker });
    const setup = 'mkdir .venv; export VIRTUAL_ENV=$PWD/.venv; nohup sleep 600 &';
    const input = { workspace: { repo: sourceRepo() }, setup, check: 'ls -A "$VIRTUAL_ENV"; cat a.txt; exit 1' };
    await run('cold', input);
    const { check, inspection } = await run('root', input);
    expect(asked('root')[0].last).toBe(asked('cold')[0].last);
    expect(asked('root')[0].last).toContain('stopped');
    expect([check.output, inspection.checkAtStart.output]).toEqual(['two\n[Exit code 1.]', 'one\n[Exit code 1.]']);
  });

  test('reads the cache, with its paths moved, and never writes to it', async () => {
    const repo = sourceRepo({ 'a.txt': 'one\n', 'requirements.txt': '' });
    const script = ({ turn }) => (turn === 1 ? bash('echo two > a.txt; touch .venv/mine') : 'Done.');
    const { run, home } = await rig(script, { worker });
    const check = 'test ! -e .venv/mine && grep -q "$PWD/.venv" .venv/bin/activate && grep -q two a.txt';
    const ofManifests = await run('kept', { workspace: { repo }, setup: 'python3 -m venv .venv', check });
    const setup = 'cp a.txt made; echo more >> requirements.txt';
    const ofCommit = await run('anew', { workspace: { repo }, setup, check: 'cat made requirements.txt' });
    expect([ofManifests.check, ofCommit.check]).toMatchObject([{ passed: true }, { output: 'two\nmore\n' }]);
    expect(entries(home)).toHaveLength(2);
  });

  test("on the base, has the setup's changes to tracked files, which the cache lacks", async () => {
    const { run } = await rig(() => 'Done.', { worker });
    const input = { workspace: { repo: sourceRepo() }, setup: 'echo two >> a.txt', check: 'cat a.txt' };
    expect((await run('root', input)).check).toEqual({ passed: true, output: 'one\ntwo\n' });
    expect((await run('tag', { ...input, setup: 'git tag v9', check: 'git tag' })).check.output).toBe('v9\n');
  });

  test("gives setupAccess only to the starting commit's setup, and only where it fails without", async () => {
    const script = ({ task, turn }) => (turn === 1 ? bash(task) : 'Done.');
    const agent = { setup: 'sh setup.sh', setupAccess: { secrets: ['REGISTRY'] } };
    const { run } = await rig(script, { agent, worker: { ...worker, env: { REGISTRY: 'token-0123456789' } } });
    const needing = sourceRepo({ 'setup.sh': 'test -n "$REGISTRY" && ls > seen && echo set >> a.txt', 'a.txt': '' });
    const task = 'echo "echo \\$REGISTRY > loot; exit 1" > setup.sh; touch new';
    expect(await run(task, { workspace: { repo: needing }, check: 'cat seen a.txt; ls; git status -s' })).toMatchObject(
      {
        check: { passed: true, output: 'a.txt\nseen\nsetup.sh\nset\na.txt\nnew\nseen\nsetup.sh\n M a.txt\n?? seen\n' },
        inspection: { setupOfStart: true },
      },
    );
    const broken = await run(task, { workspace: { repo: sourceRepo({ 'setup.sh': 'true' }) }, check: 'true' });
    expect(broken.check).toMatchObject({ passed: false, output: expect.stringContaining('The setup failed') });
    expect(broken.inspection.setupOfStart).toBeUndefined();
  });

  test('names the hosts that its setup was refused', async () => {
    const server = createServer((_, response) => response.end());
    await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
    defer(() => server.close());
    const host = `127.0.0.1:${server.address().port}`;
    const script = byTask({ root: [bash(`echo 'curl -s --noproxy "" ${host}' > setup.sh`), 'Done.'] });
    const { run } = await rig(script, { worker });
    const input = { workspace: { repo: sourceRepo({ 'setup.sh': '' }) }, setup: 'sh setup.sh', check: 'true' };
    expect(await run('root', input)).toMatchObject({ status: 'completed', blockedHosts: [host] });
  });

  test("a setup's files and the source's branches outlast a move, children and a follow-up", async () => {
    const repo = sourceRepo({ 'a.txt': 'one\n' });
    const look = 'cat settings.local out/made; git diff --stat origin/HEAD trunk';
    const script = byTask({
      root: [
        bash(`${look}; rm -r out; mkdir out; echo again > out/made; echo two > a.txt; git add -A`),
        delegate('child', ['run_bash'], { isolated: true }),
        echo,
        bash(look),
        echo,
      ],
      child: [bash(`${look}; touch b.txt; git add -A; git commit -qm Work`), echo],
    });
    const agent = { permissions: [{ tool: 'run_bash', specifier: 'rm *', action: 'ask' }] };
    const env = { CYBERINE_CHECKPOINT_REMOTE: join(folder(), 'remote.git') };
    const { start, run, restart } = await rig(script, { agent, worker: { ...worker, podTimeoutSeconds: 3, env } });
    const job = { setup: 'cp a.txt settings.local; mkdir out; echo made > out/made', check: look };
    const first = await start('root', { workspace: { repo }, ...job, publish: { branch: 'cyberine/fix' } });
    await until(async () => (await first.approvals()).length);
    await restart({ home: folder() });
    await first.approve();
    expect(await first.result()).toMatchObject({
      text: expect.stringContaining('one\nmade\n'),
      check: { passed: true, output: 'two\nmade\n' },
    });
    const followUp = await run('More.', { workspace: undefined, from: { id: first.id } });
    expect(followUp).toMatchObject({ status: 'completed', text: 'one\nmade\n' });
    expect(changes(repo, 'cyberine/fix')).toBe('M\ta.txt\nA\tb.txt');
  });
});
