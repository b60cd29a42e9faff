import { chmodSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { runInSandbox, runSetupInSandbox } from '../../activities/job/command';
import { folder } from '../support/files';
import { until } from '../support/wait';
import { failure, hasSandbox, modes, sleeper, toolsIn } from '../tools/harness';

const FAILING = [
  ['grep -c three a.txt | tail -5', '… | tail -5 (its parts gave 1 0)'],
  ['test -f absent; echo checked', 'test -f absent'],
  ['cd absent && echo in\necho checked', 'cd absent'],
  ['! grep -q one a.txt; echo checked', '! grep -q one a.txt'],
  ['(false; echo in); echo checked', '( false; echo in )'],
  ['x=$(false; echo in); echo checked', 'x=$(false; echo in)'],
  ['for f in false true; do $f; done && echo checked', '$f'],
  ['test -f absent && test -f a.txt; echo checked', 'test -f absent'],
  ['test -f a.txt && false && true; echo checked', 'false'],
  ['test -z "$(grep two a.txt; grep one a.txt)"; echo checked', 'test -z "$(grep two a.txt; grep one a.txt)"'],
  ['if ! false | tee /dev/null; then exit 1; fi; echo checked', undefined],
  ['set -o pipefail; if ! cat a.txt absent | grep one; then exit 1; fi; echo checked', undefined],
  ['false & true & wait; echo checked', 'a background job'],
  ['trap : ERR; eval false; echo checked', undefined],
  ['eval false; echo checked', 'eval false'],
  ['true\necho a | while read a; do false; done', 'the one that ends on line 2'],
  ['f() { false; echo in; }; f; echo checked', 'false'],
  ["sh -c 'seq 100000; exit 3' | head -1", '… | head -1 (its parts gave 3 0)'],
  ["! sh -c 'echo FAIL; exit 1' | grep -q FAIL; :", "! sh -c 'echo FAIL; exit 1' | grep -q FAIL"],
];
const PASSING = `
  false || true; false | cat || true; false && echo no || true
  yes | head -1; seq 200000 | grep -q 1 && echo found
  if ! yes | grep -q y; then exit 1; fi
  [ -f absent ] && echo no
  grep -q three a.txt && { echo no; exit 1; }
  test -z "$(grep three a.txt | cat)"
  for i in 1 0; do (exit $i) && break; done; command -v absent && exit 1; command -v absent && absent
  test "$(false; echo $?)$(<a.txt)" = 1; : a.txt && test -f $_
  f() { true && : | cat; }; export -f f; bash -c f
  { sleep 60 & jobs -p | xargs kill; wait; } 2>/dev/null
  . ./manager.sh; manage; eval "$(echo 'false; true')"
  cat <<E |& tr a-z A-Z && echo \`echo é | cat\` # comment
it's $(echo here | cat)
E
  set +e; false; echo $?`;

test('a check fails at any step or part of a pipe, and names it', async () => {
  const { context } = await toolsIn(folder({ 'a.txt': 'one\n' }));
  for (const [command, step] of FAILING) {
    const { passed, output } = await runInSandbox(command, context);
    expect({ command, passed, step: /\[This step failed: (.*)\]/.exec(output)?.[1] }).toEqual({
      command,
      passed: false,
      step,
    });
    expect(output).not.toMatch(/^checked/m);
  }
  expect(await runInSandbox('true; false', context)).toEqual({ passed: false, output: '[Exit code 1.]' });
  expect((await runSetupInSandbox('true\nabsent', context)).output).toMatch(/^bash: line 2: absent/);
});

test('conditions, closed pipes and sourced scripts fail neither a setup nor a check', async () => {
  const { context } = await toolsIn(folder({ 'a.txt': '', 'manager.sh': 'false; manage() { false; echo managed; }' }));
  for (const run of [runInSandbox, runSetupInSandbox])
    expect(await run(PASSING, context)).toEqual({ passed: true, output: "y\nfound\nmanaged\nIT'S HERE\né\n1\n" });
});

describe.each(modes)('with sandbox %s', (mode) => {
  test("a setup's exports reach commands and the check, however it ends", async () => {
    const { context, bash, text } = await toolsIn(folder(), { mode, env: { GONE: 'x' } });
    const show = 'echo "$A ${GONE-unset} ${PATH%%:*}"';
    for (const [at, end] of ['', 'exit 0', 'exec true', 'trap "echo bye" EXIT'].entries()) {
      const setup = `export A="it's\n${at}" PATH=/new:$PATH; unset GONE; ${end}`;
      expect(await runSetupInSandbox(setup, context)).toMatchObject({ passed: true, notice: undefined });
      expect(await bash(show)).toBe(`it's\n${at} unset /new\n`);
    }
    expect((await runInSandbox(show, context)).output).toBe("it's\n3 unset /new\n");
    expect(await text('run_bash', { command: show, background: true })).toContain('3 unset /new');
  });

  test("a privileged setup's secrets and home are not among them", async () => {
    const { context, bash } = await toolsIn(folder(), { mode });
    const setup =
      'export COPY=a-$REGISTRY NPM_AUTH=$(echo $REGISTRY | rev) BASIC="Basic $(echo me:$REGISTRY | base64)" CACHE=$HOME/cache';
    const { notice } = await runSetupInSandbox(setup, context, { privileges: { env: { REGISTRY: 'hush' } } });
    expect(notice.match(/COPY|NPM_AUTH|BASIC|CACHE/g).sort()).toEqual(['BASIC', 'COPY', 'NPM_AUTH']);
    expect(await bash('echo $REGISTRY$COPY$NPM_AUTH$CACHE')).toBe(`${context.confinement.ownFolders.home}/cache\n`);
  });

  test('what a setup leaves running is stopped and named', async () => {
    const { context } = await toolsIn(folder(), { mode });
    const sleepers = [sleeper(), sleeper()];
    const setup = `nohup ${sleepers[0].command} &>/dev/null & setsid ${sleepers[1].command} &>/dev/null &`;
    const { passed, output, notice } = await runSetupInSandbox(setup, context);
    expect({ passed, output }).toEqual({ passed: true, output: `[${notice}]` });
    for (const { command, count } of sleepers) {
      expect(notice).toContain(command);
      await until(() => count() === 0);
    }
  });

  test('file tools write to the temp folder, and through no link that leads out of it', async () => {
    const { context, bash, call } = await toolsIn(folder(), { mode });
    const [tmp, outside] = [context.confinement.tmp.path, folder()];
    await call('write_file', { path: `${tmp}/new/a`, content: 'one' });
    await call('edit_file', { path: `${tmp}/new/a`, old_text: 'one', new_text: 'two' });
    expect(await bash(`cat $TMPDIR/new/a; ln -s ${outside} $TMPDIR/out`)).toBe('two');
    for (const path of [`${tmp}/out/a`, `${tmp}/../a`])
      expect(await call('write_file', { path, content: '' })).toEqual(failure('outside'));
    expect(readdirSync(outside)).toEqual([]);
  });
});

(hasSandbox ? describe : describe.skip)('in the sandbox', () => {
  test('the list of users gives the private home, and the exports cannot be changed', async () => {
    const { context, bash } = await toolsIn(folder(), { mode: 'required', network: [] });
    await runSetupInSandbox('export A=1 https_proxy=http://other', context);
    const { home, exports } = context.confinement.ownFolders;
    expect(await bash('getent passwd $(id -u) | cut -d: -f6; echo $A $https_proxy')).toMatch(
      `${home}\n1 http://127.0.0.1`,
    );
    expect(await bash(`echo exit >${exports}/env.sh`)).toContain('Read-only');
  });

  test('a failed setup names the variables and programs that it lacked', async () => {
    const [bin, hidden] = [folder({ shown: 'echo $PASSED_KEY' }), folder({ tool: '' })];
    for (const program of [join(bin, 'shown'), join(hidden, 'tool')]) chmodSync(program, 0o755);
    symlinkSync(join(hidden, 'tool'), join(bin, 'tool'));
    const env = { PATH: `${bin}:${process.env.PATH}` };
    const variables = { withheld: ['OTHER_TOKEN', 'TOOL_KEYS'], passed: { PASSED_KEY: 'passed' } };
    const { context } = await toolsIn(folder(), { mode: 'required', env, hidden: [hidden], ...variables });
    const { output } = await runSetupInSandbox('shown; tool', context);
    expect(output).toMatch(/^passed\n[^]*worker's TOOL_KEYS\. The config's sandboxEnv/);
    expect(output).toContain(join(hidden, 'tool'));
    expect((await runSetupInSandbox('false', context)).output).toContain('OTHER_TOKEN, TOOL_KEYS');
    expect((await runInSandbox('false', context)).output).toBe('[Exit code 1.]');
  });
});
