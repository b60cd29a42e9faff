// What follows when an agent says that it is done: look, check and review. A step that gives no ending has told the
// model what is left, and the loop goes on. Each does so a bounded number of times.
import { workflowInfo } from '@temporalio/workflow';
import { knows } from './capabilities';
import { BLOCKED_TOOL, type CommandOutcome, type Look, RESULT_TOOL } from './contract/job';
import { LIMITS } from './contract/limits';
import { followUpCommand, reviewerRef } from './contract/names';
import type { CheckResult, Ending } from './contract/run';
import { delegate } from './delegation';
import { finishedWork, lookAt, runCommand, setUp, workOf } from './job';
import { monitor } from './monitor';
import type { Run } from './run';
import { clip } from './support/text';

/** How often each step may send the model back. */
const MAX_RETURNS = { result: 2, look: 3, check: 3, review: 2 };
/** Each may hold a check's output, and all go with the run when it continues as new. */
const REMEMBERED_COMMITS = 12;
const COMPLETED: Ending = { status: 'completed' };
/** Only the last answer reaches the user and the pull request. */
const AGAIN = 'and then give your whole report again';

export async function judge(run: Run): Promise<Ending | undefined> {
  const { progress } = run;
  if (progress.result) progress.resultReminders = undefined;
  if (!run.isSteered()) {
    if (progress.blocked !== undefined) return gaveUp(run, progress.blocked);
    if (run.start.outputSchema && !progress.result && knows('jobs')) return askForResult(run);
    const ending = run.job.recordedEnding ?? (await (run.inspects ? inspect(run) : checkInPlace(run)));
    // Steering may have come meanwhile.
    if (ending && (ending.status === 'failed' || !run.isSteered())) return ending;
  }
  // The agent goes on working, so its answer, a check that has passed and a review's approval are out of date.
  progress.result = progress.blocked = undefined;
  if (progress.check?.passed) progress.check = undefined;
  if (progress.inspection?.findings?.length === 0) progress.inspection.findings = undefined;
  return undefined;
}

function gaveUp({ progress }: Run, reason: string): Ending {
  progress.result = undefined;
  const answer = followUpCommand(workflowInfo().workflowId, 'YOUR ANSWER');
  return failed(`The agent is blocked: ${clip(reason, LIMITS.errorText)}\nIts work is kept. To answer: ${answer}`);
}

function askForResult(run: Run): Ending | undefined {
  const reminders = (run.progress.resultReminders = (run.progress.resultReminders ?? 0) + 1);
  if (reminders > MAX_RETURNS.result) return failed(`The model never gave a valid result through ${RESULT_TOOL}.`);
  run.note('loop', `Only a result that you give through ${RESULT_TOOL} counts. Call it now.`);
  return undefined;
}

/** For a folder or a scratch workspace, which nobody will clone. */
async function checkInPlace(run: Run): Promise<Ending | undefined> {
  const command = run.job.check;
  if (command === undefined) return COMPLETED;
  // The setup has passed long ago, unless a workflow task of 3c65ac1 skipped it.
  const failedSetup = await setUp(run);
  if (failedSetup) return failedSetup;
  const { passed, output, blocked } = await runCommand(run, 'runCheck', { command }, 'check');
  monitor()?.checked(passed);
  run.progress.check = { passed, output };
  if (passed) return COMPLETED;
  return blocked ? failed(`The check did not run: ${output}`) : afterFailure(run, command, output);
}

async function inspect(run: Run): Promise<Ending | undefined> {
  const { workspace } = run.start.terms;
  const hadProcesses = run.progress.processes !== undefined;
  // They could write after the look, and where commands share a network, the check would reach them.
  await run.stopProcesses();
  const look = await lookAt(run, (workspace.kind === 'checkout' && workspace.repo) || '', finishedWork(run));
  recordOf(run, look.commit);

  let ending = raiseConcerns(run, look);
  if (ending === COMPLETED) ending = await checkCommit(run, look);
  if (ending === COMPLETED && !run.isSteered()) ending = await review(run, look);
  if (hadProcesses) run.note('workspace', 'Your background processes were stopped when you said that you were done.');
  return ending;
}

function raiseConcerns(run: Run, { concerns }: Look): Ending | undefined {
  const { told = [] } = run.progress;
  const untold = concerns.filter(({ text }) => !told.includes(text));
  if (untold.length > 0 && mayReturn(run, 'look')) {
    run.progress.told = [...told, ...untold.map(({ text }) => text)];
    const found = listed(untold.map(({ text, advice }) => `${text} ${advice}`));
    run.note('workspace', `Your work was looked at as commits.\n\n${found}\n\nMend what is not meant, ${AGAIN}.`);
    return undefined;
  }
  const grave = concerns.filter(({ weight }) => weight === 'never').map(({ text }) => text);
  if (grave.length === 0) return COMPLETED;
  const mend = followUpCommand(workflowInfo().workflowId, 'WHAT TO DO');
  return failed(`The work cannot be published. ${clip(grave.join(' '), LIMITS.errorText)}\nIt is kept. Go on: ${mend}`);
}

async function checkCommit(run: Run, { commit, checkFiles, withOldCheckFiles }: Look): Promise<Ending | undefined> {
  const { progress } = run;
  const command = run.job.check;
  if (command === undefined) return COMPLETED;
  const checkOnce = async (id: string, step: string): Promise<CommandOutcome> =>
    (recordOf(run, id).check ??= await runCommand(run, 'checkCommit', { command, commit: id }, step));

  const isNew = !recordOf(run, commit).check;
  const { passed, output, blocked, setupOfStart } = await checkOnce(commit, `check ${commit.slice(0, 7)}`);
  if (isNew) monitor()?.checked(passed);
  // A pass counts only once it is known what it relies on.
  const old = passed && withOldCheckFiles && (await checkOnce(withOldCheckFiles, 'check with the old check files'));
  progress.check = { passed, output, reliesOn: old && !old.passed ? checkFiles : undefined };
  const inspection = Object.assign(progress.inspection ?? {}, { checked: commit, setupOfStart });
  if (blocked) return failed(`The check did not run: ${output}`);
  if (passed) return COMPLETED;

  const atStart = progress.inspection?.checkAtStart ?? (await checkOnce(finishedWork(run).base, 'check the start'));
  Object.assign(inspection, { checkAtStart: { passed: atStart.passed, output: atStart.output } });
  const record = recordOf(run, commit);
  if (record.failed) return checkHasFailed(run, `The check failed, and the model left its work as it was: ${command}`);
  record.failed = true;
  return afterFailure(run, command, `${output}\n\n${IN_NEW_CHECKOUT} ${describeStart(atStart, output)}`);
}

const IN_NEW_CHECKOUT =
  'It ran after the setup in a new checkout of your commit, which has none of your ignored files, /tmp, home folder ' +
  'or processes. Work that you leave unchanged is not checked again, and fails the run.';

function describeStart(atStart: CheckResult, output: string): string {
  if (atStart.passed) return 'The check passes on the starting commit, so the cause is in your changes.';
  const how = atStart.output === output ? ', with the same output.' : `:\n\n${clip(atStart.output, LIMITS.errorText)}`;
  return `The check fails on the starting commit too${how}`;
}

function afterFailure(run: Run, command: string, output: string): Ending | undefined {
  const failures = (run.progress.failedChecks = (run.progress.failedChecks ?? 0) + 1);
  if (failures > MAX_RETURNS.check) return checkHasFailed(run, `The check failed ${failures} times: ${command}`);
  const wayOut = run.job.mayBlock ? ` If it cannot pass honestly, call ${BLOCKED_TOOL}.` : '';
  const advice = `Mend the cause without weakening the check, ${AGAIN}.${wayOut}`;
  // A cassette keeps the notes about the workspace, so its replay needs no check.
  run.note('workspace', `The task is not done, because this check failed: ${command}\n\n${output}\n\n${advice}`);
  return undefined;
}

function checkHasFailed({ progress }: Run, what: string): Ending {
  const atStart = progress.inspection?.checkAtStart;
  if (!atStart) return failed(what);
  const goOn = followUpCommand(workflowInfo().workflowId, 'WHAT TO DO');
  return failed(
    atStart.passed
      ? `${what}\nIt passes on the starting commit. The work is kept. Go on: ${goOn}`
      : `${what}\nIt fails on the starting commit too. The work is kept. If the check or the setup is at fault, ` +
          `go on with another: ${goOn} --check COMMAND`,
  );
}

async function review(run: Run, { commit, changedFiles }: Look): Promise<Ending | undefined> {
  const agent = run.job.review;
  if (agent === undefined || changedFiles === 0) return COMPLETED;
  const record = recordOf(run, commit);
  const verdict = record.findings ? undefined : await askReviewer(run, agent, commit);
  const findings = (record.findings ??= verdict?.findings);
  Object.assign(run.progress.inspection ?? {}, { findings });
  if (!verdict?.finished || verdict.findings.length === 0 || !mayReturn(run, 'review')) return COMPLETED;
  const advice = `Mend what is right, say why you leave the rest, ${AGAIN}.`;
  run.note('workspace', `A reviewer has read your diff, and found:\n\n${listed(verdict.findings)}\n\n${advice}`);
  return undefined;
}

/** A review that does not finish has not approved, so that stands as its finding. */
async function askReviewer(run: Run, agent: string, commit: string) {
  const work = { ...workOf(finishedWork(run)), since: run.progress.since ?? run.job.since };
  const plan = await run.pod.callOrFail('planReview', { agent, work, commit }, 'prepare the review');
  let verdict = { findings: [] as string[], finished: false };
  const settle = (content: string, isError: boolean) => {
    const unfinished = { findings: [`It did not finish. ${clip(content, LIMITS.errorText)}`] };
    verdict = { ...(isError ? unfinished : (JSON.parse(content) as typeof unfinished)), finished: !isError };
    return Promise.resolve();
  };
  const ref = reviewerRef(run.progress.turn);
  await delegate(run, [{ call: { ref, settle, refuse: (reason) => settle(reason, true) }, plan }]);
  return verdict;
}

function recordOf({ progress }: Run, commit: string) {
  const { commits = [] } = progress;
  const record = commits.find((each) => each.commit === commit) ?? { commit };
  progress.commits = [...commits.filter((each) => each !== record), record].slice(-REMEMBERED_COMMITS);
  return record;
}

function mayReturn({ progress }: Run, step: 'look' | 'review'): boolean {
  const returns = (progress.returns ??= {});
  return (returns[step] = (returns[step] ?? 0) + 1) <= MAX_RETURNS[step];
}

const failed = (error: string): Ending => ({ status: 'failed', error });
const listed = (items: string[]) => items.map((item) => `- ${item}`).join('\n');
