import { activityInfo } from '@temporalio/activity';
import { ApplicationFailure } from '@temporalio/common';
import { findOrigin, type Origin } from '../../client/history/origin';
import { isPolled } from '../../client/history/pending';
import { grpcCode } from '../../client/support/service-errors';
import type { ActivityInput, Opening, TranscriptSource } from '../../workflows/contract/activities';
import { tightest } from '../../workflows/contract/budget';
import { FAILURE } from '../../workflows/contract/failures';
import { BLOCKED_TOOL, type PublishPlan, RESULT_TOOL } from '../../workflows/contract/job';
import { labelsProblem } from '../../workflows/contract/limits';
import { agentQueue } from '../../workflows/contract/names';
import { outputSchemaProblem } from '../../workflows/contract/output-schema';
import { memoOf } from '../../workflows/contract/listing';
import { treeKeyOf, type Workspace } from '../../workflows/contract/tree';
import { errorMessage } from '../../workflows/support/text';
import { limitsFact } from '../briefing';
import { type OnBranch, openOnBranch } from '../job/branch';
import { completeJob, goesOn, planJob, planPublishingOnly } from '../job/plan';
import { tooManyTools } from '../model/client';
import { type Agent, checkPriced, problemOf, tariffOf } from '../pod/agent';
import { findAgent } from '../pod/caller';
import type { Services } from '../pod/services';
import type { ActivityContext } from '../support/activity-context';
import { AgentMissing, RunFault } from '../support/failures';
import { describeIssues } from '../support/schemas';
import { refsOf } from '../workspaces/git/remote';
import type { RunRef } from '../workspaces/workspace';
import { type RunOptions, runOptionsSchema } from './input-schema';

/** Checks a root's input, decides what its job is, and opens its workspace on this pod. */
export async function openRun(
  services: Services,
  input: ActivityInput<'openRun'>,
  activity: ActivityContext,
): Promise<Opening> {
  const agent = await admit(services, activity, !input.options.from?.publishOnly);
  const parsed = runOptionsSchema.safeParse(input.options);
  if (!parsed.success) throw new RunFault(`The run's input is not valid: ${describeIssues(parsed.error)}`);
  const options = parsed.data;
  // A replay keeps the schema of its recording, which an earlier release may have let through.
  const problem = agent.cassettes?.replay() ? undefined : outputSchemaProblem(options.outputSchema);
  if (problem) throw new RunFault(problem);
  const budget = tightest(agent.budget, options.budget);
  checkPriced(agent, budget);

  const { from, ticket } = options;
  const origin =
    from &&
    (await findOrigin(services.client, from).catch((error: unknown) => {
      if (grpcCode(error) !== undefined) throw error;
      if (!ticket || from.publishOnly) throw new RunFault(errorMessage(error));
      return undefined;
    }));
  const rootId = activity.workflowId;
  const opening = { budget, tariff: tariffOf(agent), maxToolRounds: options.maxToolRounds ?? agent.maxToolRounds };
  const labels = origin?.terms.labels ? { ...origin.terms.labels, ...options.labels } : options.labels;
  const tooMany = origin && labelsProblem(labels);
  if (tooMany) throw new RunFault(`The run inherits the labels of "${from.id}". ${tooMany}`);
  const terms = { ...services.terms, rootId, key: input.key, labels, keysByRun: true } as const;
  const request = { services, agent, activity, options, origin, budget, key: input.key, knows: input.knows };
  if (origin && from.publishOnly) {
    await checkWorkflowKnowsJobs(services, input, activity);
    const job = await planPublishingOnly({ ...request, origin });
    // Its files are written only if a join has to be checked. They then come from the earlier run's checkpoints.
    const isolation = { treeKey: treeKeyOf(origin.terms), ownerId: rootId };
    const files = job.earlierWork?.check
      ? { workspace: origin.terms.workspace, isolation }
      : { workspace: { kind: 'none' } as const };
    return { ...opening, terms: { ...terms, ...files, job }, placement: { queue: services.queue } };
  }

  const run = { key: input.key, rootId, workspace: chooseWorkspace(agent, options, origin) };
  const planned = planJob(request, run.workspace);
  try {
    const plan = planned.publish && goesOn(request, run.workspace, planned.publish) ? planned.publish : undefined;
    const { workspace, checkpoint, onBranch } = await openWorkspace(
      services,
      run,
      options,
      origin,
      plan,
      activity.signal,
    );
    const job = await completeJob(request, planned, workspace, onBranch);
    if (job?.setup ?? job?.check ?? job?.publish ?? options.outputSchema)
      await checkWorkflowKnowsJobs(services, input, activity);
    const endings = [options.outputSchema && RESULT_TOOL, job?.mayBlock && BLOCKED_TOOL].flatMap((name) => name ?? []);
    if (opening.maxToolRounds > 0) await checkToolCount(services, agent, endings);

    const { inherited = [], interjections } = agent.cassettes?.replay() ?? {};
    let source: TranscriptSource | undefined = inherited.length > 0 ? { kind: 'cassette' } : undefined;
    if (origin) source = { kind: 'run', ...origin.link, turn: from.turn };
    const checkpointSource = checkpoint ? { remote: services.remote, refs: refsOf(input.key) } : undefined;
    const recap = ticket?.recap && `Earlier runs on this branch were asked:\n\n${ticket.recap}`;
    const before = origin ? describeFiles(workspace, options, origin, job?.setup, onBranch) : recap;
    // A follow-up may keep the earlier prompt for the sake of the cache, and with it the earlier limits.
    const limits = origin?.limits && limitsFact(origin.limits) !== limitsFact(opening) && limitsFact(opening);
    return {
      ...opening,
      terms: { ...terms, workspace, job, checkpointSource, interjections },
      placement: { queue: services.queue, checkpoint },
      outputSchema: options.outputSchema,
      source,
      notice: [before, onBranch?.notice, limits].filter(Boolean).join('\n\n') || undefined,
    };
  } catch (error) {
    await services.runs.release(run.key);
    throw error;
  }
}

/** A workflow of 3c65ac1 would skip the job and report success, so the run is refused before it costs anything. */
async function checkWorkflowKnowsJobs(
  { client }: Services,
  { knows }: ActivityInput<'openRun'>,
  { workflowId, runId }: ActivityContext,
): Promise<void> {
  if (knows?.includes('jobs')) return;
  // Workflows of 4854d15 and b09a857 send no `knows`, but they have written the run's memo by now.
  if (memoOf(await client.workflow.getHandle(workflowId, runId).describe())) return;
  throw new RunFault(
    'A worker of an older release runs this workflow, and knows no setup, check, outputSchema or publishing. ' +
      'Start the run again when the deploy has ended.',
  );
}

function chooseWorkspace(agent: Agent, { workspace }: RunOptions, origin?: Origin): RunRef['workspace'] {
  if (workspace?.dir) return { kind: 'dir', dir: workspace.dir };
  if (workspace) return { kind: 'checkout', repo: workspace.repo, subdir: workspace.subdir };
  if (origin) return origin.terms.workspace;
  return { kind: agent.cassettes?.replay()?.needsFiles === false ? 'none' : 'checkout' };
}

async function openWorkspace(
  services: Services,
  ref: RunRef,
  options: RunOptions,
  origin: Origin | undefined,
  plan: PublishPlan | undefined,
  signal: AbortSignal,
): Promise<{ workspace: Workspace; checkpoint?: string; onBranch?: OnBranch }> {
  // A poll stays open though another run has taken its place meanwhile. Temporal offers this one to the pods again.
  if (services.runs.size >= services.maxRuns)
    throw ApplicationFailure.create({ message: 'The worker had just filled up.', category: 'BENIGN' });
  const opened = await services.runs.enter(ref);
  const { workspace } = ref;
  if (workspace.kind === 'none') return { workspace };
  if (workspace.kind === 'dir')
    return { workspace: { shared: options.workspace?.shared, ...workspace, dir: opened.path } };
  if (plan) {
    const opening = { key: ref.key, plan, origin, ticket: options.ticket, named: options.workspace };
    const onBranch = await openOnBranch(services, opened, opening, signal);
    const { base, checkpoint } = onBranch;
    return { workspace: { ...workspace, base, ref: onBranch.ref }, checkpoint, onBranch };
  }
  const { base } = workspace;
  const from =
    origin?.checkpoint && base ? { key: treeKeyOf(origin.terms), commit: origin.checkpoint, base } : undefined;
  const begun = await opened.begin({ ref: options.workspace?.ref, from }, signal);
  return { workspace: { ref: options.workspace?.ref, ...workspace, base: begun.base }, checkpoint: begun.commit };
}

/** How the files differ from what the inherited conversation would have the model believe. */
function describeFiles(
  workspace: Workspace,
  options: RunOptions,
  { terms }: Origin,
  setup?: string,
  onBranch?: OnBranch,
) {
  if (workspace.kind === 'checkout' && (onBranch?.hasSameFiles ?? !options.workspace)) {
    const restored =
      'The workspace was restored from a checkpoint. Files that git ignores, such as node_modules, are gone.';
    return setup ? `${restored} The setup has run again.` : restored;
  }
  const sameFolder =
    workspace.kind === 'dir' && terms.workspace.kind === 'dir' && workspace.dir === terms.workspace.dir;
  if (sameFolder && options.from?.turn === undefined) return undefined;
  return 'The files are not as they were at this point of the conversation. Read them again before you rely on them.';
}

/** The agent of a new run, if this pod can take the run. */
async function admit(services: Services, activity: ActivityContext, callsModel: boolean): Promise<Agent> {
  const agent = findAgent(services, activity.agentId);
  const queue = agentQueue(services.sharedQueue, agent.id);
  const problem = callsModel && problemOf(agent);
  if (problem)
    throw (await isPolled(services.client, queue, 'activity')) ? new AgentMissing(problem) : new RunFault(problem);
  // A full pod stops polling the shared queue, but not its agents' queues, whose pollers show that an agent exists.
  if (activityInfo().taskQueue === queue && services.runs.size >= services.maxRuns) {
    const message = `The workers that serve the agent "${agent.id}" are full.`;
    throw ApplicationFailure.create({ message, category: 'BENIGN', nonRetryable: true, type: FAILURE.full });
  }
  return agent;
}

/** A workspace's MCP servers may need its setup to start, so their tools are counted only at the first turn. */
async function checkToolCount({ terms }: Services, agent: Agent, endings: string[]): Promise<void> {
  const maxTools = agent.llm.maxTools?.(agent.model) ?? Infinity;
  if (maxTools === Infinity) return;
  const offered = [...agent.tools, ...((await agent.mcp?.tools()) ?? [])].filter(
    (tool) => terms.cap > 0 || !tool.describeChild,
  );
  const { size } = new Set([...offered.map(({ name }) => name), ...endings]);
  if (size > maxTools) throw new RunFault(tooManyTools(agent.model, size, maxTools));
}
