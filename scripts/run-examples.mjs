// Runs each program in examples/. An example exits with an error if its outcome is wrong. The slow suite runs the demo.
import { execFile } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { withIsolatedHome } from './isolated-home.mjs';

/** Examples that overlap keep the embedded server running, so it starts only once. */
const AT_ONCE = 3;

const folder = join(import.meta.dirname, '../examples');
const waiting = readdirSync(folder).filter((name) => name.endsWith('.mjs') && name !== 'scripted.mjs');

await withIsolatedHome(async (root, env) => {
  const options = { cwd: root, env: { ...env, TMPDIR: root }, timeout: 300_000 };
  async function runWaiting() {
    for (let name; (name = waiting.shift());) {
      const ended = await promisify(execFile)(process.execPath, [join(folder, name)], options).catch((error) => error);
      console.log(`== ${name}\n${ended.stdout}${ended.stderr}`);
      if (!(ended instanceof Error)) continue;
      console.error(`The example ${name} failed.`);
      process.exitCode = 1;
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, runWaiting));
});
