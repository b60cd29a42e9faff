import { once } from 'node:events';
import { isAbsolute } from 'node:path';
import { scrubLog } from '../../support/secrets';
import { spawnTethered } from '../../support/programs';
import { localPath } from './addresses';
import { GitError, transferError } from './errors';

export interface GitOptions {
  gitDir: string;
  workTree?: string;
  input?: Buffer | string;
  env?: NodeJS.ProcessEnv;
  /** They outrank all configuration. */
  settings?: Record<string, string>;
  signal?: AbortSignal;
}

/** Of the worker's GIT_ variables, those that say how to reach a server. Others could point git at another repository. */
const CONNECTION_VARIABLE = /^GIT_(SSH|SSL_|HTTP_|PROXY_|CONFIG_|ASKPASS$|EXEC_PATH$|ALLOW_PROTOCOL$)/;

/** Housekeeping prints nothing, so inside a fetch it would pass for a dead connection. */
export const FETCH_FLAGS = ['--no-tags', '--no-recurse-submodules', '--no-auto-gc'];

const SILENCE_SECONDS = 60;
/** Of what git prints, the end holds the reason for a failure. */
const KEPT_CHARACTERS = 64_000;
const PACKET_TRACE = /[\d:.]{15} \S+ +packet: .*\n/g;
const PROGRESS =
  /^(remote: )?((Enumerating|Counting|Compressing|Receiving|Writing|Unpacking|(Up|Down)loading LFS) objects|Resolving deltas|Delta compression|Checking connectivity|Total \d+ \(| [*+-] \[(new|deleted))/;

/** Runs git with no configuration but that of `gitDir`. */
export function git(args: readonly string[], options: GitOptions): Promise<Buffer> {
  return run(args, options, {
    // A filter starts in the work tree, where a relative entry would find the model's programs.
    PATH: process.env.PATH?.split(':').filter(isAbsolute).join(':'),
    GIT_EXEC_PATH: process.env.GIT_EXEC_PATH,
    GIT_CONFIG_NOSYSTEM: '1',
    GIT_ATTR_NOSYSTEM: '1',
  });
}

export async function gitText(args: readonly string[], options: GitOptions): Promise<string> {
  return (await git(args, options)).toString().trim();
}

/** Runs git with the worker's configuration and credentials, and so never with a work tree. */
export function gitOnline(
  args: readonly string[],
  options: Omit<GitOptions, 'workTree'>,
  silenceMs?: number,
): Promise<Buffer> {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !name.startsWith('GIT_') || CONNECTION_VARIABLE.test(name),
  );
  // The process has no terminal either, so ssh cannot ask.
  const noPrompts = {
    GIT_TERMINAL_PROMPT: '0',
    GCM_INTERACTIVE: 'never',
    SSH_ASKPASS: '',
    SSH_ASKPASS_REQUIRE: 'never',
  };
  return run(args, { ...options, workTree: undefined }, { ...Object.fromEntries(inherited), ...noPrompts }, silenceMs);
}

export const silenceSeconds = () => Number(process.env.GIT_HTTP_LOW_SPEED_TIME) || SILENCE_SECONDS;

/** Runs `git COMMAND FLAGS -- ADDRESS REFS`. It gives up on a connection that is silent, but not on one that is slow. */
export async function transfer(
  [command, ...flags]: ['fetch' | 'push' | 'ls-remote', ...string[]],
  address: string,
  refs: readonly string[],
  options: GitOptions,
): Promise<Buffer> {
  const seconds = silenceSeconds();
  // Progress and the trace of packets are the signs of life. Over HTTP, curl counts the bytes, once it has connected.
  const silenceMs = seconds * (/^https?:/.test(address) ? 5000 : 1000);
  const env = {
    GIT_TRACE_PACKET: '2',
    GIT_HTTP_LOW_SPEED_LIMIT: process.env.GIT_HTTP_LOW_SPEED_LIMIT ?? '1',
    GIT_HTTP_LOW_SPEED_TIME: String(seconds),
  };
  const args = (...more: string[]) => [command, ...more, ...flags, '--', address, ...refs];
  try {
    if (localPath(address) !== undefined) return await gitOnline(args('--quiet'), options);
    return await gitOnline(command === 'ls-remote' ? args() : args('--progress'), { ...options, env }, silenceMs);
  } catch (error) {
    throw error instanceof GitError ? transferError(error.message) : error;
  }
}

/** The commit that `name` stands for, if the repository has it. */
export async function findCommit(name: string, options: GitOptions): Promise<string | undefined> {
  const found = await gitText(['cat-file', '--batch-check=%(objectname)'], { ...options, input: `${name}^{commit}\n` });
  return /^[\da-f]{40}$/.test(found) ? found : undefined;
}

async function run(
  args: readonly string[],
  options: GitOptions,
  env: NodeJS.ProcessEnv,
  silenceMs?: number,
): Promise<Buffer> {
  const { gitDir, workTree, input, signal } = options;
  signal?.throwIfAborted();
  const place = workTree === undefined ? [] : ['-C', workTree, '--work-tree=.'];
  const settings = Object.entries(options.settings ?? {}).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
  // Started outside the work tree, so that a relative entry in PATH cannot find a `git` of the model's.
  const { child, kill } = spawnTethered('git', [...settings, ...place, `--git-dir=${gitDir}`, ...args], {
    cwd: '/',
    env: { ...env, LC_ALL: 'C', GIT_NO_LAZY_FETCH: '1', GIT_NO_REPLACE_OBJECTS: '1', ...options.env },
  });
  const stdout: Buffer[] = [];
  let stderr = '';
  const giveUp = () => {
    stderr += `\nThe connection was silent for ${(silenceMs ?? 0) / 1000} s.`;
    kill();
  };
  const silence = silenceMs === undefined ? undefined : setTimeout(giveUp, silenceMs);
  child.stdout.on('data', (chunk: Buffer) => {
    silence?.refresh();
    stdout.push(chunk);
  });
  child.stderr.setEncoding('utf8').on('data', (chunk: string) => {
    silence?.refresh();
    stderr = (stderr + chunk).replace(PACKET_TRACE, '').slice(-KEPT_CHARACTERS);
  });
  child.stdin.end(input);
  signal?.addEventListener('abort', kill);
  try {
    await once(child, 'close');
  } finally {
    clearTimeout(silence);
    signal?.removeEventListener('abort', kill);
  }
  if (child.exitCode === 0) return Buffer.concat(stdout);
  signal?.throwIfAborted();
  const lines = stderr.split(/\s*[\r\n]/).filter((line) => !PROGRESS.test(line));
  const said = scrubLog(lines.join('\n')).trim().slice(-2000);
  throw new GitError(`git ${args[0] ?? ''} failed: ${said || String(child.signalCode ?? child.exitCode)}`);
}
