import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { folder } from '../support/files';
import { git, hasSandbox, repository } from '../tools/harness';
import { toolsInDir } from '../tools/users-folder';

const CONFIG = 'cyberine.config.ts';
const TRACKED = { [CONFIG]: 'committed\n', 'keys/é [1].txt': 'committed\n', 'sub/a': '' };
const SECRETS = [CONFIG, 'keys/é [1].txt', 'keys/new', '.env', 'sub/[my] mcp.json'];
const settings = [CONFIG, 'keys', '.env', 'sub/[my] mcp.json'];

function project() {
  const dir = repository(TRACKED);
  for (const path of SECRETS) writeFileSync(join(dir, path), 'secret edit');
  return dir;
}

const contents = (dir) => SECRETS.map((path) => readFileSync(join(dir, path), 'utf8'));

(hasSandbox ? describe : describe.skip)('with hidden files in the repository', () => {
  test.each([
    'git commit -qam next',
    'git add -A; git commit -qm next',
    'git stash -qu; git stash pop -q; git commit -qam next',
    'git reset -q --hard; git checkout -q -- .; git clean -fdq; echo 1 >sub/a; git commit -qam next',
    'git checkout -qb other; git commit -qam next; git checkout -q main; git merge -q other',
  ])('%s changes only the work of the model', async (command) => {
    const dir = project();
    const before = git(dir, 'status', '--short');
    const { bash } = await toolsInDir(dir, { settings });
    expect(await bash(`set -e; echo 1 >sub/a; ${command}; git status -s; ! grep -rl secret .`)).toBe('[No output.]');
    expect(git(dir, 'diff', '--name-status', 'HEAD~', 'HEAD')).toBe('M\tsub/a\n');
    expect(contents(dir)).toEqual(SECRETS.map(() => 'secret edit'));
    expect([git(dir, 'status', '--short'), git(dir, 'ls-files', '-v').match(/^[^H]/gm)]).toEqual([before, null]);
  });

  test.each(['2', '4'])(
    'a tracked one follows what the user commits meanwhile, in an index of version %s',
    async (version) => {
      const dir = project();
      git(dir, 'update-index', '--index-version', version);
      const { bash } = await toolsInDir(dir, { settings });
      expect(await bash(`cat ${CONFIG}`)).toBe('committed\n');
      writeFileSync(join(dir, CONFIG), 'newer\n');
      git(dir, 'commit', '-m', 'mine', CONFIG);
      expect(await bash(`git reset -q --hard; git status -s; cat ${CONFIG}`)).toBe('newer\n');
    },
  );

  test.each([
    ['in the same command', ['git checkout -q next; echo 1 >sub/a; git commit -qam work']],
    ['in a later one', ['git checkout -q next', 'echo 1 >sub/a; git add -A; git commit -qm work']],
  ])("a commit after a checkout, %s, keeps that branch's hidden and guarded files", async (_, commands) => {
    const files = [CONFIG, 'keys/é [1].txt', 'my hooks/post-merge'];
    const dir = repository({ ...TRACKED, 'my hooks/post-merge': 'committed\n' });
    git(dir, 'config', 'core.hooksPath', 'my hooks');
    git(dir, 'checkout', '-qb', 'next');
    for (const path of files) writeFileSync(join(dir, path), 'on the next branch\n');
    git(dir, 'commit', '-qam', 'next');
    git(dir, 'checkout', '-q', 'main');
    const { bash } = await toolsInDir(dir, { settings });
    for (const command of commands) await bash(command);

    expect(git(dir, 'log', '-1', '--format=%s', '--name-status', 'next')).toBe('work\n\nM\tsub/a\n');
    // The user's own git sees that these were left behind.
    expect(git(dir, 'diff', '-z', '--name-only')).toBe(`${files.join('\0')}\0`);
  });

  test("the user's uncommitted edit of a guarded file shows, is not committed, and stays a change", async () => {
    const dir = repository({ 'hooks/post-merge': 'committed\n', a: '' });
    git(dir, 'config', 'core.hooksPath', 'hooks');
    writeFileSync(join(dir, 'hooks/post-merge'), 'edited\n');
    const { bash } = await toolsInDir(dir, { settings });
    expect(await bash('echo 1 >a; git commit -qam work; cat hooks/post-merge')).toBe('edited\n');
    expect(git(dir, 'status', '--short')).toBe(' M hooks/post-merge\n');
  });

  test('a new repository takes none in', async () => {
    const dir = folder({ '.env': 'secret', a: '' });
    await (await toolsInDir(dir, { settings })).bash('git init -q; git add -A; git commit -qm first');
    expect(git(dir, 'ls-files')).toBe('a\n');
  });

  test("the repository's own list of ignored files holds, and another repository is not affected", async () => {
    const dir = repository({ ignored: '*.log', a: '' });
    git(dir, 'config', 'core.excludesFile', join(dir, 'ignored'));
    writeFileSync(join(dir, '.env'), 'secret');
    const { bash } = await toolsInDir(dir, { settings });
    expect(await bash('touch a.log; git status -s; git init -q ~/x; cd ~/x; touch .env; git status -s')).toBe(
      '?? .env\n',
    );
  });

  test('a commit from a subfolder, or in a nested repository, keeps them too', async () => {
    const top = project();
    const inSub = await toolsInDir(join(top, 'sub'), {
      settings: settings.map((path) => `../${path}`),
      workspaceRoots: [top],
    });
    expect(await inSub.bash('git add -A; git status -s')).toBe('[No output.]');

    git(top, 'clone', '-q', '.', 'inner');
    const around = await toolsInDir(top, { settings: [`inner/${CONFIG}`] });
    expect(await around.bash('cd inner; git add -A; git status -s')).toBe('[No output.]');
  });

  test("a hidden folder that holds the run's own folders keeps its tracked files", async () => {
    const dir = repository({ 'home/README': 'committed\n' });
    const { bash } = await toolsInDir(dir, { settings: ['home'], privateDir: join(dir, 'home/runs/1') });
    expect(await bash('touch ~/a; git add -A; git status -s; cat home/README')).toBe('committed\n');
  });

  test('a symlink in the index does not uncover one', async () => {
    const dir = project();
    const { bash } = await toolsInDir(dir, { settings });
    await bash(`git update-index --cacheinfo 120000,$(printf ${dir}/.env | git hash-object -w --stdin),${CONFIG}`);
    expect(await bash(`cat ${CONFIG}`)).toBe('[No output.]');
  });
});
