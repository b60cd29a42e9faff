import { dirname } from 'node:path';
import { addSecret } from '../../activities/support/secrets';
import { write } from '../checkpoints/fixtures';
import { job, places } from '../job/look';
import { program } from '../support/conda';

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
