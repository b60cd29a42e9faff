import { mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { temporalBinary } from '../../dist/workers/embedded/binary';
import { chaos } from './chaos';
import { ticketChaos } from './tickets/chaos';

const FAULTS = `kill freeze drain restart remote deploy key killAfterMerge killAfterPush killAfterPullRequest
  kill+remote freeze+key kill+restart`;
const TICKET_FAULTS = 'killAfterPullRequest kill restart killAfterAnswer kill+restart killAfterPush';

/** Usage: `npm run chaos -- [--seed TEXT] [--runs N] [--tickets N] [--faults "NAME NAME"] [--minutes N] [--keep]`. */
async function main() {
  const { values } = parseArgs({
    options: {
      seed: { type: 'string', default: '1' },
      runs: { type: 'string', default: '1000' },
      tickets: { type: 'string', default: '20' },
      faults: { type: 'string' },
      minutes: { type: 'string', default: '60' },
      keep: { type: 'boolean' },
    },
  });
  for (const name of ['runs', 'tickets', 'minutes'])
    if (!/^\d+$/.test(values[name])) throw new Error(`--${name} takes a whole number, and not "${values[name]}".`);
  const binary = await temporalBinary();
  // The workers must not find the user's own servers and keys.
  for (const name of Object.keys(process.env)) {
    if (/^(TEMPORAL|CYBERINE|OPENAI|DEEPSEEK|OPENROUTER|ANTHROPIC|GEMINI)_/.test(name)) delete process.env[name];
  }
  const tmp = realpathSync(mkdtempSync(join(tmpdir(), 'chaos-')));
  const settingsFile = join(tmp, 'temporal.toml');
  writeFileSync(settingsFile, '[profile.default]\n');
  Object.assign(process.env, { CYBERINE_TEST_TMP: tmp, TEMPORAL_CLI_PATH: binary, TEMPORAL_CONFIG_FILE: settingsFile });

  const [runs, tickets] = [Number(values.runs), Number(values.tickets)];
  const optionsWith = (faults) => ({
    seed: values.seed,
    faults: (values.faults ?? faults).match(/\S+/g) ?? [],
    downSeconds: [5, 35],
    paceMs: 600,
    deadlineMs: Number(values.minutes) * 60_000,
    settings: { maxRuns: 10 },
    say: (text) => console.log(new Date().toISOString(), text),
  });
  const parts = [];
  if (runs > 0) parts.push(await chaos({ ...optionsWith(FAULTS), runs }));
  if (tickets > 0) parts.push(await ticketChaos({ ...optionsWith(TICKET_FAULTS), tickets }));
  for (const { figures } of parts) console.table(figures);
  const [problems, evidence] = ['problems', 'evidence'].map((name) => parts.flatMap((part) => part[name]));
  for (const problem of problems) console.error(problem);
  console.log(problems.length > 0 ? 'FAILED.' : 'All holds.');
  if (problems.length > 0 || values.keep) {
    writeFileSync(join(tmp, 'evidence.json'), JSON.stringify(evidence));
    console.log(`The evidence, the server's database, the homes and their logs are in ${tmp}.`);
  } else rmSync(tmp, { recursive: true, force: true });
  return Number(problems.length > 0);
}

main().then(process.exit, (error) => {
  console.error(error);
  process.exit(1);
});
