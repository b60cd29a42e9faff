import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';

export const CLI = join(__dirname, '../../dist/cli/main.js');

export const hasSandbox = spawnSync('bwrap', '--unshare-all --ro-bind / / --proc /proc true'.split(' ')).status === 0;

/** Where the sandbox cannot work, a command that has a worker of its own must be told to go without. */
function unconfined([command], { TEMPORAL_ADDRESS }) {
  const hasWorker = ['worker', 'dev', ...(TEMPORAL_ADDRESS ? [] : ['run', 'fork', 'batch'])].includes(command);
  return hasWorker && !hasSandbox ? ['--no-sandbox'] : [];
}

/** Starts the built command. `exited` gives `{ code, signal, stdout, stderr }`; the last two also grow as it runs. */
export function spawnCli(args, { cwd = process.env.CYBERINE_TEST_TMP, env = {}, nodeArgs = [], main = CLI } = {}) {
  const child = spawn(process.execPath, [...nodeArgs, main, ...args, ...(main === CLI ? unconfined(args, env) : [])], {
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

export const cyberine = (args, options) => spawnCli(args, options).exited;

/** A command that never ends by itself and that no other process shares, so it can be looked for, sandboxed or not. */
export function endless() {
  const command = `sleep 9${randomInt(1e6, 1e7)}`;
  const isRunning = () => execFileSync('ps', ['-eo', 'args'], { encoding: 'utf8' }).split('\n').includes(command);
  return { command, isRunning };
}
