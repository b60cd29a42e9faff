// Records a run on a cassette, then runs it again with no model and without running a tool.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  builtinTools,
  createCassetteRecorder,
  createLlm,
  loadCassette,
  recordingClient,
  replayingClient,
  replayTools,
  wrapToolsWithRecorder,
} from 'cyberine-loop';
import { call, scriptedModel, withWorker } from './scripted.mjs';

const folder = mkdtempSync(join(tmpdir(), 'cyberine-cassette-'));
const path = join(folder, 'run.jsonl');

function transcriptOf({ llm, tools, files }) {
  return withWorker({ agents: [{ id: 'reader', model: 'scripted', llm, tools }], files }, async (client, workspace) => {
    const run = await client.start('reader', { task: 'What is left to do?', workspace });
    const { status, error } = await run.result();
    assert.equal(status, 'completed', error);
    return (await run.transcript()).map(({ content }) => content).filter(Boolean);
  });
}

const model = await scriptedModel([call('read_file', { path: 'todo.txt' }), 'One thing: to water the plants.']);
const recorder = createCassetteRecorder(path);
const recorded = await transcriptOf({
  llm: recordingClient(createLlm({ baseURL: model.baseURL }), recorder),
  tools: wrapToolsWithRecorder(builtinTools, recorder),
  files: { 'todo.txt': 'Water the plants\n' },
});
await recorder.close();
await model.close();
console.log('Recorded:', recorded);

// The model is gone now, and this workspace is empty.
const cassette = await loadCassette(path);
const replayed = await transcriptOf({ llm: replayingClient(cassette), tools: replayTools(builtinTools, cassette) });
console.log('Replayed:', replayed);
rmSync(folder, { recursive: true });

assert.match(replayed[1], /Water the plants/);
assert.deepEqual(replayed, recorded);
