const { proxyActivities } = require('@temporalio/workflow');

const { model, tool } = proxyActivities({ startToCloseTimeout: '1 minute' });

/** The last activity stands for the model call in which an agent gives its answer. */
exports.floor = async function floor({ rounds }) {
  for (let round = 0; round < rounds; round++) {
    await model();
    await tool();
  }
  await model();
  return 'done';
};
