import { execFileSync } from 'node:child_process';
import { AgentClient } from '../../dist/client';
import { sourceRepo } from '../checkpoints/fixtures';
import { checkoutsIn } from '../fleet/pods';
import { until } from '../support/wait';
import { audit } from './audit';
import { startCluster } from './cluster';
import { REQUESTS_PER_RUN, startProvider } from './provider';
import { chance } from './random';

const AGENT = 'loop-chaos-build';

/**
 * Starts the runs in waves, one for each fault, so that every fault meets runs in mid-flight. The seed fixes the
 * order, moment and length of the faults; what each one hits is up to the machine. `problems` is empty if all is well.
 */
export async function chaos(options) {
  const cleanups = [];
  try {
    return await drive(options, (cleanup) => cleanups.unshift(cleanup));
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
}

async function drive({ seed, runs, faults, downSeconds, paceMs, deadlineMs, settings, say }, defer) {
  const began = Date.now();
  const within = (probe) => until(probe, began + deadlineMs - Date.now());
  const provider = await startProvider(seed, paceMs);
  defer(provider.close);
  const repo = sourceRepo();
  const agents = [{ id: AGENT, model: 'scripted', baseURL: provider.model.baseURL, cost: { input: 1, output: 2 } }];
  const cluster = await startCluster({ agents, workspaceRoots: [repo], ...settings }, defer);
  const client = new AgentClient(cluster.client, { taskQueue: cluster.taskQueue });

  const ids = [];
  const requestsOf = (id) => provider.books.get(id)?.received ?? 0;
  const order = faults.map((fault, index) => ({ fault, rank: chance(seed, `order ${index}`) }));
  for (const [index, { fault }] of order.sort((a, b) => a.rank - b.rank).entries()) {
    const wave = [];
    while (ids.length < (runs * (index + 1)) / faults.length) {
      const id = `r${ids.length + 1}`;
      await client.start(AGENT, { task: `${id} root`, workspace: ids.length % 4 ? { repo } : undefined }, { id });
      for (const list of [ids, wave]) list.push(id);
    }
    const progress = wave.length * REQUESTS_PER_RUN * (0.1 + 0.4 * chance(seed, `moment ${index}`));
    await within(() => wave.reduce((sum, id) => sum + requestsOf(id), 0) >= progress);
    const seconds = downSeconds[0] + (downSeconds[1] - downSeconds[0]) * chance(seed, `length ${index}`);
    say?.(`${ids.length} runs started; ${fault} for ${seconds.toFixed(1)} s`);
    await cluster.inflict(fault, seconds * 1000);
  }

  const open = new Set(ids);
  const haveEnded = async () => {
    for (const id of open) {
      if ((await cluster.client.workflow.getHandle(id).describe()).status.name === 'RUNNING') return false;
      open.delete(id);
    }
    return true;
  };
  const problems = [];
  await within(haveEnded).catch(() => problems.push(`Not every run ended. The first of them is ${[...open][0]}.`));
  const figures = { seed, runs, seconds: Math.round((Date.now() - began) / 1000) };

  for (const id of ids.filter((id) => !open.has(id))) {
    const result = await client.attach(id).result();
    const book = provider.books.get(id) ?? { received: 0, answered: 0, faults: 0 };
    const verdict = await audit({ client, result, remote: cluster.remote, book });
    problems.push(...verdict.problems);
    for (const [name, value] of Object.entries(verdict.figures)) figures[name] = (figures[name] ?? 0) + value;
  }
  const { executions, model } = provider;
  const repeated = executions.filter((token, index) => executions.indexOf(token) !== index);
  problems.push(...repeated.map((token) => `The command ${token} ran twice.`), ...model.rejected);

  // Before the workers stop, since a stopping worker removes everything.
  const leftovers = () => [...cluster.homes.flatMap(checkoutsIn), ...processesOf(provider, cluster)];
  await until(() => leftovers().length === 0, 30_000).catch(() => undefined);
  const left = leftovers();
  problems.push(...left.map((leftover) => `This was left behind: ${leftover}`));
  await cluster.drainAll();

  Object.assign(figures, { commandsRun: executions.length, commandsRunTwice: repeated.length, leftovers: left.length });
  return { figures, problems: [...problems, ...cluster.problems] };
}

/** The model's commands, and the sandboxes and git processes that name a pod's folders. */
function processesOf({ straggler }, { homes, remote }) {
  const marks = [straggler.command, remote, ...homes];
  const lines = execFileSync('ps', ['-ww', '-eo', 'args'], { encoding: 'utf8', maxBuffer: 2 ** 26 }).split('\n');
  return lines.filter((line) => marks.some((mark) => line.includes(mark)));
}
