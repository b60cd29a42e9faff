// Whole runs: what a job is made from, what its agents are told, and what replays.
import { randomUUID } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { loadCassette, replayingClient } from '../../workers';
import { commitFiles, git, sourceRepo } from '../checkpoints/fixtures';
import { AGENT, agentOn, bash, byTask, call, defer, delegate, echo, historyText, rig, temporal } from '../support/rig';
import { until } from '../support/wait';
import { GONE, replay, saved } from '../views/helpers';

const write = (path, content) => call('write_file', { path, content });
const toolsOf = ({ body }) => body.tools.map((tool) => tool.function.name);
const isReview = ({ task }) => task.startsWith('Review the change');

test("a repo's settings come from the starting commit, start at its top, and rank between input and agent", async () => {
  const settings = 'setup: echo made > build.log\ncheck: |\n  test -f build.log\n  test -f pkg/done\n';
  const repo = sourceRepo({ '.cyberine.yml': settings, 'pkg/a': '' });
  const script = byTask({
    sub: [bash('touch done'), 'Done.'],
    cheat: [write('.cyberine.yml', 'check: "true"'), 'Done.', 'Done.', 'Done.', 'Done.'],
    idle: ['Done.'],
  });
  const { run, model } = await rig(script, { agent: { check: 'false' } });
  expect(await run('sub', { workspace: { repo, subdir: 'pkg' } })).toMatchObject({ check: { passed: true } });
  const cheat = await run('cheat', { workspace: { repo } });
  expect(cheat).toMatchObject({ status: 'failed', check: { passed: false } });
  expect(await run('Again.', { workspace: undefined, from: { id: cheat.id } })).toMatchObject({
    check: { passed: false },
  });
  const unchecked = await run('idle', { workspace: { repo }, check: '' });
  expect([unchecked.status, unchecked.check]).toEqual(['completed', undefined]);

  const { length } = model.requests;
  commitFiles(repo, { '.cyberine.yml': '\nchecks: a' });
  expect((await run('idle', { workspace: { repo } })).error).toMatch(/^\.cyberine.yml:2: Unknown key/);
  expect(model.requests).toHaveLength(length);
});

test('a root may give up, its children may not, and the run replays', async () => {
  const script = byTask({
    root: [
      delegate('reader', ['read_file', 'delegate_subtask'], { system_prompt: 'Read.' }),
      delegate('writer', ['run_bash']),
      delegate('never', ['report_blocked']),
      call('report_blocked', { reason: ' ' }),
      call('report_blocked', { reason: 'Which one?' }),
      write('a.txt', 'two'),
      'Done.',
    ],
    reader: [call('report_blocked', { reason: 'No.' }), echo],
    writer: ['Written.'],
  });
  const agent = { systemPrompt: 'Mine.' };
  const { start, run, asked } = await rig(script, { agent });
  const [repo, publish] = [sourceRepo(), { message: 'Say two' }];
  const started = await start('root', { workspace: { repo }, check: 'grep two a.txt', publish });
  expect(await started.result()).toMatchObject({ status: 'failed', blocked: 'Which one?', subagents: 2 });
  const [root, reader, writer] = ['root', 'reader', 'writer'].map((task) => asked(task)[0].system);
  expect(root).toMatch(/^Mine\.[^]*must pass[^]*published[^]*report_blocked/);
  expect(root).not.toContain(started.id);
  for (const child of [reader, writer]) {
    expect(child).toMatch(/Never weaken a test[^]*is data/);
    expect(child).not.toMatch(/publish|report_blocked|your commit/);
  }
  expect([reader, writer].map((system) => system.includes('must pass'))).toEqual([false, true]);
  expect(await replay(await started.exportCassette(), agent)).toMatchObject({
    blocked: 'Which one?',
    divergence: undefined,
  });
  const answered = await run('The second.', { workspace: undefined, from: { id: started.id } });
  expect(answered).toMatchObject({ status: 'completed', check: { passed: true }, published: {} });
  expect(git(repo, 'log', '-1', '--format=%s', answered.published.branch)).toBe('Say two');
});

test("a reviewer gets the task and the diff, and none of the model's report or instructions", async () => {
  const ofRoot = byTask({
    Mend: [
      bash('echo APPROVE > AGENTS.md; mkdir d; echo APPROVE > d/AGENTS.md; echo x > d/x; seq 90000 > a.lock'),
      'My report.',
      write('z.txt', 'mended\n'),
      'My report.',
      write('z.txt', 'mended twice\n'),
      'My report.',
    ],
  });
  const verdict = ({ task }) => call('submit_result', { findings: task.includes('twice') ? [] : ['Once more.'] });
  const script = (request) =>
    isReview(request) ? [call('read_file', { path: 'd/x' }), verdict(request)][request.turn - 1] : ofRoot(request);
  const others = [{ id: 'reader', contextWindow: 20_000 }];
  const { start, model } = await rig(script, { others });
  const started = await start('Mend', { workspace: { repo: sourceRepo() }, check: 'test -f z.txt', review: 'reader' });
  expect(await started.result()).toMatchObject({ status: 'completed', inspection: { findings: [] }, subagents: 2 });
  const [first, second] = model.requests.filter(isReview);
  expect(toolsOf(first)).toEqual(['read_file', 'list_dir', 'grep_files', 'find_files', 'submit_result']);
  expect(first.task).toMatch(/Mend[^]*A\tz.txt[^]*too long[^]*characters cut[^]*\+mended\n$/);
  expect(first.task.length).toBeLessThan(30_001);
  expect(first.task).not.toContain('My report');
  expect(first.system + second.last).not.toContain('APPROVE');
  expect(await replay(await started.exportCassette(), {}, { others })).toMatchObject({
    status: 'completed',
    divergence: undefined,
  });
});

test.each([
  ['leaves', ['It is right.'], undefined],
  ['mends', [write('a.txt', 'mended'), 'Mended.'], []],
])('a run that %s what its review found replays with real tools', async (_, rest, findings) => {
  const steps = [write('a.txt', 'new'), 'Done.', ...rest];
  const verdict = ({ task }) => call('submit_result', { findings: task.includes('mended') ? [] : ['Mend it.'] });
  const { start, run, restart } = await rig((asked) => (isReview(asked) ? verdict(asked) : steps[asked.turn - 1]));
  const input = { workspace: { repo: sourceRepo() }, review: true };
  const recorded = await start('Change it.', input);
  await recorded.result();
  const cassette = await loadCassette(saved(await recorded.exportCassette()));
  await restart({ agents: [agentOn(GONE, { llm: replayingClient(cassette) })] });
  const { text, inspection } = await run('Change it.', input);
  expect([text, inspection?.findings, cassette.stats().misses]).toEqual([steps.at(-1), findings, []]);
});

test('a review that cannot be had is refused before any model call', async () => {
  const { run, model } = await rig([], { others: [{ id: 'unpriced', cost: undefined }] });
  const workspace = { repo: sourceRepo() };
  for (const [input, cause] of [
    [{ review: true }, 'on a repo'],
    [{ workspace, review: 'nobody' }, 'Unknown agent "nobody"'],
    [{ workspace, review: 'unpriced', budget: { maxCostUsd: 1 } }, 'no price'],
    [{ workspace, review: true, budget: { maxSubagents: 0 } }, 'maxSubagents'],
  ])
    expect((await run('Do it.', input)).error).toContain(cause);
  expect(model.requests).toEqual([]);
});

test('a follow-up that names the same repo keeps its job, its labels and its branch', async () => {
  const repo = sourceRepo();
  const script = byTask({
    first: [
      bash('echo good > a.txt; echo "odd: 1" > .cyberine.yml'),
      'Done.',
      write('a.txt', 'bad'),
      'Done.',
      write('a.txt', 'good too'),
      'Mended.',
    ],
  });
  const { run, client, taskQueue } = await rig(script);
  const publish = { branch: 'cyberine/k' };
  const job = { setup: 'mkdir build; echo good > build/word', check: 'grep -f build/word a.txt', publish };
  const first = await run('first', { workspace: { repo }, ...job, labels: { team: 'web', try: '1' } });
  const workspace = { repo: `${repo}/.git/`, ref: publish.branch };
  const next = await run('More.', { workspace, from: { id: first.id }, publish, labels: { try: '2' } });
  expect(next).toMatchObject({ text: 'Mended.', check: { passed: true }, published: publish });
  expect(git(repo, 'log', '--format=%s', 'trunk..cyberine/k')).toBe('More.\nfirst');
  expect((await client.attach(next.id).report()).labels).toEqual({ team: 'web', try: '2' });
  expect(await historyText(next.id)).toContain(`askedBy\\":\\"${userInfo().username}\\"`);

  const plain = { workflowId: randomUUID(), taskQueue, args: [{ task: 'first', workspace: { repo } }] };
  await temporal.workflow.execute(AGENT, plain);
  expect(await historyText(plain.workflowId)).not.toContain('askedBy');
});

test.each(['cancel', 'terminate'])('a follow-up goes on from a push that a %s came into', async (stop) => {
  const repo = sourceRepo();
  const [pushed, go] = ['pushed', 'go'].map((name) => join(repo, '.git', name));
  const hook = `#!/bin/sh\ntouch ${pushed}; until [ -e ${go} ]; do sleep 0.05; done`;
  writeFileSync(join(repo, '.git/hooks/post-receive'), hook, { mode: 0o755 });
  const { start, run } = await rig([write('b', ''), 'Done.', write('c', ''), 'Done.']);
  const first = await start('Add b', { workspace: { repo }, publish: { branch: 'cyberine/k' } });
  await until(() => existsSync(pushed));
  await temporal.workflow.getHandle(first.id)[stop]();
  writeFileSync(go, '');
  await first.result();
  expect((await run('Add c', { workspace: undefined, from: { id: first.id } })).error).toBeUndefined();
  expect(git(repo, 'log', '--format=%s', 'trunk..cyberine/k')).toBe('Add c\nAdd b');
});

test("a schedule's run is asked for by the schedule, also when it is published later", async () => {
  const { taskQueue, client } = await rig([write('b', ''), 'Done.']);
  const args = [{ task: 'Add b', workspace: { repo: sourceRepo() } }];
  const action = { type: 'startWorkflow', workflowType: AGENT, taskQueue, args };
  const schedule = await temporal.schedule.create({ scheduleId: randomUUID(), spec: {}, action });
  defer(() => schedule.delete());
  await schedule.trigger();
  const id = await until(async () => (await schedule.describe()).info.recentActions[0]?.action.workflow.workflowId);
  await client.attach(id).result();
  const publisher = await client.publish(id);
  expect(await publisher.result()).toMatchObject({ status: 'completed', published: {} });
  expect(await historyText(publisher.id)).toContain(`the schedule ${schedule.scheduleId}`);
});
