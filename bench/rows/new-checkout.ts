import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { median } from '../support/measure';
import { completed, startOurs } from '../support/ours';
import { type Finding, spread } from '../support/report';
import { ANSWER, call } from '../support/script';
import type { Stage } from '../support/stage';

/** Without the flag, npm would run this repository's `prepare`, which builds the sources and so must run for each commit. */
const SETUP = 'npm ci --ignore-scripts';
/** The worker removes both checkouts in the background, which must not slow the next sample. */
const CLEAN_UP_MS = 3000;

/** The time of the activity `checkCommit` on this repository, after an edit of one file, with a check that takes none. */
export async function newCheckout(stage: Stage): Promise<Finding[]> {
  const repo = join(stage.workspace, 'checked');
  execFileSync('git', ['clone', '--quiet', '--no-hardlinks', join(__dirname, '../..'), repo]);
  stage.script = ({ turn }) => (turn === 1 ? call('write_file', { path: 'docs/note.md', content: 'New.' }) : ANSWER);
  // The sandbox would withhold the user's npm cache and a mirror's credentials.
  const ours = await startOurs(stage, { config: { workspaceRoots: [repo], sandbox: 'off' } });
  const input = {
    task: 'Edit.',
    workspace: { repo },
    setup: SETUP,
    check: 'test -d node_modules/zod -a -f docs/note.md',
  };

  async function secondsToCheck(): Promise<number> {
    const run = await ours.runs.start(ours.agentId, input);
    await completed(run);
    const events = (await stage.client.workflow.getHandle(run.id).fetchHistory()).events ?? [];
    const from = events.find((it) => it.activityTaskScheduledEventAttributes?.activityType?.name === 'checkCommit');
    const to = events.find(
      (it) => Number(it.activityTaskCompletedEventAttributes?.scheduledEventId) === Number(from?.eventId),
    );
    assert.ok(from && to, 'The run had no check in a new checkout.');
    const seconds = ({ eventTime }: typeof from) => Number(eventTime?.seconds) + Number(eventTime?.nanos) / 1e9;
    await sleep(CLEAN_UP_MS);
    return seconds(to) - seconds(from);
  }

  const samples: number[] = [];
  while (samples.length < (stage.quick ? 1 : 5)) samples.push(await secondsToCheck());
  return [
    {
      measure: `The new checkout of a check, with \`${SETUP}\` from the cache`,
      ours: spread(samples, ' s'),
      target: '≤ 3 s',
      met: median(samples) <= 3,
    },
  ];
}
