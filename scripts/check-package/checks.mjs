import assert from 'node:assert/strict';
import { cpSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { manifest } from './install.mjs';
import { doesWholeJob, ways } from './job.mjs';
import { tendsTicket } from './ticket.mjs';

const HELP_TARGET_MS = 300;

/** Each throws if its claim is false, and may return a remark. These show that the packed files and exports load. */
export const quickChecks = {
  'it has its licence, and no sources or tests': ({ dir }) => {
    const has = (path) => existsSync(join(dir, 'node_modules/cyberine-loop', path));
    assert.deepEqual(['LICENSE', 'workflows', 'test', 'bench'].filter(has), ['LICENSE']);
  },
  'npx cyberine run does the whole job, with a TypeScript config': (project) => doesWholeJob(project, ways.cli),
  'an ESM project type-checks and runs': (project) => compilesAndRuns(project, 'module', 'nodenext'),
  'cyberine-loop/client loads no native worker code': async ({ run }) => void (await run(['node', 'light-client.cjs'])),
  'the entry points load in a plain jest': async ({ run }) =>
    void (await run(['npx', '--no', '--', 'jest', 'entry-points'])),
};

export const allChecks = {
  ...quickChecks,
  'startWorker and AgentClient do the whole job': (project) => doesWholeJob(project, ways.client),
  "so does runAgent, in a workflow of the user's": (project) => doesWholeJob(project, ways.workflow),
  'cyberine tend takes an issue on a real Gitea to its merge, with a scripted model': tendsTicket,
  'a CommonJS project type-checks and runs': (project) => compilesAndRuns(project, 'commonjs', 'nodenext'),
  'so does one with the old module resolution': (project) => compilesAndRuns(project, 'commonjs', 'commonjs'),
  'cyberine --version gives the version': async ({ run }) =>
    assert.equal(await run(['node_modules/.bin/cyberine', '--version']), `${manifest.version}\n`),
  'cyberine --help answers': timeHelp,
};

async function compilesAndRuns({ dir, run }, type, module) {
  const folder = `${type}-${module}`;
  const files = ['program.ts', 'cyberine.config.ts'];
  for (const file of files) cpSync(join(dir, file), join(dir, folder, file));
  const compilerOptions = { strict: true, skipLibCheck: false, esModuleInterop: true, target: 'es2022', module };
  const write = (name, value) => writeFileSync(join(dir, folder, name), JSON.stringify(value));
  write('package.json', { type });
  write('tsconfig.json', { compilerOptions: { ...compilerOptions, types: ['node'] }, files });

  await run(['node', 'compile.cjs', folder]);
  await run(['node', join(folder, 'program.js')]);
}

/** A busy machine can miss the target, so that is reported and is no failure. */
async function timeHelp({ run }) {
  const times = [];
  while (times.length < 9) {
    const start = performance.now();
    assert.match(await run(['node_modules/.bin/cyberine', '--help']), /Usage: cyberine/);
    times.push(performance.now() - start);
  }
  const median = Math.round(times.sort((a, b) => a - b)[times.length >> 1]);
  return `median ${median} ms, target under ${HELP_TARGET_MS} ms, ${median < HELP_TARGET_MS ? 'met' : 'missed'}`;
}
