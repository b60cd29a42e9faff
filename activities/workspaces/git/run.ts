import { isAbsolute } from 'node:path';
import { errorMessage } from '../../../workflows/support/text';
import { RunFault } from '../../support/failures';
import { scrubLog } from '../../support/secrets';
import { runFromWarmShell } from '../../support/warm-shells';
import { localPath } from './addresses';

export interface GitOptions {
  gitDir: string;
  workTree?: string;
  input?: Buffer | string;
  env?: NodeJS.ProcessEnv;
  /** They outrank all configuration. */
  settings?: Record<string, string>;
  signal?: AbortSignal;
}

/** Git failed, and may succeed another time. Where it cannot, the error is a `RunFault`. Neither holds credentials. */
export class GitError extends Error {
  override name = 'GitError';
}

/** Of the worker's GIT_ variables, those that say how to reach a server. Others could point git at another repository. */
const CONNECTION_VARIABLE = /^GIT_(SSH|SSL_|HTTP_|PROXY_|CONFIG_|ASKPASS$|EXEC_PATH$|ALLOW_PROTOCOL$)/;
/** The process has no terminal either, so ssh cannot ask. */
const NO_PROMPTS = {
  GIT_TERMINAL_PROMPT: '0',
  GCM_INTERACTIVE: 'never',
  SSH_ASKPASS: '',
  SSH_ASKPASS_REQUIRE: 'never',
};

/** Housekeeping prints nothing, so inside a fetch it would pass for a dead connection. */
export const FETCH = ['fetch', '--no-tags', '--no-recurse-submodules', '--no-auto-gc'];

const SILENCE_SECONDS = 60;
const GRACE_MS = 15_000;
const PACKET_TRACE = /[\d:.]{15} \S+ +packet: .*\n/g;
const PROGRESS =
  /^(remote: )?((Enumerating|Counting|Compressing|Receiving|Writing|Unpacking|(Up|Down)loading LFS) objects|Resolving deltas|Delta compression|Checking connectivity|Total \d+ \(| [*+-] \[(new|deleted))/;

export const NO_WORKFLOW_SCOPE = /without .workflows?. (scope|permission)/;
const DISK_FULL = /ENOSPC|EDQUOT|No space left on device|Disk quota exceeded|Out of diskspace/i;
const NO_SUCH_REF = /couldn't find remote ref|not our ref|unadvertised object/i;
/** What git says of a repository, a setting or a commit that will be the same the next time. */
const PERMANENT = [
  /dubious ownership/,
  /exists; cannot create/,
  /promisor remote|lazy fetching disabled|repository corruption on the remote side/,
  /shallow update not allowed|shallow roots are not allowed/,
  /mismatched algorithms|does not support this repository's hash algorithm/,
  /unknown repository extension|Expected git repo version/,
  /transport '.*' not allowed|protocol '.*' is not supported/,
  /fsck error|pack exceeds maximum allowed size|(HTTP|returned error:) 413/,
];
/** The reasons for a rejected push that are an accident at the server, not its decision. */
const ACCIDENT =
  /\((failed to|cannot lock|unable to|unpacker error|missing necessary|.*(internal|timed? ?out|try again))/i;

export const isDiskFull = (error: unknown) => DISK_FULL.test(errorMessage(error));

/** Whether a fetch failed because the other repository lacks what was asked for, or does not give it out by its id. */
export const isNoSuchRef = (error: unknown) => error instanceof GitError && NO_SUCH_REF.test(error.message);

/** For a search: git ends with the status 1 and no words when it has found nothing. Any other failure is thrown again. */
export function unlessNoneFound(error: unknown): undefined {
  if (!(error instanceof GitError && error.message.endsWith('failed: 1'))) throw error;
}

export const silenceSeconds = () => Number(process.env.GIT_HTTP_LOW_SPEED_TIME) || SILENCE_SECONDS;

/** For a write whose outcome must be known in spite of a cancel: it aborts some seconds after `signal` does. */
export function outlasting(signal: AbortSignal | undefined): AbortSignal {
  const later = new AbortController();
  const begin = () => void setTimeout(() => later.abort(), GRACE_MS).unref();
  if (signal?.aborted) begin();
  else signal?.addEventListener('abort', begin, { once: true });
  return later.signal;
}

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
export function gitOnline(args: readonly string[], options: GitOptions, silenceMs?: number): Promise<Buffer> {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !name.startsWith('GIT_') || CONNECTION_VARIABLE.test(name),
  );
  return run(args, { ...options, workTree: undefined }, { ...Object.fromEntries(inherited), ...NO_PROMPTS }, silenceMs);
}

/** Runs a fetch, a push or an ls-remote. It gives up on a connection that is silent, but not on one that is slow. */
export async function transfer(args: string[], address: string, refs: string[], options: GitOptions): Promise<string> {
  const isLocal = localPath(address) !== undefined;
  const seconds = silenceSeconds();
  // Progress and the trace of packets are the signs of life. Over HTTP, curl counts the bytes, once it has connected.
  const silenceMs = seconds * (/^https?:/.test(address) ? 5000 : 1000);
  const env = {
    GIT_TRACE_PACKET: '2',
    GIT_HTTP_LOW_SPEED_LIMIT: process.env.GIT_HTTP_LOW_SPEED_LIMIT ?? '1',
    GIT_HTTP_LOW_SPEED_TIME: String(seconds),
  };
  const all = [...args, isLocal || args[0] === 'ls-remote' ? '--quiet' : '--progress', '--', address, ...refs];
  try {
    return String(await (isLocal ? gitOnline(all, options) : gitOnline(all, { ...options, env }, silenceMs)));
  } catch (error) {
    throw error instanceof GitError && isPermanent(error.message) ? new RunFault(withAdvice(error.message)) : error;
  }
}

const withAdvice = (message: string) =>
  NO_WORKFLOW_SCOPE.test(message)
    ? `${message}\nGive the worker's git the workflow scope (or Workflows: write).`
    : message;

function isPermanent(message: string): boolean {
  const rejection = /\[remote rejected\].*/.exec(message)?.[0];
  const isRefusal = rejection !== undefined && !ACCIDENT.test(rejection);
  return !DISK_FULL.test(message) && (isRefusal || PERMANENT.some((words) => words.test(message)));
}

async function run(args: readonly string[], options: GitOptions, env: NodeJS.ProcessEnv, silenceMs?: number) {
  const { gitDir, workTree, input, signal } = options;
  const place = workTree === undefined ? [] : ['-C', workTree, '--work-tree=.'];
  const settings = Object.entries(options.settings ?? {}).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
  const ran = await runFromWarmShell('git', [...settings, ...place, `--git-dir=${gitDir}`, ...args], {
    env: { ...env, LC_ALL: 'C', GIT_NO_LAZY_FETCH: '1', GIT_NO_REPLACE_OBJECTS: '1', ...options.env },
    input,
    signal,
    silenceMs,
    noise: PACKET_TRACE,
  });
  if (ran.status === 0) return ran.stdout;
  const lines = ran.stderr.split(/\s*[\r\n]/).filter((line) => !PROGRESS.test(line));
  if (ran.wasSilent) lines.push(`The connection was silent for ${(silenceMs ?? 0) / 1000} s.`);
  const said = scrubLog(lines.join('\n')).trim().slice(-2000);
  throw new GitError(`git ${args[0] ?? ''} failed: ${said || ran.status}`);
}
