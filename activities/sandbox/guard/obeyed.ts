import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { LRUCache } from 'lru-cache';
import { attempt, entryAt, realPath, smallFile } from '../../support/paths';
import { gitDirsOf } from '../git-layout';
import type { Repositories } from './repositories';

/** A path that git or the worker would obey, outside the sandbox. It need not exist. */
export interface Obeyed {
  path: string;
  /** Gives the harmless part of a file's text, or of a folder's names, one on each line. Default: none of it is. */
  harmless?: (text: string, before: string) => string;
  /** Git must be able to write it, so it is never read-only. */
  changes?: true;
  /** The repository that it belongs to. */
  gitDir?: string;
}

const PLAIN_SECTION = /^\[(core|extensions|user|remote|branch|submodule|lfs)( "[^"\\]*")?\]$/;
const PLAIN_KEYS =
  `repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks autocrlf
  objectformat refstorage name email url fetch tagopt remote merge active promisor partialclonefilter`.split(/\s+/);
const NAMES_A_PROGRAM = /(command|cmd|driver|textconv|clean|smudge|process|fsmonitor|helper|program|editor|external)$/;

const keeping = (keep: (line: string, before: string[]) => boolean) => (text: string, before: string) => {
  const earlier = before.split(/(?<=\n)/);
  return text.replace(/[^\n]*\n?/g, (line) => (keep(line, earlier) ? line : ''));
};

/** Keeps what `git init` and `git clone` write. No plain key runs a program in any section, so each line is judged alone. */
const plainSettings = keeping(
  (line) =>
    PLAIN_SECTION.test(line.trim()) || PLAIN_KEYS.includes(/^\s*(\w+) = [^\\]*$/.exec(line)?.[1]?.toLowerCase() ?? ''),
);
const noNewExec = keeping((line, before) => !/^\s*(x|exec)\b/.test(line) || before.includes(line));
/** A merge strategy with a slash in its name is run from the work tree. */
const noStrategyPath = keeping((line, before) => !line.includes('/') || before.includes(line));

/** What git obeys in any repository. */
export function obeyedIn({ trees, gitDirs }: Repositories): Obeyed[] {
  const pointer = (folder: string, prefix: string) => (text: string) =>
    gitDirs.some((each) => [each, relative(folder, each)].some((to) => text === `${prefix}${to}\n`)) ? text : '';
  const inGitDir = (gitDir: string): Obeyed[] => [
    { path: 'commondir', harmless: pointer(gitDir, '') },
    { path: 'config', harmless: plainSettings },
    { path: 'config.worktree', harmless: plainSettings },
    { path: 'hooks', harmless: keeping((name) => name.endsWith('.sample\n')) },
    { path: 'rebase-merge/git-rebase-todo', harmless: noNewExec, changes: true },
    { path: 'rebase-merge/strategy', harmless: noStrategyPath, changes: true },
    { path: 'sequencer/opts', harmless: noStrategyPath, changes: true },
  ];
  return [
    ...trees
      .map((tree) => ({ path: join(tree, '.git'), harmless: pointer(tree, 'gitdir: ') }))
      .filter(({ path }) => !gitDirs.includes(path)),
    ...gitDirs.flatMap((gitDir) =>
      inGitDir(gitDir).map((each) => ({ ...each, path: join(gitDir, each.path), gitDir })),
    ),
  ];
}

/** Where the settings of a work tree lead: to included files, whatever their condition, to hooks and to programs. */
export function namedBySettings(tree: string, env: NodeJS.ProcessEnv, home: string): string[] {
  const { own, common } = gitDirsOf(tree);
  const locate = (base: string, path: string) => resolve(base, path.replace(/^~(?=\/)/, home));
  const files = new Set([
    env.GIT_CONFIG_SYSTEM ?? '/etc/gitconfig',
    env.GIT_CONFIG_GLOBAL ?? join(home, '.gitconfig'),
    join(env.XDG_CONFIG_HOME ?? join(home, '.config'), 'git/config'),
    join(common, 'config'),
    join(own, 'config.worktree'),
  ]);
  const hookFolders = [join(common, 'hooks')];
  const programs: string[] = [];
  for (const file of files) {
    for (const [, key = '', value = ''] of settingsIn(file).matchAll(/([^\n\0]+)\n([^\0]+)\0/g)) {
      if (/^include(if\..*)?\.path$/.test(key)) files.add(locate(dirname(file), value));
      else if (key === 'core.hookspath') hookFolders.push(locate(tree, value));
      else if (NAMES_A_PROGRAM.test(key)) programs.push(value);
    }
  }
  // Husky's hooks, in `.husky/_`, only start those in the folder above.
  const folders = hookFolders.map((folder) => (basename(folder) === '_' ? dirname(folder) : folder));
  const linkedHooks = folders.flatMap((folder) =>
    (attempt(() => readdirSync(folder, { withFileTypes: true })) ?? [])
      .filter((entry) => entry.isSymbolicLink())
      .map(({ name }) => join(folder, name)),
  );
  const named = [...files, ...folders, ...linkedHooks, ...scriptsIn(programs, tree)];
  return named.filter((path) => !['config', 'hooks'].includes(relative(common, path)));
}

const parsed = new LRUCache<string, string>({ max: 1_000 });

/** As `git config --list -z` gives them. */
function settingsIn(file: string): string {
  const input = attempt(() => smallFile(realPath(file))) ?? '';
  if (plainSettings(input, '') === input) return '';
  const parse = () =>
    spawnSync('git', ['config', '--file', '-', '--list', '-z'], { input, cwd: '/', encoding: 'utf8' });
  const { stdout, error } = parsed.has(input) ? { stdout: parsed.get(input) ?? '' } : parse();
  if (error) return '';
  parsed.set(input, stdout);
  return stdout;
}

const EXTENSIONS = ['js', 'mjs', 'cjs', 'jsx', 'ts', 'mts', 'cts', 'tsx', 'json'];
const MODULE = /\.[cm]?[jt]sx?$/;
const SCRIPT = /\.([cm]?[jt]sx?|(ba|z)?sh|py|rb|pl|php|lua|awk|jq|jar)$/;
const IMPORT = /(?<!\bimport type [^;'"]*)\b(?:from|import|require)\s*\(?\s*['"`](\.{0,2}\/[^'"`\n]*|\.\.?)['"`]/g;

/** Installed packages stay writable, or no package manager could work. */
const isOwn = (path: string) => !path.includes('/node_modules/');

/** The programs and scripts among a command's words, with what they import. Its data files are not among them. */
export function scriptsIn(words: readonly string[], cwd: string): string[] {
  const pieces = words.flatMap((word) => [word, ...word.split(/['"]/), ...word.split(/[\s'"`;&|<>()=!]+/)]);
  const variables: NodeJS.ProcessEnv = { ...process.env, PWD: cwd };
  const expand = (piece: string) => piece.replace(/\$\{?(\w+)\}?/g, (_, name: string) => variables[name] ?? '');
  const paths = pieces.map((piece) => resolve(cwd, expand(piece.replace(/^~\//, '$HOME/'))));
  const isExecutable = (path: string) => ((attempt(() => entryAt(realPath(path)))?.mode ?? 0) & 0o40100) === 0o100;
  return withImports(paths.filter((path) => SCRIPT.test(path) || isExecutable(path)));
}

/** These files, and what they import by a path, under each name that a loader would try. Most of those do not exist. */
export function withImports(files: readonly string[]): string[] {
  const found = new Set(files.filter(isOwn));
  for (const file of found) {
    const real = (MODULE.test(file) && attempt(() => realPath(file))) || undefined;
    if (!real) continue;
    found.add(real);
    for (const [, specifier = ''] of (smallFile(real) ?? '').matchAll(IMPORT)) {
      const named = resolve(dirname(file), specifier);
      if (!isOwn(named)) continue;
      found.add(named);
      if (entryAt(named)?.isFile()) continue;
      const stems = [named, named.replace(MODULE, ''), join(named, 'index')];
      for (const stem of stems) for (const extension of EXTENSIONS) found.add(`${stem}.${extension}`);
    }
  }
  return [...found];
}
