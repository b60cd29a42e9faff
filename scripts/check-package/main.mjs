// Installs the package outside the checkout, in each way that users do, and uses it there.
import { withIsolatedHome } from '../isolated-home.mjs';
import { checks } from './checks.mjs';
import { install, sources } from './install.mjs';

const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(sources);

for (const name of wanted) {
  if (!sources[name]) throw new Error(`Unknown source ${name}. Use ${Object.keys(sources).join(' or ')}.`);
  await withIsolatedHome(async (root, env) => {
    console.log(`Installing from ${name}`);
    const project = await install(await sources[name](root), root, env);
    for (const [claim, check] of Object.entries(checks)) {
      try {
        const remark = await check(project);
        console.log(`  ok    ${claim}${remark ? `: ${remark}` : ''}`);
      } catch (error) {
        console.log(`  FAIL  ${claim}\n${error.message}\n${error.stdout ?? ''}`);
        process.exitCode = 1;
      }
    }
  });
}
