import { realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { attempt, entryAt, isWithin } from '../../../support/paths';
import { streamOutput } from '../../../support/programs';
import type { ToolContext } from '../../tool';
import { isHidden, type WorkspacePath } from './workspace-path';

/**
 * Git itself says what it ignores. It runs in the sandbox, because it obeys settings that the model can write.
 * Outside a repository, an empty one stands in. The same frees a folder from the rules around it, where those leave
 * nothing in it: the workspace always, and another folder when the search names it.
 */
const LIST = `
  folder=$1 top=$2 reach=$3 exclude=--exclude-standard scratch=
  unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
  git() { command git -c core.fsmonitor=false "$@" 2>/dev/null; }
  ignores() { git check-ignore --quiet --no-index -- "$1"; }
  alone() {
    [ -n "$scratch" ] || { scratch=$(mktemp -d) && git init --quiet --bare --template= "$scratch"; }
    export GIT_DIR="$scratch" GIT_WORK_TREE="$1"
  }
  cd -- "$folder" 2>/dev/null || exit 0
  git rev-parse --show-toplevel >/dev/null && git ls-files -z --cached || alone "$top"
  case $reach in
    usual) [ -n "$(git rev-parse --show-prefix)" ] && ignores "$PWD" && alone "$PWD" ;;
    named) ignores any-name-at-all && alone "$PWD" && ignores any-name-at-all && exclude= ;;
    all) exclude= ;;
  esac
  git ls-files -z --others $exclude || echo "git is not installed, or cannot list this folder." >&2
  [ -z "$scratch" ] || rm -rf "$scratch"
`;

export interface ListedFile extends WorkspacePath {
  size: number;
}

/** The regular files below a folder that git tracks or does not ignore, nested repositories included, by path. */
export async function* filesIn(
  folder: WorkspacePath,
  context: ToolContext,
  isNamed = folder.name !== '.' && !isWithin(context.workspace, folder.real),
): AsyncGenerator<ListedFile> {
  let names = await list(folder, isNamed ? 'named' : 'usual', context);
  if (isNamed && names.length === 0) names = await list(folder, 'all', context);
  const inTmp = ({ real }: WorkspacePath) => isWithin(real, context.confinement.tmp.real);
  let checked = { parent: '', isDirect: false };
  for (const [index, name] of names.entries()) {
    if (index % 1_000 === 999) await nextTurn(undefined, { signal: context.signal });
    const entry = { ...folder, real: join(folder.real, name), name: join(folder.name, name) };
    if (!isWithin(entry.real, folder.real) || entry.real === folder.real) continue;
    if (isHidden(entry.real, context) || inTmp(entry) !== inTmp(folder)) continue;
    // The index may still name a file whose folder has become a symlink.
    const parent = dirname(entry.real);
    if (parent !== checked.parent)
      checked = { parent, isDirect: attempt(() => realpathSync.native(parent)) === parent };
    const stats = checked.isDirect ? entryAt(entry.real) : undefined;
    if (stats?.isFile()) yield { ...entry, size: stats.size };
    else if (stats?.isDirectory() && entryAt(join(entry.real, '.git'))) {
      yield* filesIn(entry, context, false);
    }
  }
}

async function list({ real, name }: WorkspacePath, reach: string, { confinement, signal }: ToolContext) {
  const places = isWithin(real, confinement.tmp.real) ? [name, name] : [real, confinement.top];
  const started = confinement.launch('/bin/sh', ['-c', LIST, 'sh', ...places, reach]);
  const output = await buffer(streamOutput(started, signal, 'The files could not be listed. Search through run_bash.'));
  // With the lowest character for a slash, a folder's files sort before any neighbour that its name starts.
  const keys = output
    .toString()
    .split('\0')
    .filter(Boolean)
    .map((path) => path.replace(/\/$/, '').replaceAll('/', '\0'));
  return [...new Set(keys)].sort().map((key) => key.replaceAll('\0', '/'));
}
