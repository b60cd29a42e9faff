import type { Origin } from '../../client/history/origin';
import { type Job, type PublishPlan, reportOf } from '../../workflows/contract/job';
import type { RunInput } from '../../workflows/contract/run';
import { errorMessage } from '../../workflows/support/text';
import { findForge } from '../forges/forge';
import type { Agent } from '../pod/agent';
import type { Services } from '../pod/services';
import { judge } from '../policy/permissions';
import { RunFault } from '../support/failures';
import type { ActivityContext } from '../support/activity-context';
import { hasRunBash, runBash } from '../tools/builtin/run-bash';
import { commandSubjects } from '../tools/builtin/shell/subjects';
import { checkBranch } from './push';

const NEEDS_REPO = 'Only a run on a repo can be published. Give it a workspace { repo }, or --repo.';

interface Request {
  services: Services;
  agent: Agent;
  activity: ActivityContext;
  options: Pick<RunInput, 'setup' | 'check' | 'publish' | 'from'> & { workspace?: unknown };
  origin?: Origin;
}

/** Refuses what could only fail later, when money has been spent. Undefined when there is only the loop. */
export async function planJob(request: Request, repo?: string): Promise<Job | undefined> {
  const { agent, options, origin } = request;
  const replay = agent.cassettes?.replay();
  if (replay && !replay.needsFiles) return replay.ending && { recordedEnding: replay.ending };
  // A job belongs to its workspace. A fork is another try, which must not land on the first one's branch.
  const earlier = options.workspace ? undefined : origin;
  const commands = await planCommands(request, earlier?.terms.job);
  const publish = replay ? undefined : planPublishing(request, repo, earlier?.publication);
  const mayBlock = (commands.check ?? publish) ? true : undefined;
  const inspects = repo === undefined ? undefined : mayBlock;
  const job: Job = { ...commands, publish, inspects, mayBlock };
  return (commands.setup ?? commands.turnedOff ?? mayBlock) ? job : undefined;
}

export function planPublishingOnly(request: Request & { origin: Origin }): Job {
  const { report, terms, checkpoint, publication } = request.origin;
  const { workspace, key, job } = terms;
  if (workspace.kind !== 'checkout' || !report || !checkpoint) throw new RunFault(NEEDS_REPO);
  if (report.id !== terms.rootId)
    throw new RunFault(`"${report.id}" is a subagent. Publish its root, "${terms.rootId}".`);
  const { id: runId, task = '', text, output, check, usage, blockedHosts } = report;
  const { repo, base, ref } = workspace;
  const publish = { message: publication?.plan.message, ...request.options.publish };
  const checked = check && { ...check, command: job?.check ?? '' };
  return {
    publish: planPublishing({ ...request, options: { publish } }, repo, publication),
    earlierWork: {
      runId,
      key,
      base,
      ref,
      checkpoint,
      task,
      report: reportOf(text, output),
      check: checked,
      usage,
      blockedHosts,
    },
  };
}

async function planCommands({ agent, options }: Request, inherited: Job = {}): Promise<Job> {
  const runsCommands = hasRunBash(agent.tools);
  const job: Job = {};
  for (const name of ['setup', 'check'] as const) {
    const asked = options[name];
    if (asked !== undefined && asked !== agent[name] && !runsCommands) {
      throw new RunFault(
        `The agent "${agent.id}" has no run_bash, so it takes a ${name} only from its own configuration.`,
      );
    }
    const earlier = inherited.turnedOff?.includes(name) ? '' : inherited[name];
    const chosen = asked ?? (runsCommands ? earlier : undefined);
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
  return { repo, branch, message: asked?.message, pullRequest, previous };
}

/** A workflow id may come again, as in a cron workflow, so a part of the run id follows it. */
function defaultBranch({ workflowId, runId }: ActivityContext): string {
  const name = workflowId.replace(/[^\w-]+/g, '-').slice(0, 60);
  return `cyberine/${name}-${runId.slice(-6)}`;
}
