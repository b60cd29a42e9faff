// Turns a finished batch into the predictions that SWE-bench's harness reads. README.md has the whole procedure.
import { execFileSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { Command } from 'commander';

const program = new Command('to-predictions.mjs')
  .argument('<batch...>', 'the id of the batch, and then those of its retries')
  .option('--name <name>', "what the harness calls the system (default: the agent's id)")
  .parse();

const root = dirname(createRequire(import.meta.url).resolve('cyberine-loop/package.json'));

function cyberine(command, id) {
  const args = [join(root, 'dist/cli/main.js'), command, '--json', '--', id];
  return JSON.parse(execFileSync(process.execPath, args, { maxBuffer: Infinity, stdio: ['ignore', 'pipe', 'pipe'] }));
}

/** Whatever a run had written when it ended counts, as it does for a run that met a limit. */
function patchOf({ id, checkpoint }) {
  if (!checkpoint) return '';
  const { patch, encoding } = cyberine('diff', id);
  if (encoding === 'utf8') return patch;
  console.error(`${id}: its patch is not UTF-8, which the harness cannot take, so it is left empty.`);
  return '';
}

/** By instance: its last run that started, and what all its runs cost. */
function readAttempts() {
  const attempts = new Map();
  for (const id of program.args) {
    const { status, agent, runs, tasks } = cyberine('show', id);
    if (!tasks) throw new Error(`"${id}" is not a batch.`);
    if (status === 'running') throw new Error(`The batch "${id}" is still running.`);
    for (const [index, run] of runs.entries()) {
      const instance = tasks[index].labels?.instance;
      if (!instance) throw new Error(`${run.id} has no label "instance". Make the batch with to-batch.mjs.`);
      if (run.historyMissing) throw new Error(`The history of ${run.id} has expired.`);
      const earlier = attempts.get(instance);
      if (earlier && run.notStarted) continue;
      const isKnown = run.unpricedCalls === 0 && earlier?.cost !== null;
      attempts.set(instance, { agent, run, cost: isKnown ? (earlier?.cost ?? 0) + (run.usage.costUsd ?? 0) : null });
    }
  }
  return attempts;
}

try {
  const predictions = [...readAttempts()].map(([instance, { agent, run, cost }]) => ({
    instance_id: instance,
    model_name_or_path: program.opts().name ?? agent,
    model_patch: patchOf(run),
    cost_usd: cost,
    status: run.status,
  }));
  for (const prediction of predictions) console.log(JSON.stringify(prediction));
} catch (error) {
  program.error(error.stderr?.toString().trim() || error.message);
}
