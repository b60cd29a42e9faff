import assert from 'node:assert/strict';
import { temporal } from '@temporalio/proto';
import { cyberine } from '../../test/support/processes';
import { until } from '../../test/support/wait';
import { ATTRIBUTES, RUN_MEMO, type RunMemo } from '../../workflows/contract/listing';
import { labelPairs } from '../../workflows/contract/run';
import { median, timed, together } from '../support/measure';
import { startOurs } from '../support/ours';
import { type Finding, spread } from '../support/report';
import { ANSWER } from '../support/script';
import type { Stage } from '../support/stage';

const TEAMS = 50;
const TARGET_MS = 2000;

/** Copies what Temporal lists of a real run, with other labels. No worker runs the copies, as that would take long. */
async function copyListing({ client }: Stage, originalId: string, count: number): Promise<void> {
  const { type, taskQueue, memo, typedSearchAttributes } = await client.workflow.getHandle(originalId).describe();
  const ours = typedSearchAttributes.getAll().filter(({ key }) => key.name.startsWith('Cyberine'));
  const namespace = 'default';
  const { COMMAND_TYPE_COMPLETE_WORKFLOW_EXECUTION: commandType } = temporal.api.enums.v1.CommandType;
  let made = 0;
  await together(8, async () => {
    while (made < count) {
      const labels = { team: `team-${made % TEAMS}`, number: `${made++}` };
      await client.workflow.start(type, {
        workflowId: `copy-${labels.number}`,
        taskQueue,
        workflowTaskTimeout: '1 minute',
        memo: { [RUN_MEMO]: { ...(memo?.[RUN_MEMO] as RunMemo), labels } },
        typedSearchAttributes: [...ours, { key: ATTRIBUTES.labels, value: labelPairs(labels) }],
      });
      const poll = () => client.workflowService.pollWorkflowTaskQueue({ namespace, taskQueue: { name: taskQueue } });
      const { taskToken } = await client.withDeadline(Date.now() + 90_000, poll);
      const commands = [{ commandType, completeWorkflowExecutionCommandAttributes: {} }];
      await client.workflowService.respondWorkflowTaskCompleted({ namespace, taskToken, commands });
    }
  });
}

/** Whole commands, with the start of their process. */
export async function listing(stage: Stage): Promise<Finding[]> {
  const count = stage.quick ? 100 : 5000;
  stage.script = () => ANSWER;
  const { run, taskQueue, worker } = await startOurs(stage);
  const { id } = await run('Fix the flaky upload test, and say what made it flaky.');
  await worker.stop();
  await copyListing(stage, id, count - 1);
  const ended = `TaskQueue = '${taskQueue}' AND ExecutionStatus = 'Completed'`;
  await until(async () => (await stage.client.workflow.count(ended)).count === count, 600_000);

  const commands: [string, number][] = [
    ['list', 20],
    ['list --label number=0', 1],
    ['list --status budget_exceeded', 0],
    [`list --limit ${count}`, count],
    ['costs --by team', TEAMS + 1],
  ];
  const findings: Finding[] = [];
  for (const [command, rows] of commands) {
    const args = [...command.split(' '), '--task-queue', taskQueue, '--json'];
    const sample = async () => {
      const output = JSON.parse((await cyberine(args, { env: { TEMPORAL_ADDRESS: stage.address } })).stdout);
      assert.equal((output.groups ?? output).length, rows);
    };
    const times = [await timed(sample), await timed(sample), await timed(sample)];
    const measure = `${command}, among ${count} runs`;
    findings.push({ measure, ours: spread(times, ' ms'), target: '≤ 2 s', met: median(times) <= TARGET_MS });
  }
  return findings;
}
