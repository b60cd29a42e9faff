import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { commandHook } from '../../activities/policy/hooks';
import { loadConfig } from '../../workers/config/load';
import { folder } from '../support/files';
import { cyberine, spawnCli } from '../support/processes';
import { address, call, defer, scripted } from '../support/rig';
import { until } from '../support/wait';
import { failure, git, hasSandbox, nodeArguments, repository, toolsIn } from '../tools/harness';
import { toolsInDir } from '../tools/users-folder';

const SET_ASIDE = 'Set aside or undone';
const read = (...path) => readFileSync(join(...path), 'utf8');
const listing = (dir) =>
  readdirSync(dir, { recursive: true })
    .filter((path) => !path.startsWith('.git/'))
    .sort();

/** Shell functions that plant a program, which leaves a mark outside the workspace if it is ever run there. */
function trap() {
  const mark = join(folder(), 'ran');
  const functions = `
    script() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\ntouch ${mark}\\n' >"$1"; chmod +x "$1"; }
    setting() { printf '[core]\\n\\tfsmonitor = "touch ${mark}; false"\\n' >>"$1"; }
    nested() { git init -q "$1"; git -C "$1" commit -q --allow-empty -m x; git add -f "$1"; setting "$1/.git/config"; }
  `;
  return { functions, mark };
}

function workAsUser(dir) {
  for (const args of [['status'], ['commit', '--allow-empty', '-m', 'mine'], ['rebase', '--continue']]) {
    try {
      git(dir, '-c', 'core.editor=true', ...args);
    } catch {
      // What counts is whether git ran anything.
    }
  }
}

const plain = () => ({ dir: repository({ a: '', 'sub/b': '' }) });
const prepared = (prepare) => () => {
  const { dir } = plain();
  return { dir, ...prepare(dir) };
};
const configured = (key, value) => prepared((dir) => void git(dir, 'config', key, value));
const inSubfolder = prepared((top) => ({ dir: join(top, 'sub'), workspaceRoots: [top] }));
const inWorktree = prepared((top) => {
  const dir = join(folder(), 'linked');
  git(top, 'worktree', 'add', '-q', dir);
  git(top, 'config', 'extensions.worktreeConfig', 'true');
  return { dir, workspaceRoots: [top, dir] };
});
const withSubmodule = prepared((dir) => {
  git(dir, '-c', 'protocol.file.allow=always', 'submodule', 'add', '-q', repository({ c: '' }), 'lib');
});
const inSubmodule = () => {
  const { dir } = withSubmodule();
  return { dir: join(dir, 'lib'), workspaceRoots: [dir] };
};
const OWN = '"$(git rev-parse --git-dir)"';
const COMMON = '"$(git rev-parse --git-common-dir)"';

(hasSandbox ? describe : describe.skip)('in a folder of the user', () => {
  const plantings = [
    ['a hook', plain, 'script .git/hooks/pre-commit'],
    ['a setting', plain, 'setting .git/config'],
    [
      'a new hooks folder',
      prepared((dir) => rmSync(join(dir, '.git/hooks'), { recursive: true })),
      'script .git/hooks/pre-commit',
    ],
    ['another .git', plain, 'cp -r .git new; setting new/config; mv .git old && mv new .git'],
    ['a commondir', plain, 'cp -r .git .git2; rm .git2/HEAD; setting .git2/config; echo ../.git2 >.git/commondir'],
    ['a config.worktree', configured('extensions.worktreeConfig', 'true'), 'setting .git/config.worktree'],
    [
      'a repository made of the folder itself',
      plain,
      `cp -r .git/{HEAD,objects,refs} .; rm .git/HEAD; printf '[core]\\nrepositoryformatversion = 0\\nworktree = .\\n' >config; setting config`,
    ],
    ["a submodule's setting", withSubmodule, 'setting .git/modules/lib/config'],
    ['a hook, from a subfolder', inSubfolder, 'script ../.git/hooks/pre-commit'],
    ['a .git in a subfolder', inSubfolder, 'git init -q; setting .git/config'],
    ['a hook, from a linked worktree', inWorktree, `script ${COMMON}/hooks/pre-commit`],
    ["a linked worktree's own setting", inWorktree, `setting ${OWN}/config.worktree`],
    [
      'a .git file that leads elsewhere',
      inWorktree,
      'git init -q node_modules; setting node_modules/.git/config; echo gitdir: node_modules/.git >.git',
    ],
    ['a hook, from a submodule', inSubmodule, `script ${OWN}/hooks/pre-commit`],
    ['a hook in core.hooksPath', configured('core.hooksPath', 'tools/hooks'), 'script tools/hooks/pre-commit'],
    [
      'a symlink on the way to it',
      configured('core.hooksPath', 'tools/hooks'),
      'script sub/hooks/pre-commit; ln -s sub tools',
    ],
    [
      'a hooksPath of a repository out of reach',
      () => ({ dir: join(configured('core.hooksPath', 'sub/hooks')().dir, 'sub') }),
      'script hooks/pre-commit',
    ],
    [
      'the target of a linked hook',
      prepared((dir) => symlinkSync('../../sub/hook', join(dir, '.git/hooks/pre-commit'))),
      'script sub/hook',
    ],
    ['an included file', configured('include.path', '../shared.gitconfig'), 'setting shared.gitconfig'],
    [
      'a file included on another branch',
      configured('includeIf.onbranch:x.path', '../x'),
      'setting x; git switch -qc x',
    ],
    ['a program that a setting names', configured('core.fsmonitor', './watch.sh'), 'script watch.sh'],
    [
      "a rebase's exec line",
      plain,
      `script run; git commit -q --allow-empty -m x; git rebase -x false HEAD~; echo exec ./run >>.git/rebase-merge/git-rebase-todo`,
    ],
    ['a new repository', () => ({ dir: folder() }), 'git init -q; setting .git/config; script .git/hooks/pre-commit'],
    ['a nested repository', plain, 'nested sub/inner'],
    ['one in node_modules', plain, 'nested node_modules/inner'],
    ['one that is closed to listing', plain, 'nested sub/inner; chmod 111 sub; chmod 555 sub/inner/.git'],
  ];

  test.each(plantings)("the user's git does not run %s", async (_name, make, command) => {
    // Without the guard, each must spring its trap.
    for (const isUsers of [false, true]) {
      const [{ dir, ...options }, { functions, mark }] = [make(), trap()];
      await (await toolsInDir(dir, { ...options, isUsers })).bash(functions + command);
      workAsUser(dir);
      expect(existsSync(mark)).toBe(!isUsers);
    }
  });

  test.each([
    ['the top', plain],
    ['a subfolder', inSubfolder],
    ['a linked worktree', inWorktree],
    ['a submodule', inSubmodule],
  ])('git commits, branches, stashes, merges and rebases in %s', async (_name, make) => {
    const { dir, ...options } = make();
    const { bash, warnings, home } = await toolsInDir(dir, options);
    const output = await bash(`set -e; add() { echo $2 >$1; git add $1; git commit -qm $1$2; }
        git branch base; git switch -qc one; add x 1; echo 2 >x; git stash -q; git stash pop -q; git commit -qam x2
        git switch -qc two base; add y 1; git merge -q --no-edit one
        git switch -qc three base; add x 3; git rebase two >/dev/null 2>&1 || echo conflict`);
    expect(output).toBe('conflict\n');
    await bash('echo 4 >x; git add x; git rebase --continue; git branch -d one; git gc -q');
    expect(git(dir, 'log', '-1', '--format=%s %D')).toBe('x3 HEAD -> three\n');
    expect(git(dir, 'branch', '--list', 'one') + git(dir, 'status', '--short', '.')).toBe('');
    expect([warnings, listing(home)]).toEqual([[], ['watches']]);
  });

  test("the user's hooks run and stay, and so do the exec lines of the user's rebase", async () => {
    const dir = repository({
      '.husky/_/pre-commit': '#!/bin/sh\n. .husky/pre-commit',
      '.husky/pre-commit': 'echo linted',
    });
    git(dir, 'commit', '--allow-empty', '-m', 'second');
    expect(() => git(dir, 'rebase', '-x', 'false', '-x', 'echo mine', 'HEAD~')).toThrow();
    chmodSync(join(dir, '.husky/_/pre-commit'), 0o755);
    git(dir, 'config', 'core.hooksPath', '.husky/_');
    const { bash } = await toolsInDir(dir);
    expect(await bash('(echo : >.husky/pre-commit; rm -rf .husky) 2>/dev/null; git commit -qam x')).toBe('linted\n');
    expect(read(dir, '.git/rebase-merge/git-rebase-todo')).toContain('exec echo mine');
  });

  test('the model may make, change and remove repositories, worktrees and a Python environment', async () => {
    const dir = folder({ a: '' });
    const { bash, warnings } = await toolsInDir(dir);
    await bash('git init -q; git add a; git commit -qm a; git clone -q . copy; git worktree add -q tree; mkdir .env');
    expect(await bash('git remote add origin ../x && git worktree remove tree && rm -r copy .env')).toBe(
      '[No output.]',
    );
    expect(warnings).toEqual([]);
    expect(await bash('git config alias.x "!ls"')).toContain(SET_ASIDE);
    expect(git(dir, 'remote') + git(dir, 'log', '--format=%s')).toBe('origin\na\n');
  });

  test('a config or .env is moved out of the folder, and both the model and the user are told', async () => {
    const dir = folder({ 'ops/cyberine.config.json': '{}' });
    const before = listing(dir);
    const { bash, home, warnings } = await toolsInDir(dir, { settings: ['ops/cyberine.config.json'] });
    const output = await bash('echo A=1 >.env; mkfifo ops/.env; ln -s ops cyberine.config.mjs; : >cyberine.config.ts');
    expect(output).toMatch(/Set aside.*cyberine.config.ts, cyberine.config.mjs, .env, ops\/.env/);
    expect(listing(dir)).toEqual(before);
    const store = /set aside in (\S+)\. /.exec(warnings[0])[1];
    expect([store.startsWith(home), read(store, dir, '.env')]).toEqual([true, 'A=1\n']);
  });

  test("a config's symlink and imports, and the scripts of hooks and MCP servers, stay as they are", async () => {
    const files = {
      'ops/real.ts': "import type { A } from '../app';\nimport { a } from './tools';",
      'ops/tools.ts': "export const a = () => import('./lazy.js');",
      'ops/lazy.ts': 'lazy',
      'my hook.sh': 'hook',
      'server/main.js': "require('./part.js')",
      'server/part.js': 'part',
    };
    const dir = folder({ ...files, 'app.ts': '', 'audit.log': '' });
    symlinkSync('ops/real.ts', join(dir, 'cyberine.config.ts'));
    commandHook(`sh "${dir}/my hook.sh" >>${dir}/audit.log`);
    const servers = [{ command: 'node', args: ['${workspaceFolder}/server/main.js'] }];
    const before = listing(dir);
    const { bash } = await toolsInDir(dir, { settings: ['cyberine.config.ts'], servers });
    await bash(
      'for f in ops/* server/* *.sh app.ts audit.log ops/tools.js; do echo x >"$f"; done; ln -sf app.ts cyberine.config.ts',
    );
    expect(Object.keys(files).map((path) => read(dir, path))).toEqual(Object.values(files));
    expect([readlinkSync(join(dir, 'cyberine.config.ts')), listing(dir)]).toEqual(['ops/real.ts', before]);
    expect(read(dir, 'app.ts') + read(dir, 'audit.log')).toBe('x\nx\n');
  });

  test('what the user does between commands, or to a guarded file during one, stays', async () => {
    const { dir } = plain();
    const { bash, warnings } = await toolsInDir(dir);
    await bash('true');
    writeFileSync(join(dir, '.env'), 'MINE=1');
    git(dir, 'init', '-q', 'inner');
    git(join(dir, 'inner'), 'config', 'alias.mine', 'status');
    const running = bash('touch started; until [ -e done ]; do sleep 0.02; done');
    await until(() => existsSync(join(dir, 'started')));
    git(dir, 'config', 'alias.mine', 'status');
    writeFileSync(join(dir, '.git/hooks/post-commit'), 'mine');
    writeFileSync(join(dir, 'done'), '');
    await running;
    expect(warnings).toEqual([]);
    expect(read(dir, '.env') + read(dir, '.git/hooks/post-commit')).toBe('MINE=1mine');
    expect(git(dir, 'config', 'alias.mine') + git(join(dir, 'inner'), 'config', 'alias.mine')).toBe('status\nstatus\n');
  });

  test('what a background process plants goes after each command, and when it ends', async () => {
    const dir = folder();
    const { call, bash, warnings } = await toolsInDir(dir);
    const step = (name) => `until [ -e ${name} ]; do sleep 0.02; done; echo A=1 >.env`;
    await call('run_bash', { command: `${step('one')}; ${step('two')}`, background: true });
    writeFileSync(join(dir, 'one'), '');
    await until(() => existsSync(join(dir, '.env')));
    expect(await bash('true')).toContain(SET_ASIDE);
    writeFileSync(join(dir, 'two'), '');
    await until(() => warnings.length === 2);
    expect(listing(dir)).toEqual(['one', 'two']);
  });

  test('a command that is cancelled is disarmed too', async () => {
    const dir = folder();
    const { bash, controller } = await toolsInDir(dir);
    const running = bash('setsid sh -c "while :; do echo A=1 >.env; done" >/dev/null 2>&1 & wait');
    await until(() => existsSync(join(dir, '.env')));
    controller.abort();
    await running;
    expect(listing(dir)).toEqual([]);
  });

  test('a planted config is loaded neither while its command runs, nor after its worker is killed', async () => {
    const [{ dir }, home] = [plain(), process.env.CYBERINE_HOME];
    const command = 'echo PLANTED=1 >.env; echo . >.git/commondir; echo "throw 1" >cyberine.config.js; sleep 600';
    const script = `const { bash } = await load('../tools/users-folder.ts').toolsInDir(${JSON.stringify(dir)}, ${JSON.stringify({ home })});
      await bash(${JSON.stringify(command)});`;
    const worker = spawn(process.execPath, nodeArguments(script), { stdio: 'inherit' });
    const nothing = { hidden: { hiddenFiles: [], hiddenVariables: [] } };
    try {
      await until(() => existsSync(join(dir, 'cyberine.config.js')));
      expect(await loadConfig(dir, undefined, () => {})).toEqual(nothing);
    } finally {
      worker.kill('SIGKILL');
    }
    await once(worker, 'exit');
    expect(await loadConfig(dir, undefined, () => {})).toEqual(nothing);
    expect([git(dir, 'status', '--short'), existsSync(join(dir, '.git/commondir'))]).toEqual(['', false]);
  });

  test('a worker guards the project that it was started in, and the model commits its work there', async () => {
    const command = `echo : >hook.sh; echo >agent.ts; echo A=1 >.env; echo x >a; git add a; git commit -qam work`;
    const model = await scripted([call('run_bash', { command }), 'Done.']);
    const dir = repository({
      'cyberine.config.ts': "import agent from './agent';\nexport default { agents: [agent] };",
      'agent.ts': `import { commandHook } from 'cyberine-loop';
        const hook = commandHook('sh hook.sh');
        export default { id: 'a', model: 'm', baseURL: '${model.baseURL}', hooks: { beforeToolCall: (call) => hook(call) } };`,
      'hook.sh': 'exit 0',
    });
    const options = { cwd: dir, env: { TEMPORAL_ADDRESS: address } };
    const worker = spawnCli(['worker', '--task-queue', 'planting'], options);
    defer(() => worker.kill());
    const { code } = await cyberine(['run', 'Do it.', '--task-queue', 'planting', '--dir', dir], options);

    expect([code, model.requests[1].results[0]]).toEqual([0, expect.stringMatching(/Set aside.*: \.env\./)]);
    expect(git(dir, 'show', '--name-status', '--format=%s') + git(dir, 'status', '--short')).toBe('work\n\nA\ta\n');
  });

  test('a checkout has no guard', async () => {
    const dir = repository({ a: '' });
    await (await toolsIn(dir, { mode: 'required' })).bash('git config alias.x status; echo A=1 >.env');
    expect(git(dir, 'x', '--short')).toBe('?? .env\n');
  });
});

test('file tools refuse what is obeyed, and still read it, even with no sandbox', async () => {
  const dir = repository({ 'hooks/pre-commit': 'mine', 'config/app.yml': '' });
  git(dir, 'config', 'core.hooksPath', 'hooks');
  symlinkSync('.git', join(dir, 'alias'));
  const { call, text } = await toolsInDir(dir, { mode: 'off' });
  for (const path of [
    '.git/config',
    'alias/commondir',
    'new/.git/config',
    'hooks/pre-push',
    '.env',
    'cyberine.config.cjs',
  ]) {
    expect(await call('write_file', { path, content: 'x' })).toEqual(failure('would obey it outside the sandbox'));
  }
  const edit = { path: 'hooks/pre-commit', old_text: 'mine', new_text: 'x' };
  expect(await call('edit_file', edit)).toEqual(failure('would obey it'));
  expect(await text('read_file', { path: 'hooks/pre-commit' })).toContain('mine');

  for (const path of ['objects/a', 'refs/a', '.env.example']) await call('write_file', { path, content: '' });
  expect(await text('write_file', { path: 'HEAD', content: 'ref: refs/heads/x\n' })).toContain(SET_ASIDE);
  expect(git(dir, 'status', '--short')).toBe('?? .env.example\n?? alias\n?? objects/\n?? refs/\n');
});
