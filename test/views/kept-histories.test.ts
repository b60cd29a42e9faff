import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { replayHistories } from '../../workers/replay/history';
import agent from '../histories/agent';
import { replay } from './helpers';

const DIR = join(__dirname, '../histories');
const read = (name) => readFileSync(join(DIR, name), 'utf8');
const kept = readdirSync(DIR).filter((name) => name.endsWith('.json'));
const histories = kept.flatMap((name) => JSON.parse(read(name)).histories);

test("today's workflow code can go on with every kept history", async () => {
  const verdicts = await replayHistories({ version: 1, histories });

  expect(verdicts.length).toBeGreaterThan(kept.length);
  expect(verdicts).toEqual(histories.map(({ workflowId }) => ({ workflowId })));
});

test('the kept histories name no machine', () => {
  const decoded = (key, value) => (key === 'data' ? Buffer.from(value, 'base64').toString() : value);
  expect(JSON.stringify(histories, decoded)).not.toMatch(/\/(tmp|var|home|Users|root)\/|node_modules|\d@\w/);
});

test('the kept cassette replays', async () => {
  expect(await replay(read('delegation.jsonl'), agent)).toMatchObject({ subagents: 2, divergence: undefined });
});
