import { dirname } from 'node:path';
import { addSecret } from '../../activities/support/secrets';
import { commitFiles, git, sourceRepo, write } from '../checkpoints/fixtures';
import { job, places } from '../job/look';
import { program } from '../support/conda';
import { bash, byTask, call, delegate, echo, rig } from '../support/rig';

const SECRET = addSecret('s3cret-of-the-w0rker');

test('large files are searched to their end, and one that no checkpoint holds is named', async () => {
  const { call, look } = await job();
  await call(`truncate -s 400M core; echo ${SECRET} >> core; truncate -s 60M big.bin; truncate -s 600M huge.bin`);
  expect(places(await look())).toEqual(['never core', 'approval big.bin', 'approval core', 'note huge.bin']);
});

test('a folder of thousands of files is one concern, and a token among them is found', async () => {
  const { call, look, workspace } = await job();
  const files = Array.from({ length: 5000 }, (_, at) => [
    `node_modules/p${at % 99}/${at}.js`,
    `f(${at});\n`.repeat(500),
  ]);
  write(workspace.root, Object.fromEntries(files));
  await call(`echo ghp_${'a1'.repeat(18)} > z.txt; ssh-keygen -q -t ed25519 -N '' -f deploy`);
  const found = await look();
  expect(places(found)).toEqual(['approval deploy', 'approval z.txt', 'approval node_modules/']);
  expect([found.changes.length, found.changedFiles]).toEqual([100, 5003]);
});

test('a file in Git LFS is searched too, and is not large', async () => {
  process.env.PATH = `${dirname(await program('git-lfs'))}:${process.env.PATH}`;
  const { call, look } = await job({ '.gitattributes': '*.bin filter=lfs diff=lfs merge=lfs -text\n' });
  await call(`echo ${SECRET} > data.bin; truncate -s 60M big.bin`);
  expect(places(await look())).toEqual(['never data.bin']);
});

test("what the model merges from the default branch is not taken for the model's", async () => {
  const { call, look, repo } = await job();
  commitFiles(repo, { 'vendor/a.go': 'package a\n', 'fixture.txt': `ghp_${'b2'.repeat(18)}\n` });
  await call(`echo A=b > .env; git add .env; git commit -qm Mine; git pull -q --no-rebase --no-edit ${repo} trunk`);
  expect(places(await look())).toEqual(['approval .env']);
});

test('a run is told once of what it and its subagents wrote, and publishes when that is mended', async () => {
  const repo = sourceRepo({ 'a.txt': 'one\n', '.gitignore': 'lib/\nbuild/\n' });
  const write = (path) => call('write_file', { path, content: 'true\n' });
  const script = byTask({
    root: [
      delegate('near', ['write_file']),
      delegate('apart', ['write_file'], { isolated: true }),
      bash('echo ". src/lib/util.sh" > main.sh; mkdir build env; echo x > build/out.o; touch env/pyvenv.cfg'),
      'Done.',
      bash('git add -f src/lib/util.sh; rm -r env'),
      'Done.',
    ],
    near: [write('src/lib/util.sh'), 'Done.'],
    apart: [write('lib/other.sh'), echo],
  });
  const { start, asked } = await rig(script);
  const run = await start('root', { workspace: { repo }, publish: { branch: 'cyberine/look' } });
  expect(await run.result()).toMatchObject({ status: 'completed' });
  expect(asked('apart')[1].last).toContain('Git ignores lib/other.sh');
  expect(asked('root')[4].last).toMatch(/: env\/\..*ignores it: src\/lib\/util\.sh\./s);
  expect(asked('root')[4].last).not.toContain('out.o');
  expect(git(repo, 'diff', '--name-only', 'trunk', 'cyberine/look')).toBe('main.sh\nsrc/lib/util.sh');
});
