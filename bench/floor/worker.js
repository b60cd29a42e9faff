// `worker.js bundle FILE` builds the workflow bundle. `worker.js serve FILE QUEUE` is the worker.
const { writeFile } = require('node:fs/promises');
const { setTimeout: sleep } = require('node:timers/promises');
const { Context } = require('@temporalio/activity');
const { bundleWorkflowCode, NativeConnection, Worker } = require('@temporalio/worker');
const { runBash } = require('../support/run-bash');

const { SLOTS = 100, TURN_MS } = process.env;

async function bundle(codePath) {
  const { code } = await bundleWorkflowCode({ workflowsPath: require.resolve('./workflows') });
  await writeFile(codePath, code);
}

async function serve(codePath, taskQueue) {
  const connection = await NativeConnection.connect({ address: process.env.TEMPORAL_ADDRESS });
  const worker = await Worker.create({
    connection,
    taskQueue,
    workflowBundle: { codePath },
    activities: {
      model: TURN_MS ? () => sleep(Number(TURN_MS)) : async () => {},
      tool: async () => {},
      run_bash: (command) => runBash(Context.current(), command),
    },
    maxConcurrentActivityTaskExecutions: Number(SLOTS),
  });
  console.error('The worker is ready');
  await worker.run();
  process.exit();
}

const [command, ...args] = process.argv.slice(2);
({ bundle, serve })[command](...args);
