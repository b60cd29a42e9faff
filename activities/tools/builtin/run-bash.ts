import { constants } from 'node:os';
import { z } from 'zod';
import { type BackgroundProcess, MAX_RUNNING } from '../../sandbox/background';
import type { Captured } from '../../sandbox/capture';
import type { CommandAccess } from '../../sandbox/confinement';
import { withNote } from '../../sandbox/output';
import { defineTool, type ToolContext } from '../tool';
import { commandSubjects } from './shell/subjects';

const DEFAULT_SECONDS = 120;
const MAX_SECONDS = 3_600;
const OUTPUT_LIMIT = 16_000;

// The command comes on standard input, because Linux limits one argument to 128 KB.
const READ = 'IFS= read -rd "" __command; exec </dev/null';
/** Whatever inherits it counts as holding the output, wherever its own output goes. */
const HOLD_OUTPUT = 'exec 19>&1';
const KILL_JOBS = `trap '{ kill -KILL $(jobs -p) || :; } 2>/dev/null' EXIT`;
const EVALUATE = 'eval "$__command"';

const LINGER_MS = 1_000;
const SUBSTITUTION_LINGER_MS = 10_000;
/** A background command is watched for this long, so that the model hears at once of one that cannot start. */
const START_MS = 1_000;
const READ_SECONDS = 5;
/** Output comes in bursts, and a model should not spend a round on each line. */
const BURST_MS = 200;

interface Report {
  content: string;
  isError: boolean;
}

const schema = z.strictObject({
  command: z
    .string()
    .min(1)
    .refine((command) => !command.includes('\0'), 'A command cannot hold a NUL character'),
  timeout_seconds: z
    .number()
    .positive()
    .max(MAX_SECONDS)
    .optional()
    .describe(`Default: ${DEFAULT_SECONDS}. A background process has no limit.`),
  background: z
    .boolean()
    .optional()
    .describe(`Keep it running, and give its id. Later commands reach its ports. At most ${MAX_RUNNING} at once.`),
  process: z
    .string()
    .max(100)
    .optional()
    .describe(
      'The id of a background process, such as bg1. command is then one word: read (its new output), ' +
        'wait (for its end, up to timeout_seconds) or stop. Leave it out to run a command.',
    ),
});

export const runBash = defineTool({
  name: 'run_bash',
  description:
    'Run a command in a fresh bash at the root of the workspace, with no input and no editor. Gives stdout and ' +
    'stderr together. Long output is cut, and kept whole in a file. Variables and cd do not carry over, and whatever ' +
    'the command leaves running is killed. Start a server or a watcher with background.',
  schema,
  timeoutMs: (MAX_SECONDS + 30) * 1_000,
  // Whoever may start a command may read and stop it.
  subjects: ({ command, process }, context) =>
    commandSubjects(process ? findProcess(process, context).command.stdin : command),
  async execute(input, context) {
    const { content, isError } = await run(input, context);
    return { content: withNote(content, context.confinement.network?.explain(input.command, content)), isError };
  },
});

export const hasRunBash = (tools: readonly { name: string }[]) => tools.some(({ name }) => name === runBash.name);

async function run(input: z.output<typeof schema>, context: ToolContext): Promise<Report> {
  const { command, timeout_seconds, background, process } = input;
  if (process) return controlProcess(findProcess(process, context), command.trim(), timeout_seconds, context.signal);
  if (context.notToRun) throw new Error(context.notToRun);
  if (background) return startProcess(command, context);

  const seconds = timeout_seconds ?? DEFAULT_SECONDS;
  const timedOut =
    `Timed out after ${seconds} s and was killed. Run less at once, raise timeout_seconds (up to ${MAX_SECONDS}), ` +
    'or use background.';
  const ran = await runInForeground(command, context, { timeoutMs: seconds * 1_000, limit: OUTPUT_LIMIT, timedOut });
  return { ...ran, content: ran.content || '[No output.]' };
}

/** Runs a command to its end. The output of one that fails ends with a note of how, which for a timeout is `timedOut`. */
export async function runInForeground(
  command: string,
  { confinement, signal }: ToolContext,
  { timedOut, ...limits }: { timeoutMs: number; limit: number; timedOut: string },
  access?: CommandAccess,
): Promise<Report> {
  // A process substitution finishes only after the shell has exited, so what is left gets a while for that.
  // The command's own jobs are killed first, so that they do not use that time up.
  const substitutes = command.includes('>(');
  const script = [READ, ...(substitutes ? [HOLD_OUTPUT] : []), KILL_JOBS, confinement.applyExports, EVALUATE].join(
    '; ',
  );
  const lingerMs = substitutes ? SUBSTITUTION_LINGER_MS : LINGER_MS;
  const ran = await confinement.run(['bash', '-c', script], { ...limits, stdin: command, lingerMs, signal }, access);
  if (ran.status === 0) return { content: ran.output, isError: false };
  return { content: withNote(ran.output, ran.status === 'timeout' ? timedOut : describeExit(ran)), isError: true };
}

async function startProcess(command: string, { confinement, position, signal }: ToolContext): Promise<Report> {
  await confinement.ready();
  // The command counts as running for as long as any of its processes does, so `server &` works too.
  const argv = ['bash', '-c', [READ, HOLD_OUTPUT, confinement.applyExports, EVALUATE].join('; ')];
  const wanted = { argv, stdin: command, position, limit: OUTPUT_LIMIT };
  const started = await confinement.background.start(wanted, confinement.launch, signal);
  void started.gone.then(() => confinement.guard?.settle());
  await started.waitFor('end', START_MS, signal);
  const how = `Give run_bash "process": "${started.id}" and the command read, wait or stop.`;
  return report(started, `Started as background process ${started.id}. ${how} ${started.file.describe()}`);
}

function findProcess(id: string, { confinement: { background } }: ToolContext): BackgroundProcess {
  const found = background.find(id);
  if (found) return found;
  const running = background.running.map((each) => each.id).join(', ') || 'none';
  throw new Error(
    `There is no background process ${id}. One that was started before the run moved to another worker is gone. ` +
      `Running now: ${running}. To run a command, leave process out.`,
  );
}

async function controlProcess(
  found: BackgroundProcess,
  action: string,
  seconds: number | undefined,
  signal: AbortSignal,
): Promise<Report> {
  if (action === 'stop' && !found.exit) {
    await found.stop();
    return { content: withNote(found.takeOutput(), `${found.id} is stopped.`), isError: false };
  }
  if (action === 'read') {
    await found.waitFor('output', (seconds ?? READ_SECONDS) * 1_000, signal);
    await found.waitFor('end', BURST_MS, signal);
  } else if (action === 'wait') {
    await found.waitFor('end', (seconds ?? DEFAULT_SECONDS) * 1_000, signal);
    // The count keeps the waits for a long, quiet build from being taken for a model that is stuck.
    return report(found, `${found.id} is still running after wait ${++found.waits}.`);
  } else if (action !== 'stop') {
    throw new Error('With process, the command is read, wait or stop. To run any other, leave process out.');
  }
  return report(found, `${found.id} is still running.`);
}

function report(found: BackgroundProcess, whileRunning: string): Report {
  const { id, exit } = found;
  const output = found.takeOutput();
  if (!exit) return { content: withNote(output, whileRunning), isError: false };
  const content = withNote(output, `${id} has ended. ${describeExit({ ...exit, output })}`);
  return { content, isError: exit.status !== 0 };
}

/** What shells say of a process that a signal has ended. */
const SAID_OF: Partial<Record<NodeJS.Signals, string>> = {
  SIGHUP: 'Hangup',
  SIGILL: 'Illegal instruction',
  SIGABRT: 'Abort',
  SIGBUS: 'Bus error',
  SIGFPE: 'Floating',
  SIGKILL: 'Killed',
  SIGSEGV: 'Segmentation fault',
  SIGTERM: 'Terminated',
};

/** Programs exit with codes over 128 of their own accord too, so a signal is named only if a shell saw it. */
function describeExit({ status, output, remark, outOfMemory }: Captured): string {
  if (outOfMemory) return `${typeof status === 'number' ? `Exit code ${status}` : 'Killed'}. ${outOfMemory}`;
  if (typeof status !== 'number') return 'Killed by a signal.';
  const said = `${output.slice(-2_000)}\n${remark}`;
  const signal = Object.entries(SAID_OF).find(
    ([name, words]) => constants.signals[name as NodeJS.Signals] === status - 128 && said.includes(words),
  );
  return signal ? `Exit code ${status}: signal ${signal[0]}.` : `Exit code ${status}.`;
}
