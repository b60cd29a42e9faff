// What a root does around its loop: the setup before it, the check when the model is done, and publishing after it.
import { workflowInfo } from '@temporalio/workflow';
import { knows } from './capabilities';
import { type FinishedWork, type PublishPlan, PUSH_REF, type PushOutcome, reportOf, RESULT_TOOL } from './contract/job';
import { uiSummary } from './contract/listing';
import type { Ending } from './contract/run';
import type { Run } from './run';
import { unknownOutcome } from './schedule';
import { awaitApproval } from './tool-calls';

const COMMAND_TIMEOUT_MS = 3_600_000;
/** How often a failing check goes back to the model. */
const MAX_CHECK_RETURNS = 3;
const MAX_RESULT_REMINDERS = 2;

/** Gives an ending if the setup fails. From then on, the pod repeats it on every checkout that it makes anew. */
export async function setUp(run: Run): Promise<Ending | undefined> {
  const command = run.job.setup;
  if (command === undefined || run.pod.placement.setup !== undefined) return undefined;
  const { passed, output } = await runCommand(run, 'runSetup', command);
  if (!passed) return { status: 'failed', error: `The setup failed: ${command}\n${output}` };
  run.pod.placement.setup = command;
  return undefined;
}

/** Judges an agent that says it is done. If there is no ending, the agent has been told what is left, and goes on. */
export async function review(run: Run): Promise<Ending | undefined> {
  const { progress } = run;
  if (progress.result) progress.resultReminders = undefined;
  if (!run.isSteered()) {
    if (run.start.outputSchema && !progress.result && knows('jobs')) return askForResult(run);
    const ending = await check(run);
    // Steering may have come while the check ran.
    if (ending && (ending.status === 'failed' || !run.isSteered())) return ending;
  }
  // The agent goes on working, so its result and a check that has passed are out of date.
  progress.result = undefined;
  if (progress.check?.passed) progress.check = undefined;
  return undefined;
}

function askForResult(run: Run): Ending | undefined {
  const reminders = (run.progress.resultReminders = (run.progress.resultReminders ?? 0) + 1);
  if (reminders > MAX_RESULT_REMINDERS)
    return { status: 'failed', error: `The model never gave a valid result through ${RESULT_TOOL}.` };
  run.note('loop', `Only a result that you give through ${RESULT_TOOL} counts. Call it now.`);
  return undefined;
}

async function check(run: Run): Promise<Ending | undefined> {
  const { check: command, recordedEnding } = run.job;
  if (recordedEnding) return recordedEnding;
  if (command === undefined) return { status: 'completed' };

  // The setup has passed long ago, unless a workflow task of 3c65ac1 skipped it.
  const failedSetup = await setUp(run);
  if (failedSetup) return failedSetup;
  const { progress } = run;
  const { passed, output, blocked } = await runCommand(run, 'runCheck', command);
  progress.check = { passed, output };
  if (passed) return { status: 'completed' };
  if (blocked) return { status: 'failed', error: `The check did not run: ${output}` };
  const failures = (progress.failedChecks = (progress.failedChecks ?? 0) + 1);
  if (failures > MAX_CHECK_RETURNS)
    return { status: 'failed', error: `The check failed ${failures} times: ${command}` };
  const advice = 'Mend the cause without weakening the check, and then say again that you are done.';
  // A cassette keeps the notes about the workspace, so its replay needs no check.
  run.note('workspace', `The task is not done, because this check failed: ${command}\n\n${output}\n\n${advice}`);
  return undefined;
}

async function runCommand(run: Run, name: 'runSetup' | 'runCheck', command: string) {
  const title = `${name === 'runSetup' ? 'setup' : 'check'}: ${command}`;
  run.show(title);
  const outcome = await run.pod.callOrFail(name, { command }, uiSummary(title), COMMAND_TIMEOUT_MS);
  run.noteEffects(outcome);
  return outcome;
}

/** Pushes a completed root's work, and opens or updates its pull request. Each step is safe to repeat. */
export async function publish(run: Run): Promise<Ending> {
  const { publish: plan, earlierWork } = run.job;
  if (!plan) return { status: 'completed' };
  run.inbox.close();
  const { progress } = run;
  const work = earlierWork ?? finishedWork(run);

  const pushed = await push(run, plan, work);
  if (pushed.kind === 'refused') {
    return {
      status: 'failed',
      error: `${pushed.error}\nThe work is kept, and "cyberine publish ${work.runId}" tries again.`,
    };
  }
  const { branch, previous, pullRequest } = plan;
  const commit = pushed.kind === 'pushed' ? pushed.commit : previous?.commit;
  const asksForRequest = pullRequest && (pushed.kind === 'pushed' || !previous?.pullRequestUrl);
  if (commit === undefined || (pushed.kind === 'unchanged' && !asksForRequest && !earlierWork)) {
    progress.notPublished = 'Nothing was published, because the run made no changes.';
    return { status: 'completed' };
  }

  progress.published = { ...previous, branch, commit };
  if (asksForRequest) {
    run.show('opening the pull request');
    const { url } = await run.pod.callOrFail('openPullRequest', { plan, work }, 'open the pull request');
    progress.published.pullRequestUrl = url;
  }
  return { status: 'completed' };
}

async function push(
  run: Run,
  plan: PublishPlan,
  { key, base, checkpoint, task }: FinishedWork,
): Promise<Exclude<PushOutcome, { kind: 'ask' }>> {
  const title = `publish to ${plan.branch}`;
  for (let decision; ;) {
    run.show(title);
    const outcome: PushOutcome = await run.pod.callOrFail(
      'pushBranch',
      { plan, work: { key, base, checkpoint, task }, decision },
      uiSummary(title),
    );
    switch (outcome.kind) {
      case 'ask':
        decision = await awaitApproval(run, PUSH_REF, `${title}: ${outcome.subject}`, outcome);
        break;
      case 'pushed':
      case 'unchanged':
      case 'refused':
        return outcome;
      default:
        throw unknownOutcome(outcome);
    }
  }
}

function finishedWork({ task, job, start, pod, progress }: Run): FinishedWork {
  const { text, result, check, tally } = progress;
  const { key, workspace } = start.terms;
  const { base = '', ref } = workspace.kind === 'checkout' ? workspace : {};
  return {
    runId: workflowInfo().workflowId,
    key,
    base,
    ref,
    checkpoint: pod.placement.checkpoint ?? '',
    task,
    report: reportOf(text, result?.value),
    check: check && { ...check, command: job.check ?? '' },
    usage: tally.usage,
    blockedHosts: tally.blockedHosts,
  };
}

/** A workflow task of 3c65ac1 ends the loop with no regard for the job. Such a run must not pass for completed. */
export function unfinishedJob({ job, start, progress }: Run): Ending | undefined {
  const skipped =
    (start.outputSchema && !progress.result && knows('jobs') && 'asking for the result') ||
    (job.check !== undefined && !progress.check?.passed && 'the check') ||
    (job.publish && !progress.published && !progress.notPublished && 'publishing');
  if (!skipped) return undefined;
  return { status: 'failed', error: `A worker of an older release ended the run without ${skipped}. Follow it up.` };
}
