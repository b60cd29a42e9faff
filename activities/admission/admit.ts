import { activityInfo } from '@temporalio/activity';
import { ApplicationFailure } from '@temporalio/common';
import { isPolled } from '../../client/history/pending';
import { FAILURE } from '../../workflows/contract/failures';
import { RESULT_TOOL } from '../../workflows/contract/job';
import { agentQueue } from '../../workflows/contract/names';
import { tooManyTools } from '../model/client';
import { type Agent, problemOf } from '../pod/agent';
import { findAgent } from '../pod/caller';
import type { Services } from '../pod/services';
import { AgentMissing, RunFault } from '../support/failures';
import type { ActivityContext } from '../support/activity-context';

/** The agent of a new run, if this pod can take the run. */
export async function admit(services: Services, activity: ActivityContext, callsModel: boolean): Promise<Agent> {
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

/** The servers of a workspace are not counted: they may need its setup to start. The first turn counts them. */
export async function checkToolCount({ terms }: Services, agent: Agent, hasResult: boolean): Promise<void> {
  const maxTools = agent.llm.maxTools?.(agent.model) ?? Infinity;
  if (maxTools === Infinity) return;
  const offered = [...agent.tools, ...((await agent.mcp?.tools()) ?? [])].filter(
    (tool) => terms.cap > 0 || !tool.describeChild,
  );
  const { size } = new Set([...offered.map(({ name }) => name), ...(hasResult ? [RESULT_TOOL] : [])]);
  if (size > maxTools) throw new RunFault(tooManyTools(agent.model, size, maxTools));
}
