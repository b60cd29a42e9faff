// Starts a run and follows its events.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { LoopAgentAdapter } from 'cyberine-loop';
import { call, scriptedModel, withWorker } from './scripted.mjs';

const model = await scriptedModel([
  call('read_file', { path: 'greeting.txt' }),
  call('edit_file', { path: 'greeting.txt', old_text: 'Helo', new_text: 'Hello' }),
  'I corrected "Helo" to "Hello".',
]);

// For a real model, give its name, its provider's baseURL and an apiKeyEnv.
const editor = new LoopAgentAdapter({ id: 'editor', model: 'scripted', baseURL: model.baseURL });

await withWorker({ agents: [editor], files: { 'greeting.txt': 'Helo, world\n' } }, async (client, workspace) => {
  const run = await client.start('editor', { task: 'Fix the typo in greeting.txt.', workspace });

  // Events are read from the run's history, so `client.attach(run.id)` gives the same ones anywhere, and later.
  const tools = [];
  for await (const event of run.events()) {
    if (event.type === 'turnStart') console.log(`Turn ${event.turnIndex}`);
    if (event.type === 'toolStart') console.log(`  ${event.toolName} ${JSON.stringify(event.input)}`);
    if (event.type === 'toolEnd') tools.push(event.toolName);
  }

  const { status, text, usage } = await run.result();
  console.log(`${status}: ${text} (${usage.inputTokens} tokens in, ${usage.outputTokens} out)`);

  assert.equal(status, 'completed');
  assert.deepEqual(tools, ['read_file', 'edit_file']);
  assert.equal(readFileSync(join(workspace.dir, 'greeting.txt'), 'utf8'), 'Hello, world\n');
});
await model.close();
