import { mkdirSync, mkdtempSync } from 'node:fs';
import { basename, join } from 'node:path';
import { entryAt, hops, isWithin } from '../../support/paths';
import { capture, type Launch } from '../capture';
import { gitDirsOf } from '../git-layout';
import { indexText, isInDotGit } from './repositories';

/** The bytes of an index entry that stand before its path: the file's times and size, and the id of its content. */
const ENTRY_BYTES = 80;

/**
 * Writes the stand-ins and git's settings for them. It runs in the sandbox, because git obeys what the model writes. Its
 * arguments end with pairs of a kind and a path. A file in conflict shows as either side. A checkout cannot replace these
 * files, so a filter gives git what the index has whenever it reads one.
 */
const PREPARE = String.raw`
  root=$1 seen=$2; shift 2
  literal() { printf '%s\n' "$1" | sed 's/[][*?\\ ]/\\&/g'; }
  git config -f /tmp/config filter.cyberine.clean 'git cat-file blob :0:%f 2>/dev/null || cat'
  while [ $# -gt 0 ]; do
    kind=$1 path=$2; shift 2
    cd "$(dirname "$path")" || continue
    top=$(git rev-parse --show-toplevel) && own=$(git rev-parse --absolute-git-dir) || top=$root own=$root/.git
    if mkdir -p "/tmp/git$own" && [ ! -e "/tmp/git$own/ignore" ]; then
      { cat "$(git config --path core.excludesFile)"; echo; } >"/tmp/git$own/ignore"
      git config -f "/tmp/git$own/config" core.excludesFile "$seen/git$own/ignore"
      git config -f "/tmp/git$own/config" core.attributesFile "$seen/git$own/attributes"
      git config -f /tmp/config "includeIf.gitdir:$(literal "$own").path" "$seen/git$own/config"
    fi
    pattern=$(literal "/$(realpath -s --relative-to="$top" "$path")")
    [ "$kind" = hidden ] && printf '%s\n' "$pattern" >>"/tmp/git$own/ignore"
    git --literal-pathspecs ls-files -z -- "$path" >/tmp/tracked
    [ -s /tmp/tracked ] || continue
    printf '%s\n' "$pattern" "$pattern/**" | sed 's/\\ /?/g; s/$/ filter=cyberine/' >>"/tmp/git$own/attributes"
    if [ "$kind" = guarded ]; then
      mkdir -p "/tmp/shown$PWD" && cp -a "$path" "/tmp/shown$PWD/"
    else
      for stage in '' --stage=2 --stage=3; do
        git checkout-index -qz $stage --stdin --prefix="/tmp/shown$top/" </tmp/tracked
      done
    fi
  done
`;

/** Until the index has the times of a stand-in, `git reset --hard` would try to replace it, and fail. */
const REFRESH = 'for path; do git -C "$(dirname "$path")" --literal-pathspecs add --refresh -- "$path"; done';

/** Starts a program in the sandbox, with the `tmp` in `ownDir` as its /tmp. */
export type LaunchApart = (argv: string[], ownDir: string) => ReturnType<Launch>;

/** Real paths. */
export interface StandInSetting {
  root: string;
  top: string;
  hidden: readonly string[];
  privateDir: string;
}

/**
 * Keeps git in the sandbox from taking the files that it cannot write for changed. A hidden one that is tracked shows as
 * the index has it, which `git show` would tell anyway, and any other is ignored. A guarded one shows as a copy, so that
 * the index never takes the times of the user's own file for those of its content. No setting is written to the repository.
 */
export class StandIns {
  /** What a command's sandbox needs for it. */
  current?: { folder: string; shown: Map<string, string>; env: NodeJS.ProcessEnv };
  private stamp = '';

  constructor(
    private readonly setting: StandInSetting,
    private readonly launch: LaunchApart,
  ) {}

  /** Does nothing unless a guarded file has changed, or what an index of these work trees says of any of the files. */
  async update(trees: readonly string[], readOnly: readonly string[]): Promise<void> {
    const { root, top } = this.setting;
    const isInTree = (path: string) => isWithin(path, top) && !isWithin(root, path) && entryAt(path);
    const hidden = this.setting.hidden.filter(isInTree);
    const guarded = readOnly.filter((path) => isInTree(path) && !isInDotGit(path));
    const paths = [...hidden, ...guarded];
    const stamp = () => `${stampOf(paths, trees)}${guarded.map((path) => entryAt(path)?.ctimeMs).join()}`;
    if (paths.length === 0 || stamp() === this.stamp) return;
    const ownDir = this.newFolder();
    const folder = join(ownDir, 'tmp');
    this.current = undefined;
    await this.run(
      PREPARE,
      [root, folder, ...paths.flatMap((path) => [hidden.includes(path) ? 'hidden' : 'guarded', path])],
      ownDir,
    );
    const shown = new Map(
      paths
        .map((path) => [path, join(folder, 'shown', path)] as const)
        // A mount would follow a symlink that the model has put in the index.
        .filter(([path, copy]) => hops(copy).length === 1 && entryAt(copy)?.isFile() === entryAt(path)?.isFile()),
    );
    const env = { GIT_CONFIG_COUNT: '1', GIT_CONFIG_KEY_0: 'include.path', GIT_CONFIG_VALUE_0: join(folder, 'config') };
    this.current = { folder, shown, env };
    if (shown.size > 0) await this.run(REFRESH, [...shown.keys()], this.newFolder());
    this.stamp = stamp();
  }

  /** Each is written once, since a background process may still have an earlier one mounted. */
  private newFolder(): string {
    mkdirSync(this.setting.privateDir, { recursive: true, mode: 0o700 });
    return mkdtempSync(join(this.setting.privateDir, 'stand-ins-'));
  }

  private async run(script: string, args: string[], ownDir: string): Promise<void> {
    const launch: Launch = (command, rest) => this.launch([command, ...rest], ownDir);
    await capture(launch, ['/bin/sh', '-c', script, 'sh', ...args], { stdin: '', timeoutMs: 20_000, limit: 1_000 });
  }
}

function stampOf(paths: readonly string[], trees: readonly string[]): string {
  const parts = trees.flatMap((tree) => {
    const inside = paths.filter((path) => isWithin(path, tree));
    if (inside.length === 0) return [];
    const { own } = gitDirsOf(tree);
    const index = indexText(own);
    if (index === undefined) return [own, entryAt(join(own, 'index'))?.ctimeMs];
    const entriesOf = (path: string) =>
      index
        .split(Buffer.from(basename(path)).toString('latin1'))
        .slice(0, -1)
        .map((before) => before.slice(-ENTRY_BYTES - Buffer.byteLength(path) + tree.length));
    return [own, ...inside.flatMap(entriesOf)];
  });
  return JSON.stringify([paths, parts]);
}
