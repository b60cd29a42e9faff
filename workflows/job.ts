// The setup before a root's loop, and the steps that `verdict.ts` and `publish.ts` share after it.
import { workflowInfo } from '@temporalio/workflow';
import { knows } from './capabilities';
import { type FinishedWork, inspectionAfter, type Look, reportOf, type Work } from './contract/job';
import { uiSummary } from './contract/listing';
import type { Ending } from './contract/run';
import type { Run } from './run';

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
export async function lookAt(run: Run, repo: string, finished: FinishedWork, plan = run.job.publish): Promise<Look> {
  const { progress, job } = run;
  const { check, inspection } = finished;
  const command = job.check ?? check?.command;
  const input = {
    repo,
    work: workOf(finished),
    plan,
    commit: finished.commit,
    check: command === undefined ? undefined : { command, files: job.checkFiles },
    earlier: progress.commits?.map(({ commit }) => commit) ?? (inspection ? [inspection.commit] : []),
  };
  run.show('looking at the commits');
  const look = await run.pod.callOrFail('lookAtWork', input, 'look at the commits');
  progress.since = look.since;
  progress.inspection = inspectionAfter(look, finished, job.earlierWork !== undefined);
  return look;
}

export function workOf({ key, base, ref, checkpoint, task, earlierTasks, since }: FinishedWork): Work {
  return { key, base, ref, checkpoint, task, earlierTasks, since };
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
