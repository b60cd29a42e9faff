import type { Scope } from '../../workflows/contract/activities';
import type { CommandOutcome } from '../../workflows/contract/job';
import { LIMITS } from '../../workflows/contract/limits';
import { clip } from '../../workflows/support/text';
import { pipeline } from '../pipeline/pipeline';
import { type Caller, findAgent } from '../pod/caller';
import type { Services } from '../pod/services';
import type { CommandAccess } from '../sandbox/confinement';
import { withNote } from '../sandbox/output';
import { takeReport, withReport } from '../sandbox/setup-report';
import type { ActivityContext } from '../support/activity-context';
import { guarded } from '../tools/builtin';
import { runBash, runInForeground } from '../tools/builtin/run-bash';
import { strictScript } from '../tools/builtin/shell/strict';
import type { ToolContext } from '../tools/tool';
import type { RunWorkspace } from '../workspaces/workspace';
import type { SetupCache } from './setup-cache';

const COMMAND_LIMITS = {
  timeoutMs: 60 * 60_000,
  timedOut: 'Killed after 60 minutes.',
  limit: LIMITS.commandOutput - 1_000,
};

interface JobCommand {
  name: 'setup' | 'check';
  command: string;
  /** Gets the command as the hooks have left it. */
  run(command: string, context: ToolContext): Promise<CommandOutcome>;
}

export interface JobServices extends Services {
  setupCache: SetupCache;
}

export interface JobPlace {
  services: JobServices;
  scope: Scope;
  workspace: RunWorkspace;
  activity: ActivityContext;
}

export const rootAgent = ({ services, scope, activity }: JobPlace) =>
  findAgent(services, scope.grant?.ancestors[0] ?? activity.agentId);

/** Takes a command through the pipeline as a `run_bash` of the root agent. The model did not choose it, so nobody is asked. */
export async function throughPipeline(place: JobPlace, job: JobCommand): Promise<CommandOutcome> {
  const { services, scope, workspace, activity } = place;
  const ran: { outcome?: CommandOutcome; error?: unknown } = {};
  const tool: typeof runBash = guarded({
    ...runBash,
    async execute({ command }, context) {
      const { passed, output } = (ran.outcome = await job.run(command, context).catch((error: unknown) => {
        throw (ran.error = error);
      }));
      return { content: output, isError: !passed };
    },
  });
  const agent = rootAgent(place);
  const caller: Caller = { agent, lineage: [agent], scope, position: '', depth: 0, workspace, tools: [tool] };
  const call = { id: job.name, name: tool.name, arguments: JSON.stringify({ command: job.command }) };
  const step = await pipeline({
    services,
    caller,
    activity,
    scope,
    tool,
    call,
    ref: job.name,
    turn: 0,
    neverAsks: true,
  });
  // A command that fails gives an outcome. An error, such as a full disk, is not the command's.
  if ('error' in ran) throw ran.error;
  if (step.kind !== 'result') throw new Error(`The ${job.name} gave no result.`);
  const { content, isError } = step.message;
  const output = clip(content, LIMITS.commandOutput);
  if (!ran.outcome) return { passed: false, output, blocked: true };
  const { passed, notice } = ran.outcome;
  return { passed: passed && !isError, output, notice, blockedHosts: workspace.network?.takeBlocked() };
}

/** Runs a check. It fails when any of its steps does. */
export const runInSandbox = (command: string, context: ToolContext) =>
  runScript(command, strictScript(command), context);

/** Runs a setup as `runInSandbox` runs a check, and keeps what it exports for the commands that follow. */
export async function runSetupInSandbox(
  command: string,
  context: ToolContext,
  access: CommandAccess = {},
): Promise<CommandOutcome> {
  const { confinement } = context;
  let notice: string | undefined;
  const onEnd = (tmp: string) => (notice = takeReport(confinement, tmp, access.privileges));
  // A setup that is tried again must not start from its own exports.
  confinement.setExports('');
  const script = withReport(strictScript(command), confinement.sandboxed);
  const { passed, output } = await runScript(command, script, context, { ...access, onEnd });
  return passed ? { passed, output: withNote(output, notice), notice } : { passed, output };
}

/** Only a setup has `access`. Its failure ends the run, so it gets every hint that there is. */
async function runScript(
  command: string,
  script: string,
  context: ToolContext,
  access?: CommandAccess,
): Promise<CommandOutcome> {
  const { confinement } = context;
  const { content, isError } = await runInForeground(script, context, COMMAND_LIMITS, access);
  const network = access?.network ?? confinement.network;
  const hint = isError ? confinement.explainWithheld(`${command}\n${content}`, access !== undefined) : undefined;
  return { passed: !isError, output: withNote(withNote(content, hint), network?.explain(command, content)) };
}
