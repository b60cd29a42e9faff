import { existsSync, mkdirSync, readdirSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, normalize, relative, resolve } from 'node:path';
import { attempt, entryAt, isWithin, realPath } from '../../../support/paths';
import type { Subject, ToolContext } from '../../tool';

export interface WorkspacePath {
  /** Absolute, with no symlink in it. It need not exist. */
  real: string;
  /** The same, relative to the workspace; `.` for the workspace itself. In the temp folder, as commands name it. */
  name: string;
  /** Where it lies, if outside the root: in the run's temp folder, or above the root, where it is only read. */
  outside?: 'temp' | 'above';
  /** Whether git or the worker would obey it outside the sandbox. */
  isGuarded?: () => boolean | undefined;
}

/** A start such as `~` or `$HOME`, which only a shell expands. A folder made under that name would invite `rm -rf ~`. */
const SHELL_FOLDER = /^(~|\$HOME)$|^(~[\w.-]*|\$[A-Z_]+|\$\{\w+\})(?=\/)/;

/** The instructions and skills that the prompt names. They may be read even above the root. */
const GUIDANCE = /(^|\/)((AGENTS|CLAUDE)\.md$|skills\/)/;

const PROBLEMS: Record<string, string> = {
  ENOENT: 'does not exist. Look for it with find_files or list_dir',
  ENOTDIR: 'has a file where a folder should be. Check it with list_dir',
  EEXIST: 'has a file where a folder should be. Check it with list_dir',
  EACCES: 'is not accessible: permission denied. Check its mode with run_bash',
  ELOOP: 'is a loop of symlinks. Check it with run_bash',
  ENAMETOOLONG: 'is too long a name. Use a shorter one',
  ENOSPC: 'cannot be written: the disk is full. Remove files that you made and no longer need',
};

export function isHidden(real: string, { confinement }: ToolContext): boolean {
  return !isWithin(real, confinement.tmp.real) && confinement.hidden.some((hidden) => isWithin(real, hidden));
}

/** The only way from a path that the model wrote to the file system. Its errors never name the workspace's location. */
export async function atPath<T>(
  path: string,
  context: ToolContext,
  use: (target: WorkspacePath) => T | Promise<T>,
): Promise<T> {
  if (path.includes('\0') || path.length > 4096) throw new Error('That is not a valid path. Check it with list_dir.');
  try {
    // A process that ran meanwhile could put a symlink in the way, between the check and the use.
    return await context.confinement.background.whilePaused(async () => use(locate(path, context)));
  } catch (error) {
    context.signal.throwIfAborted();
    const { code } = error as NodeJS.ErrnoException;
    if (code === undefined) throw error;
    throw new Error(`${path} ${PROBLEMS[code] ?? `cannot be used (${code}). Check it with run_bash`}.`, {
      cause: error,
    });
  }
}

function locate(path: string, context: ToolContext): WorkspacePath {
  const { workspace, confinement } = context;
  const outside = new Error(`${path} leads outside the workspace. Use a path inside it, relative to its root.`);
  const shellFolder = SHELL_FOLDER.exec(normalize(path))?.[0];
  if (shellFolder && !(path.startsWith('./') && existsSync(join(workspace, shellFolder)))) throw outside;

  const real = realPath(asStored(resolve(workspace, path)));
  if (isWithin(real, confinement.root) && !isHidden(real, context)) {
    // An agent without commands needs no sandbox, and git then obeys what a `.git` holds with the worker's rights.
    const isGits = relative(confinement.root, real).toLowerCase().split('/').includes('.git');
    return { real, name: relative(workspace, real) || '.', isGuarded: () => isGits || confinement.guard?.covers(real) };
  }
  if (isWithin(real, confinement.top) && !isHidden(real, context) && GUIDANCE.test(relative(confinement.top, real))) {
    return { real, name: relative(workspace, real), outside: 'above' };
  }
  const { tmp } = confinement;
  if (isAbsolute(path) && isWithin(resolve(path), tmp.path)) {
    const name = relative(tmp.path, path);
    // Where the run's own places lie under /tmp, the sandbox mounts the folder that holds them over the run's /tmp.
    const first = join(tmp.path, name.split('/')[0] ?? '');
    const isCovered = name && tmp.path !== tmp.real && [confinement.root, tmp.real].some((it) => isWithin(it, first));
    const inTmp = realPath(asStored(join(tmp.real, name)));
    if (isWithin(inTmp, tmp.real) && !isCovered) {
      mkdirSync(tmp.real, { recursive: true, mode: 0o700 });
      return { real: inTmp, name: join(tmp.path, relative(tmp.real, inTmp)), outside: 'temp' };
    }
  }
  if (!isWithin(real, confinement.root)) throw outside;
  throw new Error(`${path} is off limits: it holds the worker's settings or credentials. Go on without it.`);
}

/** A name that is not there falls back on one that differs only in its Unicode form, such as a decomposed é. */
function asStored(path: string): string {
  if (!/[^\0-\x7f]/.test(path) || entryAt(path)) return path;
  const [folder, name] = [asStored(dirname(path)), basename(path)];
  const names = attempt(() => readdirSync(folder)) ?? [];
  const stored = names.includes(name) ? name : names.find((each) => each.normalize() === name.normalize());
  return join(folder, stored ?? name);
}

/** The instructions of the folders around a file, for the end of a result. */
export async function instructionsAround({ real, outside }: WorkspacePath, context: ToolContext): Promise<string> {
  return (outside ? undefined : await context.instructionsFor?.(real)) ?? '';
}

export function pathSubjects(path: string, context: ToolContext): Promise<Subject[]> {
  return atPath(path, context, ({ name, real, outside }) => {
    const spellings = outside ? [name] : [name, `./${name}`, real, relative(context.confinement.root, real) || '.'];
    return [[...new Set(spellings.flatMap((each) => [each, each.normalize('NFC'), each.normalize('NFD')]))]];
  });
}
