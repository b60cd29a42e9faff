import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { oneLine } from '../../workflows/contract/text';
import { capture } from '../sandbox/capture';
import type { Place } from './repository-file';

const MAX_LISTED = 10;
const TIMEOUT_MS = 20_000;

// It runs as the model's commands do, since git obeys settings that the model can write. It takes no lock.
const SCRIPT = `
  git() { command git --no-optional-locks -c core.fsmonitor=false -c core.quotePath=false -c color.ui=false "$@"; }
  git rev-parse --git-dir >/dev/null 2>&1 || exit 1
  echo "branch $(git symbolic-ref --quiet --short HEAD)"
  git status --short --no-branch . 2>/dev/null | head -n ${MAX_LISTED + 1} | sed 's/^/change /'
  git ls-files '*/AGENTS.md' '*/CLAUDE.md' 2>/dev/null | head -n ${MAX_LISTED + 1} | sed 's/^/nested /'
`;

const BROKEN =
  'Git does not work in commands here: the repository that .git points to is missing, belongs to another user, ' +
  "or lies outside the worker's workspaceRoots.";

const GUARDED =
  "The repository's settings and hooks are read-only. When git says that it could not write its config, the rest of " +
  'the command has been done. For a setting of your own, use git config --global.';

/** It names no commit, so that it reads the same from one run to the next. */
export async function gitFacts({ confinement }: Place): Promise<string[]> {
  const { root, top, sandboxed, guard } = confinement;
  if (!existsSync(join(top, '.git'))) {
    return ["The workspace is not a git repository, nor part of one that lies in the worker's workspaceRoots."];
  }
  const options = { stdin: '', timeoutMs: TIMEOUT_MS, limit: 100_000 };
  const look = () => capture(confinement.launch.bind(confinement), ['/bin/sh', '-c', SCRIPT], options);
  const { status, output } = await (guard?.around(look) ?? look());
  if (status !== 0) return status === 1 ? [BROKEN] : [];
  const valuesOf = (key: string) =>
    output.split('\n').flatMap((row) => (row.startsWith(`${key} `) ? oneLine(row.slice(key.length), 200) : []));
  const [[branch], changes, nested] = [valuesOf('branch'), valuesOf('change'), valuesOf('nested')];
  const state = changes.length > 0 ? `has uncommitted changes: ${listed(changes)}` : 'is clean';
  return [
    `Git is ${branch ? `on the branch ${branch}` : 'on no branch (detached HEAD)'}, and the work tree ${state}.`,
    ...(sandboxed && top !== root ? ['The workspace is a part of its repository. The rest is read-only.'] : []),
    ...(sandboxed && guard ? [GUARDED] : []),
    ...(nested.length > 0 ? [`Some folders have instructions of their own: ${listed(nested)}.`] : []),
  ];
}

const listed = (items: readonly string[]) =>
  items.slice(0, MAX_LISTED).join(', ') + (items.length > MAX_LISTED ? ' and more' : '');
