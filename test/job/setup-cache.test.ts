import { execFileSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { SetupCache } from '../../activities/job/setup-cache';
import { folder } from '../support/files';
import { until } from '../support/wait';

const signal = new AbortController().signal;
const sh = (cwd, script) => execFileSync('sh', ['-ec', script], { cwd, encoding: 'utf8' });
const read = (...path) => readFileSync(join(...path), 'utf8');

function newCache(maxBytes = 1e9, dir = folder()) {
  const warnings = [];
  const cache = new SetupCache({ dir, maxBytes, warn: (message) => warnings.push(message) });
  const save = (key, workTree, paths = ['deps/']) => cache.save(key, { workTree }, paths, signal);
  const restore = async (key, workTree = folder()) => (await cache.restore(key, { workTree }, signal)) && workTree;
  return { cache, dir, warnings, save, restore };
}

test('each run gets files of its own, with their modes, and links as links', async () => {
  const { save, restore } = newCache();
  const outside = folder({ secret: 'outside' });
  const first = folder({ 'deps/a': 'one', 'web/-b c\n': 'two', source: '' });
  sh(first, `printf 'echo ran' > deps/tool; chmod 555 deps/tool; ln -s ../source deps/in; ln -s ${outside} out`);
  await save('k', first, ['deps/', 'deps/a', 'web/-b c\n', 'out']);
  writeFileSync(join(first, 'deps/a'), 'changed by the first');
  writeFileSync(join(await restore('k'), 'deps/a'), 'changed by the second');
  const third = await restore('k');
  expect([read(third, 'deps/a'), read(third, 'web/-b c\n'), sh(third, 'deps/tool')]).toEqual(['one', 'two', 'ran\n']);
  expect(['deps/in', 'out'].map((path) => readlinkSync(join(third, path)))).toEqual(['../source', outside]);
  expect(readdirSync(third)).toEqual(['deps', 'out', 'web']);
  expect(await restore('other')).toBeUndefined();
  rmSync(outside, { recursive: true });
  expect(await restore('k')).toBeUndefined();
});

test("nothing is read or written through a link, or over a checkout's own file", async () => {
  const { save, restore, warnings } = newCache();
  const [outside, linked] = [folder({ secret: '' }), folder()];
  symlinkSync(outside, join(linked, 'web'));
  for (const path of ['web/secret', '../a', '/etc']) await save('bad', linked, [path]);
  await save('k', folder({ 'web/deps/a': '' }), ['web/deps']);
  const own = folder({ 'web/deps/a': 'tracked' });
  expect([await restore('bad'), await restore('k', linked), await restore('k', own)]).toEqual(Array(3).fill(undefined));
  expect([readdirSync(outside), read(own, 'web/deps/a'), warnings.length]).toEqual([['secret'], 'tracked', 5]);
});

test('the paths of the old checkout and its home become those of the new', async () => {
  const { cache } = newCache();
  const old = { workTree: folder(), home: folder({ 'go/mod': 'kept', '.npm/download': '', '.gitconfig': 'old' }) };
  sh(old.workTree, `mkdir deps; printf '\\351 %s' "$PWD/a ${old.home}" > deps/script; ln -s "$PWD/src" deps/link`);
  await cache.save('k', old, ['deps'], signal);
  const now = { workTree: join(folder(), 'é $& longer'), home: join(folder(), 'home') };
  expect(await cache.restore('k', now, signal)).toBeDefined();
  expect(readFileSync(join(now.workTree, 'deps/script'))).toEqual(
    Buffer.concat([Buffer.of(0o351), Buffer.from(` ${now.workTree}/a ${now.home}`)]),
  );
  expect(readlinkSync(join(now.workTree, 'deps/link'))).toBe(`${now.workTree}/src`);
  expect([readdirSync(now.home), read(now.home, 'go/mod')]).toEqual([['.gitconfig', '.npm', 'go'], 'kept']);
  const furnished = { workTree: folder(), home: folder({ '.gitconfig': 'own' }) };
  expect([await cache.restore('k', furnished, signal), read(furnished.home, '.gitconfig')]).toEqual([undefined, 'own']);
});

test('a binary that holds the old path is not restored where the path has another length', async () => {
  const { save, restore, warnings } = newCache();
  const [old, longer] = [folder({ 'deps/a': '' }), join(folder(), 'longer')];
  writeFileSync(join(old, 'deps/lib.so'), `\0${old}/lib\0`);
  await save('k', old);
  expect([await restore('k', longer), readdirSync(longer)]).toEqual([undefined, []]);
  expect(warnings).toEqual([expect.stringContaining('deps/lib.so is a binary')]);
  const same = await restore('k');
  expect(same && read(same, 'deps/lib.so')).toBe(process.platform === 'linux' && `\0${same}/lib\0`);
});

test("the least recently used go first, along with a killed worker's leavings", async () => {
  const { save, restore, dir, warnings } = newCache(2_500_000);
  const sized = (bytes) => folder({ 'deps/a': Buffer.alloc(bytes, 'x') });
  mkdirSync(join(dir, 'scratch/left/workTree'), { recursive: true });
  await save('a', sized(1e6));
  await save('b', sized(1e6));
  await restore('a');
  await save('c', sized(1e6));
  await save('huge', sized(3e6));
  expect([readdirSync(join(dir, 'entries')), readdirSync(join(dir, 'scratch'))]).toEqual([['a', 'c'], []]);
  expect(warnings).toEqual([expect.stringContaining('the cache may hold 2500000')]);
});

test('of ten runs on two workers that start together, one does the setup', async () => {
  const dir = folder();
  const caches = [newCache(1e9, dir).cache, newCache(1e9, dir).cache];
  let waiting = 0;
  const runs = Array.from({ length: 10 }, async (_, index) => {
    const workTree = folder();
    const run = async () => {
      await until(() => waiting === 9);
      writeFileSync(join(workTree, 'made'), 'yes');
      return ['made'];
    };
    const onWait = (reason) => (waiting += reason ? 1 : -1);
    const restored = await caches[index % 2].restoreOrRun('k', { workTree }, { run, onWait }, signal);
    return `${restored !== undefined} ${read(workTree, 'made')}`;
  });
  expect((await Promise.all(runs)).sort()).toEqual(['false yes', ...Array(9).fill('true yes')]);
  expect(waiting).toBe(0);
});

test('runs do not take turns at a setup that is not saved, and one that waits can be cancelled', async () => {
  const { cache, dir } = newCache();
  const start = (steps, own = signal) => cache.restoreOrRun('k', { workTree: folder() }, steps, own);
  let fail,
    running = 0,
    waiting = 0;
  const first = start({ run: () => new Promise((_, reject) => (fail = reject)) });
  await until(() => fail);
  const controller = new AbortController();
  await expect(start({ onWait: () => controller.abort(new Error('Stop')) }, controller.signal)).rejects.toThrow('Stop');
  const run = async () => void (running++, await until(() => running === 2));
  const others = [1, 2].map(() => start({ run, onWait: () => waiting++ }));
  await until(() => waiting === 2);
  fail(new Error('Failed'));
  await expect(first).rejects.toThrow('Failed');
  expect(await Promise.all(others)).toEqual([undefined, undefined]);
  expect(existsSync(join(dir, 'entries/k'))).toBe(false);
});

test('a cache that cannot be written costs only time', async () => {
  const { cache, warnings } = newCache(1e9, join(folder({ file: '' }), 'file'));
  const workTree = folder({ made: '' });
  expect(await cache.restoreOrRun('k', { workTree }, { run: async () => ['made'] }, signal)).toBeUndefined();
  expect(warnings).toContainEqual(expect.stringMatching(/not saved.*ENOTDIR/));
});
