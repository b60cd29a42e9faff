// In a rolling deploy, any release may run any workflow task or activity. A new capability belongs in `RUNS`.
import { AgentClient } from '../../client';
import { replayHistories } from '../../workers/replay';
import { commitFiles, git, sourceRepo } from '../checkpoints/fixtures';
import { fleet, held } from '../fleet/fleet';
import { only } from '../fleet/pods';
import { folder } from '../support/files';
import { buildMains, RELEASES } from '../support/release';
import { AGENT, agentOn, bash, byTask, call, delegate, echo, scripted, temporal } from '../support/rig';
import { until } from '../support/wait';

const [FIRST, SECOND] = RELEASES;
const LATER = RELEASES.slice(1);
let mains;
beforeAll(async () => {
  mains = await buildMains();
}, 900_000);

const together = (...steps) => ({ calls: steps.flatMap(({ calls }) => calls) });
const isolated = (task) => delegate(task, ['write_file'], { isolated: true });
const writes = (path) => [call('write_file', { path, content: path }), 'Written.'];
const READERS = [1, 2, 3, 4, 5, 6].map(() => delegate('reader', ['list_dir']));
const JOB = { setup: 'mkdir build; touch build/ready', check: 'test -e build/ready -a -e job' };

const STEPS = {
  isolated: [together(isolated('left'), isolated('right')), bash('cat left right'), echo],
  left: writes('left'),
  right: writes('right'),
  background: [call('run_bash', { command: 'sleep 600', background: true }), 'Done.'],
  sharing: [together(...READERS), 'Done.'],
  reader: [call('list_dir'), 'Read.'],
  stalling: ['<tool_call>{"name": "list_dir", "arguments": {}}</tool_call>', 'Done.'],
  job: [bash('touch job'), call('submit_result', { files: 1 })],
  checked: [bash('touch job'), 'Done.'],
};

/** Each task's input, and what its result holds where every release knows the capability. */
const RUNS = {
  isolated: [{}, { text: 'leftright', subagents: 2 }],
  background: [{}, { text: 'Done.' }],
  sharing: [{ budget: { maxCostUsd: 1 } }, { subagents: READERS.length }],
  stalling: [{}, { text: 'Done.' }],
  job: [
    { ...JOB, publish: { branch: 'cyberine/job' }, outputSchema: { type: 'object' }, labels: { team: 'a' } },
    { output: { files: 1 }, check: { passed: true }, published: { branch: 'cyberine/job' } },
  ],
};

async function deploy(steps = STEPS) {
  const stage = await fleet(byTask(steps), { podTimeoutSeconds: 8, drainSeconds: 1 });
  const client = new AgentClient(temporal, { taskQueue: stage.taskQueue });
  const repo = sourceRepo({ '.gitignore': 'build\n' });
  const start = (task, input = RUNS[task][0], agent = AGENT) =>
    client.start(agent, { task, workspace: { repo }, ...input });
  return {
    ...stage,
    client,
    repo,
    start,
    /** With no release it is today's pod, and with no role it takes every task. */
    pod: (release, role, config = stage.config) =>
      stage.spawn({ main: mains[release], env: role && only(role), config, startMs: 120_000 }),
  };
}

/** Starts a job, and commits to its branch while the model's report, `done`, is held back. */
async function startOnMovingBranch({ start, asked, repo }, done) {
  const run = await start('checked', { ...JOB, publish: { branch: 'cyberine/job' } });
  await until(() => asked('checked').length === 2, 60_000);
  git(repo, 'checkout', '-b', 'cyberine/job');
  commitFiles(repo, { theirs: '' });
  git(repo, 'checkout', 'trunk');
  done.release();
  return run;
}

/** A history that replays to its end could have gone on from any of its tasks. */
async function expectToReplay(runs) {
  const exported = await Promise.all(runs.map((run) => run.exportHistories()));
  const verdicts = await replayHistories({ version: 1, histories: exported.flatMap(({ histories }) => histories) });
  expect(verdicts.filter(({ error }) => error)).toEqual([]);
}

/** Runs everything in `RUNS`, and a batch with a budget, and gives the results by task. */
async function useEveryCapability({ start, client }, { withBatch = true } = {}) {
  const runs = await Promise.all(Object.keys(RUNS).map((task) => start(task)));
  const results = Object.fromEntries(
    await Promise.all(Object.keys(RUNS).map(async (task, index) => [task, await runs[index].result()])),
  );
  if (withBatch) {
    const tasks = ['sharing', 'reader'].map((task) => ({ task, workspace: { dir: folder() } }));
    const { runs: ended } = await (await client.startBatch(AGENT, tasks, { maxCostUsd: 1 })).result();
    expect(ended).toMatchObject([{ status: 'completed' }, { status: 'completed' }]);
    runs.push(...ended.map(({ id }) => client.attach(id)));
  }
  await expectToReplay(runs);
  return results;
}

const ALL_KNOWN = Object.fromEntries(
  Object.entries(RUNS).map(([task, [, result]]) => [task, { status: 'completed', ...result }]),
);

test.each(RELEASES)("release %s ends a plain run that today's pod began with no patch", async (release) => {
  const done = held('Done.');
  const { pod, start, asked, client } = await deploy({ plain: [call('list_dir'), done] });
  const [today] = await Promise.all([pod(undefined, 'workflows'), pod(undefined, 'activities')]);
  const run = await start('plain', { workspace: { dir: folder() } });
  await until(() => asked('plain').length === 2, 60_000);
  await Promise.all([pod(release, 'workflows'), today.end('SIGTERM')]);
  done.release();

  expect((await run.result()).text).toBe('Done.');
  expect(await until(async () => (await client.list({ status: 'completed' }))[0])).toMatchObject({ task: 'plain' });
  await expectToReplay([run]);
});

describe.each(LATER)('release %s', (release) => {
  test.each([
    ["runs the workflows, and today's pod the activities", 'workflows', 'activities'],
    ["runs the activities, and today's pod the workflows", 'activities', 'workflows'],
    ["and today's pod both take any task", undefined, undefined],
  ])('%s', async (_, oldRole, newRole) => {
    const stage = await deploy();
    await Promise.all([stage.pod(release, oldRole), stage.pod(undefined, newRole)]);

    expect(await useEveryCapability(stage)).toMatchObject(ALL_KNOWN);
    expect(git(stage.repo, 'ls-tree', '--name-only', 'cyberine/job')).toContain('job');
  });

  test.each([
    ['workflows', 'activities', 6],
    ['activities', 'workflows', 3],
  ])("runs the %s and today's pod the %s of a run whose model is down", async (oldRole, newRole, failures) => {
    const stage = await deploy();
    const down = await scripted(() => ({ status: 503 }));
    const fallbacks = [{ model: 'second', baseURL: stage.model.baseURL }];
    const config = { ...stage.config, agents: [agentOn(down, { fallbacks })] };
    await Promise.all([stage.pod(release, oldRole, config), stage.pod(undefined, newRole, config)]);
    const run = await stage.start('reader', {});

    expect([(await run.result()).text, down.received]).toEqual(['Read.', failures]);
    await expectToReplay([run]);
  });

  test("runs the workflows, which push nothing to a branch that has moved, and today's then joins it", async () => {
    const done = held('Done.');
    const stage = await deploy({ checked: [bash('touch job'), done] });
    const { pod, repo, client } = stage;
    const [old] = await Promise.all([pod(release, 'workflows'), pod(undefined, 'activities')]);
    const run = await startOnMovingBranch(stage, done);
    expect((await run.result()).error).toContain('Nothing was pushed');

    await Promise.all([old.end('SIGTERM'), pod(undefined, 'workflows')]);
    const publisher = await client.publish(run.id);
    expect(await publisher.result()).toMatchObject({ status: 'completed', check: { passed: true } });
    expect(git(repo, 'diff', '--name-only', 'trunk', 'cyberine/job')).toBe('job\ntheirs');
    await expectToReplay([run, publisher]);
  });

  test("follows up today's run that has joined, and undoes no commit of others", async () => {
    const done = held('Done.');
    const stage = await deploy({ checked: [bash('touch job'), done, bash('touch more'), 'Done.'] });
    const { pod, repo, client } = stage;
    const today = await pod();
    const run = await startOnMovingBranch(stage, done);
    expect((await run.result()).status).toBe('completed');

    const [old] = await Promise.all([pod(release), today.end('SIGTERM')]);
    const next = await client.start(AGENT, { task: 'checked', from: { id: run.id } });
    expect((await next.result()).error).toContain('Someone else has pushed');
    await Promise.all([pod(), old.end('SIGTERM')]);
    expect((await (await client.publish(next.id)).result()).status).toBe('completed');
    expect(git(repo, 'diff', '--name-only', 'trunk', 'cyberine/job')).toBe('job\nmore\ntheirs');
  });
});

describe.each(LATER.slice(0, 2))('release %s, which knows no verdicts,', (release) => {
  test('runs the workflows, which are offered no report_blocked and refused a review', async () => {
    const { pod, start, asked } = await deploy();
    await Promise.all([pod(release, 'workflows'), pod(undefined, 'activities')]);

    const refused = await (await start('checked', { ...JOB, review: true })).result();
    expect([refused.error, asked('checked')]).toEqual([expect.stringContaining('older release'), []]);
    const result = await (await start('checked', JOB)).result();
    expect([result.check.passed, result.inspection]).toEqual([true, undefined]);
    expect(JSON.stringify(asked('checked')[0].body)).not.toContain('report_blocked');
  });

  test("takes over today's job from a lost pod, which waits for today's look and check", async () => {
    const done = held('Done.');
    const { pod, start, asked } = await deploy({ checked: [bash('touch job'), done] });
    const [today] = await Promise.all([pod(undefined, 'activities'), pod(undefined, 'workflows')]);
    const run = await start('checked', { ...JOB, publish: {} });
    await until(() => asked('checked').length === 2, 60_000);
    await pod(release, 'activities');
    await today.end('SIGKILL');
    done.release();
    await until(async () => (await run.report()).waiting?.includes('lookAtWork'), 120_000);
    await pod(undefined, 'activities');

    const { check, inspection, published } = await run.result();
    expect([check.passed, inspection.checked]).toEqual([true, published.commit]);
    await expectToReplay([run]);
  });
});

// It knows no batches: its workflows take one for an agent, and its pods refuse the label of a batch's runs.
describe('the first release', () => {
  const parameters = ({ body }) => body.tools.flatMap((tool) => Object.keys(tool.function.parameters.properties));

  test("runs the workflows, and today's pod offers them nothing that they do not know", async () => {
    const stage = await deploy();
    const agents = [...stage.config.agents, agentOn(stage.model, { id: 'with-job', ...JOB })];
    await Promise.all([stage.pod(FIRST, 'workflows'), stage.pod(undefined, 'activities', { ...stage.config, agents })]);
    expect((await (await stage.start('job', {}, 'with-job')).result()).error).toContain('older release');

    expect(await useEveryCapability(stage, { withBatch: false })).toMatchObject({
      ...ALL_KNOWN,
      stalling: { status: 'completed' },
      job: { status: 'failed', error: expect.stringContaining('older release') },
    });
    expect(stage.asked('job')).toEqual([]);
    expect(parameters(stage.asked('isolated')[0])).toContain('command');
    expect(parameters(stage.asked('isolated')[0]).filter((name) => /isolated|background/.test(name))).toEqual([]);
  });

  test("cannot end a run whose job comes from today's agent, which then waits for today's workflows", async () => {
    const done = held('Done.');
    const { pod, start, asked, config, model } = await deploy({ checked: [bash('touch job'), done] });
    const withJob = { ...config, agents: [agentOn(model, { setup: JOB.setup })] };
    const [today] = await Promise.all([pod(undefined, 'workflows', withJob), pod(undefined, 'activities', withJob)]);
    const run = await start('checked', {});
    await until(() => asked('checked').length === 2, 60_000);
    await Promise.all([pod(FIRST, 'workflows'), today.end('SIGTERM')]);
    done.release();
    await until(async () => (await run.report()).waiting?.includes('workflow code fails'), 60_000);
    await pod(undefined, 'workflows', withJob);

    expect(await run.result()).toMatchObject({ status: 'completed' });
    await expectToReplay([run]);
  });

  test("runs the activities, and today's workflows ask it for nothing that it does not know", async () => {
    const stage = await deploy();
    await Promise.all([stage.pod(FIRST, 'activities'), stage.pod(undefined, 'workflows')]);

    expect(await useEveryCapability(stage, { withBatch: false })).toMatchObject({
      isolated: { status: 'completed', subagents: 0 },
      background: ALL_KNOWN.background,
      sharing: ALL_KNOWN.sharing,
      stalling: { status: 'completed' },
      job: { status: 'failed', error: expect.stringContaining('not valid') },
    });
  });

  test("takes workflow tasks beside today's pod, among them the first tasks of today's children", async () => {
    const stage = await deploy();
    await Promise.all([stage.pod(FIRST, 'workflows'), stage.pod()]);

    const { isolated, background, sharing } = ALL_KNOWN;
    expect(await useEveryCapability(stage, { withBatch: false })).toMatchObject({ isolated, background, sharing });
  });

  test("ran workflows to their end whatever the next release's pod offered, and today's code replays them", async () => {
    const stage = await deploy({ ...STEPS, job: STEPS.checked });
    await Promise.all([stage.pod(FIRST, 'workflows'), stage.pod(SECOND, 'activities')]);

    expect(await useEveryCapability(stage, { withBatch: false })).toMatchObject({ isolated: ALL_KNOWN.isolated });
  });

  test("began workflows with what the next release's pod offered, and today's pod finishes them", async () => {
    const last = { isolated: held(bash('cat left right')), checked: held('Done.'), repeating: held(bash('true')) };
    const repeating = [...Array(4).fill(call('list_dir')), last.repeating, 'Done.'];
    const steps = { isolated: STEPS.isolated.with(1, last.isolated), checked: STEPS.checked.with(1, last.checked) };
    const { pod, start, asked, config, model } = await deploy({ ...STEPS, ...steps, repeating });
    const withJob = { ...config, agents: [...config.agents, agentOn(model, { id: 'with-job', ...JOB })] };
    const runs = [await start('isolated'), await start('checked', {}, 'with-job'), await start('repeating', {})];
    // No pod has started yet, so this arrives in the first workflow task.
    const steered = runs[0].steer('Be brief.');
    const [first] = await Promise.all([pod(FIRST, 'workflows'), pod(SECOND, 'activities', withJob), steered]);
    await until(
      () => ['isolated', 'checked', 'repeating'].map((task) => asked(task).length).join() === '2,2,5',
      120_000,
    );
    await first.end('SIGTERM');

    await pod(undefined, 'workflows');
    for (const step of Object.values(last)) step.release();

    expect(await runs[0].result()).toMatchObject(ALL_KNOWN.isolated);
    expect(await runs[1].result()).toMatchObject({ status: 'completed', check: { passed: true } });
    expect(await runs[2].result()).toMatchObject({ status: 'completed', text: 'Done.' });
    await expectToReplay(runs);
  });
});
