import type { ChildPlan } from '../../workflows/contract/activities';
import { tightest } from '../../workflows/contract/budget';
import { workflowKnows } from '../../workflows/contract/capabilities';
import { taskProblem } from '../../workflows/contract/limits';
import { type Caller, checkCanRun, findAgent, toolsOf } from '../pod/caller';
import { checkPriced, tariffOf } from '../pod/agent';
import { isMcpName } from '../pod/cassettes';
import type { Services } from '../pod/services';
import { checkToolNames, onlyReads } from '../tools/subagents';
import type { ChildRequest } from '../tools/tool';

/** Checks what a delegation tool asks for, and works out what the workflow needs to schedule the child. */
export async function planChild(
  services: Services,
  caller: Caller,
  request: ChildRequest,
  turn: number,
): Promise<ChildPlan> {
  const problem = taskProblem(request);
  if (problem) throw new Error(problem);
  const agent = findAgent(services, request.agent ?? caller.agent.id);
  const isOther = agent !== caller.agent;
  if (isOther) checkCanRun(agent);
  const budget = tightest(request.budget, isOther ? agent.budget : undefined);
  checkPriced(agent, tightest(budget, caller.scope.costLimited && { maxCostUsd: 0 }));

  const available = await toolsOf([agent, ...caller.lineage], caller, turn);
  // Only the child's own recording defines its agent's MCP tools, so a replay grants them by name alone.
  const isUnlisted = (name: string) => isMcpName(name) && !available.some((tool) => tool.name === name);
  const unlisted = caller.recorded ? request.tools.filter(isUnlisted) : [];
  const listed = request.tools.filter((name) => !unlisted.includes(name));
  checkToolNames(listed, available);
  const tools = available.filter(({ name }) => listed.includes(name));
  // A folder has no checkpoints to merge, and an older workflow merges none. There such children take turns in place.
  const canIsolate = caller.scope.workspace.kind !== 'dir' && workflowKnows(caller.scope, 'isolation');
  return {
    ...request,
    agent: agent.id,
    systemPrompt: request.systemPrompt ?? (isOther ? agent.systemPrompt : undefined),
    tools: [...tools.map(({ name }) => name), ...unlisted],
    readOnly: unlisted.length === 0 && tools.every(onlyReads),
    isolated: (request.isolated && canIsolate) || undefined,
    budget,
    tariff: tariffOf(agent),
  };
}
