import { createInterface } from 'node:readline/promises';
import { Mutex } from 'async-mutex';
import type { AgentRun } from '../client/agent-run';
import type { ApprovalRequest } from '../client/history/events';
import { explainPending } from '../client/history/pending';
import { errorMessage } from '../workflows/support/text';
import { innermost, ProgressView, Screen } from './render/progress';
import type { CommandContext } from './settings';
import { EXIT, printError, safe } from './terminal';

const PATIENCE_MS = 4000;

/**
 * Shows a run's progress until it ends. With `inCharge`, Ctrl-C cancels the run, and a person at the terminal is asked
 * for approvals.
 */
export async function follow(
  context: CommandContext,
  run: AgentRun,
  output: NodeJS.WriteStream,
  inCharge: boolean,
): Promise<{ interrupted: boolean }> {
  const progress = new ProgressView(run.id, output);
  const prompter = inCharge && process.stdin.isTTY && output.isTTY ? new Prompter(run, progress) : undefined;
  if (inCharge) process.on('SIGINT', () => prompter?.withdraw());
  const wasInterrupted = inCharge ? cancelOnInterrupt('run', run, progress) : () => false;
  const silence = setInterval(() => void explainSilence(context, progress), PATIENCE_MS);
  try {
    for await (const outer of run.events({ liveText: output.isTTY })) {
      const event = innermost(outer);
      progress.apply(event);
      silence.refresh();
      if (event.type === 'permissionRequest') prompter?.ask(event.request);
      if (event.type === 'permissionDecision') prompter?.withdraw(event.requestId);
    }
    return { interrupted: wasInterrupted() };
  } finally {
    clearInterval(silence);
    prompter?.withdraw();
    progress.close();
  }
}

async function explainSilence({ client }: CommandContext, progress: ProgressView): Promise<void> {
  for (const id of progress.runningIds) {
    const reason = await explainPending(client, id).catch(() => undefined);
    if (reason) progress.apply({ type: 'waiting', reason, runId: id, at: new Date().toISOString() });
  }
}

/** Asks about one request at a time. A request that is answered elsewhere is withdrawn. */
class Prompter {
  private readonly open = new Map<string, AbortController>();
  private readonly terminal = new Mutex();

  constructor(
    private readonly run: AgentRun,
    private readonly progress: ProgressView,
  ) {}

  ask(request: ApprovalRequest): void {
    const withdrawn = new AbortController();
    this.open.set(request.id, withdrawn);
    this.terminal
      .runExclusive(() => this.prompt(request, withdrawn.signal))
      .catch((error: unknown) => withdrawn.signal.aborted || printError(errorMessage(error)));
  }

  /** With no id, it withdraws every request. */
  withdraw(requestId?: string): void {
    for (const [id, withdrawn] of this.open) if (id === (requestId ?? id)) withdrawn.abort();
  }

  private async prompt({ id, toolName, input }: ApprovalRequest, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    // With `terminal: false`, readline leaves Ctrl-C to the terminal, which turns it into a signal.
    const lines = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
    this.progress.pause();
    let answer = '';
    try {
      printError(`\n${toolName} ${JSON.stringify(input, null, 2)}`);
      while (!answer)
        answer = (await lines.question(safe(`Allow ${id}? Type y, n, or a reason to deny: `), { signal })).trim();
    } finally {
      lines.close();
      this.progress.resume();
    }
    if (/^y(es)?$/i.test(answer)) await this.run.approve(id);
    else await this.run.deny(id, /^no?$/i.test(answer) ? undefined : answer);
  }
}

/** Makes Ctrl-C cancel the target, and a second one leave. Returns a function that tells whether one has come. */
export function cancelOnInterrupt(
  noun: 'run' | 'batch',
  target: { id: string; cancel(): Promise<void> },
  view: Screen,
): () => boolean {
  let interrupted = false;
  process.on('SIGINT', () => {
    if (interrupted) {
      view.close();
      printError(`Left before the ${noun} had stopped. "cyberine cancel ${target.id}" sees it through.`);
      process.exit(EXIT.interrupted);
    }
    interrupted = true;
    view.log(`Cancelling the ${noun}. Press Ctrl-C again to leave without waiting.`);
    target.cancel().catch((error: unknown) => view.log(errorMessage(error)));
  });
  return () => interrupted;
}
