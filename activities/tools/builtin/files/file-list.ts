import { realpathSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import picomatch from 'picomatch';
import { attempt, entryAt, isWithin } from '../../../support/paths';
import { streamOutput } from '../../../support/programs';
import type { ToolContext } from '../../tool';
import { isHidden, type WorkspacePath } from './workspace-path';

export const SEARCH_TIMEOUT_MS = 120_000;

/**
 * Git itself says what it ignores. It runs in the sandbox, because it obeys settings that the model can write.
 * Outside a repository, `alone` gives git an empty one. It is also used to escape the rules of the folders above, where
 * they ignore the whole folder: always for the workspace, and for another folder when the search names it.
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

interface ListedFile extends WorkspacePath {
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
  // A slash sorts as the lowest character, so that the files of `a/` come together, before `a.txt`.
  const keys = output
    .toString()
    .split('\0')
    .filter(Boolean)
    .map((path) => path.replace(/\/$/, '').replaceAll('/', '\0'));
  return [...new Set(keys)].sort().map((key) => key.replaceAll('\0', '/'));
}

const MAX_STARS_PER_NAME = 3;
/** Routes and templates have names such as `[id]`, `[[...slug]]` and `{{name}}`. */
const BRACKETS = /((?<!\\)\[+[^\]/]*\]+|\{\{[^{}/]*\}\})/;
const MAX_MIXED_BRACKETS = 5;

/** The folder above the workspace that a glob starts from, or else the workspace. */
export const startOf = (glob: string): string => /^(\.\.\/)+/.exec(glob)?.[0] ?? '.';

function checkGlob(glob: string, { workspace, confinement }: ToolContext): void {
  const bare = glob.replace(/^!/, '');
  const start = bare.startsWith('/') ? resolve(bare) : resolve(workspace, startOf(bare));
  if (!bare || !isWithin(start, bare.startsWith('/') ? workspace : confinement.root)) {
    throw new Error('Give a glob relative to the workspace, such as src/**/*.ts.');
  }
  // The glob becomes a regular expression that runs in the worker, so it must not be able to backtrack for long.
  if (bare.split(/[/,]/).some((part) => part.split(/\*+/).length - 1 > MAX_STARS_PER_NAME)) {
    throw new Error(`Use a simpler glob, with at most ${MAX_STARS_PER_NAME} stars in one name.`);
  }
}

/** A glob without a slash matches a name at any depth. Brackets are a set of characters, and also themselves. */
export function globMatcher(glob: string, context: ToolContext): (path: string) => boolean {
  checkGlob(glob, context);
  const negated = glob.startsWith('!');
  const bare = negated ? glob.slice(1) : glob;
  const local = bare.startsWith(`${context.workspace}/`) ? `.${bare.slice(context.workspace.length)}` : bare;
  const whole = (local.includes('/') ? local : `**/${local}`).normalize().replace(/\/$/, '/**');
  const matches = picomatch(readings(whole), { dot: true, noextglob: true });
  return (path) => matches(path.normalize()) !== negated;
}

function readings(glob: string): string[] {
  const choices = glob.split(BRACKETS).map((piece, index) => {
    const asGlob = piece.replace(/(?<!\\)[()|]/g, '\\$&');
    return index % 2 === 0 ? [asGlob] : [asGlob, piece.replace(/[[\]{}()|!+@^$,]/g, '\\$&')];
  });
  if (choices.length > 2 * MAX_MIXED_BRACKETS + 1)
    return [0, -1].map((at) => choices.map((each) => each.at(at)).join(''));
  return choices.reduce((starts, pieces) => starts.flatMap((start) => pieces.map((piece) => start + piece)), ['']);
}
