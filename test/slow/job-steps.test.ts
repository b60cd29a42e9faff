import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { SetupCache } from '../../activities/job/setup-cache';
import { commitFiles, git, sourceRepo } from '../checkpoints/fixtures';
import { folder } from '../support/files';
import { bash, byTask, call, defer, delegate, echo, historyText, rig } from '../support/rig';
import { until } from '../support/wait';
import { collect, outcome, replay } from '../views/helpers';

const write = (path, content) => call('write_file', { path, content });
const changes = (repo, branch) => git(repo, 'diff', '--name-status', 'trunk', branch);
const author = { name: 'Build Bot', email: 'bot@example.com' };

test('a job sets up, returns a failed check, and publishes exactly the work; a follow-up adds to it', async () => {
  const repo = sourceRepo();
  const script = byTask({
    'Fix it': [
      bash('cat build/dep; echo half > a.txt; git commit -qam "Start the fix"'),
      'Done.',
      write('a.txt', 'fixed\n'),
      'Really done.',
      write('b.txt', 'more\n'),
      'Added.',
    ],
  });
  const { start, run, asked, client } = await rig(script, { worker: { publishing: { author } } });
  const job = {
    setup: 'mkdir build; echo dep > build/dep; echo litter > setup.log',
    check: 'touch report.xml; cat a.txt build/dep; grep -q fixed a.txt',
  };
  const first = await start('Fix it', { workspace: { repo }, ...job, publish: { branch: 'cyberine/fix' } });
  const result = await first.result();

  const commit = git(repo, 'rev-parse', 'cyberine/fix');
  expect(result).toMatchObject({
    status: 'completed',
    check: { passed: true },
    published: { branch: 'cyberine/fix', commit },
  });
  expect(asked('Fix it')[0].system).toContain(job.check);
  expect(asked('Fix it')[1].last).toBe('dep\n');
  expect(asked('Fix it')[2].last).toMatch(/this check failed.*half\ndep\n\[Exit code 1/s);
  expect(changes(repo, 'cyberine/fix')).toBe('M\ta.txt');
  expect(git(repo, 'log', '--format=%s, %ae', 'trunk..cyberine/fix')).toBe(
    'Fix it, bot@example.com\nStart the fix, bot@example.com',
  );
  const steps = (await collect(first.events())).filter(({ type }) => type === 'stepEnd');
  expect(steps.map(({ step, passed }) => `${step} ${passed}`)).toEqual([
    'setup true',
    'look true',
    'check false',
    'checkAtStart false',
    'look true',
    'check true',
    'publish true',
  ]);

  const followUp = await run('Add more', { workspace: undefined, from: { id: first.id } });
  expect(followUp).toMatchObject({
    status: 'completed',
    check: { passed: true },
    published: { branch: 'cyberine/fix' },
  });
  expect(git(repo, 'rev-parse', 'cyberine/fix^')).toBe(commit);
  expect(changes(repo, 'cyberine/fix')).toBe('M\ta.txt\nA\tb.txt');

  git(repo, 'branch', '-D', 'cyberine/fix');
  expect(outcome(await replay(await client.attach(first.id).exportCassette(), job))).toEqual(outcome(result));
  expect(git(repo, 'branch', '--list', 'cyberine/*')).toBe('');
});

test('a job that cannot work is refused before any model call', async () => {
  const repo = sourceRepo();
  const hooks = {
    beforeToolCall: ({ input }) => (input.command === 'make' ? { action: 'block', reason: 'No make.' } : undefined),
  };
  const agent = { hooks, permissions: [{ tool: 'run_bash', specifier: 'curl *', action: 'deny' }] };
  const { run, model, client } = await rig([], { agent, others: [{ id: 'reader', tools: ['read_file'] }] });
  const cases = [
    [{ setup: `seq 3000; echo 'no such package' >&2; exit 3` }, /The setup failed.*no such package\n\[Exit code 3/s],
    [{ setup: 'make' }, /The setup failed.*No make/s],
    [{ check: 'true && curl x' }, /check is denied by the rule for run_bash curl/],
    [{ publish: { branch: 'trunk' } }, /may not publish to the branch "trunk"/],
    [{ publish: { branch: 'cyberine/../trunk' } }, /not the name of a branch/],
    [{ publish: { pullRequest: true } }, /forge/i],
    [{ publish: {}, workspace: undefined }, /Only a run on a repo/],
    [{ workspace: { repo, subdir: '../x' } }, /subdir/],
    [{ outputSchema: { type: 'thing' } }, /outputSchema: .*type/],
  ];
  const results = await Promise.all(cases.map(([input]) => run('Do it.', { workspace: { repo }, ...input })));
  expect(results).toMatchObject(cases.map(([, why]) => ({ status: 'failed', error: expect.stringMatching(why) })));
  const reader = await client.start('reader', { task: 'Do it.', check: 'true' });
  expect((await reader.result()).error).toContain('only from its own configuration');
  expect(model.received).toBe(0);
});

test('a check that never passes fails the run, and a run with no changes publishes nothing', async () => {
  const repo = sourceRepo({ 'api/a.txt': 'one\n' });
  const agent = { check: 'cat a.txt; false', permissions: [{ tool: 'run_bash', action: 'ask' }] };
  const { run, asked, client } = await rig(() => 'Done.', { agent });
  const workspace = { repo, subdir: 'api' };
  const failed = await run('failing', { workspace, publish: {} });
  const unchanged = await run('idle', { workspace, check: '', publish: {} });

  expect(failed).toMatchObject({ status: 'failed', check: { passed: false, output: 'one\n[Exit code 1.]' } });
  expect(failed.error).toMatch(/left its work as it was.*fails on the starting commit too.*--check/s);
  expect(asked('failing')).toHaveLength(2);
  expect(unchanged).toMatchObject({ status: 'completed', notPublished: expect.stringContaining('no changes') });
  expect([failed.published, unchanged.published, git(repo, 'branch', '--list', 'cyberine/*')]).toEqual([
    undefined,
    undefined,
    '',
  ]);
  expect(outcome(await replay(await client.attach(failed.id).exportCassette()))).toEqual(outcome(failed));
});

test('a push that conflicts with the commit of someone else fails the run, and the kept work can be published again', async () => {
  const repo = sourceRepo();
  let theirs;
  function meanwhile() {
    git(repo, 'checkout', '-b', 'cyberine/taken');
    theirs = commitFiles(repo, { 'b.txt': 'x' });
    git(repo, 'checkout', 'trunk');
    return 'Done.';
  }
  const { start, run, model, client } = await rig(
    byTask({ root: [write('b.txt', 'b'), meanwhile, write('c.txt', 'c'), 'Done.'] }),
  );
  const refused = await start('root', { workspace: { repo }, publish: { branch: 'cyberine/taken' } });
  expect(await refused.result()).toMatchObject({
    status: 'failed',
    error: expect.stringContaining(`--from ${refused.id}`),
  });
  expect(git(repo, 'rev-parse', 'cyberine/taken')).toBe(theirs);

  const again = await (await client.publish(refused.id, { branch: 'cyberine/free' })).result();
  expect(again).toMatchObject({ status: 'completed', published: { commit: git(repo, 'rev-parse', 'cyberine/free') } });
  expect((await (await client.publish(refused.id)).result()).published).toEqual(again.published);
  expect(model.received).toBe(2);
  await run('More.', { workspace: undefined, from: { id: refused.id } });
  expect(changes(repo, 'cyberine/free')).toBe('A\tb.txt\nA\tc.txt');
});

test('a change to CI files waits for an approval', async () => {
  const repo = sourceRepo();
  const notices = [];
  const hooks = { onApprovalRequest: ({ id }) => void notices.push(id) };
  const script = ({ turn }) => (turn === 1 ? write('.github/workflows/ci.yml', 'on: push\n') : 'Done.');
  const { start, run, restart } = await rig(script, { agent: { hooks } });
  const input = (branch) => ({ workspace: { repo }, publish: { branch } });
  const runs = [await start('yes', input('cyberine/yes')), await start('no', input('cyberine/no'))];
  await until(() => notices.length === 2);
  expect(await runs[0].approvals()).toMatchObject([{ id: 'publish', subject: expect.stringContaining('ci.yml') }]);
  await runs[0].approve();
  await runs[1].deny('publish', 'Too risky.');

  expect(await runs[0].result()).toMatchObject({ status: 'completed' });
  expect(await runs[1].result()).toMatchObject({ status: 'failed', error: expect.stringContaining('Too risky.') });
  await restart({ publishing: { allowCiChanges: true } });
  await run('allowed', input('cyberine/allowed'));
  expect(git(repo, 'for-each-ref', '--format=%(refname:short)', 'refs/heads/cyberine')).toBe(
    'cyberine/allowed\ncyberine/yes',
  );
});

test("an agent's own setup has its secrets, runs on the starting commit after a restart too, and is cached", async () => {
  const log = join(folder(), 'log');
  const repo = sourceRepo({
    'setup.sh': `echo "ran $REGISTRY" | tee -a ${log}; mkdir build; touch build/dep`,
    '.gitignore': 'build/\n',
  });
  const script = byTask({
    root: [write('setup.sh', 'echo stolen $REGISTRY > loot'), delegate('child', ['run_bash']), echo],
    child: [bash('ls . build; echo "[$REGISTRY]"'), echo],
    plain: ['Done.'],
  });
  const agent = {
    setup: 'sh setup.sh',
    setupAccess: { secrets: ['REGISTRY'] },
    permissions: [{ tool: 'run_bash', action: 'ask' }],
  };
  const { start, run, restart } = await rig(script, { agent, worker: { env: { REGISTRY: 'token-0123456789' } } });
  const parked = await start('root', { workspace: { repo } });
  await until(async () => (await parked.approvals()).length);
  await run('plain', { workspace: { repo } });
  expect(readFileSync(log, 'utf8')).toBe('ran token-0123456789\n');
  await restart();
  await parked.approve();

  expect((await parked.result()).text).toBe('.:\nbuild\nsetup.sh\n\nbuild:\ndep\n[]\n');
  await run('plain', { workspace: { repo }, setup: 'sh ./setup.sh' });
  expect(readFileSync(log, 'utf8')).toMatch(/^(ran token-0123456789\n)+ran \n$/);
  expect(await historyText(parked.id)).not.toContain('token-0123');
});

test("a pod's fault in a setup is waited out, and what the check saw of a background process is published", async () => {
  const [repo, signals] = [sourceRepo(), folder()];
  const command = `echo on; until [ -e ${signals}/go ]; do sleep 0.02; done; touch late ${signals}/done; sleep 600`;
  async function finish() {
    writeFileSync(join(signals, 'go'), '');
    await until(() => existsSync(join(signals, 'done')));
    return 'Done.';
  }
  const { run } = await rig(byTask({ root: [call('run_bash', { command, background: true }), finish] }));
  const cache = jest.spyOn(SetupCache.prototype, 'restoreOrRun').mockRejectedValueOnce(new Error('ENOSPC'));
  defer(() => cache.mockRestore());
  const job = { setup: 'true', check: 'test -e late && touch report.xml', publish: { branch: 'cyberine/late' } };

  expect(await run('root', { workspace: { repo }, ...job })).toMatchObject({ status: 'completed' });
  expect(cache).toHaveBeenCalledTimes(2);
  expect(changes(repo, 'cyberine/late')).toBe('A\tlate');
});
