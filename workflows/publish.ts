// What follows a root's completed work: the push, a join with a branch that has moved meanwhile, and the pull request.
import { knows } from './capabilities';
import {
  type FinishedWork,
  JOIN_TASK,
  type PublishPlan,
  PUSH_REF,
  type PushInput,
  type PushOutcome,
  unpublished,
} from './contract/job';
import { LIMITS } from './contract/limits';
import { uiSummary } from './contract/listing';
import { followUpCommand, pastable } from './contract/names';
import type { Ending } from './contract/run';
import { finishedWork, lookAt, runCommand, workOf } from './job';
import { monitor } from './monitor';
import type { Run } from './run';
import { unknownOutcome } from './schedule';
import { clip } from './support/text';
import { awaitApproval } from './tool-calls';

/** Of follow-ups that race for one branch, one wins each round. */
const MAX_JOINS = 12;

/** Each step is safe to repeat. */
export async function publish(run: Run): Promise<Ending> {
  const { publish: planned, earlierWork } = run.job;
  if (!planned) return { status: 'completed' };
  run.inbox.close();
  const { progress } = run;
  progress.stoppedBy = 'publishing';
  if (earlierWork && run.inspects) await lookAt(run, planned.repo, earlierWork);
  if (earlierWork?.check) {
    const { command, ...check } = earlierWork.check;
    progress.check = check;
  }
  const finished = earlierWork ?? finishedWork(run);
  let work: FinishedWork = { ...finished, inspection: progress.inspection, since: progress.since ?? finished.since };
  let plan = planned;

  let pushed = await push(run, plan, work, 'pushBranch');
  for (let joins = 0; pushed.kind === 'refused' && pushed.moved && joins < MAX_JOINS && knows('sync'); joins++) {
    const joined = await join(run, plan, work);
    if ('error' in joined) {
      progress.stoppedBy = 'movedBranch';
      const advice = `The work is kept. A follow-up gets both: ${followUpCommand(work.runId, JOIN_TASK)}`;
      return { status: 'failed', error: `${pushed.error} ${joined.error}\n${advice}` };
    }
    ({ plan, work } = joined);
    pushed = await push(run, plan, work, 'pushJoin');
  }
  if (pushed.kind === 'refused') {
    const advice = `The work is kept, and "cyberine publish ${pastable(work.runId)}" tries again.`;
    return { status: 'failed', error: `${pushed.error}\n${advice}` };
  }

  const { branch, previous, pullRequest } = plan;
  const commit = pushed.kind === 'pushed' ? pushed.commit : plan.merged ? undefined : previous?.commit;
  const asksForRequest = pullRequest && (pushed.kind === 'pushed' || !previous?.pullRequestUrl);
  if (commit === undefined || (pushed.kind === 'unchanged' && !asksForRequest && !earlierWork)) {
    progress.notPublished = 'Nothing was published, because the run made no changes.';
    // The same commit may have a new verdict, as from another check or a second review.
    if (pullRequest && commit && commit === work.inspection?.commit)
      await run.pod.callOrFail('openPullRequest', { plan, work, onlyUpdate: true }, 'update the pull request');
  } else {
    progress.published = { branch, commit, pullRequestUrl: previous?.pullRequestUrl };
    if (asksForRequest) {
      run.show('opening the pull request');
      // An older release reads this input for what the checkpoint holds of the branch, which is nothing of a join.
      if (plan !== planned && previous) plan = { ...plan, previous: { ...previous, commit: work.base } };
      const { url, notice } = await run.pod.callOrFail('openPullRequest', { plan, work }, 'open the pull request');
      progress.published = { ...progress.published, pullRequestUrl: url, notice };
    }
  }
  progress.stoppedBy = undefined;
  return { status: 'completed' };
}

async function push(
  run: Run,
  plan: PublishPlan,
  work: FinishedWork,
  activity: 'pushBranch' | 'pushJoin',
): Promise<Exclude<PushOutcome, { kind: 'ask' }>> {
  if (plan.merged && work.inspection?.changedFiles === 0 && knows('sync')) return { kind: 'unchanged' };
  const title = `publish to ${plan.branch}`;
  for (let decision; ;) {
    run.show(title);
    const input: PushInput = { plan, work: workOf(work), commit: work.inspection?.commit, decision };
    const outcome: PushOutcome = await run.pod.callOrFail(activity, input, uiSummary(title));
    switch (outcome.kind) {
      case 'ask':
        decision = await awaitApproval(run, PUSH_REF, `${title}: ${outcome.subject}`, outcome);
        if (!decision.allow) run.progress.stoppedBy = undefined;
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

/** Puts the work on the branch as it is now, and looks at and checks the commit that comes of it. */
async function join(run: Run, earlierPlan: PublishPlan, earlier: FinishedWork) {
  const { progress, pod } = run;
  const title = `join with ${earlierPlan.branch}`;
  run.show(title);
  const input = { plan: earlierPlan, work: workOf(earlier), commit: earlier.inspection?.commit };
  const joined = await pod.callOrFail('joinBranch', input, uiSummary(title));
  if (joined.kind === 'conflict') return { error: `The work conflicts with theirs in ${joined.files}.` };

  const { commit, since, ref, previous, merged } = joined;
  const plan = { ...earlierPlan, previous, merged };
  const earlierTasks = merged ? unpublished(earlier.earlierTasks) : earlier.earlierTasks;
  const work = { ...earlier, commit, since, ref, earlierTasks };
  const look = await lookAt(run, plan.repo, work, plan);
  if (work.check) {
    const { command } = work.check;
    // A run that only publishes has had no need of files until here.
    if (run.job.earlierWork) Object.assign(pod.placement, { checkpoint: work.checkpoint, setup: work.setup });
    const check = (id: string, step: string) => runCommand(run, 'checkCommit', { command, commit: id }, step);
    const { passed, output, setupOfStart } = await check(commit, `check ${commit.slice(0, 7)}`);
    monitor()?.checked(passed);
    const old =
      passed && look.withOldCheckFiles && (await check(look.withOldCheckFiles, 'check with the old check files'));
    progress.check = { passed, output, reliesOn: old && !old.passed ? look.checkFiles : undefined };
    work.check = { ...progress.check, command };
    Object.assign(progress.inspection ?? {}, { checked: commit, setupOfStart });
    if (!passed && work.unfinished === undefined)
      return {
        error: `Joined with theirs, the work fails the check: ${command}\n${clip(output, LIMITS.errorText / 2)}`,
      };
  }
  return { plan, work: { ...work, inspection: progress.inspection, since: look.since } };
}
