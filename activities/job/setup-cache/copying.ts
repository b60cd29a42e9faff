import { existsSync } from 'node:fs';
import { chmod, lstat, mkdir, readdir, readFile, readlink, symlink, unlink, utimes, writeFile } from 'node:fs/promises';
import { dirname, isAbsolute, join, relative } from 'node:path';
import { oneLine } from '../../../workflows/support/text';
import { runProgram } from '../../support/programs';

const COPIERS = 4;
const NAMES_PER_COMMAND = 32;

/** Copies `paths` from one root to another, links as links. When it rejects, nothing is being written any more. */
export async function copyPaths(from: string, to: string, paths: string[], signal: AbortSignal): Promise<void> {
  const commands: string[][] = [];
  const modes = new Map<string, number>();
  for (const path of paths) {
    const [source, target] = [join(from, path), join(to, path)];
    const stats = await lstat(source);
    await mkdir(stats.isDirectory() ? target : dirname(target), { recursive: true });
    if (stats.isDirectory()) {
      // The time goes into making many small files, which several processes do faster than one.
      const children = (await readdir(source)).map((name) => join(source, name));
      commands.push(...batches(children).map((batch) => ['-a', ...batch, target]));
      modes.set(target, stats.mode);
    } else {
      commands.push(['-a', source, target]);
    }
  }
  const copier = async () => {
    for (let args = commands.shift(); args; args = commands.shift()) await run('cp', args, signal);
  };
  for (const outcome of await Promise.allSettled(Array.from({ length: COPIERS }, copier))) {
    if (outcome.status === 'rejected') throw outcome.reason;
  }
  for (const [folder, mode] of modes) await chmod(folder, mode);
}

/** The room that the paths take on disk. */
export async function bytesOf(paths: string[], signal: AbortSignal): Promise<number> {
  let kilobytes = 0;
  for (const batch of batches(paths)) {
    const total = (await run('du', ['-skc', ...batch], signal)).trimEnd().split('\n').at(-1);
    kilobytes += parseInt(total ?? '');
  }
  return kilobytes * 1024;
}

/** What ties a copy to the place where it was made. */
interface Ties {
  /** The files and links that hold the path of an old root, as a virtualenv's scripts do. */
  paths: string[];
  /** Where links lead to on the pod, such as a virtualenv's interpreter. */
  outside: string[];
}

export async function findTies(copy: string, roots: string[], signal: AbortSignal): Promise<Ties> {
  const patterns = roots.flatMap((root) => ['-e', root]);
  const files = await run('grep', ['-rlF', '--null', '-D', 'skip', ...patterns, copy], signal, [0, 1]);
  const links = await run('find', [copy, '-type', 'l', '-print0'], signal);
  const paths = files.split('\0').filter(Boolean);
  const outside = new Set<string>();
  for (const link of links.split('\0').filter(Boolean)) {
    const target = await readlink(link);
    if (roots.some((root) => target.includes(root))) paths.push(link);
    else if (isAbsolute(target) && existsSync(target)) outside.add(target);
  }
  return { paths: paths.map((path) => relative(copy, path)), outside: [...outside] };
}

/** Gives `paths` under `to` the content that they have under `from`, with each old root replaced by its new one. */
export async function relocate(from: string, to: string, paths: string[], moves: Map<string, string>): Promise<void> {
  // In Latin-1 each byte is one character, so any content comes through unchanged.
  const bytes = (text: string) => Buffer.from(text).toString('latin1');
  const byOld = new Map([...moves].map(([old, now]) => [bytes(old), bytes(now)]));
  const olds = [...byOld.keys()].sort((a, b) => b.length - a.length).map((old) => old.replace(/\W/g, '\\$&'));
  const pattern = new RegExp(olds.join('|'), 'g');
  const moved = (old: Buffer) => {
    const content = old.toString('latin1').replace(pattern, (root) => byOld.get(root) ?? root);
    return Buffer.from(content, 'latin1');
  };
  // A binary's offsets hold only while its strings keep their lengths, and on macOS its signature would not.
  const binariesMove = process.platform === 'linux' && [...byOld].every(([old, now]) => old.length === now.length);

  for (const path of paths) {
    const [source, target] = [join(from, path), join(to, path)];
    const stats = await lstat(source);
    if (stats.isSymbolicLink()) {
      await unlink(target);
      await symlink(moved(await readlink(source, 'buffer')), target);
      continue;
    }
    const content = await readFile(source);
    if (content.includes(0) && !binariesMove) {
      // Python corrects the path in compiled code as it loads it.
      if (path.endsWith('.pyc')) continue;
      throw new Error(`${path} is a binary file that holds the path of the checkout that made it`);
    }
    await chmod(target, 0o600);
    await writeFile(target, moved(content));
    await chmod(target, stats.mode);
    await utimes(target, stats.atime, stats.mtime);
  }
}

/** Resolves with a program's output, and rejects for an exit code that is not among `goodCodes`. */
async function run(program: string, args: string[], signal: AbortSignal, goodCodes = [0]): Promise<string> {
  const env = { PATH: process.env.PATH, LC_ALL: 'C' };
  const { status, stdout, stderr } = await runProgram(program, args, { cwd: '/', env, signal });
  if (!goodCodes.includes(Number(status))) throw new Error(oneLine(stderr, 300) || `${program} was stopped`);
  return stdout.toString();
}

function batches(names: string[]): string[][] {
  const count = Math.ceil(names.length / NAMES_PER_COMMAND);
  return Array.from({ length: count }, (_, at) => names.slice(at * NAMES_PER_COMMAND, (at + 1) * NAMES_PER_COMMAND));
}
