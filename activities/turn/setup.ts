import type { ModelInput, Preamble } from '../../workflows/contract/activities';
import { brief } from '../briefing';
import { withInstructions } from '../mcp/instructions';
import type { Caller } from '../pod/caller';
import type { Services } from '../pod/services';
import { scrub } from '../support/secrets';
import { hasRunBash } from '../tools/builtin/run-bash';
import { definitionOf } from '../tools/tool';
import { inEarlierWords, markOwnWords } from './own-words';
import { DEFAULT_PROMPT } from './system-prompt';

/** What this turn's request holds besides the conversation. */
export async function setupOf(
  services: Services,
  caller: Caller,
  input: ModelInput,
  earlier?: Preamble,
): Promise<Preamble> {
  const { agent, recorded } = caller;
  // With a cap of 0 the model is not shown delegation. If it calls it all the same, the workflow refuses.
  const offered = caller.tools.filter((tool) => services.terms.cap > 0 || !tool.describeChild);
  const tools = input.withoutTools ? [] : offered.map(definitionOf);
  const userPrompt = caller.depth > 0 ? input.systemPrompt : agent.systemPrompt;
  const limits = [input.scope.grant?.maxTokens, agent.maxTokens].filter((limit) => limit !== undefined);
  const today = {
    model: agent.model,
    tools,
    maxTokens: limits.length > 0 ? Math.min(...limits) : undefined,
    ownWords: markOwnWords(tools, userPrompt),
  };
  // The prompt and the built-in tools are fixed at the first turn, so that every request starts with the same bytes.
  const setup = earlier
    ? inEarlierWords(today, earlier)
    : { ...today, system: await firstPrompt(caller, input, userPrompt) };
  const system = withInstructions(setup.system, input.withoutTools ? [] : offered, earlier?.tools);
  return recorded?.reword({ ...setup, system }) ?? { ...setup, system };
}

/** The user's prompt comes first, and all that the product adds comes after it. */
async function firstPrompt(caller: Caller, { limits }: ModelInput, userPrompt?: string) {
  const { depth, tools, workspace } = caller;
  const prompt = depth > 0 ? userPrompt : (userPrompt ?? DEFAULT_PROMPT);
  if (!workspace.path || (depth > 0 && tools.length === 0)) return prompt;
  const sections = await brief(
    { workspace: workspace.path, confinement: workspace.confinement },
    {
      hasTools: tools.length > 0,
      runsCommands: hasRunBash(tools),
      maxToolRounds: limits?.maxToolRounds,
      maxSubagentRounds: tools.some(({ name }) => name === 'delegate_subtask')
        ? caller.agent.maxSubagentRounds
        : undefined,
      setup: limits?.setup,
      check: limits?.check,
      // A child's share depends on what its parent has spent, and so differs from run to run.
      budget: depth > 0 ? undefined : limits?.budget,
    },
  );
  return [...(prompt ? [prompt] : []), ...sections.map((text) => scrub(text))].join('\n\n');
}
