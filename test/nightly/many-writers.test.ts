import { readdirSync } from 'node:fs';
import { AgentClient } from '../../client';
import { git, sourceRepo } from '../checkpoints/fixtures';
import { fleet, gate } from '../fleet/fleet';
import { checkoutsIn } from '../fleet/pods';
import { folder } from '../support/files';
import { AGENT, bash, delegate, temporal } from '../support/rig';
import { until } from '../support/wait';

const PARTS = ['a', 'b', 'c'];
const [TASKS, CONCURRENCY] = [20, 4];

test('on three pods, a batch with isolated children publishes every branch while a pod is killed, with an exact bill', async () => {
  const repo = sourceRepo(Object.fromEntries(PARTS.map((part) => [part, 'base\n'])));
  const [pause, arrived] = [gate(), folder()];
  const script = ({ task, turn, last }) => {
    const [name, part] = task.split(' ');
    const children = PARTS.flatMap((each) => delegate(`${name} ${each}`, ['run_bash'], { isolated: true }).calls);
    if (!part) return turn === 1 ? { calls: children } : 'Done.';
    const edit = bash(`echo ${name} >> ${part}; touch ${arrived}/${name}${part}; ${pause.command}; echo edited`);
    return last === 'edited\n' ? 'Done.' : edit;
  };
  const { spawn, model, taskQueue } = await fleet(script, { podTimeoutSeconds: 5 });
  const pods = await Promise.all([spawn(), spawn(), spawn()]);
  const names = Array.from({ length: TASKS }, (_, index) => `t${index}`);
  const tasks = names.map((task) => ({
    task,
    workspace: { repo },
    check: `test $(cat a b c | grep -cx ${task}) = 3`,
    publish: { branch: `cyberine/${task}` },
  }));
  const batch = await new AgentClient(temporal, { taskQueue }).startBatch(AGENT, tasks, {
    concurrency: CONCURRENCY,
    maxCostUsd: 10,
  });

  // While every child is in its command no reply is on its way, which a kill would leave billed but unmetered.
  await until(() => readdirSync(arrived).length === CONCURRENCY * PARTS.length, 120_000);
  const load = ({ home }) => checkoutsIn(home).length;
  expect(pods.filter(load).length).toBeGreaterThan(1);
  await pods.toSorted((a, b) => load(b) - load(a))[0].end('SIGKILL');
  pause.open();
  const { usage, runs } = await batch.result();

  expect(runs).toMatchObject(names.map(() => ({ status: 'completed', subagents: 3, check: { passed: true } })));
  for (const name of names) {
    expect(git(repo, 'diff', '--numstat', 'trunk', `cyberine/${name}`)).toBe('1\t0\ta\n1\t0\tb\n1\t0\tc');
    expect(git(repo, 'rev-list', '--count', `trunk..cyberine/${name}`)).toBe('1');
  }
  const { calls, ...tokens } = model.billed;
  expect(calls).toBeGreaterThan(TASKS * 8);
  expect(usage).toMatchObject(tokens);
  expect(usage.costUsd).toBeCloseTo(calls * 0.00012, 8);
}, 600_000);
