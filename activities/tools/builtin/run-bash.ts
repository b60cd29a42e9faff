import { constants } from 'node:os';
import { z } from 'zod';
import { capture, type Captured } from '../../sandbox/capture';
import { defineTool } from '../tool';
import { OUTPUT_BUDGET } from './files/page';
import { commandSubjects } from './shell/subjects';

const DEFAULT_SECONDS = 120;
const MAX_SECONDS = 3_600;

// The command comes on standard input, because Linux limits one argument to 128 KB.
const EVALUATE = 'IFS= read -rd "" __command; exec </dev/null; eval "$__command"';

export const runBash = defineTool({
  name: 'run_bash',
  description:
    'Run a command in a fresh bash at the root of the workspace, with no input. Gives stdout and stderr together. ' +
    'Variables and cd do not carry over. Background processes are killed when the command ends, ' +
    'so start a server and use it in one command.',
  schema: z.strictObject({
    command: z
      .string()
      .min(1)
      .refine((command) => !command.includes('\0'), 'A command cannot hold a NUL character'),
    timeout_seconds: z.number().positive().max(MAX_SECONDS).optional().describe(`Default: ${DEFAULT_SECONDS}.`),
  }),
  timeoutMs: (MAX_SECONDS + 30) * 1_000,
  subjects: ({ command }) => commandSubjects(command),
  async execute({ command, timeout_seconds = DEFAULT_SECONDS }, { confinement, signal }) {
    const { output, status } = await capture(confinement.launch.bind(confinement), ['bash', '-c', EVALUATE], {
      stdin: command,
      timeoutMs: timeout_seconds * 1_000,
      limit: OUTPUT_BUDGET,
      advice: 'To see them, send the output to a file and read or search that.',
      signal,
    });
    if (status === 0) return output || '[No output.]';
    const separator = output === '' || output.endsWith('\n') ? '' : '\n';
    return { content: `${output}${separator}[${ending(status, timeout_seconds)}]`, isError: true };
  },
});

function ending(status: Captured['status'], seconds: number): string {
  if (status === 'killed') return 'Killed by a signal.';
  if (status === 'timeout') {
    return `Timed out after ${seconds} s and was killed. Run less at once, or raise timeout_seconds (up to ${MAX_SECONDS}).`;
  }
  const signal = Object.entries(constants.signals).find(([, number]) => number === status - 128)?.[0];
  return signal ? `Exit code ${status}: signal ${signal}.` : `Exit code ${status}.`;
}
