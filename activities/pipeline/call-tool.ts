import { callDigest, digest } from '../../client/support/digests';
import type { CallTraits, ToolInput, ToolOutcome } from '../../workflows/contract/activities';
import { LIMITS } from '../../workflows/contract/limits';
import { parseArguments } from '../../workflows/contract/messages';
import { clip } from '../../workflows/support/text';
import { resolveCaller } from '../pod/caller';
import type { Services } from '../pod/services';
import { beforeAnyEffect, unstarted } from '../support/failures';
import { scrub } from '../support/secrets';
import type { ActivityContext } from '../support/activity-context';
import { traitsOf } from '../tools/tool';
import { type Invocation, pipeline } from './pipeline';
import { warnOfIgnored, watchNamedFiles } from './written-files';

export async function callTool(services: Services, input: ToolInput, activity: ActivityContext): Promise<ToolOutcome> {
  const turn = Number.parseInt(input.ref);
  const caller = await beforeAnyEffect(() => resolveCaller(services, input, activity, turn));
  const tool = caller.tools.find(({ name }) => name === input.call.name);
  const label = traitsOf(tool);
  if (isStale(input.assumed, label)) throw unstarted('The tool has changed since the model called it.', { label });
  const invocation = { ...input, services, caller, activity, turn, tool };
  // A name that the model has made up is content, and would also give a viewer no end of span names.
  const traced = services.monitor.traces?.tool(input, activity, tool?.name ?? 'unknown', () =>
    runCall(invocation, label),
  );
  return traced ?? runCall(invocation, label);
}

/** Runs the pipeline with the workspace at the call's checkpoint. What hooks write is checkpointed with the rest. */
async function runCall(invocation: Invocation, label: CallTraits): Promise<ToolOutcome> {
  const { scope, call, rewritten, caller, activity } = invocation;
  const { workspace } = caller;
  const run = async () => {
    const mayWriteWork = label.effect === 'writes' && scope.workspace.kind === 'checkout';
    const noteWritten = mayWriteWork && watchNamedFiles(workspace, rewritten ?? parseArguments(call));
    const step = await pipeline(invocation);
    if (noteWritten) await noteWritten();
    const processes = workspace.background?.state;
    // A parent hears of its child's processes only here, and must save what they wrote even if they have ended.
    if (processes && label.effect === 'delegates') processes.running ||= workspace.mayBeUnsaved;
    return { ...step, processes };
  };

  const { notKept, ...done }: ToolOutcome & { notKept?: string } = await (label.effect === 'writes'
    ? workspace.write(scope.checkpoint, activity, run)
    : run());
  // No look reaches the checkout of an isolated child, so the child is told at once.
  const isApart = scope.isolation && label.effect === 'writes';
  const warning = [notKept, isApart && (await warnOfIgnored(workspace, activity.signal))].filter(Boolean).join('\n');
  const outcome = warning ? withWarning(done, warning, invocation) : done;
  const result = outcome.kind === 'result' && !caller.recorded?.isFirstRelease;
  const fingerprint = result ? digest([callDigest(call), outcome.message.content, outcome.message.images]) : undefined;
  const blockedHosts = workspace.network?.takeBlocked();
  return { ...outcome, fingerprint, blockedHosts, ...(workspace.takeRemade() && { remade: true }) };
}

function withWarning(outcome: ToolOutcome, warning: string, { services, activity }: Invocation): ToolOutcome {
  if (outcome.kind !== 'result') return outcome;
  const note = clip(scrub(warning), LIMITS.errorText).toWellFormed();
  const message = { ...outcome.message, content: `${outcome.message.content.trimEnd()}\n[${note}]` };
  return { ...outcome, message, digest: services.conversations.offer(activity, message) };
}

/** A deploy may have made the tool less safe than the workflow takes it to be. */
function isStale(assumed: ToolInput['assumed'], { effect, repeatable }: CallTraits): boolean {
  return assumed === 'harmless' ? effect === 'writes' : assumed === 'repeatable' && !repeatable;
}
