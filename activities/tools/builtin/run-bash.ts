import { z } from 'zod';
import { MAX_RUNNING } from '../../sandbox/background';
import { capture } from '../../sandbox/capture';
import { defineTool, type ToolContext } from '../tool';
import { describeEnding, inForeground, withNote } from './shell/bash';
import { controlProcess, findProcess, startProcess } from './shell/processes';
import { commandSubjects } from './shell/subjects';

const DEFAULT_SECONDS = 120;
const MAX_SECONDS = 3_600;
const OUTPUT_LIMIT = 16_000;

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

async function run({ command, timeout_seconds, background, process }: z.output<typeof schema>, context: ToolContext) {
  if (process) {
    const seconds = { asked: timeout_seconds, usual: DEFAULT_SECONDS };
    return controlProcess(findProcess(process, context), command.trim(), seconds, context);
  }
  if (context.notToRun) throw new Error(context.notToRun);
  const { confinement, signal } = context;
  await confinement.ready();
  if (background) return startProcess(command, OUTPUT_LIMIT, context);

  const seconds = timeout_seconds ?? DEFAULT_SECONDS;
  const { argv, ...shell } = inForeground(command);
  const ran = await capture(confinement.launch.bind(confinement), argv, {
    ...shell,
    timeoutMs: seconds * 1_000,
    limit: OUTPUT_LIMIT,
    files: confinement.outputs,
    signal,
  });
  if (ran.status === 0) return { content: ran.output || '[No output.]', isError: false };
  const timedOut =
    `Timed out after ${seconds} s and was killed. Run less at once, raise timeout_seconds (up to ${MAX_SECONDS}), ` +
    'or use background.';
  return { content: withNote(ran.output, ran.status === 'timeout' ? timedOut : describeEnding(ran)), isError: true };
}
