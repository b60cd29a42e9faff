import { spawn } from 'node:child_process';
import { copyFileSync, existsSync, readdirSync, readFileSync, chmodSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { createSandbox } from '../../activities/sandbox';
import { LIMITS } from '../../workflows/contract/limits';
import { folder } from '../support/files';
import { until } from '../support/wait';
import { addSecret } from '../../activities/support/secrets';
import { failure, git, hasSandbox, modes, repository, nodeArguments, sleeper, toolsIn } from './harness';

if (!hasSandbox) console.warn('bubblewrap does not work here, so the tests of the sandbox are skipped.');

async function privileged({ confinement }, script, privileges) {
  const options = { stdin: '', timeoutMs: 60_000, limit: 1_000 };
  return (await confinement.run(['bash', '-c', script], options, { privileges })).output;
}

describe.each(modes)('run_bash with sandbox %s', (mode) => {
  test('gives a fresh shell with no input, and output in the order written', async () => {
    const { bash } = await toolsIn(folder({ 'sub/file': '' }), { mode });
    expect(await bash('cd sub; X=1; echo a; echo b >&2; echo c >/dev/stderr; cat; printf d')).toBe('a\nb\nc\nd');
    expect(await bash('ls; echo "[$X]"')).toBe('sub\n[]\n');
  });

  test('reports an exit code, a signal and a syntax error as failures', async () => {
    const { call } = await toolsIn(folder(), { mode });
    const run = (command) => call('run_bash', { command });
    expect(await run('echo no; exit 3')).toEqual({ content: 'no\n[Exit code 3.]', isError: true });
    expect(await run('kill -9 $$')).toEqual(failure('SIGKILL'));
    expect(await run('sh -c "kill -SEGV \\$\\$"')).toEqual(failure('SIGSEGV'));
    expect(await run('git --no-such-option')).toEqual(failure('[Exit code 129.]'));
    expect(await run('set -e; exit 137')).toEqual(failure('[Exit code 137.]'));
    expect(await run('kill 0')).toMatchObject({ isError: true });
    expect(await run('if')).toEqual(failure('syntax error'));
  });

  test('takes a very long command, and cuts long output between characters', async () => {
    const { bash } = await toolsIn(folder(), { mode });
    const output = await bash(`echo a${'😀'.repeat(100_000)}z`);
    expect(output).toMatch(/^a(😀)+\n\[\d+ characters cut.*file.*\]\n(😀)+z\n$/u);
    expect(output.length).toBeLessThanOrEqual(LIMITS.toolOutput);
  });

  test('is not held open by a background child, and kills it', async () => {
    const { command, count } = sleeper();
    const { bash } = await toolsIn(folder(), { mode });
    expect(await bash(`${command} & echo done`)).toBe('done\n');
    await until(() => count() === 0);
  });

  test('keeps the whole of a long output where commands and file tools can read it', async () => {
    const { bash, text, call } = await toolsIn(folder(), { mode });
    await bash('ln -s /dev/null "$TMPDIR/output-1.log"');
    const output = await bash('seq 30000');
    const [, path] = /in the file (\S+)/.exec(output);
    expect(output).toMatch(/^1\n2\n[^]{15000,15990}\n30000\n$/);
    expect(await bash(`seq 30000 | cmp - ${path} && echo same`)).toBe('same\n');
    expect(await text('read_file', { path, offset: 15_000, limit: 1 })).toMatch(/^15000\t15000\n/);
    expect(await text('grep_files', { pattern: '^15000$', path: dirname(path) })).toBe(`${path}:15000:15000`);
    expect(await call('read_file', { path: join(dirname(path), 'output-1.log') })).toEqual(failure('outside'));
  });

  test('waits for no editor, wherever it is configured', async () => {
    const workspace = repository({ a: '' });
    for (const key of ['core.editor', 'sequence.editor']) git(workspace, 'config', key, 'sleep 600;');
    for (const key of ['user.name', 'user.email']) git(workspace, 'config', key, 't');
    const { bash } = await toolsIn(workspace, { mode, env: { EDITOR: 'sleep 600;', GIT_EDITOR: 'sleep 600;' } });
    expect(await bash('git commit -q --amend && git rebase -qi --root && $EDITOR a && echo done')).toMatch(/done\n$/);
  });

  test('lets a process substitution finish, though a job would hold it open', async () => {
    const { bash } = await toolsIn(folder({ 'build.sh': 'exec > >(sleep 0.1; tee inner.log); echo inner' }), { mode });
    expect(await bash('exec > >(sort | tee build.log) 2>&1; sleep 600 & echo built')).toBe('built\n');
    expect(await bash('bash build.sh')).toBe('inner\n');
    await bash('echo quiet > >(exec >quiet.log 2>&1; sleep 0.1; cat)');
    expect(await bash('cat *.log')).toBe('built\ninner\nquiet\n');
  });

  test('kills every process on timeout', async () => {
    const { command, count } = sleeper();
    const { call } = await toolsIn(folder(), { mode });
    const result = await call('run_bash', { command: `trap '' TERM; ${command} & ${command}`, timeout_seconds: 0.2 });
    expect(result).toEqual(failure('timeout_seconds'));
    await until(() => count() === 0);
  });

  test('kills every process on cancel', async () => {
    const { command, count } = sleeper();
    const { bash, controller } = await toolsIn(folder(), { mode });
    const result = bash(`${command} & ${command}`);
    await until(() => count() === 2);
    controller.abort(new Error('cancelled'));
    expect(await result).toBe('cancelled');
    await until(() => count() === 0);
  });

  test('leaves no process when the worker is killed', async () => {
    const { command, count } = sleeper();
    const script = `(await toolsIn(${JSON.stringify(folder())}, { mode: '${mode}' })).bash('${command} & ${command}')`;
    const worker = spawn(process.execPath, nodeArguments(script));
    await until(() => count() === 2).finally(() => worker.kill('SIGKILL'));
    expect(await until(() => count() === 0)).toBe(true);
  });

  test('starts in the workspace, and with the file tools reaches all of the root around it', async () => {
    const root = folder({ 'api/a': 'one ', 'web/b': 'two ' });
    const { bash, text } = await toolsIn(join(root, 'api'), { mode, root });
    await text('write_file', { path: '../web/c', content: 'three' });
    expect(await bash('cat a ../web/b ../web/c | tee ../d')).toBe('one two three');
    expect(await text('read_file', { path: '../d' })).toBe('1\tone two three');
    expect(await text('grep_files', { pattern: 'two', path: '../web' })).toBe('../web/b:1:two ');
    expect(await text('read_file', { path: '../../d' })).toContain('outside');
  });

  test('keeps what a privileged command stores from the commands of the model', async () => {
    const privateDir = join(folder(), 'run');
    const { bash, context } = await toolsIn(folder(), { mode, privateDir });
    await bash('echo planted >"$TMPDIR/mine"');
    const script = 'cat "$TMPDIR/mine" 2>/dev/null; echo $NPM_TOKEN | tee ~/.npmrc "$TMPDIR/token"';
    expect(await privileged(context, script, { env: { NPM_TOKEN: 'leak' } })).toBe('leak\n');
    expect(await bash('env; cat ~/.npmrc "$TMPDIR/token"')).not.toContain('leak');
    await until(() => !readdirSync(privateDir).some((name) => name.startsWith('apart')));
  });

  test('passes on no secrets', async () => {
    const names = ['OPENAI_API_KEY', 'GH_TOKEN', 'DB_PASSWORD', 'AWS_SECRET_ACCESS_KEY', 'TEMPORAL_ADDRESS'];
    const env = {
      ...Object.fromEntries(names.map((name) => [name, 'leak'])),
      PLAIN: 'Bearer leak-known-value',
      DATABASE_URL: 'postgres://user:leak@db/app',
      NODE_ENV: 'kept',
    };
    for (const key of ['leak-known-value', '', 'e']) addSecret(key);
    const { bash } = await toolsIn(folder(), { mode, env });
    const output = await bash('env');
    expect(output).not.toContain('leak');
    expect(output).toContain('NODE_ENV=kept');
  });
});

(hasSandbox ? describe : describe.skip)('the sandbox', () => {
  const mode = 'required';

  test('lets a command write only to the workspace and to a temp and home folder that last for the run', async () => {
    const [root, readable] = [folder({ 'mine/a': '' }), folder({ object: 'borrowed\n' })];
    const { bash } = await toolsIn(join(root, 'mine'), { mode, workspaceRoots: [root], readable: [readable] });
    await bash(`echo 1 >b; echo 2 >/tmp/c; echo 3 >~/d; touch ../e ${readable}/f`);
    expect(await bash(`cat b "$TMPDIR/c" ~/d ${readable}/object`)).toBe('1\n2\n3\nborrowed\n');
    expect([readdirSync(root), readdirSync(readable)]).toEqual([['mine'], ['object']]);
    expect(await bash('for p in .. /usr /etc /proc/sys/kernel/core_pattern; do test -w $p && echo $p; done; :')).toBe(
      '[No output.]',
    );
  });

  test('hides the files of the worker inside a workspace, even if their folder is renamed', async () => {
    const files = { '.env': 'secret', 'conf/deep/mcp.json': 'secret', '.cyberine/db': 'secret', open: 'no secret' };
    const workspace = folder(files);
    const hidden = ['.env', 'conf/deep/mcp.json', '.cyberine', 'absent'].map((path) => join(workspace, path));
    const { bash } = await toolsIn(workspace, { mode, hidden, privateDir: join(workspace, '.cyberine/runs/1') });
    await bash('mv conf/deep conf/moved; mv conf moved; echo x >.env; rm -f .env');
    expect(await bash('touch ~/a /tmp/b conf/c && grep -rl secret .')).toBe('./open\n');
    expect(readFileSync(join(workspace, '.env'), 'utf8')).toBe('secret');
    expect(existsSync(join(workspace, 'absent'))).toBe(false);
  });

  test("opens a checkout inside the worker's home and nothing else there", async () => {
    const home = folder({ db: 'word', 'runs/1/tree/a': 'word', 'runs/2/tree/a': 'word', 'cache/objects/a': 'word' });
    const { bash } = await toolsIn(join(home, 'runs/1/tree'), {
      mode,
      hidden: [home],
      workspaceRoots: [folder()],
      privateDir: join(home, 'runs/1/private'),
      readable: [join(home, 'cache/objects')],
    });
    expect(await bash(`cd ${home}; grep -rl word | sort`)).toBe('cache/objects/a\nruns/1/tree/a\n');
    expect(await bash('git init -q && git add . && git commit -qm first && git status -s')).not.toContain('Exit code');
  });

  test.each([
    ['the home folder', (home) => [home, join(home, 'mine')]],
    ['/', (home) => ['/', join(home, 'mine')]],
    ['the workspace, which is the home folder', (home) => [home, home]],
  ])('runs toolchains but hides credentials when the root is %s', async (_name, places) => {
    const home = folder({
      ...Object.fromEntries(
        ['.ssh/id', '.aws/credentials', '.npmrc', '.config/gh/hosts.yml', '.cargo/credentials.toml'].map((path) => [
          path,
          'secret',
        ]),
      ),
      '.pyenv/shims/snake': '#!/bin/sh\ncat "$PYENV_ROOT/version"',
      '.pyenv/version': 'three ',
      'opt/kit/bin/kit': '#!/bin/sh\ncat "$(dirname "$0")/../lib/data"',
      'opt/kit/lib/data': 'kit ',
      'mine/a': '',
      'other/a': 'neighbour',
    });
    const programs = ['.pyenv/shims/snake', 'opt/kit/bin/kit'].map((path) => join(home, path));
    for (const program of programs) chmodSync(program, 0o755);
    const [root, workspace] = places(home);
    const env = { HOME: home, PATH: [...programs.map(dirname), process.env.PATH].join(':') };
    const { bash } = await toolsIn(workspace, { mode, env, workspaceRoots: [root] });
    expect(await bash(`snake; kit; node -p 1+1; grep -rhE 'secret|neighbour' ${home}; :`)).toBe(
      `three kit 2\n${workspace === home ? 'neighbour\n' : ''}`,
    );
  });

  test('lets git work in a subfolder of a repository, whose other files stay as they are', async () => {
    const repo = repository({ 'packages/api/a': '', 'packages/web/b': '' });
    const { bash } = await toolsIn(join(repo, 'packages/api'), { mode, workspaceRoots: [repo] });
    expect(await bash('echo 1 >a; (echo 2 >../web/b) 2>/dev/null; git status -s; git commit -qam second')).toBe(
      ' M a\n',
    );
    expect(git(repo, 'log', '--format=%s')).toBe('second\nfirst\n');
  });

  test('lets git work in a linked worktree, and follows no link that the model made', async () => {
    const [repo, root] = [repository({ a: '' }), folder({ 'forged/a': '' })];
    git(repo, 'worktree', 'add', '-q', join(root, 'linked'));
    copyFileSync(join(root, 'linked/.git'), join(root, 'forged/.git'));
    const run = async (name, workspaceRoots) =>
      (await toolsIn(join(root, name), { mode, workspaceRoots })).bash(
        'echo 1 >a; git status -s; git commit -qam next',
      );
    expect(await run('forged', [root, repo])).toContain('not a git repository');
    expect(await run('linked', [root])).toContain('not a git repository');
    expect(await run('linked', [root, repo])).toBe(' M a\n');
    expect(git(repo, 'log', '--format=%s', 'linked')).toBe('next\nfirst\n');
  });

  test('shows no process of the worker, and grants no capability', async () => {
    const { bash } = await toolsIn(folder(), { mode, env: { MY_API_KEY: 'leak' } });
    expect(await bash('cat /proc/[0-9]*/environ')).not.toContain('leak');
    expect(await bash('cat /proc/[0-9]*/comm')).not.toContain('node');
    expect(await bash('grep -E "^Cap(Eff|Prm)" /proc/self/status')).toMatch(/^(Cap\w+:\s0+\n){2}$/);
  });

  test('kills a process that left its group', async () => {
    const { command, count } = sleeper();
    const { bash, controller } = await toolsIn(folder(), { mode });
    const result = bash(`setsid ${command} & wait`);
    await until(() => count() === 1);
    controller.abort();
    await result;
    expect(await until(() => count() === 0)).toBe(true);
  });

  test.each([true, false])('reaches a loopback server only with the network on: %s', async (network) => {
    const server = createServer((socket) => socket.end('hello'));
    await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
    const { bash, context } = await toolsIn(folder(), { mode, network });
    const command = `cat </dev/tcp/127.0.0.1/${server.address().port}`;
    const [output, granted] = [await bash(command), await privileged(context, command, { network: true })];
    server.close();
    expect(granted).toBe('hello');
    expect(output === 'hello').toBe(network);
  });
});

(process.platform === 'linux' ? describe : describe.skip)('where bubblewrap is missing', () => {
  const options = { network: true, hidden: [], workspaceRoots: [], env: { PATH: '/nonexistent' } };

  test('auto warns once', async () => {
    const warn = jest.fn();
    const sandbox = await createSandbox({ ...options, mode: 'auto', warn });
    sandbox.confine({ workspace: folder(), privateDir: folder() });
    expect(warn.mock.calls).toEqual([[expect.stringContaining('without a sandbox')]]);
  });

  test('required runs no command, and names the cause and the remedy', async () => {
    const workspace = folder();
    const { call } = await toolsIn(workspace, { mode: 'required', env: options.env });
    for (const background of [false, true]) {
      const result = await call('run_bash', { command: 'echo >ran', background });
      expect(result).toEqual(failure('bwrap is not on PATH'));
      expect(result.content).toMatch(/Install.* bubblewrap.*--no-sandbox/);
    }
    expect(readdirSync(workspace)).toEqual([]);
  });
});
