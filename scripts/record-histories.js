// Records the runs in test/histories/ again, all or those named, with a scripted model.
// A history that stops replaying means that runs in flight would break: record again only if none can exist.
const { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { Client, Connection } = require('@temporalio/client');
const { createJiti } = require('jiti');
const { AgentClient } = require('../dist/client');
const { startWorker } = require('../dist/workers');
const { temporalBinary } = require('../dist/workers/embedded/binary');
const { freePort, startDevServer } = require('../dist/workers/embedded/dev-server');
const agent = require('../test/histories/agent');

const OUTPUT = join(__dirname, '../test/histories');
/** They name this machine or only take room, and a replay reads none of them. */
const DROPPED = new Set([
  ...['identity', 'stackTrace', 'workerVersion', 'requestId', 'taskId', 'meteringMetadata', 'header', 'priority'],
  ...['namespaceId', 'parentWorkflowNamespaceId', 'prevAutoResetPoints', 'retryPolicy', 'userMetadata'],
]);

const calls = (...list) => ({ calls: list });
const READ = ['read_file', { path: 'a.txt' }];
const child = (task) => ['delegate_subtask', { task, tools: ['read_file'] }];
const write = (path) => ['write_file', { path, content: 'new' }];
const HANG = { fault: 'hang' };

/** Each task's replies, in order. A scenario's name is its root's task. */
const REPLIES = {
  tools: [{ status: 503 }, calls(READ, READ, write('b.txt')), 'Done.'],
  delegation: [calls(child('reader'), child('broken')), 'Done.'],
  reader: [calls(READ), 'Read.'],
  broken: [{ status: 401 }],
  approval: [calls(write('ask-1.txt'), write('ask-2.txt')), 'Done.'],
  compaction: [calls(READ), { status: 400, error: "This model's maximum context length is 1000 tokens." }, 'Done.'],
  continued: [calls(READ), 'Done.'],
  cancel: [calls(child('cancelled'))],
  cancelled: [HANG],
  'terminated-child': [calls(child('terminated')), 'Done.'],
  terminated: [HANG],
  failure: [{ status: 401 }],
};

/** `tools` has a retry too, and `approval` has steering. */
const SCENARIOS = {
  tools: { status: 'completed' },
  delegation: { status: 'completed', cassette: true },
  approval: {
    status: 'completed',
    async act({ run }) {
      await until(async () => (await run.approvals()).length > 0);
      await run.steer('Be brief.');
      await run.approve('1.1');
      await until(async () => (await run.approvals())[0]?.id === '1.2');
      await run.deny('1.2', 'Not that one.');
    },
  },
  compaction: { status: 'completed' },
  continued: { status: 'completed', worker: { continueAsNew: { events: 1 } } },
  cancel: { status: 'cancelled', act: ({ run, asked }) => asked('cancelled').then(() => run.cancel()) },
  'terminated-child': {
    status: 'completed',
    act: ({ run, asked, client }) =>
      asked('terminated').then(() => client.workflow.getHandle(`${run.id}/1.1`).terminate()),
  },
  failure: { status: 'failed' },
};

async function until(probe) {
  while (!(await probe())) await sleep(25);
}

/** JSON with one event on each line, and with nothing of this machine, inside payloads either. */
function anonymous(histories, scratch) {
  const hide = (text) => text.replaceAll(scratch, '/scratch');
  const text = JSON.stringify(histories, (key, value) => {
    if (DROPPED.has(key)) return undefined;
    if (key === 'taskQueue' && value.normalName) return { name: value.normalName };
    return key === 'data' ? Buffer.from(hide(Buffer.from(value, 'base64').toString())).toString('base64') : value;
  });
  return `${hide(text).replaceAll('{"eventId"', '\n{"eventId"')}\n`;
}

async function record(name, { status, act, worker: options, cassette }, { client, model, address, scratch }) {
  const dir = join(scratch, name);
  mkdirSync(dir);
  writeFileSync(join(dir, 'a.txt'), 'old\n');
  const worker = await startWorker({
    agents: [{ ...agent, baseURL: model.baseURL }],
    temporal: { address },
    home: join(scratch, 'home'),
    workspaceRoots: [scratch],
    sandbox: 'off',
    logLevel: 'ERROR',
    ...options,
  });
  try {
    const run = await new AgentClient(client).start(agent.id, { task: name, workspace: { dir } }, { id: name });
    await act?.({ run, client, asked: (task) => until(() => model.requests.some((asked) => asked.task === task)) });
    const result = await run.result();
    if (result.status !== status) throw new Error(`"${name}" ended as ${result.status}. ${result.error ?? ''}`);
    writeFileSync(join(OUTPUT, `${name}.json`), anonymous(await run.exportHistories(), scratch));
    if (cassette) writeFileSync(join(OUTPUT, `${name}.jsonl`), await run.exportCassette());
    console.log(`Recorded ${name}`);
  } finally {
    await worker.stop();
  }
}

async function main() {
  const { startScriptedModel } = await createJiti(__filename).import('../test/support/scripted-model.ts');
  const model = await startScriptedModel(({ task }) => REPLIES[task]?.shift() ?? 'A summary.');
  const server = await startDevServer({ binary: await temporalBinary(), port: await freePort() });
  const { address } = server;
  const connection = await Connection.connect({ address });
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'cy-')));
  try {
    const context = { client: new Client({ connection }), model, address, scratch };
    const wanted = process.argv.slice(2);
    for (const name of wanted.length > 0 ? wanted : Object.keys(SCENARIOS))
      await record(name, SCENARIOS[name], context);
  } finally {
    await Promise.all([connection.close(), model.close()]);
    await server.stop();
    rmSync(scratch, { recursive: true });
  }
}

main();
