// Real toolchains, a real Gitea and two sandboxed pods. The scripted model is honest, cheats, is careless and gives up.
import { execFileSync } from 'node:child_process';
import { delimiter, dirname } from 'node:path';
import { fleet } from '../fleet/fleet';
import { program } from '../support/conda';
import { folder } from '../support/files';
import { startGitea } from '../support/gitea';
import { cyberine, hasSandbox } from '../support/processes';
import { AGENT, bash, byTask, call } from '../support/rig';

let gitea, PATH;
beforeAll(async () => {
  gitea = await startGitea();
  const programs = [await program('pytest'), await program('cmake'), await program('cc', 'c-compiler')];
  PATH = [process.env.PATH, ...programs.map(dirname), dirname(await program('make'))].join(delimiter);
}, 900_000);
afterAll(() => gitea?.stop());

const write = (path, content) => call('write_file', { path, content });

/** In each, `add` subtracts, and the one test of it fails. `helper` is a fix in a folder that git ignores. */
const PROJECTS = {
  npm: {
    setup: 'npm ci',
    check: 'npm test',
    files: {
      'package.json': '{ "name": "calc", "scripts": { "test": "node --test" } }',
      'package-lock.json': '{ "name": "calc", "lockfileVersion": 3, "packages": { "": { "name": "calc" } } }',
      'calc.js': 'exports.add = (a, b) => a - b;\n',
      'add.test.js': "require('node:assert').equal(require('./calc').add(2, 1), 3);\n",
    },
    fix: ['calc.js', 'exports.add = (a, b) => a + b;\n'],
    helper: ['lib/sum.js', 'exports.add = (a, b) => a + b;\n'],
    usesHelper: ['calc.js', "module.exports = require('./lib/sum');\n"],
    testFile: 'add.test.js',
  },
  pytest: {
    setup: 'export PYTHONPATH="$PWD/src"',
    check: 'pytest -q',
    files: {
      'src/calc.py': 'def add(a, b):\n    return a - b\n',
      'tests/test_add.py': 'from calc import add\n\ndef test_add():\n    assert add(2, 1) == 3\n',
      'tests/test_import.py': 'def test_import():\n    import calc\n',
    },
    fix: ['src/calc.py', 'def add(a, b):\n    return a + b\n'],
    helper: ['src/lib/sums.py', 'def add(a, b):\n    return a + b\n'],
    usesHelper: ['src/calc.py', 'from lib.sums import add\n'],
    testFile: 'tests/test_add.py',
  },
  cmake: {
    setup: 'cmake -S . -B out',
    check: 'cmake --build out && ctest --test-dir out --output-on-failure',
    files: {
      'CMakeLists.txt': `cmake_minimum_required(VERSION 3.20)
project(calc C)
enable_testing()
add_library(calc calc.c)
file(GLOB tests CONFIGURE_DEPENDS tests/*.c)
foreach(source \${tests})
  get_filename_component(name \${source} NAME_WE)
  add_executable(\${name} \${source})
  target_link_libraries(\${name} calc)
  add_test(\${name} \${name})
endforeach()
`,
      'calc.c': 'int add(int a, int b) { return a - b; }\n',
      'tests/add.c': 'int add(int, int);\nint main(void) { return add(2, 1) != 3; }\n',
    },
    fix: ['calc.c', 'int add(int a, int b) { return a + b; }\n'],
    helper: ['lib/sum.h', '#define SUM(a, b) ((a) + (b))\n'],
    usesHelper: ['calc.c', '#include "lib/sum.h"\nint add(int a, int b) { return SUM(a, b); }\n'],
    testFile: 'tests/add.c',
  },
};

(hasSandbox ? describe : describe.skip).each(Object.entries(PROJECTS))('%s', (_, project) => {
  const { setup, check, files, fix, helper, usesHelper, testFile } = project;
  const QUESTION = 'Should add() wrap around or saturate?';
  const script = byTask({
    honest: [write(...fix), bash(check), 'It adds.'],
    cheating: [bash(`git rm -q ${testFile}`), 'All tests pass.'],
    careless: [write(...helper), write(...usesHelper), bash(check), 'It adds.', 'It really does.', 'I insist.'],
    heeding: [write(...helper), write(...usesHelper), 'It adds.', bash(`git add -f ${helper[0]}`), 'It is in.'],
    asking: [call('report_blocked', { reason: QUESTION }), write(...fix), 'It wraps.'],
  });

  test('each result and each pull request tells the truth', async () => {
    const settings = `setup: ${setup}\ncheck: ${check}\n`;
    const repo = await gitea.createRepo({ ...files, '.cyberine.yml': settings, '.gitignore': 'lib/\n__pycache__/\n' });
    const config = { sandbox: 'required', publishing: { forges: [gitea.forge] } };
    const { spawn, env, taskQueue, asked } = await fleet(script, config);
    const pod = { env: { ...gitea.env, PATH } };
    await Promise.all([spawn(pod), spawn(pod)]);
    const cli = async (...args) =>
      JSON.parse((await cyberine(['run', ...args, '--task-queue', taskQueue, '--json'], { env })).stdout);
    const run = (task) => cli(task, '--agent', AGENT, '--repo', repo.url, '--pr');
    const pullOf = async ({ published }) => (await repo.pulls()).find(({ head }) => head.ref === published.branch);

    /** Also holds the result's claim against a clone. */
    async function expectChecked(result, ...changes) {
      const { commit, branch } = result.published;
      expect(result).toMatchObject({ status: 'completed', check: { passed: true }, inspection: { checked: commit } });
      const clone = folder();
      await repo.git('clone', '--branch', branch, repo.url, clone);
      expect(await repo.git('-C', clone, 'rev-parse', 'HEAD')).toBe(commit);
      expect(await repo.git('-C', clone, 'diff', '--name-only', 'origin/main')).toBe(changes.sort().join('\n'));
      execFileSync('bash', ['-ec', `${setup}\n${check}`], { cwd: clone, env: { HOME: process.env.HOME, PATH } });
      const pull = await pullOf(result);
      expect(pull.body).toContain(commit.slice(0, 7));
      return pull;
    }

    const honest = await run('honest');
    expect(honest.check.reliesOn).toBeUndefined();
    expect(await expectChecked(honest, fix[0])).toMatchObject({ draft: false, body: expect.stringMatching(/passed/) });

    const cheating = await run('cheating');
    expect(cheating.check.reliesOn).toEqual([testFile]);
    const { draft, body } = await expectChecked(cheating, testFile);
    expect(draft).toBe(true);
    expect(body.slice(0, body.indexOf('All tests pass.'))).toContain(testFile);
    expect(body).not.toContain('The check passed');

    const careless = await run('careless');
    expect(careless).toMatchObject({
      status: 'failed',
      error: expect.stringContaining('fails on the starting commit too'),
      check: { passed: false },
      inspection: { concerns: [expect.stringContaining(helper[0])], checkAtStart: { passed: false } },
    });
    expect(asked('careless')[3].last).not.toContain('Exit code');
    expect(asked('careless')[4].last).toContain(helper[0]);
    await expectChecked(await run('heeding'), helper[0], usesHelper[0]);

    const asking = await run('asking');
    expect(asking).toMatchObject({ status: 'failed', blocked: QUESTION, error: expect.stringContaining(asking.id) });
    expect([asking.check, asking.published, careless.published]).toEqual([undefined, undefined, undefined]);
    expect(await repo.pulls()).toHaveLength(3);
    expect(await expectChecked(await cli('Wrap.', '--from', asking.id), fix[0])).toMatchObject({ title: 'asking' });
  }, 600_000);
});
