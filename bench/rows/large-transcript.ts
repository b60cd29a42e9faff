import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { chainOf, latestLink } from '../../client/history/fetch';
import { startOurs } from '../support/ours';
import { bytes, type Finding, MB } from '../support/report';
import { ANSWER, call, type Request } from '../support/script';
import type { Stage } from '../support/stage';

const LINES_PER_ROUND = 40;
const lineAt = (number: number) => `line ${number} `.padEnd(1000, '.');

/**
 * Each round reads another 40 KB, and nothing is compacted. Once the transcript has passed the size, the worker is
 * killed during a model call and started again. Some rounds later the run continues as new.
 */
export async function largeTranscript(stage: Stage): Promise<Finding[]> {
  const [size, rounds] = stage.quick ? [0.4 * MB, 18] : [4 * MB, 140];
  const lines = Array.from({ length: rounds * LINES_PER_ROUND }, (_, index) => lineAt(index + 1));
  writeFileSync(join(stage.workspace, 'large.txt'), lines.join('\n'));
  const ours = await startOurs(stage, {
    agent: { contextWindow: 4_000_000 },
    config: { continueAsNew: { bytes: Math.round(size * 1.25) } },
  });

  const requests: { at: number; size: number }[] = [];
  let restartedAt = 0;
  let final: Request['messages'] = [];
  stage.script = async ({ turn, messages }) => {
    const transcript = JSON.stringify(messages).length;
    requests.push({ at: Date.now(), size: transcript });
    if (!restartedAt && transcript > size) {
      restartedAt = transcript;
      await ours.crashAndRestart();
    }
    final = messages;
    const page = { path: 'large.txt', offset: (turn - 1) * LINES_PER_ROUND + 1, limit: LINES_PER_ROUND };
    return turn > rounds ? ANSWER : { text: `round ${turn}`, ...call('read_file', page) };
  };
  const { id } = await ours.run('root');

  const [, task, ...turns] = final;
  assert.deepEqual([task?.content, turns.length], ['root', 2 * rounds]);
  for (let round = 0; round < rounds; round++) {
    const first = round * LINES_PER_ROUND;
    const page = lines.slice(first, first + LINES_PER_ROUND).map((line, index) => `${first + index + 1}\t${line}`);
    assert.equal(turns[2 * round]?.content, `round ${round + 1}`);
    assert.ok(turns[2 * round + 1]?.content?.startsWith(page.join('\n')), `Round ${round + 1} lost its result.`);
  }

  const chain = await chainOf(stage.client, await latestLink(stage.client, id));
  const { startTime } = await stage.client.workflow.getHandle(id).describe();
  const continuedAt = requests.find(({ at }) => at >= startTime.getTime())?.size ?? 0;
  assert.ok(
    restartedAt && chain.length > 1 && continuedAt > size,
    'The restart or the continue-as-new came too early.',
  );
  return [
    {
      measure: `A transcript of ${bytes(requests.at(-1)?.size ?? 0)}`,
      ours: `kill -9 at ${bytes(restartedAt)}, continue-as-new at ${bytes(continuedAt)}, ${final.length} messages`,
      target: 'the last request holds every message',
      met: true,
    },
    { measure: "The second worker's peak memory", ours: bytes(ours.worker.memory().peak), target: 'none' },
  ];
}
