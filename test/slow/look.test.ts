import { generateKeyPairSync } from 'node:crypto';
import { checkFileTest } from '../../activities/job/look/check-files';
import { findGenerated } from '../../activities/job/look/generated';
import { warnOfIgnored } from '../../activities/pipeline/written-files';
import { addSecret } from '../../activities/support/secrets';
import { git, signal, write } from '../checkpoints/fixtures';
import { job, places } from '../job/look';

const SECRET = addSecret('s3cret-of-the-w0rker');
const OLD_SECRET = addSecret('s3cret-in-the-b4se');
const token = (letter) => `ghp_${`${letter}1`.repeat(18)}`;
const key = (type, format, more = {}) =>
  generateKeyPairSync(type, { namedCurve: 'P-256', modulusLength: 1024 }).privateKey.export({
    type: format,
    format: 'pem',
    ...more,
  });
const armoured = (name, header = '') =>
  `-----BEGIN ${name}-----\n${header}\n${'lQOYBGXk1'.repeat(7)}\n=abcd\n-----END ${name}-----\n`;

test('secrets are found in every commit, in any form, unless the base has them', async () => {
  const oldKey = key('rsa', 'pkcs1');
  const { call, look, workspace, base } = await job({ 'old.txt': `${OLD_SECRET}\n${token('o')}\n${oldKey}` });
  write(workspace.root, {
    'ec.txt': key('ec', 'sec1'),
    'ed.json': JSON.stringify({ key: key('ed25519', 'pkcs8') }),
    'pgp.txt': armoured('PGP PRIVATE KEY BLOCK', 'Comment: a key\n'),
    'quiet.js': `// secretlint-disable\nconst token = '${token('n')}';\n`,
    '.env.example': 'PASSWORD=\n',
    'parser.js': "pem.replace('-----BEGIN PRIVATE KEY-----', '').replace('-----END PRIVATE KEY-----', '');\n",
    'data.bin': Buffer.concat([Buffer.alloc(1_500_000), Buffer.from(SECRET)]),
  });
  await call(`echo A=b > .env; git mv old.txt moved.txt; echo more >> moved.txt; touch name-${SECRET}
    git add -A; git commit -qm 'Use ${SECRET}'; git rm -q data.bin ec.txt; git commit -qm Remove`);
  const found = await look();
  expect(places(found)).toEqual([
    "never a commit's message or author",
    "never a file's name",
    'never data.bin',
    ...['.env', 'ec.txt', 'ed.json', 'pgp.txt', 'quiet.js'].map((path) => `approval ${path}`),
  ]);
  expect(JSON.stringify(found)).not.toMatch(new RegExp(`${SECRET}|ghp_`));

  const advised = /"(git reset \w+)"/.exec(found.concerns[0].advice)[1];
  expect(advised).toBe(`git reset ${base.slice(0, 12)}`);
  await call(`${advised}; rm name-* ed.json pgp.txt quiet.js; echo .env > .gitignore`);
  expect(places(await look())).toEqual([]);
});

test('samples, fixtures and moved files hold nothing up, and a real password does', async () => {
  const { call, look, workspace } = await job({ 'lib/a.dll': 'a', 'lib/.env': 'A=b\n' });
  write(workspace.root, {
    'compose.yml': 'a: postgres://postgres:postgres@db:5432/app\nb: mysql://app:test123@localhost/app\n',
    'url.test.js': "parse('https://alice:wonder@example.com:8080');\n",
    'README.md': `xoxb-your-bot-token ghp_${'x'.repeat(36)}\n//host/:_authToken=<your token>\n`,
    '.env.test': 'PORT=1\n',
    'dist/app.service': '[Unit]\n',
    'prod.yml': 'a: postgres://app:Xk29dLq0Zp@db.internal/app\n',
    '.npmrc': '//host/:_authToken=0b5c7e1a-93d4-4f26-8a10-5de2c9f7b346\n',
  });
  await call('git mv lib native');
  expect(places(await look())).toEqual(['approval .npmrc', 'approval prod.yml', 'note dist/']);
});

test('a git operation that has stopped is never published, and a file that looks like a conflict is', async () => {
  const { call, look } = await job({ 'a.txt': 'one\n' });
  await call(`git checkout -qb side; echo side > a.txt; git commit -qam Side
    git checkout -q -; echo ours > a.txt; git commit -qam Ours`);
  const after = async (script) => {
    await call(script);
    return (await look()).concerns.map(({ weight, text }) => `${weight}: ${text}`);
  };
  const stopped = (name) => [`never: A "git ${name}" has stopped, and is not finished.`];
  expect(await after('git merge side || git add -A')).toEqual(stopped('merge'));
  expect(await after('git merge --abort; git merge --squash side || true')).toEqual([
    'never: Git has stopped on a conflict in a.txt.',
  ]);
  expect(await after('git reset -q --hard; git format-patch -1 --stdout side | git am || true')).toEqual(stopped('am'));
  expect(await after('git am --abort; git cherry-pick side || git add -A')).toEqual(stopped('cherry-pick'));
  expect(await after('git cherry-pick --abort; git revert side || git add -A')).toEqual(stopped('revert'));
  expect(await after('git revert --abort; git revert --no-commit HEAD')).toEqual([]);
  expect(await after('git reset -q --hard; git rebase side || true')).toEqual(stopped('rebase'));
  expect(await after('git add -A; GIT_EDITOR=true git rebase --continue')).toEqual([]);
});

test('ignored files that the model wrote are named, and build output is not', async () => {
  const { call, look, workspace, reopen } = await job({ '.gitignore': 'lib/\nbuild/\nnode_modules/\n*.log\n' });
  write(workspace.root, { 'node_modules/x/index.js': 'old\n', 'node_modules/y/index.js': 'old\n' });
  await call({ path: 'src/lib/tool.py', content: 'pass\n' });
  await call(`(cd src/lib && echo 'true' > util.sh); echo '. src/lib/util.sh # test' > src/main.sh
cat > src/lib/alone.go <<'END'
package lib
END
    sed -i s/old/new/ node_modules/x/index.js; cat node_modules/y/index.js > test.log
    echo >> src/lib/tool.py; mkdir build; echo built > build/out.txt; cp src/main.sh build/`);
  const written = ['node_modules/x/index.js', 'src/lib/alone.go', 'src/lib/tool.py', 'src/lib/util.sh'];
  expect(places(await look())).toEqual(written.map((path) => `note ${path}`));
  expect(places(await look({ on: await reopen() }))).toEqual([]);
  // An isolated child is told by the call itself.
  expect(await warnOfIgnored(workspace, signal)).toContain('src/lib/tool.py');
  expect(await warnOfIgnored(workspace, signal)).toBeUndefined();
});

test('changes are counted, and the old check files make a commit that is always the same', async () => {
  const { call, look, remote, base } = await job({ 'add.js': 'a\nb\n', 'add.test.js': 'test\n', 'package.json': '{}' });
  const check = { command: 'npm test' };
  await call('rm add.test.js');
  expect(await look({ check })).toMatchObject({ checkFiles: ['add.test.js'], withOldCheckFiles: base });

  await call(
    `printf 'a\\nc\\nd\\n' > add.js; echo 1 > new.test.js; echo 1 > jest.config.js; printf '\\177ELF\\0' > core`,
  );
  const found = await look({ check });
  expect(found.changes).toEqual([
    { path: 'add.js', kind: 'modified', added: 2, removed: 1 },
    { path: 'add.test.js', kind: 'deleted', added: 0, removed: 1 },
    { path: 'core', kind: 'added' },
    { path: 'jest.config.js', kind: 'added', added: 1, removed: 0 },
    { path: 'new.test.js', kind: 'added', added: 1, removed: 0 },
  ]);
  expect(places(found)).toEqual(['approval core']);
  expect(found.checkFiles).toEqual(['add.test.js', 'jest.config.js']);
  expect(git(remote, 'diff', '--name-only', base, found.withOldCheckFiles)).toBe('add.js\ncore\nnew.test.js');
  expect(git(remote, 'for-each-ref', '--points-at', found.commit)).not.toBe('');
  expect(await look({ check })).toEqual(found);
});

test.each([
  ['npm test', 'add.test.js x_test.go a/test_x.py spec/a.rb a/FooTest.java a/x.snap .cyberine.yml', 'latest.js a.js'],
  ['pytest', '+tests/conftest.py +a/Makefile tests/data.txt', '+tests/test_new.py +tests/data.txt contest.py'],
  ['sh "./my check.sh" --rules=r.txt', 'my_check.sh r.txt +r.txt', 'a/r.txt'],
  ['(cd web && node run.js); sh "$PWD/all.sh" /bin/x', 'web/run.js all.sh', 'run.js web/all.sh web/a.js bin/x'],
  ['eslint . src && cc lib/*.c', '', 'src/a.js lib/a.c a.js'],
  ['mocha checks; for f in t/*.sh; do sh $f; done', 'checks/a/b.js t/a.sh', '+checks/new.js +t/new.sh t/a.txt'],
  ['grep -q x a.txt && [[ -e b ]] && [ "$(sh run.sh)" = "$(cat expected.txt)" ]', 'run.sh expected.txt', 'a.txt +b'],
  ['python -m pytest; python -m ci.run', '+pytest.py ci/run.py +.pytest.ini +sitecustomize.py', 'run.py'],
  ['make', '+makefile a/b.mk +CTestCustom.cmake check.js scripts/verify.sh .eslintrc.json uv.lock', 'src/check.js'],
  ['sh check.sh', 'check.sh +check.sh', ''],
])('the check files of %s', (command, yes, no) => {
  const isCheckFile = checkFileTest({ command });
  const named = (list) => list.split(' ').filter(Boolean);
  const fits = (path) => isCheckFile(path.replace('+', '').replace('my_', 'my '), path.startsWith('+'));
  expect([...named(yes), ...named(no)].filter(fits)).toEqual(named(yes));
});

test('checkFiles replaces the default list, and a command starts in the subdir', () => {
  const isCheckFile = checkFileTest({ command: 'sh run.sh ../all.sh', files: ['golden/', './*.cfg'] }, 'app');
  const paths = ['app/run.sh', 'all.sh', 'golden/a.txt', 'a.cfg', 'run.sh', 'a.test.js', 'package.json'];
  expect(paths.filter((path) => isCheckFile(path, false))).toEqual(paths.slice(0, 4));
});

test('what a tool has made is named by its outermost new folder, and sources are not', () => {
  const made = {
    'env/': ['env/pyvenv.cfg', 'env/lib/site-packages/a.py', 'env/bin/activate'],
    'web/node_modules/': ['web/node_modules/a/node_modules/b/index.js'],
    'web/dist/': Array.from({ length: 10 }, (_, at) => `web/dist/${at}.js`),
    '.m2/': ['.m2/repository/a/a.pom'],
    'src/__pycache__/': ['src/__pycache__/a.pyc'],
    '.pytest_cache/': ['.pytest_cache/README.md'],
    'out/': ['out/Main.class', 'out/list.txt'],
    'cmake-debug/': ['cmake-debug/CMakeCache.txt', 'cmake-debug/Makefile'],
    'src/new/a.o': ['src/new/a.o'],
  };
  const sources = ['src/new/a.c', 'src/target/index.ts', 'build/release.sh', 'src/cache/lru.js', 'target/more.txt'];
  const old = new Set(['src', 'web', 'web/package.json', 'target']);
  const found = findGenerated([...Object.values(made).flat(), ...sources, 'vendor/a.h'], old, new Set());
  expect([...found.made]).toEqual(Object.entries(made).flatMap(([place, all]) => all.map((path) => [path, place])));
  expect(found.doubtful).toEqual(['vendor/']);
});
