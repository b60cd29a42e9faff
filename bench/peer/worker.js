// `worker.js bundle FILE` builds the workflow bundle. `worker.js serve FILE QUEUE URL` is the worker.
const { readFile, writeFile } = require('node:fs/promises');
const { OpenAIChatCompletionsModel } = require('@openai/agents-openai');
const { Context } = require('@temporalio/activity');
const { OpenAIAgentsPlugin } = require('@temporalio/openai-agents');
const { bundleWorkflowCode, NativeConnection, Worker } = require('@temporalio/worker');
const { OpenAI } = require('openai');
const { runBash } = require('../support/run-bash');

/**
 * The endpoint only streams, and the peer's streaming mode would put every chunk into history.
 * So the peer runs in its cheaper, plain mode, over a client that gathers the stream.
 */
function pluginFor(baseURL) {
  const { completions } = new OpenAI({ baseURL, apiKey: 'none', maxRetries: 0 }).chat;
  const streamed = { stream: true, stream_options: { include_usage: true } };
  const create = (body, options) => completions.stream({ ...body, ...streamed }, options).finalChatCompletion();
  const client = { baseURL, chat: { completions: { create } } };
  const getModel = (name) => new OpenAIChatCompletionsModel(client, name);
  return new OpenAIAgentsPlugin({ modelProvider: { getModel } });
}

async function bundle(codePath) {
  const { code } = await bundleWorkflowCode({
    workflowsPath: require.resolve('./workflows.mjs'),
    workflowInterceptorModules: [require.resolve('@temporalio/openai-agents/workflow-interceptor')],
    plugins: [new OpenAIAgentsPlugin({ modelProvider: {} })],
    // The peer's dynamic imports would make a second file, and a workflow bundle must be one.
    webpackConfigHook: (config) => ({ ...config, output: { ...config.output, asyncChunks: false } }),
  });
  await writeFile(codePath, code);
}

async function serve(codePath, taskQueue, baseURL) {
  const worker = await Worker.create({
    connection: await NativeConnection.connect({ address: process.env.TEMPORAL_ADDRESS }),
    taskQueue,
    workflowBundle: { codePath },
    activities: {
      read_file: ({ path }) => readFile(path, 'utf8'),
      run_bash: ({ command }) => runBash(Context.current(), command),
    },
    maxConcurrentActivityTaskExecutions: Number(process.env.SLOTS ?? 100),
    plugins: [pluginFor(baseURL)],
  });
  console.error('The worker is ready');
  await worker.run();
  process.exit();
}

const [command, ...args] = process.argv.slice(2);
({ bundle, serve })[command](...args);
