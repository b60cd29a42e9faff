import { Agent } from '@openai/agents-core';
import { activityAsTool, TemporalOpenAIRunner } from '@temporalio/openai-agents/workflow';

export async function peer({ task, rounds }) {
  const parameters = {
    type: 'object',
    properties: { path: { type: 'string' } },
    required: ['path'],
    additionalProperties: false,
  };
  const readFile = activityAsTool(
    { name: 'read_file', description: 'Read a text file.', parameters },
    { startToCloseTimeout: '1 minute' },
  );
  const agent = new Agent({ name: 'Reader', instructions: 'You read files.', model: 'scripted', tools: [readFile] });
  const result = await new TemporalOpenAIRunner().run(agent, task, { maxTurns: rounds + 1 });
  return result.finalOutput;
}
