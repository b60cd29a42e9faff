// `npm start`: an agent fixes a failing test in a temporary repository made of ./project, and pushes a checked branch.
const { execFileSync, spawn, spawnSync } = require('node:child_process');
const { once } = require('node:events');
const { cpSync, mkdtempSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { createJiti } = require('jiti');
const { probeSandbox } = require('../../dist/activities/sandbox/availability');
const { loadConfig } = require('../../dist/workers/config/load');
const { presetAgents } = require('../../dist/workers/config/presets');

const TASK =
  'A test in this project fails. Delegate the investigation to a subagent that has only read-only tools, ' +
  'fix the code yourself, and then delegate the test run to a subagent that has only run_bash.';

const BRANCH = 'cyberine/fix-cart';

async function chooseModel() {
  await loadConfig(process.cwd());
  const [agent] = presetAgents();
  if (agent) {
    console.log(`Model: ${agent.model}, paid for with ${agent.apiKeyEnv}.`);
    return { flags: [], close() {}, isLive: true };
  }
  console.log(
    'Model: SCRIPTED, because no provider key is set. Its replies and token counts are canned.\n' +
      'Temporal, the child workflows and the tools are real.',
  );
  const { startScriptedModel } = await createJiti(__filename).import('../../test/support/scripted-model.ts');
  const { baseURL, close } = await startScriptedModel(require('./script'));
  return { flags: ['--base-url', baseURL, '--model', 'scripted'], close };
}

/** Only the scripted model, whose commands are in ./script.js, goes without the sandbox unasked. */
async function sandboxFlags({ isLive }) {
  const { provideBubblewrap } = await createJiti(__filename).import('../../test/support/conda.ts');
  await provideBubblewrap();
  const { problem } = await probeSandbox(true, process.env);
  if (!problem || isLive) return [];
  console.log(`Sandbox: NONE, which will do for the scripted model's commands. ${problem}`);
  return ['--no-sandbox'];
}

async function main() {
  const dir = mkdtempSync(join(tmpdir(), 'cyberine-demo-'));
  cpSync(join(__dirname, 'project'), dir, { recursive: true });
  const identity = ['-c', 'user.name=Demo', '-c', 'user.email=demo@example.com', '-c', 'commit.gpgSign=false'];
  const git = (...args) => execFileSync('git', [...identity, ...args], { cwd: dir, encoding: 'utf8' });
  git('init', '--quiet', '--initial-branch=main');
  git('add', '.');
  git('commit', '--quiet', '--no-verify', '--message', 'Add the cart');
  const passes = () => spawnSync(process.execPath, ['--test'], { cwd: dir }).status === 0;
  const model = await chooseModel();
  const flags = [...model.flags, ...(await sandboxFlags(model)), ...process.argv.slice(2)];
  console.log(`Before: the tests in ${dir} ${passes() ? 'pass' : 'fail'}.\n`);

  // The demo brings its own worker, so it keeps to the embedded server.
  const env = { ...process.env, TEMPORAL_ADDRESS: '' };
  const cli = join(__dirname, '../../dist/cli/main.js');
  // Ctrl-C reaches the command too, which cancels the run.
  process.on('SIGINT', () => {});
  const job = ['--repo', dir, '--check', 'npm test', '--branch', BRANCH];
  const [code] = await once(
    spawn(process.execPath, [cli, 'run', TASK, ...job, ...flags], { cwd: dir, env, stdio: 'inherit' }),
    'exit',
  );
  await model.close();

  if (git('branch', '--list', BRANCH)) git('switch', '--quiet', BRANCH);
  const fixed = passes();
  console.log(
    `\n${git('diff', 'main')}\nAfter: the tests on the branch ${git('branch', '--show-current').trim()} ${fixed ? 'pass' : 'still fail'}.`,
  );
  process.exitCode = code || (fixed ? 0 : 1);
}

main();
