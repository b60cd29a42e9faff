import { randomUUID } from 'node:crypto';
import { Client, Connection } from '@temporalio/client';
import { AgentClient } from '../../client';
import { installRuntime } from '../../workers/runtime';
import { startWorker } from '../../workers/start-worker';
import { folder } from './files';
import { startScriptedModel } from './scripted-model';

export const AGENT = 'loop-test-build';
export const address = process.env.CYBERINE_TEST_ADDRESS;

const connection = Connection.lazy({ address });
/** A plain Temporal client, with default settings. */
export const temporal = new Client({ connection });

const cleanups = [];
/** Runs after the current test, last first. */
export const defer = (cleanup) => cleanups.push(cleanup);

afterEach(async () => {
  const errors = [];
  for (const cleanup of cleanups.splice(0).reverse())
    await (async () => cleanup())().catch((error) => errors.push(error));
  if (errors.length > 0) throw errors[0];
});
afterAll(() => connection.close());

/** A scripted model that fails the test if it was sent a request that a real provider would refuse. */
export async function scripted(script, options) {
  const model = await startScriptedModel(script, options);
  defer(async () => {
    await model.close();
    if (model.rejected.length > 0) throw new Error(`The provider refused a request: ${model.rejected[0]}`);
  });
  return model;
}

/** An agent on `model`. With the default usage, each call is 110 tokens and $0.00012. */
export const agentOn = (model, options = {}) => ({
  id: AGENT,
  model: 'scripted',
  baseURL: model.baseURL,
  cost: { input: 1, output: 2 },
  retry: { firstDelayMs: 10 },
  ...options,
});

/** A worker in this process. `env` holds while it starts, which is when it reads its settings. */
export async function serve({ env = {}, ...options }) {
  installRuntime({ logLevel: 'ERROR' });
  const before = { ...process.env };
  Object.assign(process.env, env);
  try {
    const worker = await startWorker({
      temporal: { address },
      home: folder(),
      workspaceRoots: [process.env.CYBERINE_TEST_TMP],
      sandbox: 'off',
      drainSeconds: 0,
      ...options,
    });
    defer(() => worker.stop());
    return worker;
  } finally {
    for (const name of Object.keys(env)) delete process.env[name];
    Object.assign(process.env, before);
  }
}

/**
 * A scripted model, a worker on a queue of its own, and a workspace that holds `files`.
 * `agent` adds to the agent's options, `others` are more agents on the same model, `worker` adds to the worker's.
 */
export async function rig(script, { agent = {}, others = [], worker = {}, provider, files } = {}) {
  const model = await scripted(script, provider);
  const taskQueue = `q-${randomUUID()}`;
  const dir = folder(files);
  const agents = [agent, ...others].map((options) => agentOn(model, options));
  const options = { agents, taskQueue, home: folder(), ...worker };
  let running = await serve(options);
  const client = new AgentClient(temporal, { taskQueue });
  const start = (task = 'Do it.', input = {}) => client.start(agents[0].id, { task, workspace: { dir }, ...input });
  return {
    model,
    dir,
    taskQueue,
    client,
    home: options.home,
    start,
    run: async (task, input) => (await start(task, input)).result(),
    /** The requests of the agent that was given this task. */
    asked: (task) => model.requests.filter((request) => request.task === task),
    stop: () => running.stop(),
    /** The same pod again, with nothing in its caches. */
    async restart(changes = {}) {
      await running.stop();
      running = await serve({ ...options, ...changes });
    },
  };
}

/** A step that calls one tool. */
export const call = (name, input = {}) => ({ calls: [[name, input]] });
export const bash = (command) => call('run_bash', { command });
export const delegate = (task, tools = [], more = {}) => call('delegate_subtask', { task, tools, ...more });

/** A script with a list of steps for each task. A step may be a function of the request. */
export const byTask = (lists) => (request) => {
  const step = lists[request.task]?.[request.turn - 1];
  return typeof step === 'function' ? step(request) : step;
};

/** A step that answers with the results of the last turn's calls. */
export const echo = ({ results }) => results.join('\n');

/** Tasks `root`, `child` and `grandchild`, of which the last takes `steps`. The others pass its answer up. */
export const atDepthTwo = (tools, steps) =>
  byTask({
    root: [delegate('child', ['delegate_subtask', ...tools]), echo],
    child: [delegate('grandchild', tools), echo],
    grandchild: steps,
  });

export const statusOf = async (id) => (await temporal.workflow.getHandle(id).describe()).status.name;

/** A run's events, with every payload as text. */
export async function historyText(id) {
  const history = await temporal.workflow.getHandle(id).fetchHistory();
  const readable = function (key, value) {
    return key === 'data' && ArrayBuffer.isView(this[key]) ? Buffer.from(this[key]).toString() : value;
  };
  const plain = (value) =>
    value && typeof value === 'object' && !ArrayBuffer.isView(value)
      ? Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, plain(inner)]))
      : value;
  return JSON.stringify(plain(history.events), readable);
}
