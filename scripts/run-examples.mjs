// Runs each program in examples/. An example exits with an error if its outcome is wrong.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { withIsolatedHome } from './isolated-home.mjs';

const folder = join(import.meta.dirname, '../examples');
const examples = readdirSync(folder).filter((name) => name.endsWith('.mjs') && name !== 'scripted.mjs');

await withIsolatedHome((root, env) => {
  for (const name of [...examples, 'demo']) {
    console.log(`\n== ${name}`);
    // In a folder with no .env, so that the demo finds no key to spend.
    const options = { cwd: root, env: { ...env, TMPDIR: root }, stdio: 'inherit', timeout: 300_000 };
    if (spawnSync(process.execPath, [join(folder, name)], options).status === 0) continue;
    console.error(`The example ${name} failed.`);
    process.exitCode = 1;
  }
});
