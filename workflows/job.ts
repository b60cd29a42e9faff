// What a root does around its loop: the setup before it, and publishing after it. `verdict.ts` has what lies between.
import { workflowInfo } from '@temporalio/workflow';
import { knows } from './capabilities';
import {
  type FinishedWork,
  inspectionAfter,
  type PublishPlan,
  PUSH_REF,
  type PushOutcome,
  reportOf,
  type Look,
  type Work,
} from './contract/job';
import { uiSummary } from './contract/listing';
import { pastable } from './contract/names';
import type { Ending } from './contract/run';
import type { Run } from './run';
import { unknownOutcome } from './schedule';
import { awaitApproval } from './tool-calls';

const HOUR_MS = 3_600_000;
/** A new checkout may need several tries at its setup before the check. */
const TIMEOUTS_MS = { runSetup: HOUR_MS, runCheck: HOUR_MS, checkCommit: 4 * HOUR_MS };

/** Gives an ending if the setup fails. From then on, the pod repeats it on every checkout that it makes anew. */
export async function setUp(run: Run): Promise<Ending | undefined> {
  const command = run.job.setup;
  if (command === undefined || run.pod.placement.setup !== undefined) return undefined;
  const { passed, output, notice } = await runCommand(run, 'runSetup', { command }, 'setup');
  if (!passed) return { status: 'failed', error: `The setup failed: ${command}\n${output}` };
  run.pod.placement.setup = command;
  if (notice && knows('verdicts')) run.note('workspace', notice);
  return undefined;
}

export async function runCommand(
  run: Run,
  name: 'runSetup' | 'runCheck' | 'checkCommit',
  input: { command: string; commit?: string },
  step: string,
) {
  const title = `${step}: ${input.command}`;
  run.show(title);
  const outcome = await run.pod.callOrFail(name, input, uiSummary(title), TIMEOUTS_MS[name]);
  run.noteEffects(outcome);
  return outcome;
}

/** Has the work made into commits, and notes what they hold. */
export async function lookAt(run: Run, repo: string, finished: FinishedWork): Promise<Look> {
  const { progress, job } = run;
  const { check, inspection } = finished;
  const command = job.check ?? check?.command;
  const input = {
    repo,
    work: workOf(finished),
    plan: job.publish,
    check: command === undefined ? undefined : { command, files: job.checkFiles },
    earlier: progress.commits?.map(({ commit }) => commit) ?? (inspection ? [inspection.commit] : []),
  };
  run.show('looking at the commits');
  const look = await run.pod.callOrFail('lookAtWork', input, 'look at the commits');
  progress.inspection = inspectionAfter(look, finished, job.earlierWork !== undefined);
  return look;
}

/** Pushes a completed root's work, and opens or updates its pull request. Each step is safe to repeat. */
export async function publish(run: Run): Promise<Ending> {
  const { publish: plan, earlierWork } = run.job;
  if (!plan) return { status: 'completed' };
  run.inbox.close();
  const { progress } = run;
  if (earlierWork && run.inspects) await lookAt(run, plan.repo, earlierWork);
  if (earlierWork?.check) {
    const { command, ...check } = earlierWork.check;
    progress.check = check;
  }
  const work = { ...(earlierWork ?? finishedWork(run)), inspection: progress.inspection };

  const pushed = await push(run, plan, work);
  if (pushed.kind === 'refused') {
    return {
      status: 'failed',
      error: `${pushed.error}\nThe work is kept, and "cyberine publish ${pastable(work.runId)}" tries again.`,
    };
  }
  const { branch, previous, pullRequest } = plan;
  const commit = pushed.kind === 'pushed' ? pushed.commit : previous?.commit;
  const asksForRequest = pullRequest && (pushed.kind === 'pushed' || !previous?.pullRequestUrl);
  if (commit === undefined || (pushed.kind === 'unchanged' && !asksForRequest && !earlierWork)) {
    progress.notPublished = 'Nothing was published, because the run made no changes.';
    // The same commit may have a new verdict, as from another check or a second review.
    if (pullRequest && commit && commit === work.inspection?.commit)
      await run.pod.callOrFail('openPullRequest', { plan, work, onlyUpdate: true }, 'update the pull request');
    return { status: 'completed' };
  }

  progress.published = { branch, commit, pullRequestUrl: previous?.pullRequestUrl };
  if (asksForRequest) {
    run.show('opening the pull request');
    const { url, notice } = await run.pod.callOrFail('openPullRequest', { plan, work }, 'open the pull request');
    progress.published = { ...progress.published, pullRequestUrl: url, notice };
  }
  return { status: 'completed' };
}

async function push(run: Run, plan: PublishPlan, work: FinishedWork): Promise<Exclude<PushOutcome, { kind: 'ask' }>> {
  const title = `publish to ${plan.branch}`;
  for (let decision; ;) {
    run.show(title);
    const outcome: PushOutcome = await run.pod.callOrFail(
      'pushBranch',
      { plan, work: workOf(work), commit: work.inspection?.commit, decision },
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

export function workOf({ key, base, checkpoint, task, earlierTasks, since }: FinishedWork): Work {
  return { key, base, checkpoint, task, earlierTasks, since };
}

export function finishedWork({ task, job, start, pod, progress }: Run): FinishedWork {
  const { text, result, check, inspection, tally } = progress;
  const { key, workspace } = start.terms;
  const { base = '', ref } = workspace.kind === 'checkout' ? workspace : {};
  return {
    runId: workflowInfo().workflowId,
    key,
    base,
    ref,
    checkpoint: pod.placement.checkpoint ?? '',
    task,
    earlierTasks: job.earlierTasks,
    since: job.since,
    askedBy: job.askedBy,
    report: reportOf(text, result?.value),
    check: check && { ...check, command: job.check ?? '' },
    inspection,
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
