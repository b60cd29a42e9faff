const { executeChild, proxyActivities } = require('@temporalio/workflow');

const { model, tool } = proxyActivities({ startToCloseTimeout: '1 minute' });
const { run_bash } = proxyActivities({ startToCloseTimeout: '10 minutes', heartbeatTimeout: '10 seconds' });

/** The last activity stands for the model call in which an agent gives its answer. */
exports.floor = async function floor({ rounds }) {
  for (let round = 0; round < rounds; round++) {
    await model();
    await tool();
  }
  await model();
  return 'done';
};

/** Runs one command, so many child workflows down. */
exports.command = async function command({ line, depth }) {
  if (depth > 0) await executeChild(command, { args: [{ line, depth: depth - 1 }] });
  else await run_bash(line);
  await model();
  return 'done';
};
