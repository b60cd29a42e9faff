import { digest } from '../../client/support/digests';
import { memoize } from '../../client/support/memoize';
import type { OwnWords, Preamble } from '../../workflows/contract/activities';
import type { ToolDefinition } from '../../workflows/contract/messages';
import { builtinTools } from '../tools/builtin';
import { definitionOf } from '../tools/tool';
import { delegateSubtask } from '../tools/subagents';

/** The first release did not mark its own words, so they are known by their digests. This never changes. */
const FIRST_RELEASE = {
  prompt: 'qWkl0Q2TeMdGxMRj',
  afterPrompt: "\n\n# The workspace's AGENTS.md\n\n",
  tools: {
    read_file: 'HE51jzZV3sBwn-nR',
    write_file: 'XPU27oQ7vj55rrrk',
    edit_file: 'Sg80bN3JuD-RViRO',
    list_dir: 'Atd6ujm2Scr4m61V',
    grep_files: 'dKUVyp2zm1Hh7har',
    find_files: 'eX6aSyUR-3nsF5Q0',
    run_bash: 'QSe21eZbt3ICcmCp',
    delegate_subtask: 'DUYVyGmhpa8dLg1I',
  },
};

const BUILT_IN = [...builtinTools, delegateSubtask];

/** By content, because a user may wrap a built-in tool, or give its name to another. */
const isBuiltIn = memoize((definition: ToolDefinition) =>
  BUILT_IN.some((tool) => tool.name === definition.name && digest(definitionOf(tool)) === digest(definition)),
);

/** For a setup of today's, whose prompt begins with `userPrompt`. */
export function markOwnWords(tools: readonly ToolDefinition[], userPrompt?: string): OwnWords {
  const held = tools.filter(isBuiltIn).map(({ name }) => name);
  return {
    userPrompt: userPrompt?.length,
    tools: Object.fromEntries(BUILT_IN.map(({ name }) => [name, held.includes(name)])),
  };
}

const ownWordsOf = memoize(({ ownWords, system, tools }: Preamble): OwnWords => {
  if (ownWords) return ownWords;
  const prompt = system?.split(FIRST_RELEASE.afterPrompt)[0];
  const digests = tools.map((tool) => digest(tool));
  return {
    userPrompt: digest(prompt) === FIRST_RELEASE.prompt ? undefined : prompt?.length,
    tools: Object.fromEntries(Object.entries(FIRST_RELEASE.tools).map(([name, id]) => [name, digests.includes(id)])),
  };
});

export function userPromptOf(setup: Preamble): string | undefined {
  const { userPrompt } = ownWordsOf(setup);
  return userPrompt === undefined ? undefined : setup.system?.slice(0, userPrompt);
}

/** Today's setup, with the prompt and built-in definitions of an earlier one, and no built-in tool that is newer. */
export function inEarlierWords(today: Preamble, earlier: Preamble): Preamble {
  const [now, then] = [ownWordsOf(today), ownWordsOf(earlier)];
  const tools = today.tools.flatMap((tool) => {
    if (now.tools[tool.name] !== true) return tool;
    if (!Object.hasOwn(then.tools, tool.name)) return [];
    return (then.tools[tool.name] ? earlier.tools.find(({ name }) => name === tool.name) : undefined) ?? tool;
  });
  const held = Object.keys(then.tools).map((name) => [name, now.tools[name] === true] as const);
  return { ...today, system: earlier.system, tools, ownWords: { ...then, tools: Object.fromEntries(held) } };
}
