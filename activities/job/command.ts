import type { Scope } from '../../workflows/contract/activities';
import type { CommandOutcome } from '../../workflows/contract/job';
import { LIMITS } from '../../workflows/contract/limits';
import { clip } from '../../workflows/support/text';
import { pipeline } from '../pipeline/pipeline';
import { type Caller, findAgent } from '../pod/caller';
import type { Services } from '../pod/services';
import type { CommandAccess } from '../sandbox/confinement';
import { withNote } from '../sandbox/output';
import type { ActivityContext } from '../support/activity-context';
import { guarded } from '../tools/builtin';
import { runBash, runInForeground } from '../tools/builtin/run-bash';
import type { ToolContext } from '../tools/tool';
import type { RunWorkspace } from '../workspaces/workspace';
import type { SetupCache } from './setup-cache';

const COMMAND_LIMITS = {
  timeoutMs: 60 * 60_000,
  timedOut: 'Killed after 60 minutes.',
  limit: LIMITS.commandOutput - 100,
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
  return { passed: ran.outcome.passed && !isError, output, blockedHosts: workspace.network?.takeBlocked() };
}

export async function runInSandbox(
  command: string,
  context: ToolContext,
  access?: CommandAccess,
): Promise<CommandOutcome> {
  const { content, isError } = await runInForeground(command, context, COMMAND_LIMITS, access);
  const network = access?.network ?? context.confinement.network;
  return { passed: !isError, output: withNote(content, network?.explain(command, content)) };
}

/** Runs a setup as `runInSandbox` runs a check. */
export const runSetupInSandbox = (command: string, context: ToolContext, access?: CommandAccess) =>
  runInSandbox(command, context, access);
