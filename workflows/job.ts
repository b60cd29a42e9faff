import { RESULT_TOOL } from './contract/job';
import { uiSummary } from './contract/listing';
import type { Ending } from './contract/run';
import type { Run } from './run';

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

/** Judges an agent that says it is done. With no ending, it has been told what is left, and goes on. */
export async function review(run: Run): Promise<Ending | undefined> {
  const { progress } = run.state;
  if (progress.result) progress.resultReminders = undefined;
  if (!run.isSteered()) {
    if (run.start.outputSchema && !progress.result) return askForResult(run);
    const ending = await check(run);
    // Steering may have come while the check ran.
    if (ending && (ending.status === 'failed' || !run.isSteered())) return ending;
  }
  // Neither holds for what the agent goes on to do.
  progress.result = undefined;
  if (progress.check?.passed) progress.check = undefined;
  return undefined;
}

function askForResult({ state }: Run): Ending | undefined {
  const reminders = (state.progress.resultReminders = (state.progress.resultReminders ?? 0) + 1);
  if (reminders > MAX_RESULT_REMINDERS)
    return { status: 'failed', error: `The model never gave a valid result through ${RESULT_TOOL}.` };
  state.note('loop', `Only a result that you give through ${RESULT_TOOL} counts. Call it now.`);
  return undefined;
}

async function check(run: Run): Promise<Ending | undefined> {
  const { check: command, recordedEnding } = run.job;
  if (recordedEnding) return recordedEnding;
  if (command === undefined) return { status: 'completed' };

  const { progress } = run.state;
  const { passed, output, blocked } = await runCommand(run, 'runCheck', command);
  progress.check = { passed, output };
  if (passed) return { status: 'completed' };
  if (blocked) return { status: 'failed', error: `The check did not run: ${output}` };
  const failures = (progress.failedChecks = (progress.failedChecks ?? 0) + 1);
  if (failures > MAX_CHECK_RETURNS)
    return { status: 'failed', error: `The check failed ${failures} times: ${command}` };
  const advice = 'Mend the cause without weakening the check, and then say again that you are done.';
  // A cassette keeps the notes about the workspace, so its replay needs no check.
  run.state.note('workspace', `The task is not done, because this check failed: ${command}\n\n${output}\n\n${advice}`);
  return undefined;
}

async function runCommand(run: Run, name: 'runSetup' | 'runCheck', command: string) {
  const title = `${name === 'runSetup' ? 'setup' : 'check'}: ${command}`;
  run.show(title);
  const outcome = await run.pod.callOrFail(name, { command }, uiSummary(title), COMMAND_TIMEOUT_MS);
  if (outcome.checkpoint) run.pod.placement.checkpoint = outcome.checkpoint;
  if (outcome.remade) run.noteMove();
  run.state.noteBlocked(outcome);
  return outcome;
}
