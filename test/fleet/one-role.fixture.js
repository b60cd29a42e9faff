// Preloaded into a pod of any release. With ONLY=workflows or ONLY=activities, the pod gets no task of the other kind.
const { createRequire } = require('node:module');
const { isMainThread } = require('node:worker_threads');

if (isMainThread) {
  // The pod's commands must not load this file.
  delete process.env.NODE_OPTIONS;
  const { Worker } = createRequire(process.argv[1])('@temporalio/worker');
  const create = Worker.create.bind(Worker);
  Worker.create = (options) => {
    const role = options.workflowBundle ? 'workflows' : 'activities';
    return create(role === process.env.ONLY ? options : { ...options, taskQueue: `${options.taskQueue}.unused` });
  };
}
