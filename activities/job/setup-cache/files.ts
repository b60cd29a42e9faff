import { chmod, lstat, mkdir, readdir, realpath } from 'node:fs/promises';
import { dirname, join } from 'node:path';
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

/** Whether the way from a real root to `path` has only folders on it, as far as it exists. */
export async function staysWithin(root: string, path: string): Promise<boolean> {
  if (path.split('/').some((name) => ['', '.', '..'].includes(name))) return false;
  for (let folder = dirname(join(root, path)); folder !== root; folder = dirname(folder)) {
    const stats = await lstat(folder).catch(() => undefined);
    if (stats) return stats.isDirectory() && (await realpath(folder)) === folder;
  }
  return true;
}

/** Resolves with the output. The program dies with this process. */
export async function run(program: string, args: string[], signal: AbortSignal, goodCodes = [0]): Promise<string> {
  const env = { PATH: process.env.PATH, LC_ALL: 'C' };
  const { status, stdout, stderr } = await runProgram(program, args, { cwd: '/', env, signal });
  if (!goodCodes.includes(Number(status))) throw new Error(oneLine(stderr, 300) || `${program} was stopped`);
  return stdout.toString();
}

function batches(names: string[]): string[][] {
  const count = Math.ceil(names.length / NAMES_PER_COMMAND);
  return Array.from({ length: count }, (_, at) => names.slice(at * NAMES_PER_COMMAND, (at + 1) * NAMES_PER_COMMAND));
}
