import type { Scope, ToolInput } from '../../workflows/contract/activities';
import { positionOf } from '../../workflows/contract/names';
import type { ActivityContext } from '../support/activity-context';
import { AgentMissing, RunFault } from '../support/failures';
import { reportBlocked, resultTool } from '../tools/result-tool';
import type { Tool } from '../tools/tool';
import type { RunWorkspace } from '../workspaces/workspace';
import { type Agent, problemOf } from './agent';
import type { RecordedTurn } from './cassettes';
import type { Services } from './services';

/** The agent on whose behalf an activity runs. */
export interface Caller {
  agent: Agent;
  /** The agent and then its ancestors, each once. All their hooks and rules bind it. */
  lineage: Agent[];
  scope: Scope;
  position: string;
  depth: number;
  workspace: RunWorkspace;
  /** What it may call now. */
  tools: Tool[];
  /** Only in a replay. */
  recorded?: RecordedTurn;
}

export function findAgent({ agents }: Services, id: string): Agent {
  const agent = agents.get(id);
  if (!agent) throw new AgentMissing(`Unknown agent "${id}". This worker serves: ${[...agents.keys()].join(', ')}.`);
  return agent;
}

/** Throws if this pod lacks the agent's API key, or the sandbox that the agent needs. */
export function checkCanRun(agent: Agent): void {
  const problem = problemOf(agent);
  if (problem) throw new AgentMissing(problem);
}

export function lineageOf(services: Services, scope: Scope, activity: ActivityContext): [Agent, ...Agent[]] {
  const ancestors = new Set(scope.grant?.ancestors.toReversed().filter((id) => id !== activity.agentId));
  return [findAgent(services, activity.agentId), ...[...ancestors].map((id) => findAgent(services, id))];
}

export async function resolveCaller(
  services: Services,
  { scope, outputSchema }: Pick<ToolInput, 'scope' | 'outputSchema'>,
  activity: ActivityContext,
  turn: number,
): Promise<Caller> {
  const ancestors = scope.grant?.ancestors ?? [];
  const { cap } = services.terms;
  if (ancestors.length > cap)
    throw new RunFault(`Depth ${ancestors.length} exceeds this worker's nesting cap of ${cap}.`);
  const lineage = lineageOf(services, scope, activity);
  const [agent] = lineage;
  const position = positionOf(activity.workflowId, scope.rootId);

  const workspace = await services.runs.enter(scope);
  const recorded = agent.cassettes?.recordedTurn({ position, turn });
  const caller = { agent, lineage, scope, position, depth: ancestors.length, workspace, recorded };
  const tools = await toolsOf(lineage, caller, turn);
  const granted = scope.grant?.tools;
  const allowed = granted ? tools.filter(({ name }) => granted.includes(name)) : tools;
  const endings = [
    ...(outputSchema ? [resultTool(outputSchema, caller.depth > 0)] : []),
    ...(scope.mayBlock && !scope.grant ? [reportBlocked] : []),
  ];
  const others = allowed.filter(({ name }) => !endings.some((ending) => ending.name === name));
  return { ...caller, tools: [...others, ...endings] };
}

/** The tools of these agents. Of two with one name, the earlier agent's counts. */
export async function toolsOf(
  agents: Agent[],
  { scope, workspace, position }: Pick<Caller, 'scope' | 'workspace' | 'position'>,
  turn: number,
): Promise<Tool[]> {
  const byName = new Map<string, Tool>();
  for (const { tools, mcp, cassettes } of agents) {
    const live = async () => (await mcp?.tools({ runKey: scope.key, workspace: workspace.path })) ?? [];
    for (const tool of [...tools, ...(await (cassettes?.mcpTools(live, { position, turn }) ?? live()))]) {
      if (!byName.has(tool.name)) byName.set(tool.name, tool);
    }
  }
  return [...byName.values()];
}
