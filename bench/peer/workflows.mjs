import { Agent, tool } from '@openai/agents-core';
import { activityAsTool, TemporalOpenAIRunner } from '@temporalio/openai-agents/workflow';
import { executeChild } from '@temporalio/workflow';

const takes = (name) => ({
  type: 'object',
  properties: { [name]: { type: 'string' } },
  required: [name],
  additionalProperties: false,
});

async function run(task, tools, maxTurns) {
  const agent = new Agent({ name: 'Reader', instructions: 'You read files.', model: 'scripted', tools });
  // Some rows hold a reply back until all their runs have caught up.
  const runner = new TemporalOpenAIRunner({ defaultModelParams: { startToCloseTimeout: '10 minutes' } });
  return (await runner.run(agent, task, { maxTurns })).finalOutput;
}

export async function peer({ task, rounds }) {
  const readFile = activityAsTool(
    { name: 'read_file', description: 'Read a text file.', parameters: takes('path') },
    { startToCloseTimeout: '1 minute' },
  );
  return run(task, [readFile], rounds + 1);
}

/** An agent that can run commands, and hand a task to a child workflow. */
export async function command({ task }) {
  const runBash = activityAsTool(
    { name: 'run_bash', description: 'Run a command.', parameters: takes('command') },
    { startToCloseTimeout: '10 minutes', heartbeatTimeout: '10 seconds' },
  );
  const delegate = tool({
    name: 'delegate_subtask',
    description: 'Hand a task on.',
    parameters: takes('task'),
    execute: (input) => executeChild(command, { args: [input] }),
    errorFunction: null,
  });
  return run(task, [runBash, delegate], 10);
}
