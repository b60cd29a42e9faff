// A named subagent that runs on a cheaper agent, with a budget of its own.
import assert from 'node:assert/strict';
import { createSubagentTool, LoopAgentAdapter } from 'cyberine-loop';
import { call, scriptedModel, withWorker } from './scripted.mjs';

const model = await scriptedModel([
  call('subagent', { agent: 'scout', task: 'Where is the port set?' }),
  call('grep_files', { pattern: 'PORT' }),
  'In settings.ini, line 1.',
  'The port is set in settings.ini.',
]);

const kinds = {
  scout: {
    agent: 'small',
    systemPrompt: 'You find things in code, and change nothing.',
    tools: ['grep_files', 'read_file'],
    budget: { maxCostUsd: 0.01 },
  },
};
const subagent = createSubagentTool({
  agentNames: Object.keys(kinds),
  factory: (_task, name = 'scout') => kinds[name],
});

// Prices are in dollars per million tokens.
const { baseURL } = model;
const agents = [
  new LoopAgentAdapter({ id: 'lead', model: 'large', baseURL, cost: { input: 10, output: 30 }, tools: [subagent] }),
  new LoopAgentAdapter({ id: 'small', model: 'small', baseURL, cost: { input: 1, output: 3 } }),
];

await withWorker({ agents, files: { 'settings.ini': 'PORT=8080\n' } }, async (client, workspace) => {
  // This budget covers the lead and all its subagents together.
  const budget = { maxCostUsd: 0.1, maxSubagents: 3 };
  const run = await client.start('lead', { task: 'Find where the port is set.', workspace, budget });
  const { status, usage } = await run.result();

  const lead = await run.report();
  const [scout] = lead.children;
  for (const { agent, text, ownUsage } of [lead, scout])
    console.log(`${agent}: $${ownUsage.costUsd.toFixed(5)}  ${text}`);
  console.log(`Together: $${usage.costUsd.toFixed(5)}`);

  assert.deepEqual([status, scout.status], ['completed', 'completed']);
  assert.equal(model.requests.map(({ body }) => body.model).join(), 'large,small,small,large');
  assert.match(model.requests[2].last, /PORT=8080/);
  assert.equal(usage.costUsd.toFixed(5), '0.00286');
});
await model.close();
