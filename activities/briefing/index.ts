import type { Budget } from '../../workflows/contract/run';
import { gitFacts } from './git-state';
import { standingInstructions } from './instructions';
import type { Place } from './repository-file';
import { describeSkills } from './skills';

/** What an agent is held to. */
export interface Assignment {
  hasTools: boolean;
  runsCommands: boolean;
  maxToolRounds?: number;
  /** Only where the operator has set another ceiling than the one that `delegate_subtask` names. */
  maxSubagentRounds?: number;
  budget?: Budget;
  setup?: string;
  check?: string;
}

const SYSTEMS: Partial<Record<NodeJS.Platform, string>> = { linux: 'Linux', darwin: 'macOS' };

/**
 * The sections that follow an agent's prompt: what it would otherwise spend rounds to learn. They hold no date, no id
 * and no absolute path of the workspace, so that providers' caches hit from one run to the next.
 */
export function brief(place: Place, assignment: Assignment): Promise<string[]> {
  // The network is made while the model thinks. If that fails, the first command tries again and says why.
  if (assignment.runsCommands) place.confinement.ready().catch(() => undefined);
  return place.confinement.background.whilePaused(async () => {
    if (!assignment.hasTools) return standingInstructions(place);
    const [git, skills, instructions] = await Promise.all([
      gitFacts(place),
      describeSkills(place),
      standingInstructions(place),
    ]);
    const facts = [
      `The platform is ${SYSTEMS[process.platform] ?? process.platform} on ${process.arch}.`,
      ...(assignment.runsCommands ? sandboxFacts(place) : []),
      ...jobFacts(assignment),
      ...git,
    ];
    return [
      `# Where you are, as you start\n\n${facts.map((fact) => `- ${fact}`).join('\n')}`,
      ...skills,
      ...instructions,
    ];
  });
}

function sandboxFacts({ workspace, confinement: { root, sandboxed, network } }: Place): string[] {
  if (!sandboxed) return ['Commands run without a sandbox, and have the network. Keep scratch files in $TMPDIR.'];
  const writable = root === workspace ? 'the workspace' : 'the repository that the workspace is a folder of';
  return [
    `Commands run in a sandbox. They can write only to ${writable}, to /tmp and to their home folder, and have no ` +
      'credentials and no sudo. Each sees only its own processes.',
    networkFact(network),
  ];
}

function networkFact(network: Place['confinement']['network']): string {
  if (!network) return 'Commands have the network.';
  if (!network.listed)
    return 'Commands have no network, so nothing can be downloaded or installed from it. They do reach your background servers.';
  return (
    'Commands reach your background servers on localhost. All else goes through the HTTP proxy in their environment, ' +
    'which lets through package registries and the hosts that the setup used or the user allowed, and refuses the rest.'
  );
}

function jobFacts({ maxToolRounds, maxSubagentRounds, budget = {}, setup, check }: Assignment): string[] {
  const limits = [
    maxToolRounds !== undefined && `${maxToolRounds} rounds of tool calls, each of which may hold several calls`,
    budget.maxCostUsd !== undefined && `$${budget.maxCostUsd}`,
    budget.maxTotalTokens !== undefined && `${budget.maxTotalTokens} tokens`,
    budget.maxSubagents !== undefined && `${budget.maxSubagents} subagents`,
  ].filter(Boolean);
  return [
    setup && `This setup command has already run: ${setup}`,
    check && `This check runs when the task is done, and must pass: ${check}`,
    limits.length > 0 && `Your limits: ${limits.join('; ')}.`,
    maxSubagentRounds !== undefined && `Here you can give a subagent up to ${maxSubagentRounds} rounds.`,
  ].filter((fact) => typeof fact === 'string' && fact !== '') as string[];
}
