import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Budget } from '../../workflows/contract/run';
import { oneLine } from '../../workflows/support/text';
import { capture } from '../sandbox/capture';
import { describeSkills, type Place, standingInstructions } from './instructions';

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

const MAX_LISTED = 10;
const GIT_TIMEOUT_MS = 20_000;

// Git obeys settings that the model can write, so this script is confined like the model's commands. It takes no lock.
const GIT_SCRIPT = `
  git() { command git --no-optional-locks -c core.fsmonitor=false -c core.quotePath=false -c color.ui=false "$@"; }
  git rev-parse --git-dir >/dev/null 2>&1 || exit 1
  echo "branch $(git symbolic-ref --quiet --short HEAD)"
  git status --short --no-branch . 2>/dev/null | head -n ${MAX_LISTED + 1} | sed 's/^/change /'
  git ls-files '*/AGENTS.md' '*/CLAUDE.md' 2>/dev/null | head -n ${MAX_LISTED + 1} | sed 's/^/nested /'
`;

const GIT_BROKEN =
  'Git does not work in commands here: the repository that .git points to is missing, belongs to another user, ' +
  "or lies outside the worker's workspaceRoots.";

const GIT_GUARDED =
  "The repository's settings and hooks are read-only. When git says that it could not write its config, the rest of " +
  'the command has been done. For a setting of your own, use git config --global.';

/** The facts name no commit, so that they read the same from one run to the next. */
async function gitFacts({ confinement }: Place): Promise<string[]> {
  const { root, top, sandboxed, guard } = confinement;
  if (!existsSync(join(top, '.git'))) {
    return ["The workspace is not a git repository, nor part of one that lies in the worker's workspaceRoots."];
  }
  const options = { stdin: '', timeoutMs: GIT_TIMEOUT_MS, limit: 100_000 };
  const look = () => capture(confinement.launch, ['/bin/sh', '-c', GIT_SCRIPT], options);
  const { status, output } = await (guard?.around(look) ?? look());
  if (status !== 0) return status === 1 ? [GIT_BROKEN] : [];
  const valuesOf = (kind: string) =>
    output.split('\n').flatMap((row) => (row.startsWith(`${kind} `) ? oneLine(row.slice(kind.length), 200) : []));
  const [[branch], changes, nested] = [valuesOf('branch'), valuesOf('change'), valuesOf('nested')];
  const state = changes.length > 0 ? `has uncommitted changes: ${listed(changes)}` : 'is clean';
  return [
    `Git is ${branch ? `on the branch ${branch}` : 'on no branch (detached HEAD)'}, and the work tree ${state}.`,
    ...(sandboxed && top !== root ? ['The workspace is a part of its repository. The rest is read-only.'] : []),
    ...(sandboxed && guard ? [GIT_GUARDED] : []),
    ...(nested.length > 0 ? [`Some folders have instructions of their own: ${listed(nested)}.`] : []),
  ];
}

const listed = (items: readonly string[]) =>
  items.slice(0, MAX_LISTED).join(', ') + (items.length > MAX_LISTED ? ' and more' : '');
