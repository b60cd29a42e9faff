import { execFileSync, fork, spawn, spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { Mutex } from 'async-mutex';

export const CLI = join(__dirname, '../../dist/cli/main.js');

/** The benchmarks use this file too, and must time the command as a user runs it. */
const takesShortcuts = process.env.JEST_WORKER_ID !== undefined;
const CODE_CACHE = takesShortcuts ? ['--require', join(__dirname, 'code-cache.js')] : [];

/** A command that lives for seconds never earns back what V8 spends on optimising it. */
function shortcutsFor([command]) {
  const isShortLived = !['worker', 'dev', 'batch'].includes(command);
  return takesShortcuts && isShortLived ? [...CODE_CACHE, '--no-opt'] : CODE_CACHE;
}

export const hasSandbox = spawnSync('bwrap', '--unshare-all --ro-bind / / --proc /proc true'.split(' ')).status === 0;

/** Where the sandbox cannot work, a command that has a worker of its own must be told to go without. */
function unconfined([command], { TEMPORAL_ADDRESS }) {
  const hasWorker = ['worker', 'dev', ...(TEMPORAL_ADDRESS ? [] : ['run', 'fork', 'batch'])].includes(command);
  return hasWorker && !hasSandbox ? ['--no-sandbox'] : [];
}

/** Starts the built command. `exited` gives `{ code, signal, stdout, stderr }`; the last two also grow as it runs. */
export function spawnCli(args, { cwd = process.env.CYBERINE_TEST_TMP, env = {}, nodeArgs = [], main = CLI } = {}) {
  const program = main === CLI ? [...shortcutsFor(args), main, ...args, ...unconfined(args, env)] : [main, ...args];
  const child = spawn(process.execPath, [...nodeArgs, ...program], {
    cwd,
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const cli = { child, stdout: '', stderr: '', kill: (signal = 'SIGKILL') => child.kill(signal) };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (cli[name] += text));
  cli.exited = once(child, 'close').then(([code, signal]) => ({
    code,
    signal,
    stdout: cli.stdout,
    stderr: cli.stderr,
  }));
  return cli;
}

/** These ask a server and end, without waiting for another command. */
const BRIEF_COMMANDS = 'list costs show export diff prune steer approve deny cancel'.split(' ');

/** Runs the built command to its end. A brief one that needs no folder or settings of its own shares a process. */
export function cyberine(args, options = {}) {
  const { env = {}, ...others } = options;
  const onlyNamesServer = env.TEMPORAL_ADDRESS && Object.keys(env).every((name) => /^(TEMPORAL|CYBERINE)_/.test(name));
  const isBrief = BRIEF_COMMANDS.includes(args[0]) && onlyNamesServer && Object.keys(others).length === 0;
  return takesShortcuts && isBrief ? inSharedProcess(args, { ...process.env, ...env }) : spawnCli(args, options).exited;
}

/** On the global object, so that it serves every file that this process runs. */
const host = (globalThis[Symbol.for('command host')] ??= { turns: new Mutex() });

function inSharedProcess(args, env) {
  return host.turns.runExclusive(async () => {
    const options = { cwd: env.CYBERINE_TEST_TMP, execArgv: CODE_CACHE, stdio: ['ignore', 'ignore', 'inherit', 'ipc'] };
    if (!host.child?.connected) host.child = fork(join(__dirname, 'command-host.js'), options);
    const { child } = host;
    child.unref();
    child.send({ args, env });
    // A command that hangs must not hold up those of later tests.
    const timer = setTimeout(() => child.kill(), 80_000);
    const [outcome] = await Promise.race([once(child, 'message'), once(child, 'disconnect')]);
    clearTimeout(timer);
    child.removeAllListeners('disconnect').removeAllListeners('error');
    child.channel?.unref();
    if (!outcome) throw new Error(`"cyberine ${args.join(' ')}" crashed or hung.`);
    return outcome;
  });
}

/** A command that never ends by itself and that no other process shares, so it can be looked for, sandboxed or not. */
export function endless() {
  const command = `sleep 9${randomInt(1e6, 1e7)}`;
  const isRunning = () => execFileSync('ps', ['-eo', 'args'], { encoding: 'utf8' }).split('\n').includes(command);
  return { command, isRunning };
}
