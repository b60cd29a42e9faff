// Decides what a root's job is. It refuses what could only fail later, when money has been spent.
import { join, relative } from 'node:path';
import { findAsker, type Origin } from '../../client/history/origin';
import { pastable } from '../../workflows/contract/names';
import { tightest } from '../../workflows/contract/budget';
import type { Capability } from '../../workflows/contract/capabilities';
import { type Job, type PublishPlan, reportOf, unpublished } from '../../workflows/contract/job';
import type { Budget, RunInput } from '../../workflows/contract/run';
import type { Workspace } from '../../workflows/contract/tree';
import { errorMessage } from '../../workflows/support/text';
import { findForge } from '../forges/forge';
import { inert } from '../forges/inert';
import { type Agent, checkPriced, problemOf } from '../pod/agent';
import type { Services } from '../pod/services';
import { judge } from '../policy/permissions';
import { RunFault } from '../support/failures';
import type { ActivityContext } from '../support/activity-context';
import { realPath } from '../support/paths';
import { hasRunBash, runBash } from '../tools/builtin/run-bash';
import { commandSubjects } from '../tools/builtin/shell/subjects';
import type { RunRef } from '../workspaces/workspace';
import type { OnBranch } from './branch';
import { earlierTasksOf, inheritedFrom, shortened, tasksBefore } from './follow-up';
import { preflight } from './preflight';
import { checkBranch } from './push';
import { readSettings, type Settings } from './repo-settings';

const NEEDS_REPO = 'Only a run on a repo can be published. Give it a workspace { repo }, or --repo.';

interface Request {
  services: Services;
  agent: Agent;
  activity: ActivityContext;
  options: Pick<RunInput, keyof Settings | 'review' | 'publish' | 'ticket'> & { workspace?: { ref?: string } };
  origin?: Origin;
  budget: Budget;
  key: string;
  knows?: Capability[];
}

/** A ticket's run takes its commands from the base, and only its branch from the run before. */
function inheritance({ origin, options }: Request, workspace: RunRef['workspace']): ReturnType<typeof inheritedFrom> {
  if (options.ticket) return { job: {}, subdir: '', publication: origin?.publication };
  return inheritedFrom(origin, workspace, options.workspace);
}

/** Whether the run builds on its branch as that is now. */
export function goesOn(request: Request, workspace: RunRef['workspace'], { branch }: PublishPlan): boolean {
  return Boolean(request.options.ticket) || inheritance(request, workspace).publication?.plan.branch === branch;
}

/** The part of a job that can be refused before anything is cloned. */
export function planJob(request: Request, workspace: RunRef['workspace']): Job {
  const { agent } = request;
  const replay = agent.cassettes?.replay();
  if (replay && !replay.needsFiles) return {};
  const repo = workspace.kind === 'checkout' ? workspace.repo : undefined;
  const { publication } = inheritance(request, workspace);
  return {
    publish: replay ? undefined : planPublishing(request, repo, publication),
    review: replay?.answersModel && !replay.endsInReview ? undefined : chooseReviewer(request, repo),
  };
}

/** Adds what depends on the starting commit of the open workspace. Undefined when there is nothing to keep. */
export async function completeJob(
  request: Request,
  planned: Job,
  workspace: Workspace,
  onBranch?: OnBranch,
): Promise<Job | undefined> {
  const { services, agent, activity, options, origin, key } = request;
  const replay = agent.cassettes?.replay();
  const job: Job = { ...planned };
  if (replay && !replay.needsFiles) job.recordedEnding = replay.ending;
  else if (workspace.kind !== 'checkout' || workspace.repo === undefined) {
    Object.assign(job, await planCommands(request, workspace));
  } else {
    const { repo, base } = workspace;
    const { folder } = await services.runs.enter({ key, rootId: activity.workflowId, workspace });
    const inherited = inheritance(request, workspace);
    const { ticket } = options;
    // On the chain's own branch the settings may be the model's. Those of the chain's start are inherited.
    const ownBranch = !ticket && options.workspace && inherited.publication?.published;
    await services.checkpoints.withScratchRepository({ repo, folder, signal: activity.signal }, async (git) => {
      await services.checkpoints.remote.obtainOnly(key, base, git, '--depth=1');
      const ofRepo = ownBranch ? {} : await readSettings(onBranch?.settingsAt ?? base, git);
      Object.assign(job, await planCommands(request, workspace, ofRepo));
    });
    job.publish &&= await preflight(services, onBranch?.plan ?? job.publish, base, activity, onBranch !== undefined);
    job.inspects = (job.check ?? job.publish ?? job.review) ? true : undefined;
    const isSettled = Boolean(onBranch?.hasPushed) || (!ticket && options.workspace !== undefined);
    const recap = ticket?.recap
      ? [{ task: shortened(ticket.recap), published: job.publish?.previous && (true as const) }]
      : undefined;
    job.earlierTasks = origin ? tasksBefore(origin, planned.publish, isSettled) : recap;
    if (job.publish?.merged) job.earlierTasks = unpublished(job.earlierTasks);
    // `Closes #3` in a task for another repo must not close this one's issue.
    if (!('job' in inherited)) job.earlierTasks &&= job.earlierTasks.map((it) => ({ ...it, task: inert(it.task) }));
    const [earlier, since] = [origin?.terms.workspace, origin?.terms.job?.since];
    if (onBranch) job.since = onBranch.since;
    else if (!options.workspace) job.since = since;
    else if (ownBranch && ownBranch.commit === base && earlier?.kind === 'checkout') job.since = since ?? earlier.base;
    job.askedBy = await askerOf(request);
  }
  job.mayBlock = (replay?.mayBlock ?? job.check ?? job.publish) ? true : undefined;
  return Object.values(job).some(Boolean) ? job : undefined;
}

export async function planPublishingOnly(request: Request & { origin: Origin }): Promise<Job> {
  const { services, activity, origin } = request;
  const { report, terms, checkpoint, publication } = origin;
  const { workspace, key, job = {} } = terms;
  if (workspace.kind !== 'checkout' || !report || !checkpoint) throw new RunFault(NEEDS_REPO);
  if (report.id !== terms.rootId)
    throw new RunFault(`"${report.id}" is a subagent. Publish its root, "${terms.rootId}".`);
  const { id: runId, task = '', status, blocked, text, output, check, inspection, usage, blockedHosts } = report;
  const ending = blocked === undefined ? `The run ended early, as ${status}.` : `The agent gave up: ${blocked}`;
  const { repo, base, ref } = workspace;
  const asked = { message: publication?.plan.message, ...request.options.publish };
  const plan = planPublishing({ ...request, options: { ...request.options, publish: asked } }, repo, publication);
  const isSameBranch = publication?.plan.branch === plan?.branch;
  const isPushed = isSameBranch && publication?.isPushed;
  if (isSameBranch && !isPushed && plan) plan.merged = publication?.plan.merged;
  const publish = plan && (await preflight(services, plan, base, activity, isSameBranch));
  return {
    publish: publish && { ...publish, template: publish.template ?? publication?.plan.template },
    inspects: true,
    checkFiles: job.checkFiles,
    earlierWork: {
      ...{ runId, key, base, ref, checkpoint, task, inspection, usage, blockedHosts },
      earlierTasks: earlierTasksOf(job, publish),
      ...(isPushed ? { commit: plan?.previous?.commit, since: publication.since } : { since: job.since }),
      setup: job.setup,
      askedBy: job.askedBy ?? (await askerOf(request)),
      ...(!origin.isFinished && { unfinished: ending }),
      report: reportOf(text, output),
      check: check && { ...check, command: job.check ?? '' },
    },
  };
}

/** A ticket's tasks come from the forge's people, and not from the operator who has started it. */
const askerOf = async ({ services, activity, options }: Request) =>
  options.ticket ? undefined : findAsker(services.client, { id: activity.workflowId, runId: activity.runId });

/** The input counts first, then what a follow-up inherits, then the repo's own settings, and last the agent's. */
async function planCommands(request: Request, workspace: Workspace, ofRepo: Settings = {}): Promise<Job> {
  const { services, agent, activity, options, key } = request;
  const { job: inherited = {}, subdir } = inheritance(request, workspace);
  const { root, path } = await services.runs.enter({ key, rootId: activity.workflowId, workspace });
  const ownSubdir = (workspace.kind === 'checkout' && workspace.subdir) || '';
  /** Commands start where the agent does, so one that was written for another folder goes there first. */
  const startingIn = (folder: string, command?: string) => {
    const way = folder !== ownSubdir && command?.trim() && relative(realPath(path), join(realPath(root), folder));
    return way ? `cd ${pastable(way.startsWith('..') ? way : `./${way}`)}; ${command}` : command;
  };

  const runsCommands = hasRunBash(agent.tools);
  const job: Job = { checkFiles: options.checkFiles ?? inherited.checkFiles ?? ofRepo.checkFiles };
  for (const name of ['setup', 'check'] as const) {
    const asked = options[name];
    if (asked !== undefined && asked !== agent[name] && !runsCommands) {
      throw new RunFault(
        `The agent "${agent.id}" has no run_bash, so it takes a ${name} only from its own configuration.`,
      );
    }
    const earlier = inherited.turnedOff?.includes(name) ? '' : inherited[name];
    const given = startingIn(earlier === agent[name] ? ownSubdir : subdir, earlier) ?? startingIn('', ofRepo[name]);
    const chosen = asked ?? (runsCommands ? given : undefined);
    if (chosen?.trim() === '') (job.turnedOff ??= []).push(name);
    const command = chosen ?? agent[name];
    if (!command?.trim()) continue;
    await checkRules(agent, name, command);
    job[name] = command;
  }
  return job;
}

/** The pipeline judges the command again when it runs. A check that can never run should not cost a whole run first. */
async function checkRules({ permissions }: Agent, name: string, command: string): Promise<void> {
  const verdict = await judge([permissions], runBash.name, () =>
    Promise.resolve().then(() => commandSubjects(command)),
  ).catch((error: unknown) => {
    throw new RunFault(`The ${name} is refused. ${errorMessage(error)}`);
  });
  if (verdict.action !== 'deny') return;
  throw new RunFault(
    `The ${name} is denied by the rule for ${[verdict.rule.tool, verdict.rule.specifier].join(' ').trim()}.`,
  );
}

function chooseReviewer({ services, agent, options, origin, budget, knows }: Request, repo?: string) {
  const asked = options.review ?? (repo && origin?.terms.job?.review);
  if (!asked) return undefined;
  const refusal = (why: string) => new RunFault(`The work cannot be reviewed. ${why}`);
  if (repo === undefined) throw refusal('Only a run on a repo has a diff. Give it a workspace { repo }, or --repo.');
  const { agents, terms } = services;
  const reviewer = asked === true ? agent : agents.get(asked);
  if (!reviewer) throw refusal(`Unknown agent "${asked}". This worker serves: ${[...agents.keys()].join(', ')}.`);
  const problem = problemOf(reviewer);
  if (problem) throw refusal(problem);
  if (terms.cap === 0) throw refusal('A reviewer is a subagent, and CYBERINE_SUBAGENT_NESTING_CAP is 0.');
  if (budget.maxSubagents === 0) throw refusal('A reviewer is a subagent, and maxSubagents is 0.');
  if (!knows?.includes('verdicts'))
    throw refusal('A worker of an older release runs this workflow. Start the run again when the deploy has ended.');
  checkPriced(reviewer, tightest(budget, reviewer.budget));
  return reviewer.id;
}

/** A follow-up goes on with the branch and the request of the run that it follows. */
function planPublishing(
  { services: { publishing }, activity, options }: Request,
  repo?: string,
  earlier?: Origin['publication'],
): PublishPlan | undefined {
  const asked = options.publish;
  if (!asked && !earlier) return undefined;
  if (repo === undefined) throw new RunFault(NEEDS_REPO);

  const branch = asked?.branch ?? earlier?.plan.branch ?? defaultBranch(activity);
  checkBranch(branch, publishing);
  const wanted = asked?.pullRequest ?? earlier?.plan.pullRequest;
  const pullRequest = wanted === true ? { ...earlier?.plan.pullRequest } : wanted || undefined;
  if (pullRequest) {
    try {
      findForge(repo, publishing.forges);
    } catch (error) {
      throw new RunFault(errorMessage(error));
    }
  }
  const previous = earlier?.published?.branch === branch ? earlier.published : undefined;
  const isMessageUnused = earlier?.published?.commit === earlier?.plan.previous?.commit;
  const message = asked?.message ?? (isMessageUnused ? earlier?.plan.message : undefined);
  return { repo, branch, message, pullRequest, previous, ticket: options.ticket && true };
}

/** A workflow id may come again, as in a cron workflow, so a part of the run id follows it. */
function defaultBranch({ workflowId, runId }: ActivityContext): string {
  const name = workflowId.replace(/[^\w-]+/g, '-').slice(0, 60);
  return `cyberine/${name}-${runId.slice(-6)}`;
}
