// `worker.js bundle FILE` builds the workflow bundle. `worker.js serve FILE QUEUE` is the worker.
const { writeFile } = require('node:fs/promises');
const { bundleWorkflowCode, NativeConnection, Worker } = require('@temporalio/worker');

async function bundle(codePath) {
  const { code } = await bundleWorkflowCode({ workflowsPath: require.resolve('./workflows') });
  await writeFile(codePath, code);
}

async function serve(codePath, taskQueue) {
  const connection = await NativeConnection.connect({ address: process.env.TEMPORAL_ADDRESS });
  const activities = { model: async () => {}, tool: async () => {} };
  const worker = await Worker.create({ connection, taskQueue, workflowBundle: { codePath }, activities });
  console.error('The worker is ready');
  await worker.run();
  process.exit();
}

const [command, ...args] = process.argv.slice(2);
({ bundle, serve })[command](...args);
