import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { createSandbox } from '../../activities/sandbox';
import { builtinTools } from '../../activities/tools/builtin';
import { folder } from '../support/files';
import { hasSandbox } from '../support/processes';

export { hasSandbox };
export const modes = hasSandbox ? ['off', 'required'] : ['off'];

export const git = (cwd, ...args) =>
  execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args], {
    cwd,
    encoding: 'utf8',
    stdio: 'pipe',
  });

/** A folder whose files are all committed, ignored or not. */
export function repository(files) {
  const dir = folder(files);
  git(dir, 'init', '-qb', 'main');
  git(dir, 'add', '-f', '.');
  git(dir, 'commit', '-qm', 'first');
  return dir;
}

export const tool = (name) => builtinTools.find((each) => each.name === name);

/** The built-in tools over one workspace, with a made-up home. `call` answers as the model would hear it. */
export async function toolsIn(
  workspace,
  { privateDir = join(folder(), 'run'), root, readable, isUsers, env, ...options } = {},
) {
  const sandbox = await createSandbox({
    mode: 'off',
    network: true,
    hidden: [],
    workspaceRoots: [workspace],
    warn: () => {},
    env: { PATH: process.env.PATH, HOME: folder(), ...env },
    ...options,
  });
  const controller = new AbortController();
  const confinement = sandbox.confine({ workspace, root, privateDir, readable, isUsers });
  const context = { workspace, confinement, signal: controller.signal, idempotencyKey: 'key', position: '' };
  async function call(name, input) {
    try {
      const output = await tool(name).execute(tool(name).schema.parse(input), context);
      return typeof output === 'string' ? { content: output, isError: false } : output;
    } catch (error) {
      return { content: error.message, isError: true };
    }
  }
  const text = async (name, input) => (await call(name, input)).content;
  return { call, text, context, controller, bash: (command) => text('run_bash', { command }) };
}

export const failure = (words) => ({ isError: true, content: expect.stringContaining(words) });

let sleepers = 0;

/** A long `sleep` that can be told from any other, since process ids differ inside the sandbox. */
export function sleeper() {
  const command = `sleep 600.${process.pid}0${++sleepers}`;
  const processes = () => execFileSync('ps', ['-A', '-o', 'args='], { encoding: 'utf8' }).split('\n');
  return { command, count: () => processes().filter((line) => line.trim() === command).length };
}

/** Arguments for a Node process that runs `script` and can require the sources. */
export function nodeArguments(script) {
  const loader = `const load = require('node:module').createRequire(${JSON.stringify(__filename)});`;
  const program = `${loader} const { toolsIn } = load('./harness.ts'); (async () => { ${script} })();`;
  return ['--require', require.resolve('../support/load-typescript.js'), '-e', program];
}
