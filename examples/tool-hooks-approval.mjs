// A tool of your own, hooks around each call, and a call that waits for a person.
import assert from 'node:assert/strict';
import { defineTool, LoopAgentAdapter } from 'cyberine-loop';
import { z } from 'zod';
import { call, scriptedModel, withWorker } from './scripted.mjs';

const model = await scriptedModel([
  call('deploy', { target: 'legacy' }),
  call('deploy', { target: 'staging' }),
  call('deploy', { target: 'production' }),
  'Staging and production have the release.',
]);

const deployed = [];
const deploy = defineTool({
  name: 'deploy',
  description: 'Deploy the current release.',
  schema: z.object({ target: z.enum(['legacy', 'staging', 'production']) }),
  // What the `specifier` of a permission rule is matched against.
  subjects: ({ target }) => [target],
  execute({ target }) {
    deployed.push(target);
    return `Deployed to ${target} with ticket=4711.`;
  },
});

const releaser = new LoopAgentAdapter({
  id: 'releaser',
  model: 'scripted',
  baseURL: model.baseURL,
  tools: [deploy],
  permissions: [{ tool: 'deploy', specifier: 'production', action: 'ask' }],
  hooks: {
    beforeToolCall({ input }) {
      if (input.target === 'legacy') return { action: 'block', reason: 'That system is frozen.' };
    },
    afterToolCall: (_call, result) => ({ ...result, content: result.content.replace(/ticket=\d+/, 'ticket=***') }),
  },
});

await withWorker({ agents: [releaser] }, async (client, workspace) => {
  const run = await client.start('releaser', { task: 'Deploy the release everywhere.', workspace });

  let beforeApproval;
  for await (const event of run.events()) {
    if (event.type === 'toolEnd') console.log(event.result.content);
    if (event.type === 'permissionRequest') {
      console.log(`Approving ${event.request.toolName}: ${event.request.subject}`);
      beforeApproval = [...deployed];
      await run.approve(event.request.id);
    }
  }

  assert.equal((await run.result()).status, 'completed');
  assert.deepEqual(beforeApproval, ['staging']);
  assert.deepEqual(deployed, ['staging', 'production']);
  assert.doesNotMatch(JSON.stringify(await run.transcript()), /ticket=4711/);
});
await model.close();
