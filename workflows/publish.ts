import { workflowInfo } from '@temporalio/workflow';
import { awaitApproval } from './approval';
import { type FinishedWork, type PublishPlan, PUSH_REF, type PushOutcome, reportOf } from './contract/job';
import { uiSummary } from './contract/listing';
import type { Ending } from './contract/run';
import type { Run } from './run';
import { unknownOutcome } from './schedule';

/** Pushes a completed root's work, and opens or updates its pull request. Each step is safe to repeat. */
export async function publish(run: Run): Promise<Ending> {
  const { publish: plan, earlierWork } = run.job;
  if (!plan) return { status: 'completed' };
  run.state.inbox.close();
  const { progress } = run.state;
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

function finishedWork({ task, job, start, pod, state: { progress } }: Run): FinishedWork {
  const { text, result, check, tally } = progress;
  const { key, workspace } = start.terms;
  const { base = '', ref } = workspace.kind === 'checkout' ? workspace : {};
  return {
    runId: workflowInfo().workflowId,
    key,
    base,
    ref,
    checkpoint: pod.placement.checkpoint ?? '',
    task: task,
    report: reportOf(text, result?.value),
    check: check && { ...check, command: job.check ?? '' },
    usage: tally.usage,
    blockedHosts: tally.blockedHosts,
  };
}
