// A user's own workflow.
const { CancellationScope, defineSignal, setHandler } = require('@temporalio/workflow');
const { z } = require('zod');
const mini = require('zod/mini');
const { runAgent } = require('../../dist/workflows/run-agent');

exports.callsAgent = function (...args) {
  const scope = new CancellationScope();
  setHandler(defineSignal('giveUp'), () => scope.cancel());
  return scope.run(() => runAgent(...args));
};

exports.wantsTypedResult = function (kind, agent, options) {
  const outputSchema = {
    zod: z.object({ count: z.int().transform((count) => count * 2) }),
    mini: mini.object({ count: mini.int() }),
    date: z.object({ on: z.date() }),
  }[kind];
  return runAgent(agent, { task: 'count', outputSchema }, options);
};
