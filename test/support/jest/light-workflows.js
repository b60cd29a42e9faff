// Makes the workers in a test's own process cheap. Workers that a test spawns run Temporal's SDK as it is.
const { Script } = require('node:vm');
const { Worker } = require('@temporalio/worker');
const { globalHandlers } = require('@temporalio/worker/lib/workflow/vm-shared');

// Workflows run in the test's thread, since a new thread would load the whole SDK again.
const { create } = Worker;
Worker.create = (options) => create.call(Worker, { ...options, debugMode: true });

// The SDK would record a stack trace for every promise, and index the bundle's source map, for queries that no test sends.
globalHandlers.install = () => {};
globalHandlers.addWorkflowBundle = async () => {};

// In debug mode the SDK enters a workflow with this timeout of 49 days. Node starts a thread for each call that has one.
const NEVER = 2 ** 32 - 1;
const { runInContext } = Script.prototype;
Script.prototype.runInContext = function (context, options) {
  return runInContext.call(this, context, options?.timeout === NEVER ? { ...options, timeout: undefined } : options);
};
